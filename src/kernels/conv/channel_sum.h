/* The bias gradient: each channel of an image, summed over batch and space. */
#ifndef CONVD_KERNELS_CONV_CHANNEL_SUM_H
#define CONVD_KERNELS_CONV_CHANNEL_SUM_H

#include "kernels/workspace.h"
#include "tensor/dtype.h"

/* A whole tensor seen as [outer, channels, inner]: channels last has an `inner` of 1, and the one
 * bias of a bare filter has one channel. Every count is at least 1. */
typedef struct {
    dtype dtype;
    int64_t outer, channels, inner;
} channel_sum_problem;

scratch_size channel_sum_scratch(const channel_sum_problem *problem);

/* Accumulates in float64, so it serves the reference algorithm too. */
void channel_sum(const channel_sum_problem *problem, const void *image, void *sums,
                 const workspace *space);

#endif
