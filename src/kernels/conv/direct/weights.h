/* Weights packed into panels: for each group and phase, for each panel of columns, a row for each
 * term, chunk after chunk. For strips, each column's terms are one run instead. */
#ifndef CONVD_KERNELS_CONV_DIRECT_WEIGHTS_H
#define CONVD_KERNELS_CONV_DIRECT_WEIGHTS_H

#include "kernels/conv/direct/plan.h"

#define weights_bytes SIMD_NAME(direct_weights_bytes)
#define weights_of_slice SIMD_NAME(direct_weights_of_slice)
#define weights_pack SIMD_NAME(direct_weights_pack)
#define weights_pack_cycles SIMD_NAME(direct_weights_pack_cycles)

/* The most that a job packs ahead into its own scratch. */
#define MAX_SCRATCH_WEIGHTS (16 * MIB)

/* In elements. */
typedef struct {
    int64_t start, terms;
} packed_slice;

/* 0 where they are read in place. */
size_t weights_bytes(const image_plan *plan);

/* What the order of packed weights depends on, besides the filter. */
static inline uint64_t weights_variant(const image_plan *plan) {
    const int64_t *taps = plan->chunk.taps;
    int64_t sizes[] = {plan->width, plan->view.joined, plan->chunk.channels,
                       taps[DIM_D], taps[DIM_H],       taps[DIM_W]};
    uint64_t variant = 0;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) /* None is larger than a chunk. */
        variant = variant * (MAX_CHUNK_TERMS + 1) + (uint64_t)sizes[i];
    for (int dim = DIM_D; dim < DIMS; dim++)
        variant = variant << 1 | (plan->view.dim[dim].stride == plan->view.dim[dim].kernel);
    return variant << 1 | view_is_stacked(&plan->view);
}

static inline conv_packing weights_packing(const image_plan *plan) {
    return (conv_packing){.bytes = weights_bytes(plan), .variant = weights_variant(plan)};
}

packed_slice weights_of_slice(const image_plan *plan, int64_t slice, const conv_view *phase);
void weights_pack(const image_plan *plan, const real *weight, real *packed, team *crew);

/* An estimate of the time to pack them once. */
double weights_pack_cycles(const image_plan *plan);

#endif
