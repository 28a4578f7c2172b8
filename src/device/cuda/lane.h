/* What the files of the CUDA driver share. */
#ifndef CONVD_DEVICE_CUDA_LANE_H
#define CONVD_DEVICE_CUDA_LANE_H

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include "device/driver.h"

struct lane {
    cudaStream_t stream;
    void *pinned; /* LANE_COPY_BYTES. */
    cublasHandle_t cublas;
    cudnnHandle_t cudnn;
    cudnnTensorDescriptor_t input, output;
    cudnnFilterDescriptor_t weight;
    cudnnConvolutionDescriptor_t window;
    error failure; /* The first since the last `finish`. */
};

/* Makes the GPU this thread's. False if the lane has failed. */
bool lane_ready(lane *queue);

/* Each records a failure to do `what`, and is true if there was none. */
bool runtime_did(lane *queue, const char *what, cudaError_t status);
bool cudnn_did(lane *queue, const char *what, cudnnStatus_t status);
bool cublas_did(lane *queue, const char *what, cublasStatus_t status);

library_choice choose_with_cudnn(lane *queue, const library_conv *conv);
void convolve_with_cudnn(lane *queue, const library_conv *conv, const library_choice *choice,
                         const conv_operands *operands, void *scratch);
void multiply_with_cublas(lane *queue, const library_matmul *product);

#endif
