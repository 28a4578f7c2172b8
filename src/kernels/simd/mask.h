/* A choice of lanes, in the form that is cheapest to load from a table and apply. */
#ifndef CONVD_KERNELS_SIMD_MASK_H
#define CONVD_KERNELS_SIMD_MASK_H

#include "kernels/simd/vec.h"

#if defined(USE_AVX512) && !defined(SIMD_F64)

typedef __mmask16 lane_mask;

SPECIALIZED lane_mask lanes_where(vec_int condition) {
    return _mm512_movepi32_mask((__m512i)condition);
}

SPECIALIZED vec vec_keep(vec value, lane_mask kept) {
    return _mm512_maskz_mov_ps(kept, value);
}

SPECIALIZED vec vec_load_kept(const real *from, lane_mask kept) {
    return _mm512_maskz_loadu_ps(kept, from);
}

#else

typedef vec_int lane_mask;

SPECIALIZED lane_mask lanes_where(vec_int condition) {
    return condition;
}

/* The other lanes become zero, even from NaN. */
SPECIALIZED vec vec_keep(vec value, lane_mask kept) {
    return (vec)((vec_int)value & kept);
}

/* It may read a whole vector. */
SPECIALIZED vec vec_load_kept(const real *from, lane_mask kept) {
    return vec_keep(vec_load(from), kept);
}

#endif

#endif
