#include "gpu/mock/descriptors.h"

#include <limits.h>
#include <stdlib.h>

const char *cudnnGetErrorString(cudnnStatus_t status) {
    (void)status;
    return "a mock error";
}

static cudnnStatus_t released(void *object) {
    free(object);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    *handle = calloc(1, sizeof **handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    return released(handle);
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t *tensorDesc) {
    *tensorDesc = calloc(1, sizeof **tensorDesc);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensorDesc) {
    return released(tensorDesc);
}

cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t *filterDesc) {
    *filterDesc = calloc(1, sizeof **filterDesc);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filterDesc) {
    return released(filterDesc);
}

cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t *convDesc) {
    *convDesc = calloc(1, sizeof **convDesc);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t convDesc) {
    return released(convDesc);
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
    handle->stream = streamId;
    return CUDNN_STATUS_SUCCESS;
}

static mock_tensor tensor_of(cudnnDataType_t type, int rank, const int *size) {
    assert(rank == 4 || rank == 5);
    mock_tensor made = {type, rank, {0}};
    long long count = 1;
    for (int axis = 0; axis < rank; axis++) {
        made.size[axis] = size[axis];
        count *= size[axis];
        assert(size[axis] > 0 && count <= INT_MAX);
    }
    return made;
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensorDesc,
                                         cudnnDataType_t dataType, int nbDims, const int dimA[],
                                         const int strideA[]) {
    tensorDesc->is = tensor_of(dataType, nbDims, dimA);
    for (int axis = 0; axis < nbDims; axis++)
        assert(strideA[axis] == (axis == nbDims - 1 ? 1 : strideA[axis + 1] * dimA[axis + 1]));
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t filterDesc,
                                         cudnnDataType_t dataType, cudnnTensorFormat_t format,
                                         int nbDims, const int filterDimA[]) {
    assert(format == CUDNN_TENSOR_NCHW);
    filterDesc->is = tensor_of(dataType, nbDims, filterDimA);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t convDesc,
                                              int arrayLength, const int padA[],
                                              const int filterStrideA[], const int dilationA[],
                                              cudnnConvolutionMode_t mode,
                                              cudnnDataType_t computeType) {
    assert(mode == CUDNN_CROSS_CORRELATION && (arrayLength == 2 || arrayLength == 3));
    *convDesc =
        (struct cudnnConvolutionStruct){computeType, CUDNN_DEFAULT_MATH, arrayLength, .groups = 1};
    for (int axis = 0; axis < arrayLength; axis++) {
        assert(padA[axis] >= 0 && filterStrideA[axis] > 0 && dilationA[axis] > 0);
        convDesc->pad[axis] = padA[axis];
        convDesc->stride[axis] = filterStrideA[axis];
        convDesc->dilation[axis] = dilationA[axis];
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t convDesc, int groupCount) {
    convDesc->groups = groupCount;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convDesc,
                                          cudnnMathType_t mathType) {
    convDesc->math = mathType;
    return CUDNN_STATUS_SUCCESS;
}
