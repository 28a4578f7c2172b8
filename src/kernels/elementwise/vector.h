/* The words of the table's expressions, for vectors. */
#ifndef CONVD_KERNELS_ELEMENTWISE_VECTOR_H
#define CONVD_KERNELS_ELEMENTWISE_VECTOR_H

#include <math.h>

#include "kernels/simd/vec.h"

/* Takes a vector or an integer. */
#define AS_VEC(value) ((value)-vec_zero())

#define WHERE(condition, if_true, if_false) \
    vec_select((vec_int)(condition), AS_VEC(if_true), AS_VEC(if_false))
#define FMA vec_fma
#define EXP vec_exp

/* Adding this to a small number rounds it to an integer, which the sum's low bits then hold. */
#define ROUNDER ((real)((lane_int)3 << (REAL(MANT_DIG) - 2)))

/* 2^n, for a whole n in the range of normal exponents. */
SPECIALIZED vec vec_power_of_two(vec n) {
    typedef __typeof__(_Generic((real)0, float : (uint32_t)0, double : (uint64_t)0)) lane_bits;
    typedef lane_bits vec_bits __attribute__((vector_size(VEC_BYTES)));
    return (vec)((vec_bits)(n + (ROUNDER + (REAL(MAX_EXP) - 1))) << (REAL(MANT_DIG) - 1));
}

/* value * 2^n, in two steps so that it may overflow, or end among the subnormal values. */
SPECIALIZED vec vec_scale(vec value, vec n) {
#if defined(USE_AVX512)
    return X86(_mm512_scalef)(value, n);
#else
    const vec half = vec_fma(n, vec_splat((real)0.5), vec_splat(ROUNDER)) - ROUNDER;
    return value * vec_power_of_two(half) * vec_power_of_two(n - half);
#endif
}

/* Within 2 units in the last place. It is 2^n * exp(r), where |r| is at most ln(2) / 2. */
SPECIALIZED vec vec_exp(vec x) {
    /* The first part of ln(2) has so few bits that its product with n is exact. */
    const real ln2_high = (real)0x1.62e4p-1, ln2_low = (real)1.4286068203094172321e-6;
    const real beyond_range = (real)((REAL(MAX_EXP) + REAL(MANT_DIG)) * M_LN2);
    enum { DEGREE = sizeof(real) == sizeof(float) ? 7 : 13 };

    /* In this order of arguments, NaN passes. */
    x = vec_min(vec_splat(beyond_range), vec_max(vec_splat(-beyond_range), x));
    const vec n = vec_fma(x, vec_splat((real)M_LOG2E), vec_splat(ROUNDER)) - ROUNDER;
    const vec r = vec_fma(n, vec_splat(-ln2_low), vec_fma(n, vec_splat(-ln2_high), x));

    static const double factorials[] = {1,    1,     2,      6,       24,       120,       720,
                                        5040, 40320, 362880, 3628800, 39916800, 479001600, 6227020800};
    vec series = vec_splat((real)(1 / factorials[DEGREE]));
    UNROLL
    for (int power = DEGREE - 1; power >= 0; power--)
        series = vec_fma(series, r, vec_splat((real)(1 / factorials[power])));
    return vec_scale(series, n);
}

#endif
