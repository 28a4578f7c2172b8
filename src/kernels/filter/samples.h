/* Vectors of reals to and from the types that filters read and write. */
#ifndef CONVD_KERNELS_FILTER_SAMPLES_H
#define CONVD_KERNELS_FILTER_SAMPLES_H

#include "kernels/simd/vec.h"
#include "tensor/dtype.h"

#define REAL_DTYPE (sizeof(real) == sizeof(double) ? DTYPE_F64 : DTYPE_F32)

/* dtype_size, as a constant. */
SPECIALIZED int64_t sample_size(dtype type) {
    return type == DTYPE_U8 ? 1 : type == DTYPE_F32 ? 4 : type == DTYPE_F64 ? 8 : 2;
}

SPECIALIZED vec vec_load_samples(const void *from, dtype type) {
    if (type == REAL_DTYPE)
        return vec_load(from);
#if defined(USE_AVX512) && !defined(SIMD_F64)
    return _mm512_cvtepi32_ps(type == DTYPE_U8 ? _mm512_cvtepu8_epi32(_mm_loadu_si128(from))
                              : type == DTYPE_U16
                                  ? _mm512_cvtepu16_epi32(_mm256_loadu_si256(from))
                                  : _mm512_cvtepi16_epi32(_mm256_loadu_si256(from)));
#elif defined(USE_AVX2) && !defined(SIMD_F64)
    return _mm256_cvtepi32_ps(type == DTYPE_U8    ? _mm256_cvtepu8_epi32(_mm_loadl_epi64(from))
                              : type == DTYPE_U16 ? _mm256_cvtepu16_epi32(_mm_loadu_si128(from))
                                                  : _mm256_cvtepi16_epi32(_mm_loadu_si128(from)));
#else
    vec values = vec_zero();
    UNROLL
    for (int lane = 0; lane < LANES; lane++)
        values[lane] = type == DTYPE_U8    ? (real)((const uint8_t *)from)[lane]
                       : type == DTYPE_U16 ? (real)((const uint16_t *)from)[lane]
                       : type == DTYPE_I16 ? (real)((const int16_t *)from)[lane]
                                           : (real)((const float *)from)[lane];
    return values;
#endif
}

/* Rounds ties to even, saturates, and makes NaN 0. Gives -1 in the lanes that were saturated. */
SPECIALIZED vec_int vec_store_samples(void *to, vec values, dtype type) {
    if (type == DTYPE_F32 || type == DTYPE_F64) {
        for (int lane = 0; lane < LANES && type != REAL_DTYPE; lane++)
            ((float *)to)[lane] = (float)values[lane];
        if (type == REAL_DTYPE)
            vec_store(to, values);
        return (vec_int){0};
    }
    /* Adding this leaves a number rounded, as an integer in the low bits. */
    const real magic = (real)1.5 / REAL(EPSILON), low = type == DTYPE_I16 ? INT16_MIN : 0;
    const real high = (real)(type == DTYPE_U8    ? UINT8_MAX
                             : type == DTYPE_U16 ? UINT16_MAX
                                                 : INT16_MAX);
    const vec rounded = values + magic;
    const vec held = vec_min(vec_max(rounded, vec_splat(magic + low)), vec_splat(magic + high));
    const vec_int is_number = (vec_int)(values == values); // NOLINT(misc-redundant-expression)
    const vec_int whole = type == DTYPE_I16 ? (vec_int)held & is_number : (vec_int)held;
#if defined(USE_AVX512) && !defined(SIMD_F64)
    if (type == DTYPE_U8)
        _mm_storeu_si128(to, _mm512_cvtepi32_epi8((__m512i)whole));
    else
        _mm256_storeu_si256(to, _mm512_cvtepi32_epi16((__m512i)whole));
#elif defined(USE_AVX2) && !defined(SIMD_F64)
    const __m256i halves = (__m256i)(whole & UINT16_MAX);
    const __m128i words =
        _mm_packus_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
    if (type == DTYPE_U8)
        _mm_storel_epi64(to, _mm_packus_epi16(words, words));
    else
        _mm_storeu_si128(to, words);
#else
    UNROLL
    for (int lane = 0; lane < LANES; lane++) {
        if (type == DTYPE_U8)
            ((uint8_t *)to)[lane] = (uint8_t)whole[lane];
        else
            ((uint16_t *)to)[lane] = (uint16_t)whole[lane];
    }
#endif
    return (vec_int)(held != rounded);
}

#endif
