/* Moving values between the lanes of vectors. */
#ifndef CONVD_KERNELS_SIMD_SHUFFLE_H
#define CONVD_KERNELS_SIMD_SHUFFLE_H

#include "kernels/simd/vec.h"

#if LANES == 16
#define LANES_EVEN 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30
#define LANES_ODD 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31
#define LANES_ZIP_LOW 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define LANES_ZIP_HIGH 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif LANES == 8
#define LANES_EVEN 0, 2, 4, 6, 8, 10, 12, 14
#define LANES_ODD 1, 3, 5, 7, 9, 11, 13, 15
#define LANES_ZIP_LOW 0, 8, 1, 9, 2, 10, 3, 11
#define LANES_ZIP_HIGH 4, 12, 5, 13, 6, 14, 7, 15
#elif LANES == 4
#define LANES_EVEN 0, 2, 4, 6
#define LANES_ODD 1, 3, 5, 7
#define LANES_ZIP_LOW 0, 4, 1, 5
#define LANES_ZIP_HIGH 2, 6, 3, 7
#elif LANES == 2
#define LANES_EVEN 0, 2
#define LANES_ODD 1, 3
#define LANES_ZIP_LOW 0, 2
#define LANES_ZIP_HIGH 1, 3
#endif

/* The given lanes of `a` followed by `b`. GCC has Clang's builtin only from version 12. */
#if defined(__clang__)
#define SHUFFLE(a, b, lanes) __builtin_shufflevector(a, b, lanes)
#else
#define SHUFFLE(a, b, lanes) __builtin_shuffle(a, b, (vec_int){lanes})
#endif

#if defined(USE_AVX2)

/* AVX2 shuffles cheaply only within each half of a vector, which leaves the two middle quarters of
 * the result swapped. This swaps them, and is its own inverse. A kernel that works lane by lane on
 * several mixed vectors needs it only once, on its result. */
SPECIALIZED vec vec_mix(vec value) {
    return (vec)_mm256_permute4x64_pd((__m256d)value, 0xD8);
}

SPECIALIZED vec vec_even_mixed(vec a, vec b) {
#if LANES == 8
    return _mm256_shuffle_ps(a, b, 0x88);
#else
    return _mm256_unpacklo_pd(a, b);
#endif
}

SPECIALIZED vec vec_odd_mixed(vec a, vec b) {
#if LANES == 8
    return _mm256_shuffle_ps(a, b, 0xDD);
#else
    return _mm256_unpackhi_pd(a, b);
#endif
}

#else

SPECIALIZED vec vec_mix(vec value) {
    return value;
}

SPECIALIZED vec vec_even_mixed(vec a, vec b) {
    return SHUFFLE(a, b, LANES_EVEN);
}

SPECIALIZED vec vec_odd_mixed(vec a, vec b) {
    return SHUFFLE(a, b, LANES_ODD);
}

#endif

/* Every second value of `a` followed by `b`, from the first. */
SPECIALIZED vec vec_even(vec a, vec b) {
    return vec_mix(vec_even_mixed(a, b));
}

/* The same, from the second. */
SPECIALIZED vec vec_odd(vec a, vec b) {
    return vec_mix(vec_odd_mixed(a, b));
}

/* The sum of the lanes, in pairs. */
SPECIALIZED real vec_total(vec value) {
    UNROLL
    for (int left = LANES; left > 1; left /= 2)
        value = vec_mix(vec_even_mixed(value, value) + vec_odd_mixed(value, value));
    return value[0];
}

/* The same for each of several vectors, which it overwrites. Every round adds neighbours, and packs
 * two vectors into one. `totals` has room for whole vectors. */
SPECIALIZED void vec_totals(vec *values, int count, real *totals) {
    UNROLL
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        UNROLL
        for (int i = 0; i < count; i += 2) {
            vec first = values[i], second = values[i + 1 < count ? i + 1 : i];
            values[i / 2] = vec_mix(vec_even_mixed(first, second) + vec_odd_mixed(first, second));
        }
        count = (count + 1) / 2;
    }
    UNROLL
    for (int i = 0; i < count; i++)
        vec_store(totals + (int64_t)i * LANES, values[i]);
}

/* The largest lane. */
SPECIALIZED real vec_largest(vec value) {
    UNROLL
    for (int left = LANES; left > 1; left /= 2)
        value = vec_mix(vec_max(vec_even_mixed(value, value), vec_odd_mixed(value, value)));
    return value[0];
}

/* Lane i of the result is the largest lane of rows[i]. It overwrites the rows. */
SPECIALIZED vec vec_largest_of_each(vec rows[LANES]) {
    UNROLL
    for (int count = LANES; count > 1; count /= 2) {
        UNROLL
        for (int i = 0; i < count; i += 2)
            rows[i / 2] = vec_mix(
                vec_max(vec_even_mixed(rows[i], rows[i + 1]), vec_odd_mixed(rows[i], rows[i + 1])));
    }
    return rows[0];
}

/* The first half of a[0], b[0], a[1], b[1], ... */
SPECIALIZED vec vec_zip_low(vec a, vec b) {
    return SHUFFLE(a, b, LANES_ZIP_LOW);
}

/* Its second half. */
SPECIALIZED vec vec_zip_high(vec a, vec b) {
    return SHUFFLE(a, b, LANES_ZIP_HIGH);
}

/* `a` followed by `b`, from lane `first` on. That must be a constant for this to be quick. */
SPECIALIZED vec vec_slide(vec a, vec b, int first) {
#if defined(__clang__)
    vec slid = a;
    UNROLL
    for (int lane = 0; lane < LANES; lane++)
        slid[lane] = first + lane < LANES ? a[first + lane] : b[first + lane - LANES];
    return slid;
#else
    return __builtin_shuffle(a, b, vec_lane_numbers() + first);
#endif
}

#if defined(USE_AVX2) && LANES == 8

/* Transposes the four 4x4 corners, each within its half of the vectors, and then swaps two. */
SPECIALIZED void vec_transpose(vec rows[LANES]) {
    vec corners[LANES];
    UNROLL
    for (int i = 0; i < LANES; i += 4) {
        vec low01 = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        vec high01 = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
        vec low23 = _mm256_unpacklo_ps(rows[i + 2], rows[i + 3]);
        vec high23 = _mm256_unpackhi_ps(rows[i + 2], rows[i + 3]);
        corners[i] = _mm256_shuffle_ps(low01, low23, 0x44);
        corners[i + 1] = _mm256_shuffle_ps(low01, low23, 0xEE);
        corners[i + 2] = _mm256_shuffle_ps(high01, high23, 0x44);
        corners[i + 3] = _mm256_shuffle_ps(high01, high23, 0xEE);
    }
    UNROLL
    for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_insertf128_ps(corners[i], _mm256_castps256_ps128(corners[i + 4]), 1);
        rows[i + 4] = _mm256_permute2f128_ps(corners[i], corners[i + 4], 0x31);
    }
}

#else

/* Each round of zips rotates the bits of a value's (row, lane) address by one place. */
SPECIALIZED void vec_transpose(vec rows[LANES]) {
    UNROLL
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        vec zipped[LANES];
        UNROLL
        for (int i = 0; i < LANES; i += 2) {
            zipped[i] = vec_zip_low(rows[i / 2], rows[(i + LANES) / 2]);
            zipped[i + 1] = vec_zip_high(rows[i / 2], rows[(i + LANES) / 2]);
        }
        UNROLL
        for (int i = 0; i < LANES; i++)
            rows[i] = zipped[i];
    }
}

#endif

#endif
