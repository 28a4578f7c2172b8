/* Masked loads, and copies of many vectors whose lanes lie scattered in the same way. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_GATHER_H
#define CONVD_KERNELS_CONV_DEPTHWISE_GATHER_H

#include "kernels/simd/mask.h"
#include "kernels/simd/shuffle.h"
#include "kernels/tiling.h"

/* Lane i of the result is lane `index[i]` of `value`. */
SPECIALIZED vec vec_permute(vec value, vec_int index) {
#if !defined(__clang__)
    return __builtin_shuffle(value, index);
#elif defined(USE_AVX512)
    return X86(_mm512_permutexvar)((__m512i)index, value);
#elif defined(USE_AVX2) && LANES == 8
    return _mm256_permutevar8x32_ps(value, (__m256i)index);
#else
    vec moved = value;
    UNROLL
    for (int lane = 0; lane < LANES; lane++)
        moved[lane] = value[index[lane]];
    return moved;
#endif
}

/* A bit for each lane from `begin` up to `end`, which may lie outside the vector. */
static inline uint32_t lane_bits(int64_t begin, int64_t end) {
    return ((1U << clamp_i64(end, 0, LANES)) - 1) & ~((1U << clamp_i64(begin, 0, LANES)) - 1);
}

/* The lanes that a load reads. The others are zero, and may lie outside the tensor. */
#if defined(USE_AVX2)

typedef __m256i load_mask;

SPECIALIZED load_mask load_mask_of(uint32_t bits) {
    typedef uint32_t words __attribute__((vector_size(VEC_BYTES)));
    const words lanes = (words){0, 1, 2, 3, 4, 5, 6, 7} / (8 / LANES);
    return (load_mask)(((words){0} + bits) << (31 - lanes));
}

SPECIALIZED vec vec_load_masked(const real *from, load_mask mask) {
    return X86(_mm256_maskload)(from, mask);
}

#elif defined(USE_AVX512)

typedef __typeof__(first_lanes(0)) load_mask;

SPECIALIZED load_mask load_mask_of(uint32_t bits) {
    return (load_mask)bits;
}

SPECIALIZED vec vec_load_masked(const real *from, load_mask mask) {
    return X86(_mm512_maskz_loadu)(mask, from);
}

#else

typedef uint32_t load_mask;

SPECIALIZED load_mask load_mask_of(uint32_t bits) {
    return bits;
}

__attribute__((noinline, unused)) static vec load_some_lanes(const real *from, load_mask mask) {
    vec value = vec_zero();
    for (int lane = 0; lane < LANES; lane++)
        value[lane] = mask >> lane & 1 ? from[lane] : 0;
    return value;
}

SPECIALIZED vec vec_load_masked(const real *from, load_mask mask) {
    const bool whole = mask == lane_bits(0, LANES);
    return __builtin_expect(whole, true) ? vec_load(from) : load_some_lanes(from, mask);
}

#endif

/* One loop of a copy, with its steps in values. */
typedef struct {
    int64_t count, to, from;
} copy_loop;

typedef struct {
    real *to;
    const real *from;
    copy_loop loops[1 + AXES]; /* The last is the innermost. */
    int64_t lanes;             /* That are stored. */
} vector_copy;

/* Lane i comes from `offsets[i]`, or is zero if that is negative. */
#define gather_vectors SIMD_NAME(gather_vectors)
void gather_vectors(const vector_copy *copy, const int64_t offsets[LANES]);

/* Lane i comes from `start + i * step`, or is zero if it isn't one of `kept`. */
#define gather_strided SIMD_NAME(gather_strided)
void gather_strided(const vector_copy *copy, int64_t start, int64_t step, range kept);

/* The loads for one vector whose lanes lie this far apart. */
static inline double gather_loads(int64_t step) {
    return (double)min_i64(step, LANES);
}

/* The loops through the rows of a box, for the three functions that follow. */
static inline vector_copy copy_of_rows(real *to, const image_strides *to_strides, const real *from,
                                       const image_strides *from_strides, const image_box *box) {
    vector_copy rows = {to, from, .lanes = LANES};
    rows.loops[1] =
        (copy_loop){range_size(box->channels), to_strides->channel, from_strides->channel};
    for (int axis = 0; axis < AXIS_W; axis++)
        rows.loops[2 + axis] = (copy_loop){range_size(box->axis[axis]), to_strides->axis[axis],
                                           from_strides->axis[axis]};
    return rows;
}

/* Fills vectors with the positions `start + i * step` of rows that have `size` of them, `stride`
 * apart, and zeros around them. */
#define gather_rows SIMD_NAME(gather_rows)
void gather_rows(const vector_copy *rows, int64_t vectors, int64_t start, int64_t step,
                 int64_t size, int64_t stride);

/* The separate parts that a row takes its values from in turn. Each has whole vectors. */
typedef struct {
    int64_t count, pitch;
} row_parts;

/* Writes rows of `width` pixels that have no gaps. */
#define interleave_rows SIMD_NAME(interleave_rows)
void interleave_rows(const vector_copy *rows, int64_t width, row_parts phases, row_parts channels);

/* Writes any rows, a value at a time. */
#define scatter_rows SIMD_NAME(scatter_rows)
void scatter_rows(const vector_copy *rows, int64_t width, row_parts phases, int64_t stride);

#endif
