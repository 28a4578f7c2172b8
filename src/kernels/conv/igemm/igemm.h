/* Implicit GEMM, which takes any convolution. */
#ifndef CONVD_KERNELS_CONV_IGEMM_IGEMM_H
#define CONVD_KERNELS_CONV_IGEMM_IGEMM_H

#include "kernels/conv/igemm/patch.h"
#include "kernels/gemm/pack.h"
#include "kernels/tiling.h"

/* For the forward pass and the input gradient, with vectors along the channels that they write, or
 * along the pixels. Each takes either layout, and is named for the one that it writes directly. */
extern const conv_kernel SIMD_NAME(igemm_nhwc), SIMD_NAME(igemm_nchw);
extern const conv_kernel SIMD_NAME(igemm_weight_grad);

/* The K blocks of one box of pixels: boxes of its taps, each with runs of channels. */
typedef struct {
    box_grid taps;
    int64_t channels, channel_blocks;
} depth_blocks;

/* Each has at most `depth` terms. */
static inline depth_blocks depth_blocks_of(const conv_view *phase, const dim_box *taps,
                                           int64_t depth) {
    depth_blocks blocks = {.taps = box_grid_of(taps, depth, depth, 1)};
    const int64_t *size = blocks.taps.size,
                  most = depth / (size[DIM_D] * size[DIM_H] * size[DIM_W]);
    blocks.channels =
        equal_units(phase->channels, most, phase->source.channel == 1 && most >= LANES ? LANES : 1);
    blocks.channel_blocks = ceil_div(phase->channels, blocks.channels);
    return blocks;
}

static inline real *take_reals(arena *from, int64_t count) {
    return arena_take(from, size_mul((size_t)count, sizeof(real)));
}

static inline int64_t *take_offsets(arena *from, int64_t count) {
    return arena_take(from, size_mul((size_t)count, sizeof(int64_t)));
}

static inline void fill_offsets(int64_t *offsets, int64_t count, int64_t first, int64_t step) {
    for (int64_t i = 0; i < count; i++, first += step)
        offsets[i] = first;
}

static inline void add_sums(real *to, const real *from, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES)
        vec_store(to + i, vec_load(to + i) + vec_load(from + i));
}

#endif
