/* How the weight gradient is cut into tiles. A block of the gradient is one chunk of terms by a few
 * panels of columns. Where blocks are few, each is summed over several segments of the pixels at
 * once; and where a segment is long, it takes several rounds, a tile in each. */
#ifndef CONVD_KERNELS_CONV_DIRECT_WEIGHT_PLAN_H
#define CONVD_KERNELS_CONV_DIRECT_WEIGHT_PLAN_H

#include "kernels/conv/direct/plan.h"

#define weight_plan_for SIMD_NAME(direct_weight_plan_for)
#define weight_plan_cycles SIMD_NAME(direct_weight_plan_cycles)

/* The depth of one product, so that a panel of the target fits the L1 cache. */
enum { MAX_BOX_PIXELS = 256 };

typedef struct {
    conv_view view; /* Its target is read, and its filter written. */
    bool padded, channels_inner;
    chunk_size chunk;
    patch_layout patch;
    grid boxes;
    int64_t width, panels, block_panels, block_elements;
    int64_t chunks, blocks, box_count, segments, rounds;
    /* Partial sums wait in shared scratch, for this many blocks at a time; 0 if there are none. */
    int64_t wave_blocks;
} weight_plan;

weight_plan weight_plan_for(const conv_view *view);

/* An estimate of the time for the whole pass. */
double weight_plan_cycles(const weight_plan *plan);

#endif
