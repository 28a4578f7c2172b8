/* Batch, instance, group and layer normalisation, with their gradients. Each sees its tensors as
 * [items, channels, pixels], and differs only in which planes share a mean and a variance. */
#ifndef CONVD_KERNELS_NORM_NORM_H
#define CONVD_KERNELS_NORM_NORM_H

#include "kernels/workspace.h"

typedef enum {
    STATISTICS_OF_GROUPS, /* Of `group_size` adjacent channels of one item. */
    STATISTICS_OF_BATCH,  /* Of one channel in all items. */
    STATISTICS_GIVEN      /* The running ones. Only for the weight's and the bias's gradients. */
} norm_statistics;

typedef struct {
    int64_t item, channel, pixel;
} plane_strides;

/* Any count may be 0. */
typedef struct {
    dtype dtype;    /* DTYPE_F32 or DTYPE_F64. */
    bool reference; /* Plain loops in float64. */
    norm_statistics statistics;
    int64_t items, channels, pixels, group_size;
    /* The weight and the bias have a value for each pixel, and not for each channel. Then there is
     * one item, whose pixels are adjacent. */
    bool weighs_pixels;
    double eps, momentum;
    plane_strides input, grad_output, result;
} norm_problem;

/* All but `input` may be NULL. With `grad_output`, `result` is the input's gradient. */
typedef struct {
    const void *input, *grad_output, *weight, *bias, *running_mean, *running_var;
    void *result; /* May be `input` or `grad_output`. */
    void *grad_weight, *grad_bias, *new_mean, *new_var;
} norm_operands;

/* `only_result` promises that nothing else will be written. */
scratch_size norm_scratch(const norm_problem *problem, bool only_result);
void norm_run(const norm_problem *problem, const norm_operands *operands, const workspace *space);

#endif
