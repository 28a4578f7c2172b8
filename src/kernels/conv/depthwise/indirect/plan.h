/* The stencil for depthwise filters of any size and stride, where each lane is a channel. The
 * source is read through lists of pointers to its pixels, in which padding points at zeros, so that
 * the register tile meets no edges. Each list serves all the channels in turn. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_INDIRECT_PLAN_H
#define CONVD_KERNELS_CONV_DEPTHWISE_INDIRECT_PLAN_H

#include "kernels/conv/depthwise/stencil.h"

/* A block is the register tile: `width` results of one row, `gap` apart. A run is a series of taps,
 * `period` apart, whose sources lie as far apart as the block's, so that each pixel loaded serves
 * them all. Runs have `length` taps, or one less. */
typedef struct {
    int64_t width, gap;
    int64_t period, pieces; /* Each series of taps is cut into this many runs. */
    int64_t length;
} block_shape;

/* What the pointers point into. */
typedef enum {
    SOURCE_IN_PLACE,  /* The channels-last tensor. */
    SOURCE_COPIED,    /* One cache line of each of its pixels, packed so that they stay in L1. */
    SOURCE_TRANSPOSED /* One vector of channels-first planes. The results go the other way. */
} source_reading;

typedef struct {
    stencil stencil;
    bool weight_grad;
    source_reading reading;
    block_shape block;
    /* A place is a box of one batch item. A tile is some places in some channels. */
    image_tiling places;
    int64_t tile_places, place_tiles, tile_channels, channel_tiles;
    double cycles;
} indirect_plan;

#define indirect_kernel SIMD_NAME(indirect_kernel)
extern const conv_kernel indirect_kernel;

static inline bool transposes(const indirect_plan *plan) {
    return plan->reading == SOURCE_TRANSPOSED;
}

/* The most sources that this many adjacent results read. */
static inline int64_t sources_of(const stencil_axis *axis, int64_t results) {
    int64_t span = (results - 1) * axis->step + (axis->taps - 1) * axis->dilation;
    return min_i64(span / axis->spread + 1, axis->sources);
}

static inline int64_t place_sources(const indirect_plan *plan) {
    int64_t pixels = 1;
    for (int axis = 0; axis < AXES; axis++)
        pixels = count_mul(pixels, sources_of(&plan->stencil.axis[axis], plan->places.size[axis]));
    return pixels;
}

/* The most blocks in a row of this many results. */
static inline int64_t blocks_in_row(const block_shape *block, int64_t results) {
    return min_i64(block->gap, results) * ceil_div(ceil_div(results, block->gap), block->width);
}

/* The most pointers into one row of a place's source, and the most of its rows. */
static inline int64_t row_pointers(const indirect_plan *plan) {
    const block_shape *block = &plan->block;
    const stencil_axis *axis = &plan->stencil.axis[AXIS_W];
    bool by_phase = axis->spread > 1 && block->period < axis->taps;
    int64_t runs = (by_phase ? 1 : block->period) * block->pieces;
    return count_mul(blocks_in_row(block, plan->places.size[AXIS_W]),
                     runs * (block->width + block->length - 1));
}

static inline int64_t source_rows(const indirect_plan *plan) {
    const stencil_axis *axis = plan->stencil.axis;
    return count_mul(sources_of(&axis[AXIS_D], plan->places.size[AXIS_D]),
                     sources_of(&axis[AXIS_H], plan->places.size[AXIS_H]));
}

/* The most times that a row of its results meets one of the filter. */
static inline int64_t row_meetings(const indirect_plan *plan) {
    const stencil_axis *axis = plan->stencil.axis;
    return plan->places.size[AXIS_D] * plan->places.size[AXIS_H] * axis[AXIS_D].taps *
           axis[AXIS_H].taps;
}

#endif
