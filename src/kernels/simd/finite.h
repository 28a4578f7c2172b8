#ifndef CONVD_KERNELS_SIMD_FINITE_H
#define CONVD_KERNELS_SIMD_FINITE_H

#include "kernels/simd/vec.h"

static inline bool all_finite(const real *values, int64_t count) {
    vec_int spoilt = {0};
    for (int64_t i = 0; i < count; i += LANES)
        spoilt |= (vec_int)(vec_load_up_to(values + i, count - i) * vec_zero() != vec_zero());
    return vec_sum(vec_select(spoilt, vec_splat(1), vec_zero())) == 0;
}

#endif
