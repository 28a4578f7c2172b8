/* Sums and extremes over any axes of a tensor, whatever their order in memory. How the terms are
 * grouped depends on the problem alone, and the groups' results meet in float64. */
#ifndef CONVD_KERNELS_REDUCE_REDUCE_H
#define CONVD_KERNELS_REDUCE_REDUCE_H

#include "kernels/tensor/strides.h"
#include "kernels/workspace.h"

typedef enum {
    REDUCTION_SUM,
    REDUCTION_MAX, /* These two give NaN if any term is. */
    REDUCTION_MIN,
    REDUCTION_SQUARES, /* The Euclidean norm. */
    REDUCTION_POWERS   /* The norm of any positive `order`, which may be infinite. */
} reduction_kind;

typedef struct {
    reduction_kind kind;
    dtype dtype;        /* Float32 or float64; or for the first three an integer type or bool. */
    dtype result_dtype; /* The same, or for integers any other. */
    bool reference;     /* Plain loops in float64. */
    double divisor;     /* Of a sum. */
    double order;
    shape shape;
    unsigned axes;         /* A bit for each that is reduced. */
    tensor_strides input;  /* Dense, in any order. */
    tensor_strides output; /* By the input's axes. */
} reduction_problem;

scratch_size reduction_scratch(const reduction_problem *problem);

void reduction_run(const reduction_problem *problem, const void *input, void *output,
                   const workspace *space);

#endif
