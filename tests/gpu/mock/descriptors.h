#ifndef CONVD_TESTS_GPU_MOCK_DESCRIPTORS_H
#define CONVD_TESTS_GPU_MOCK_DESCRIPTORS_H

#include <cudnn.h>

#include "gpu/mock/mock.h"

struct cudnnContext {
    cudaStream_t stream;
};

/* Dense, in the order of their sizes. */
typedef struct {
    cudnnDataType_t type;
    int rank, size[5];
} mock_tensor;

struct cudnnTensorStruct {
    mock_tensor is;
};

struct cudnnFilterStruct {
    mock_tensor is;
};

struct cudnnConvolutionStruct {
    cudnnDataType_t type;
    cudnnMathType_t math;
    int axes, groups, pad[3], stride[3], dilation[3];
};

#endif
