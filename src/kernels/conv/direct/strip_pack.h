/* A patch in the order that register tiles read it: strip after strip, and within a strip term
 * after term. It then streams in from the L2 cache as one run. */
#ifndef CONVD_KERNELS_CONV_DIRECT_STRIP_PACK_H
#define CONVD_KERNELS_CONV_DIRECT_STRIP_PACK_H

#include "kernels/conv/direct/image_pass.h"

#define strip_pack SIMD_NAME(direct_strip_pack)

/* Stages the step's chunk a few channels at a time, and sorts them into `packed`. */
void strip_pack(const tile_state *tile, const real *source, real *packed);

#endif
