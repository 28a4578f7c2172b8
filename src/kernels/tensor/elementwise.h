/* Work on each element alone, shared by the team. Types are float32 or float64 unless noted. */
#ifndef CONVD_KERNELS_TENSOR_ELEMENTWISE_H
#define CONVD_KERNELS_TENSOR_ELEMENTWISE_H

#include "kernels/tensor/box.h"

/* Copies, or converts between float32 and a 16-bit float, where too large a value becomes infinite.
 */
void convert_on_team(team *crew, void *target, dtype target_type, const void *source,
                     dtype source_type, int64_t count);

void zero_on_team(team *crew, void *target, dtype type, int64_t count);

/* 0 where `gate` is at most 0, and `values` elsewhere, NaN included: relu and its gradient. The
 * target may be either source. */
void rectify(team *crew, void *target, const void *values, const void *gate, dtype type,
             int64_t count);

/* A tensor read through strides, which are 0 on the axes along which it is repeated. */
typedef struct {
    const void *values;
    int64_t strides[MAX_RANK];
} broadcast;

/* For a tensor of shape `own`, aligned with the last of `rank` axes. */
broadcast broadcast_of(const void *values, const shape *own, int rank);

/* first + alpha * second. The target may be a source that is not repeated. */
typedef struct {
    dtype dtype;
    broadcast first, second;
    double alpha;
} scaled_sum;

void add_scaled(team *crew, const scaled_sum *sum, const box *part, void *target);

#endif
