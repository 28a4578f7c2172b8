/* Elementary functions of vectors, to a few units in the last place, with libm's results for NaN
 * and the infinities. They are inlined, since a call for each vector would cost more than they do.
 * The float32 polynomials are minimax fits, and the float64 ones are Taylor series. */
#ifndef CONVD_KERNELS_SIMD_MATH_H
#define CONVD_KERNELS_SIMD_MATH_H

#include <math.h>

#include "base/arith.h"
#include "kernels/simd/vec.h"

#if defined(SIMD_F64)
typedef uint64_t lane_bits;
#define LIBM(function) function
#else
typedef uint32_t lane_bits;
#define LIBM(function) function##f
#endif
typedef lane_bits vec_bits __attribute__((vector_size(VEC_BYTES)));

enum { FRACTION_BITS = REAL(MANT_DIG) - 1 };

/* Adding this to a small number rounds it to an integer, which the sum's low bits then hold. */
#define ROUNDER ((real)((lane_int)3 << (FRACTION_BITS - 1)))

/* The first part of ln(2) has so few bits that its product with an exponent is exact. */
#define LN2_HIGH ((real)0x1.62e4p-1)
#define LN2_LOW ((real)1.4286068203094172321e-6)

/* The constant term comes first. */
SPECIALIZED vec vec_polynomial(vec x, const double *coefficients, int count) {
    vec sum = vec_splat((real)coefficients[count - 1]);
    UNROLL
    for (int power = count - 2; power >= 0; power--)
        sum = vec_fma(sum, x, vec_splat((real)coefficients[power]));
    return sum;
}

#define POLYNOMIAL(x, coefficients) vec_polynomial(x, coefficients, (int)COUNT_OF(coefficients))

SPECIALIZED vec_int vec_is_nan(vec x) {
    return (vec_int)(x != x); // NOLINT(misc-redundant-expression)
}

/* Keeps NaN. */
SPECIALIZED vec vec_clamp(vec x, real low, real high) {
    return vec_min(vec_splat(high), vec_max(vec_splat(low), x));
}

SPECIALIZED vec vec_with_sign(vec magnitude, vec sign) {
    return vec_select((vec_int)vec_splat((real)-0.0), sign, magnitude);
}

SPECIALIZED vec vec_each_lane(real (*function)(real), vec x) {
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = function(x[lane]);
    return x;
}

SPECIALIZED vec vec_sqrt(vec x) {
#if defined(USE_AVX512)
    return X86(_mm512_sqrt)(x);
#elif defined(USE_AVX2)
    return X86(_mm256_sqrt)(x);
#elif defined(USE_NEON)
    return NEON(vsqrtq)(x);
#else
    return vec_each_lane(LIBM(sqrt), x);
#endif
}

SPECIALIZED vec vec_floor(vec x) {
#if defined(USE_AVX512)
    return X86(_mm512_floor)(x);
#elif defined(USE_AVX2)
    return X86(_mm256_floor)(x);
#elif defined(USE_NEON)
    return NEON(vrndmq)(x);
#else
    return vec_each_lane(LIBM(floor), x);
#endif
}

/* 2^n, for a whole n in the range of normal exponents. */
SPECIALIZED vec vec_power_of_two(vec n) {
    return (vec)((vec_bits)(n + (ROUNDER + (REAL(MAX_EXP) - 1))) << FRACTION_BITS);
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

/* Of (exp(x) - 1) / x. */
static const double exp_terms[] = {1,
                                   1.0 / 2,
                                   1.0 / 6,
                                   1.0 / 24,
                                   1.0 / 120,
                                   1.0 / 720,
                                   1.0 / 5040,
                                   1.0 / 40320,
                                   1.0 / 362880,
                                   1.0 / 3628800,
                                   1.0 / 39916800,
                                   1.0 / 479001600,
                                   1.0 / 6227020800};

/* exp(x) is 2^n * (1 + rest * series), where |rest| is at most ln(2) / 2. */
typedef struct {
    vec n, rest, series;
} exponential;

SPECIALIZED exponential exponential_of(vec x) {
#if defined(SIMD_F64)
    const double *terms = exp_terms;
    enum { TERMS = COUNT_OF(exp_terms) };
#else
    static const double terms[] = {
        1, 0.499999982, 0.166665435, 0.0416672004, 0.00836654143, 0.00138825262};
    enum { TERMS = COUNT_OF(terms) };
#endif
    const vec n = vec_fma(x, vec_splat((real)M_LOG2E), vec_splat(ROUNDER)) - ROUNDER;
    const vec rest = vec_fma(n, vec_splat(-LN2_LOW), vec_fma(n, vec_splat(-LN2_HIGH), x));
    return (exponential){n, rest, vec_polynomial(rest, terms, TERMS)};
}

SPECIALIZED vec vec_exp(vec x) {
    const real beyond_range = (real)((REAL(MAX_EXP) + REAL(MANT_DIG)) * M_LN2);
    const exponential parts = exponential_of(vec_clamp(x, -beyond_range, beyond_range));
    return vec_scale(vec_fma(parts.series, parts.rest, vec_splat(1)), parts.n);
}

/* For x below 40. */
SPECIALIZED vec vec_expm1(vec x) {
    const exponential parts = exponential_of(vec_max(vec_splat(-40), x));
    const vec power = vec_power_of_two(parts.n);
    return vec_fma(parts.series * parts.rest, power, power - 1);
}

SPECIALIZED vec vec_tanh(vec x) {
    const vec fall = vec_expm1(-2 * vec_abs(x));
    return vec_with_sign(fall / (fall + 2), x);
}

/* A positive finite x is 2^n * (1 + excess), where 1 + excess is within a factor of sqrt(2) of 1.
 */
typedef struct {
    vec n, excess;
} binade;

SPECIALIZED binade binade_of(vec x) {
    const vec_int is_subnormal = (vec_int)(x < REAL(MIN));
    const vec_bits bits =
        (vec_bits)vec_select(is_subnormal, x * (real)((lane_int)1 << FRACTION_BITS), x);
    const vec_bits exponent =
        (vec_bits)((vec_int)(bits - (vec_bits)vec_splat((real)M_SQRT1_2)) >> FRACTION_BITS);
    const vec n = (vec)((vec_bits)vec_splat(ROUNDER) + exponent) -
                  vec_select(is_subnormal, vec_splat(ROUNDER + FRACTION_BITS), vec_splat(ROUNDER));
    return (binade){n, (vec)(bits - (exponent << FRACTION_BITS)) - 1};
}

/* log(m) is 2 atanh(r), for r = (m - 1) / (m + 1). These are the terms of r^3, r^5 and so on. */
static const double log_terms[] = {2.0 / 3,  2.0 / 5,  2.0 / 7,  2.0 / 9,  2.0 / 11,
                                   2.0 / 13, 2.0 / 15, 2.0 / 17, 2.0 / 19, 2.0 / 21};

SPECIALIZED vec vec_log(vec x) {
    enum { TERMS = sizeof(real) == sizeof(float) ? 4 : 10 };
    const binade parts = binade_of(x);
    const vec n = parts.n, excess = parts.excess;
    /* Twice the ratio is excess - ratio * excess, and in that form its rounding hardly counts. */
    const vec ratio = excess / (excess + 2), square = ratio * ratio;
    const vec small =
        vec_fma(ratio, vec_fma(square, vec_polynomial(square, log_terms, TERMS), -excess), excess);
    const vec sum = vec_fma(n, vec_splat(LN2_HIGH), vec_fma(n, vec_splat(LN2_LOW), small));
    const vec special = vec_select((vec_int)(x == 0), vec_splat(-INFINITY),
                                   vec_select((vec_int)(x < 0), vec_splat(NAN), x));
    return vec_select((vec_int)((x > 0) & (x < INFINITY)), sum, special);
}

/* For a finite x above -1. The second term is what rounding the sum lost. */
SPECIALIZED vec vec_log1p(vec x) {
    const vec sum = 1 + x;
    return vec_log(sum) + (x - (sum - 1)) / sum;
}

#if defined(SIMD_F64)

SPECIALIZED vec vec_exp2(vec x) {
    return vec_exp(x * M_LN2);
}

SPECIALIZED vec vec_normal_cdf(vec x) {
    return vec_each_lane(erfc, x * -M_SQRT1_2) / 2;
}

SPECIALIZED vec vec_erf(vec x) {
    return vec_each_lane(erf, x);
}

#else

/* Cheaper than vec_exp. Within a factor of 2 of either end of the normal range, it may already give
 * 0 or infinity. */
SPECIALIZED vec vec_exp2(vec x) {
    static const double terms[] = {
        1, 0.693146978, 0.24022242, 0.0555073376, 0.00967151802, 0.00132647426};
#if defined(USE_AVX512)
    const vec fraction = _mm512_reduce_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
    return vec_scale(POLYNOMIAL(fraction, terms), x - fraction);
#else
    const real biased = ROUNDER + (FLT_MAX_EXP - 1);
    x = vec_clamp(x, 1 - FLT_MAX_EXP, FLT_MAX_EXP);
    const vec rounded = x + biased;
    return POLYNOMIAL(x - (rounded - biased), terms) * (vec)((vec_bits)rounded << FRACTION_BITS);
#endif
}

/* The chance that a standard normal value exceeds |x|, within 2e-7. A polynomial gives its binary
 * logarithm, so that a small one has several digits too. At 12 it has underflowed. */
SPECIALIZED vec vec_normal_tail(vec x) {
    static const double logarithm[] = {-1,
                                       -1.15111463,
                                       -0.459117463,
                                       -0.0527804865,
                                       0.00747140382,
                                       -0.000440413203,
                                       -6.55880947e-05,
                                       1.51767951e-05,
                                       -9.14010342e-07};
    return vec_exp2(POLYNOMIAL(vec_min(vec_splat(12), vec_abs(x)), logarithm));
}

SPECIALIZED vec vec_normal_cdf(vec x) {
    const vec tail = vec_normal_tail(x);
    return vec_select((vec_int)(x < 0), tail, 1 - tail);
}

SPECIALIZED vec vec_erf(vec x) {
    static const double below_one[] = {1.12837917,    -0.376126258,    0.112835851,   -0.0268538112,
                                       0.00518832618, -0.000801017915, 7.85380936e-05};
    const vec beyond = 1 - 2 * vec_normal_tail(x * (real)M_SQRT2);
    return vec_select((vec_int)(vec_abs(x) < 1), x * POLYNOMIAL(x * x, below_one),
                      vec_with_sign(beyond, x));
}

#endif

#endif
