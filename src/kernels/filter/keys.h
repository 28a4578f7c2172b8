/* Vectors of keys, which are unsigned integers of 1 or 2 bytes, or of a real's size. */
#ifndef CONVD_KERNELS_FILTER_KEYS_H
#define CONVD_KERNELS_FILTER_KEYS_H

#include "kernels/simd/vec.h"

typedef uint8_t vec_u8 __attribute__((vector_size(VEC_BYTES)));
typedef uint16_t vec_u16 __attribute__((vector_size(VEC_BYTES)));
typedef uint32_t vec_u32 __attribute__((vector_size(VEC_BYTES)));
typedef uint64_t vec_u64 __attribute__((vector_size(VEC_BYTES)));

SPECIALIZED vec_int keys_load(const void *from) {
    vec_int keys;
    memcpy(&keys, from, sizeof keys);
    return keys;
}

/* The greater of each pair, or else the lesser. */
SPECIALIZED vec_int keys_pick(vec_int a, vec_int b, int64_t size, bool greater) {
#if defined(USE_AVX512)
#define PICK(bits)                                          \
    (greater ? _mm512_max_epu##bits((__m512i)a, (__m512i)b) \
             : _mm512_min_epu##bits((__m512i)a, (__m512i)b))
    return (vec_int)(size == 1 ? PICK(8) : size == 2 ? PICK(16) : size == 4 ? PICK(32) : PICK(64));
#else
#if defined(USE_AVX2)
#define PICK(bits)                                                   \
    (vec_int)(greater ? _mm256_max_epu##bits((__m256i)a, (__m256i)b) \
                      : _mm256_min_epu##bits((__m256i)a, (__m256i)b))
#elif defined(USE_NEON)
#define PICK(bits)                                                    \
    (vec_int)(greater ? vmaxq_u##bits((vec_u##bits)a, (vec_u##bits)b) \
                      : vminq_u##bits((vec_u##bits)a, (vec_u##bits)b))
#endif
#if defined(PICK)
    if (size < 8)
        return size == 1 ? PICK(8) : size == 2 ? PICK(16) : PICK(32);
#endif
    const vec_int a_above = size == 1   ? (vec_int)((vec_u8)a > (vec_u8)b)
                            : size == 2 ? (vec_int)((vec_u16)a > (vec_u16)b)
                            : size == 4 ? (vec_int)((vec_u32)a > (vec_u32)b)
                                        : (vec_int)((vec_u64)a > (vec_u64)b);
    return (greater ? b : a) ^ ((a ^ b) & a_above);
#endif
#undef PICK
}

#endif
