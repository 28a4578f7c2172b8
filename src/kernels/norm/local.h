/* Local response normalisation, and its gradient. */
#ifndef CONVD_KERNELS_NORM_LOCAL_H
#define CONVD_KERNELS_NORM_LOCAL_H

#include "kernels/norm/norm.h"

/* input * (k + alpha * sum(input ^ 2)) ^ -beta, where the sum is over the channels from `before`
 * before to `after` after. No count is 0. */
typedef struct {
    dtype dtype;    /* DTYPE_F32 or DTYPE_F64. */
    bool reference; /* Plain loops in float64. */
    int64_t items, channels, pixels;
    int64_t before, after; /* Less than `channels`. */
    double alpha, beta, k;
    plane_strides input, grad_output, result;
} local_norm_problem;

void local_norm_run(team *crew, const local_norm_problem *problem, const void *input, void *output);

/* `terms` has room for the input. */
void local_norm_backward_run(team *crew, const local_norm_problem *problem, const void *input,
                             const void *grad_output, void *grad_input, double *terms);

#endif
