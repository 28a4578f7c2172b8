/* The passes, on a plan. Their caller guards them. */
#ifndef CONVD_KERNELS_CONV_WINOGRAD_PASSES_H
#define CONVD_KERNELS_CONV_WINOGRAD_PASSES_H

#include "kernels/conv/repair.h"
#include "kernels/conv/winograd/plan.h"

/* The forward pass and the input gradient, which leave out blocks that are all damage. */
#define winograd_correlate_scratch SIMD_NAME(winograd_correlate_scratch)
scratch_size winograd_correlate_scratch(const winograd_plan *plan);
#define winograd_correlate SIMD_NAME(winograd_correlate)
void winograd_correlate(const winograd_plan *plan, const conv_operands *operands,
                        const conv_damage *damage, const workspace *space);

/* Packed weights are transformed if the plan keeps its filter, and else only staged. */
#define winograd_packed_vectors SIMD_NAME(winograd_packed_vectors)
int64_t winograd_packed_vectors(const winograd_plan *plan);
#define winograd_pack SIMD_NAME(winograd_pack)
void winograd_pack(const winograd_plan *plan, const real *weight, vec *packed,
                   const workspace *space);

#define winograd_weight_grad_scratch SIMD_NAME(winograd_weight_grad_scratch)
scratch_size winograd_weight_grad_scratch(const winograd_plan *plan);
#define winograd_weight_grad SIMD_NAME(winograd_weight_grad)
void winograd_weight_grad(const winograd_plan *plan, const conv_operands *operands,
                          const workspace *space);

#endif
