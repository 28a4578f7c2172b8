/* The vector header. A file named *.simd.c is compiled once for each instruction set and float
 * type, and sees the widest vector of that set as `vec`, on which C's operators work lane by lane.
 * Only what the compiler can't derive from portable code is written with intrinsics. */
#ifndef CONVD_KERNELS_SIMD_VEC_H
#define CONVD_KERNELS_SIMD_VEC_H

#include <float.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/arena.h"

#if defined(SIMD_AVX512)
#define VEC_BYTES 64
#define VEC_REGISTERS 32
#elif defined(SIMD_AVX2)
#define VEC_BYTES 32
#define VEC_REGISTERS 16
#elif defined(SIMD_NEON)
#define VEC_BYTES 16
#define VEC_REGISTERS 32
#else
#define VEC_BYTES 16
#define VEC_REGISTERS 16
#endif

/* An emulated build keeps a set's width and takes the portable path of each function. */
#if defined(SIMD_AVX512) && !defined(SIMD_EMULATED)
#define USE_AVX512
#include <immintrin.h>
#elif defined(SIMD_AVX2)
#define USE_AVX2
#include <immintrin.h>
#elif defined(SIMD_NEON)
#define USE_NEON
#include <arm_neon.h>
#endif

#if defined(SIMD_F64)
typedef double real;
typedef int64_t lane_int;
#define LANES (VEC_BYTES >> 3)
#define REAL(limit) DBL_##limit
#define X86(operation) operation##_pd
#define NEON(operation) operation##_f64
#else
typedef float real;
typedef int32_t lane_int;
#define LANES (VEC_BYTES >> 2)
#define REAL(limit) FLT_##limit
#define X86(operation) operation##_ps
#define NEON(operation) operation##_f32
#endif

/* Gives each compiled copy of an external name its own symbol, such as name_avx2_f32. */
#define SIMD_NAME(name) SIMD_EXPAND(name, SIMD_SUFFIX)
#define SIMD_EXPAND(name, suffix) SIMD_PASTE(name, suffix)
#define SIMD_PASTE(name, suffix) name##_##suffix

/* For a function whose constant arguments must reach its loops, so that they unroll into registers.
 * Sanitizer builds would spend minutes on the copies, and gain nothing. */
#if defined(SIMD_COMPACT)
#define SPECIALIZED static inline
#define UNROLL
#elif defined(__clang__)
#define SPECIALIZED static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#else
#define SPECIALIZED static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
#endif

/* What one cache line holds. */
enum { LINE_VECTORS = CACHE_LINE / VEC_BYTES, LINE_VALUES = CACHE_LINE / sizeof(real) };

typedef real vec __attribute__((vector_size(VEC_BYTES)));
/* Comparisons give this type, with all bits set in the lanes where they hold. */
typedef lane_int vec_int __attribute__((vector_size(VEC_BYTES)));
typedef real vec_unaligned __attribute__((vector_size(VEC_BYTES), aligned(sizeof(real))));

SPECIALIZED vec vec_zero(void) {
    return (vec){0};
}

SPECIALIZED vec vec_splat(real value) {
    return value - vec_zero(); /* Unlike a sum, this keeps -0, so it compiles to a broadcast. */
}

SPECIALIZED vec vec_load(const real *from) {
    return *(const vec_unaligned *)from;
}

SPECIALIZED void vec_store(real *to, vec value) {
    *(vec_unaligned *)to = value;
}

/* 0, 1, 2, ... */
SPECIALIZED vec_int vec_lane_numbers(void) {
    static const lane_int numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vec_int lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes;
}

#if defined(USE_AVX512) && defined(SIMD_F64)
SPECIALIZED __mmask8 first_lanes(int64_t count) {
    return (__mmask8)((1U << count) - 1);
}
#elif defined(USE_AVX512)
SPECIALIZED __mmask16 first_lanes(int64_t count) {
    return (__mmask16)((1U << count) - 1);
}
#endif

/* Reads only the first `count` lanes, from 0 to LANES; the rest are zero. */
SPECIALIZED vec vec_load_first(const real *from, int64_t count) {
#if defined(USE_AVX512)
    return X86(_mm512_maskz_loadu)(first_lanes(count), from);
#elif defined(USE_AVX2)
    return X86(_mm256_maskload)(from, (__m256i)(vec_lane_numbers() < (lane_int)count));
#else
    real lanes[LANES] = {0};
    for (int lane = 0; lane < LANES; lane++)
        if (lane < count)
            lanes[lane] = from[lane];
    return vec_load(lanes);
#endif
}

/* Reads only the lanes from `begin` up to `end`, which may lie outside the vector. */
SPECIALIZED vec vec_load_between(const real *from, int begin, int end) {
#if defined(USE_AVX512)
    int below = begin < 0 ? 0 : begin > LANES ? LANES : begin;
    int count = end < 0 ? 0 : end > LANES ? LANES : end;
    return X86(_mm512_maskz_loadu)(first_lanes(count) & ~first_lanes(below), from);
#elif defined(USE_AVX2)
    vec_int lanes = vec_lane_numbers();
    return X86(_mm256_maskload)(from, (__m256i)((lanes >= begin) & (lanes < end)));
#else
    real lanes[LANES] = {0};
    for (int lane = 0; lane < LANES; lane++)
        if (lane >= begin && lane < end)
            lanes[lane] = from[lane];
    return vec_load(lanes);
#endif
}

/* Writes only the first `count` lanes, from 0 to LANES. */
SPECIALIZED void vec_store_first(real *to, vec value, int64_t count) {
#if defined(USE_AVX512)
    X86(_mm512_mask_storeu)(to, first_lanes(count), value);
#else
    /* In pieces that halve, because AVX2's masked store is microcoded on AMD processors. */
    real lanes[LANES];
    vec_store(lanes, value);
    int done = 0;
    UNROLL
    for (int piece = LANES; piece > 0; piece /= 2) {
        if (count & piece) {
            memcpy(to + done, lanes + (done & (LANES - piece)), (size_t)piece * sizeof(real));
            done += piece;
        }
    }
#endif
}

/* The same for a count that is mostly LANES, where a masked store isn't as quick as a whole one. */
#if defined(USE_AVX512)
#define vec_store_tail vec_store_first
#else
__attribute__((noinline, unused)) static void vec_store_part(real *to, vec value, int64_t count) {
    vec_store_first(to, value, count);
}

SPECIALIZED void vec_store_tail(real *to, vec value, int64_t count) {
    if (__builtin_expect(count == LANES, true))
        vec_store(to, value);
    else
        vec_store_part(to, value, count);
}
#endif

/* For a loop with `left` values to go, which is mostly a whole vector or more. */
SPECIALIZED vec vec_load_up_to(const real *from, int64_t left) {
    return left >= LANES ? vec_load(from) : vec_load_first(from, left);
}

SPECIALIZED void vec_store_up_to(real *to, vec value, int64_t left) {
    if (left >= LANES)
        vec_store(to, value);
    else
        vec_store_first(to, value, left);
}

/* a * b + c, fused where the instruction set can. */
SPECIALIZED vec vec_fma(vec a, vec b, vec c) {
#if defined(USE_AVX512)
    return X86(_mm512_fmadd)(a, b, c);
#elif defined(USE_AVX2)
    return X86(_mm256_fmadd)(a, b, c);
#elif defined(USE_NEON)
    return NEON(vfmaq)(c, a, b);
#else
    return a * b + c;
#endif
}

/* A multiply-add that keeps its sum in one register. GCC otherwise moves the sums around from one
 * unrolled step to the next, until some end up on the stack. */
SPECIALIZED vec fma_in_place(vec a, vec b, vec sum) {
#if (defined(USE_AVX2) || defined(USE_AVX512)) && defined(SIMD_F64)
    __asm__ volatile("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#elif defined(USE_AVX2) || defined(USE_AVX512)
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return vec_fma(a, b, sum);
#endif
}

/* Keeps a load where it is written. GCC otherwise spills sums once a tile fills the registers. */
SPECIALIZED vec vec_pinned(vec value) {
#if defined(USE_AVX2) || defined(USE_AVX512)
    __asm__ volatile("" : "+v"(value));
#endif
    return value;
}

SPECIALIZED vec vec_select(vec_int condition, vec if_true, vec if_false) {
    return (vec)((condition & (vec_int)if_true) | (~condition & (vec_int)if_false));
}

/* `a` where it is greater, else `b`: so `b` on a tie, and where either is NaN. */
SPECIALIZED vec vec_max(vec a, vec b) {
#if defined(USE_AVX512)
    return X86(_mm512_max)(a, b);
#elif defined(USE_AVX2)
    return X86(_mm256_max)(a, b);
#else
    return vec_select((vec_int)(a > b), a, b);
#endif
}

/* `a` where it is less, else `b`. */
SPECIALIZED vec vec_min(vec a, vec b) {
#if defined(USE_AVX512)
    return X86(_mm512_min)(a, b);
#elif defined(USE_AVX2)
    return X86(_mm256_min)(a, b);
#else
    return vec_select((vec_int)(a < b), a, b);
#endif
}

SPECIALIZED vec vec_abs(vec value) {
    return (vec)((vec_int)value & ~(vec_int)vec_splat((real)-0.0));
}

/* Bit i is set if lane i of `a` is at least that of `b`. */
SPECIALIZED uint64_t vec_at_least(vec a, vec b) {
#if defined(USE_AVX512) && defined(SIMD_F64)
    return _mm512_cmp_pd_mask(a, b, _CMP_GE_OQ);
#elif defined(USE_AVX512)
    return _mm512_cmp_ps_mask(a, b, _CMP_GE_OQ);
#elif defined(USE_AVX2)
    return (uint64_t)X86(_mm256_movemask)((vec)(a >= b));
#else
    uint64_t bits = 0;
    UNROLL
    for (int lane = 0; lane < LANES; lane++)
        bits |= (uint64_t)(a[lane] >= b[lane]) << lane;
    return bits;
#endif
}

SPECIALIZED bool vec_any(vec_int condition) {
    return vec_at_least(vec_select(condition, vec_splat(1), vec_zero()), vec_splat(1)) != 0;
}

SPECIALIZED real vec_sum(vec value) {
    real sum = 0;
    UNROLL
    for (int lane = 0; lane < LANES; lane++)
        sum += value[lane];
    return sum;
}

/* Watches many vectors at one instruction each: start `probe` at zero, fold them in, and ask
 * vec_probe_finite at the end. */
SPECIALIZED vec vec_probe(vec probe, vec value) {
    return vec_fma(value, vec_zero(), probe);
}

SPECIALIZED bool vec_probe_finite(vec probe) {
    return vec_sum(probe) == 0;
}

#endif
