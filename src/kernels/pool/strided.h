/* Loading a vector whose lanes are evenly spaced in memory, without the slow gather instructions.
 */
#ifndef CONVD_KERNELS_POOL_STRIDED_H
#define CONVD_KERNELS_POOL_STRIDED_H

#include "kernels/simd/shuffle.h"

/* A piece is 16 bytes, which every instruction set can load into any part of a vector. */
enum { PIECE_VALUES = 16 / sizeof(real), PIECES = LANES / PIECE_VALUES };

/* The `nth` vector of pieces, in the order that the mixed shuffles below will undo. */
SPECIALIZED vec load_pieces(const real *from, int64_t stride, int nth) {
#if defined(USE_AVX2)
    from += nth * stride;
    return (vec)_mm256_loadu2_m128((const float *)(from + PIECE_VALUES * stride),
                                   (const float *)from);
#elif defined(USE_AVX512)
    from += nth * stride * PIECES;
    __m512 pieces = _mm512_castps128_ps512(_mm_loadu_ps((const float *)from));
    pieces = _mm512_insertf32x4(pieces, _mm_loadu_ps((const float *)(from + stride)), 1);
    pieces = _mm512_insertf32x4(pieces, _mm_loadu_ps((const float *)(from + 2 * stride)), 2);
    return (vec)_mm512_insertf32x4(pieces, _mm_loadu_ps((const float *)(from + 3 * stride)), 3);
#else
    real pieces[LANES];
    for (int64_t i = 0; i < PIECES; i++)
        memcpy(pieces + i * PIECE_VALUES, from + ((int64_t)nth * PIECES + i) * stride, 16);
    return vec_load(pieces);
#endif
}

/* Lane i of `runs[j]` is `from[i * stride + j]`. */
SPECIALIZED void load_strided(vec runs[PIECE_VALUES], const real *from, int64_t stride) {
    UNROLL
    for (int i = 0; i < PIECE_VALUES; i++)
        runs[i] = load_pieces(from, stride, i);
    UNROLL
    for (int left = PIECE_VALUES; left > 1; left /= 2) {
        vec split[PIECE_VALUES];
        UNROLL
        for (int i = 0; i < PIECE_VALUES; i += 2) {
            split[i / 2] = vec_even_mixed(runs[i], runs[i + 1]);
            split[(i + PIECE_VALUES) / 2] = vec_odd_mixed(runs[i], runs[i + 1]);
        }
        UNROLL
        for (int i = 0; i < PIECE_VALUES; i++)
            runs[i] = split[i];
    }
}

#endif
