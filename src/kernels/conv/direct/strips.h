/* The product of a patch and packed weights, with vectors along the pixels. Its register tile is a
 * panel's columns by a strip of pixels, and each column's sums are laid out like the patch. */
#ifndef CONVD_KERNELS_CONV_DIRECT_STRIPS_H
#define CONVD_KERNELS_CONV_DIRECT_STRIPS_H

#include "kernels/conv/direct/image_pass.h"

#define strips_needs SIMD_NAME(direct_strips_needs)
#define strips_multiply SIMD_NAME(direct_strips_multiply)
#define strips_cycles SIMD_NAME(direct_strips_cycles)

/* With the register tile that wastes least on this view. */
tile_needs strips_needs(const conv_view *view, patch_kind patch);

/* The first pixels and columns of a step, which go from registers straight to the target. */
typedef struct {
    int64_t pixels, columns;
} direct_part;

/* Adds the step's chunk to the tile's sums. */
void strips_multiply(const tile_state *tile, direct_part direct);

/* An estimate of the time for all steps of a plan. */
double strips_cycles(const image_plan *plan);

#endif
