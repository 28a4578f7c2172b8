/* With few tiles, storing the filter's points takes longer than multiplying them. So these products
 * evaluate the taps along the width in registers, a pair of points at a time. */
#ifndef CONVD_KERNELS_CONV_WINOGRAD_FUSED_H
#define CONVD_KERNELS_CONV_WINOGRAD_FUSED_H

#include "kernels/conv/winograd/filter.h"

/* As winograd_multiply, with one row of `filter` in place of the product's own. It takes a
 * burst from `ahead` for each vector of source channels in each pass. */
#define winograd_multiply_fused SIMD_NAME(winograd_multiply_fused)
void winograd_multiply_fused(const plane_product *product, const filter_transform *filter,
                             int64_t row, prefetcher *ahead);

#endif
