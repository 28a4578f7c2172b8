/* The register tiles, each applied to all the blocks of a box. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_SLIDE_H
#define CONVD_KERNELS_CONV_DEPTHWISE_SLIDE_H

#include "kernels/conv/depthwise/box.h"
#include "kernels/conv/depthwise/taps.h"

/* Writes the staged source, filtered by a table of weights and bias, to `results`. */
#define slide_filter SIMD_NAME(slide_filter)
void slide_filter(const stencil_plan *plan, const tap_list *taps, const stencil_box *box,
                  const real *table, real *results, bool relu);

/* Adds the products of `results` and the staged source to each term of a table. */
#define slide_correlate SIMD_NAME(slide_correlate)
void slide_correlate(const stencil_plan *plan, const tap_list *taps, const stencil_box *box,
                     real *table, const real *results);

#endif
