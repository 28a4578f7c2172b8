/* Between the public tensor and the daemon's own types. */
#ifndef CONVD_LIBRARY_TENSOR_H
#define CONVD_LIBRARY_TENSOR_H

#include <string.h>

#include "codec/message.h"
#include "convd/client.h"
#include "tensor/shape.h"

_Static_assert((int)CONVD_FLOAT16 == DTYPE_F16 && (int)CONVD_BOOL == DTYPE_BOOL &&
                   (int)CONVD_INT64 == DTYPE_COUNT - 1 && (int)CONVD_MAX_RANK == MAX_RANK,
               "the public constants are the daemon's");

static inline wire_format wire_format_of(convd_format format) {
    static const wire_format formats[] = {FORMAT_SAFETENSORS, FORMAT_JSON, FORMAT_NPY, FORMAT_JPEG,
                                          FORMAT_PNG,         FORMAT_TIFF, FORMAT_WAV, FORMAT_FLAC,
                                          FORMAT_CSV,         FORMAT_NPZ};
    return formats[(unsigned)format <= CONVD_NPZ ? format : CONVD_SAFETENSORS];
}

static inline tensor_info tensor_info_of(const convd_tensor *tensor) {
    tensor_info info = {tensor->name, (dtype)tensor->dtype, {.rank = tensor->rank}};
    memcpy(info.shape.dim, tensor->shape, sizeof info.shape.dim);
    return info;
}

static inline convd_tensor public_tensor(const tensor_info *info, const void *data) {
    convd_tensor tensor = {info->name, (convd_dtype)info->dtype, info->shape.rank, .data = data};
    memcpy(tensor.shape, info->shape.dim, sizeof tensor.shape);
    return tensor;
}

static inline size_t tensor_bytes(const convd_tensor *tensor) {
    tensor_info info = tensor_info_of(tensor);
    return shape_bytes(&info.shape, info.dtype);
}

#endif
