/* Resizing an image, and the gradient of that. Each axis has its own filter. */
#ifndef CONVD_KERNELS_RESAMPLE_RESIZE_H
#define CONVD_KERNELS_RESAMPLE_RESIZE_H

#include "kernels/resample/filter.h"
#include "kernels/tiling.h"
#include "kernels/workspace.h"

/* Named as the forward pass sees it. Every count is at least 1. */
typedef struct {
    dtype dtype;    /* DTYPE_F32 or DTYPE_F64. */
    bool reference; /* Plain loops in float64. */
    int64_t batch, channels;
    resize_axis axis[AXES];
    double outside; /* The value of an output that is cropped. */
    image_strides input, output;
} resize_problem;

/* For parts of up to `most_values`. */
scratch_size resize_scratch(const resize_problem *problem, int64_t most_values);

/* `output` points at the first value of the part. */
void resize_run(const resize_problem *problem, const image_box *part, const void *input,
                void *output, const workspace *space);

scratch_size resize_backward_scratch(const resize_problem *problem);
void resize_backward_run(const resize_problem *problem, const void *grad_output, void *grad_input,
                         const workspace *space);

#endif
