#include "kernels/tensor/row.h"

#include <string.h>

void row_copy(void *target, row from, int64_t count) {
    const void *source = element_at(from.values, from.dtype, from.start);
    if (from.stride == 1) {
        memcpy(target, source, (size_t)count * dtype_size(from.dtype));
    } else if (from.dtype == DTYPE_F64) {
        for (int64_t i = 0; i < count; i++)
            ((double *)target)[i] = ((const double *)source)[i * from.stride];
    } else {
        for (int64_t i = 0; i < count; i++)
            ((float *)target)[i] = ((const float *)source)[i * from.stride];
    }
}

void row_store(void *target, dtype type, const double *sums, int64_t count) {
    if (type == DTYPE_F64) {
        memcpy(target, sums, (size_t)count * sizeof *sums);
    } else {
        for (int64_t i = 0; i < count; i++)
            ((float *)target)[i] = (float)sums[i];
    }
}

void row_fill(void *target, dtype type, double value, int64_t count) {
    if (type == DTYPE_F64) {
        for (int64_t i = 0; i < count; i++)
            ((double *)target)[i] = value;
    } else {
        for (int64_t i = 0; i < count; i++)
            ((float *)target)[i] = (float)value;
    }
}
