/* Sampling an image at a grid's points, and the gradients of that. */
#ifndef CONVD_KERNELS_RESAMPLE_GRID_H
#define CONVD_KERNELS_RESAMPLE_GRID_H

#include "kernels/resample/sampling.h"

/* The output's and the gradients' pixels are evenly spaced. */
typedef struct {
    sampler image; /* With its type, filter, padding, sizes, strides and `points`. */
    int64_t batch;
    image_strides output, grad_input;
} grid_problem;

/* The grid is row-major, with each point's coordinates from the last axis to the first. */
typedef struct {
    const void *input, *grid;
    void *output;                 /* Or its gradient. */
    void *grad_input, *grad_grid; /* Either may be NULL. */
} grid_operands;

void grid_sample(team *crew, const grid_problem *problem, const grid_operands *operands);

/* For the input's gradient, `sums` has room for one of its items. */
void grid_sample_backward(team *crew, const grid_problem *problem, const grid_operands *operands,
                          double *sums);

#endif
