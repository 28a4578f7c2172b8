/* What the files of the CUDA driver share. */
#ifndef CONVD_DEVICE_CUDA_LANE_H
#define CONVD_DEVICE_CUDA_LANE_H

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include "device/driver.h"

struct lane {
    cudaStream_t stream;
    void *pinned; /* LANE_COPY_BYTES. */
    cublasHandle_t cublas;
    struct cudnn_state *cudnn;
    error failure; /* The first since the last `finish`. */
};

/* Makes the GPU this thread's. False if the lane has failed. */
bool lane_ready(lane *queue);

/* Always false. */
bool lane_fail(lane *queue, const char *what, const char *reason);

/* Each records a failure to do `what`, and is true if there was none. */
bool runtime_did(lane *queue, const char *what, cudaError_t status);
bool cublas_did(lane *queue, const char *what, cublasStatus_t status);

bool start_cudnn(lane *queue);
void stop_cudnn(lane *queue);
library_choice choose_with_cudnn(lane *queue, const library_conv *conv);
bool convolve_with_cudnn(lane *queue, const library_conv *conv, const library_choice *choice,
                         const conv_operands *operands, void *scratch);
void multiply_with_cublas(lane *queue, const library_matmul *product);

#endif
