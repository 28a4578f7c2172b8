/* Padding is zeros that are multiplied, which shows only when the filter isn't finite. Kernels skip
 * those zeros, or multiply more of their own, as suits them. This evens that out afterwards. */
#ifndef CONVD_KERNELS_CONV_GUARD_PADDING_H
#define CONVD_KERNELS_CONV_GUARD_PADDING_H

#include "kernels/conv/conv.h"
#include "kernels/simd/vec.h"

#define guard_weight_is_finite SIMD_NAME(guard_weight_is_finite)
bool guard_weight_is_finite(const conv_problem *problem, const void *weight, team *crew);

/* For a weight that isn't finite, or for any weight gradient. */
#define guard_padding SIMD_NAME(guard_padding)
void guard_padding(const conv_problem *problem, const conv_operands *operands, team *crew);

#endif
