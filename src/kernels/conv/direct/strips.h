/* The product of a patch and weights, with vectors along the pixels. A panel's weights stay in the
 * L1 cache while the patch streams by from L2. Each column's sums are laid out like the patch. */
#ifndef CONVD_KERNELS_CONV_DIRECT_STRIPS_H
#define CONVD_KERNELS_CONV_DIRECT_STRIPS_H

#include "kernels/conv/direct/image_pass.h"

#define strips_needs SIMD_NAME(direct_strips_needs)
#define strips_can_pack SIMD_NAME(direct_strips_can_pack)
#define strips_packed SIMD_NAME(direct_strips_packed)
#define strips_cycles SIMD_NAME(direct_strips_cycles)
#define strips_multiply SIMD_NAME(direct_strips_multiply)

/* With the register tile that wastes least on this view. */
tile_needs strips_needs(const conv_view *view, patch_kind patch);

/* The same needs with packed strips, which only the widest register tile takes. */
bool strips_can_pack(const tile_needs *needs);
tile_needs strips_packed(tile_needs needs, const conv_view *view);

/* An estimate of the time for all steps of a plan. */
double strips_cycles(const image_plan *plan);

/* Adds the step's chunk to the tile's sums, and returns the first of its columns that is there.
 * With `direct`, those before it have gone to the target instead, which takes a box of at least one
 * strip whose pixels are one run, in the patch and in the target. */
int64_t strips_multiply(const tile_state *tile, bool direct);

#endif
