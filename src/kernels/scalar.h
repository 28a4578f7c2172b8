/* One float32 or float64 value at a time, for the plain loops that serve both. */
#ifndef CONVD_KERNELS_SCALAR_H
#define CONVD_KERNELS_SCALAR_H

#include <stdint.h>

#include "tensor/dtype.h"

static inline double scalar_load(const void *values, dtype type, int64_t index) {
    return type == DTYPE_F64 ? ((const double *)values)[index] : ((const float *)values)[index];
}

static inline void scalar_store(void *values, dtype type, int64_t index, double value) {
    if (type == DTYPE_F64)
        ((double *)values)[index] = value;
    else
        ((float *)values)[index] = (float)value;
}

#endif
