/* How implicit GEMM cuts a pass that writes an image. A unit of work is a box of pixels in one
 * phase of one group, for a block of columns. */
#ifndef CONVD_KERNELS_CONV_IGEMM_IMAGE_PLAN_H
#define CONVD_KERNELS_CONV_IGEMM_IMAGE_PLAN_H

#include "kernels/conv/igemm/igemm.h"
#include "kernels/gemm/sparse.h"

/* Further K blocks are added up apart, since a long chain of equal terms drifts in float32. */
enum { CHAIN_BLOCKS = 256 };

typedef struct {
    conv_view view;
    bool nhwc; /* The product's rows are pixels, and its columns come from packed weights. */
    box_grid boxes;
    int64_t phases, units;
    int64_t pixels, depth;       /* The most in a box, and in a K block. */
    int64_t columns;             /* Of the product's other side, with joined phases. */
    int64_t width, most_columns; /* In a panel of weights, and in a block. */
    int64_t group_weights;       /* Packed values. */
    bool packs_ahead;       /* Or else each unit packs what it needs, unless they come packed. */
    bool buffered, chained; /* Sums go through scratch, and are longer than one chain. */
    bool packed_once, expects_zeros; /* From the problem's hints. */
    double unit_cycles;
} igemm_plan;

static inline bool may_skip_zeros(const igemm_plan *plan) {
    const dim_box taps = view_taps(&plan->view); /* A channel's weights must stay in L1. */
    return plan->nhwc && plan->width == GEMM_WIDTH && plan->view.source.channel == 1 &&
           plan->columns >= LEAST_SPARSE_WIDTH &&
           !crowds_cache(dim_box_count(&taps) % 1024 * GEMM_WIDTH);
}

/* Fills in the plan's state, work and packing. */
#define igemm_plan_image SIMD_NAME(igemm_plan_image)
bool igemm_plan_image(conv_plan *plan, bool nhwc);

#endif
