/* pow and fmod of vectors. Lanes with the usual values are computed together, and libm takes the
 * rest, one at a time. */
#ifndef CONVD_KERNELS_SIMD_POWER_H
#define CONVD_KERNELS_SIMD_POWER_H

#include "kernels/simd/math.h"

SPECIALIZED vec mend_lanes(vec result, vec_int wrong, real (*function)(real, real), vec x, vec y) {
    if (vec_any(wrong))
        for (int lane = 0; lane < LANES; lane++)
            result[lane] = wrong[lane] ? function(x[lane], y[lane]) : result[lane];
    return result;
}

#if defined(SIMD_F64)

/* There is no wider type to work in. */
SPECIALIZED vec general_power(vec x, vec y, vec_int *found) {
    (void)y;
    *found = (vec_int){0};
    return x;
}

#else

typedef double wide_vec __attribute__((vector_size(LANES * sizeof(double))));
#define WIDEN(value) __builtin_convertvector(value, wide_vec)
#define NARROW(value) __builtin_convertvector(value, vec)

/* A polynomial of 8 terms by Estrin's scheme, since Horner's would wait on each step. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TWO_TERMS(x, terms) ((terms)[0] + (terms)[1] * x)
#define FOUR_TERMS(x, terms) (TWO_TERMS(x, terms) + TWO_TERMS(x, terms + 2) * (x * x))
#define EIGHT_TERMS(x, terms) \
    (FOUR_TERMS(x, terms) + FOUR_TERMS(x, terms + 4) * ((x * x) * (x * x)))
// NOLINTEND(bugprone-macro-parentheses)

/* exp(y * log|x|) in float64, within 1e-9, so that a power which float32 holds is exact. `found`
 * marks the lanes that have a result. */
SPECIALIZED vec general_power(vec x, vec y, vec_int *found) {
    const vec size = vec_abs(x);
    const binade parts = binade_of(size);
    const wide_vec excess = WIDEN(parts.excess), ratio = excess / (excess + 2);
    const wide_vec square = ratio * ratio;
    const wide_vec logarithm = WIDEN(y) * (WIDEN(parts.n) * M_LN2 + 2 * ratio) +
                               WIDEN(y) * ratio * square * EIGHT_TERMS(square, log_terms);
    const vec n =
        vec_fma(NARROW(logarithm), vec_splat((real)M_LOG2E), vec_splat(ROUNDER)) - ROUNDER;
    const wide_vec rest = logarithm - WIDEN(n) * M_LN2;
    const vec power = NARROW(1 + rest * EIGHT_TERMS(rest, exp_terms)) * vec_power_of_two(n);

    const vec_int is_negative = (vec_int)(x < 0), is_zero = (vec_int)x == 0;
    const vec_int is_whole = (vec_int)(vec_floor(y) == y);
    const vec_int is_odd = (vec_int)(vec_floor(y / 2) != y / 2);
    const vec_int is_usual =
        (vec_int)((size > 0) & (size < INFINITY) & (vec_abs(n) < -FLT_MIN_EXP));
    *found = (is_usual & (~is_negative | is_whole)) | (is_zero & (vec_int)(y > 0));
    return vec_select(is_zero, x, vec_select(is_negative & is_odd, -power, power));
}

#endif

/* The powers that networks use are products or roots. */
SPECIALIZED vec vec_pow(vec x, vec y) {
    const vec_int is_root = (vec_int)((y == (real)0.5) & (x > 0));
    const vec_int is_other = ~((vec_int)((y == 1) | (y == 2) | (y == 3)) | is_root);
    vec power = x * vec_select((vec_int)(y > 1), x, vec_splat(1)) *
                vec_select((vec_int)(y > 2), x, vec_splat(1));
    if (vec_any(is_root))
        power = vec_select(is_root, vec_sqrt(x), power);
    if (!vec_any(is_other))
        return power;
    vec_int found;
    power = vec_select(is_other, general_power(x, y, &found), power);
    return mend_lanes(power, is_other & ~found, LIBM(pow), x, y);
}

/* While the quotient's whole part fits a float, rounding leaves that right or 1 too large, and a
 * fused multiply-add gives the rest exactly. */
SPECIALIZED vec vec_fmod(vec x, vec y) {
#if defined(USE_AVX512) || defined(USE_AVX2) || defined(USE_NEON)
    const vec size = vec_abs(x), divisor = vec_abs(y), whole = vec_floor(size / divisor);
    const vec rest = vec_fma(-whole, divisor, size);
    const vec_int found =
        (vec_int)((whole < (real)((lane_int)1 << FRACTION_BITS)) & (divisor < INFINITY));
    const vec result = vec_with_sign(vec_select((vec_int)(rest < 0), rest + divisor, rest), x);
    return mend_lanes(result, ~found, LIBM(fmod), x, y);
#else
    return mend_lanes(x, ~(vec_int){0}, LIBM(fmod), x, y);
#endif
}

#endif
