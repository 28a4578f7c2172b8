/* Softmax and its logarithm, in float32 or float64. */
#ifndef CONVD_KERNELS_REDUCE_SOFTMAX_H
#define CONVD_KERNELS_REDUCE_SOFTMAX_H

#include "kernels/reduce/lines.h"

typedef struct {
    dtype dtype;
    bool logarithm;
    bool reference; /* Plain loops in float64. */
    line_shape lines;
    const void *input;
    void *output; /* With the input's strides. It may be the input. */
} softmax_problem;

void softmax_run(team *crew, const softmax_problem *problem);

#endif
