#ifndef CONVD_KERNELS_TENSOR_BLOCK_VIEW_H
#define CONVD_KERNELS_TENSOR_BLOCK_VIEW_H

#include <stdint.h>

/* A matrix within a tensor. Strides are in elements. */
typedef struct {
    void *values;
    int64_t row_stride, column_stride;
} block_view;

#endif
