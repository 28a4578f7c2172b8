/* Loops over one row of float32 or float64 values. */
#ifndef CONVD_KERNELS_TENSOR_ROW_H
#define CONVD_KERNELS_TENSOR_ROW_H

#include "kernels/scalar.h"

/* Element `i` is values[start + i * stride]. */
typedef struct {
    const void *values;
    dtype dtype;
    int64_t start, stride;
} row;

static inline void *element_at(const void *values, dtype type, int64_t index) {
    return (char *)values + index * (int64_t)dtype_size(type);
}

static inline double row_value(row from, int64_t index) {
    return scalar_load(from.values, from.dtype, from.start + index * from.stride);
}

/* sums[i] += scale * from[i] */
static inline void row_accumulate(double *sums, row from, double scale, int64_t count) {
    if (from.dtype == DTYPE_F64) {
        const double *source = (const double *)from.values + from.start;
        for (int64_t i = 0; i < count; i++)
            sums[i] += scale * source[i * from.stride];
    } else {
        const float *source = (const float *)from.values + from.start;
        for (int64_t i = 0; i < count; i++)
            sums[i] += scale * source[i * from.stride];
    }
}

void row_copy(void *target, row from, int64_t count);
void row_store(void *target, dtype type, const double *sums, int64_t count);
void row_fill(void *target, dtype type, double value, int64_t count);

#endif
