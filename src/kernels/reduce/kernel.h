/* The inner loops of the reductions, for one instruction set and float type. */
#ifndef CONVD_KERNELS_REDUCE_KERNEL_H
#define CONVD_KERNELS_REDUCE_KERNEL_H

#include "kernels/reduce/lines.h"
#include "kernels/reduce/reduce.h"

/* A result so far. */
typedef union {
    double number;
    int64_t integer;
} running_total;

/* The terms of some results. One of the strides is 1. */
typedef struct {
    const void *values;
    int64_t results, result_stride, terms, term_stride;
} term_block;

typedef struct reduction_kernels {
    /* For the kinds before REDUCTION_POWERS. */
    void (*accumulate)(reduction_kind kind, const term_block *block, running_total *totals);
    void (*softmax)(const line_group *lines, const void *input, void *output, bool logarithm);
    /* For a length below 2^31. */
    void (*argmax)(const line_group *lines, const void *input, int64_t *indices);
} reduction_kernels;

#endif
