/* The product of a patch and weights, with vectors along the pixels. A panel's weights stay in the
 * L1 cache while the patch streams by from L2. Each column's sums are laid out like the patch. */
#ifndef CONVD_KERNELS_CONV_DIRECT_STRIPS_H
#define CONVD_KERNELS_CONV_DIRECT_STRIPS_H

#include "kernels/conv/direct/image_pass.h"

#define strips_needs SIMD_NAME(direct_strips_needs)
#define strips_packed_needs SIMD_NAME(direct_strips_packed_needs)
#define strips_cycles SIMD_NAME(direct_strips_cycles)
#define strips_multiply SIMD_NAME(direct_strips_multiply)

/* With the register tile that wastes least on this view. */
tile_needs strips_needs(const conv_view *view, patch_kind patch);

/* Packing pays only where several panels read each strip. */
static inline bool strips_may_pack(const conv_view *view) {
    enum { MIN_PACKED_COLUMNS = 12 };
    return view_product_columns(view) >= MIN_PACKED_COLUMNS;
}

tile_needs strips_packed_needs(const conv_view *view, patch_kind patch);

/* An estimate of the time for all steps of a plan. */
double strips_cycles(const image_plan *plan);

/* Adds the step's chunk to the tile's sums, and returns the first of its columns that is there.
 * With `direct`, those before it have gone to the target instead, which takes a box of at least one
 * strip whose pixels are one run, in the patch and in the target. */
int64_t strips_multiply(const tile_state *tile, bool direct);

#endif
