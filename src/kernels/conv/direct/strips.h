/* The product of a patch and weights, with vectors along the pixels. Its register tile is a panel's
 * columns by a strip of pixels, and each column's sums are laid out like the patch. */
#ifndef CONVD_KERNELS_CONV_DIRECT_STRIPS_H
#define CONVD_KERNELS_CONV_DIRECT_STRIPS_H

#include "kernels/conv/direct/image_pass.h"

#define strips_needs SIMD_NAME(direct_strips_needs)
#define strips_multiply SIMD_NAME(direct_strips_multiply)
#define strips_cycles SIMD_NAME(direct_strips_cycles)

/* With the register tile that wastes least on this view. */
tile_needs strips_needs(const conv_view *view, patch_kind patch);

/* Adds the step's chunk to the tile's sums. The results of whole panels before `direct_end` go to
 * the target instead, which takes a box of at least one strip whose pixels are one run, in the
 * patch and in the target. */
void strips_multiply(const tile_state *tile, int64_t direct_end);

/* An estimate of the time for all steps of a plan. */
double strips_cycles(const image_plan *plan);

#endif
