/* Deformable convolution, with its gradients. */
#ifndef CONVD_KERNELS_RESAMPLE_DEFORM_H
#define CONVD_KERNELS_RESAMPLE_DEFORM_H

#include "kernels/geometry.h"
#include "kernels/workspace.h"

/* An image whose pixels are evenly spaced. */
typedef struct {
    void *values; /* NULL if it is absent. */
    image_strides strides;
} image_view;

/* Only `batch` may be 0. */
typedef struct {
    dtype dtype;    /* DTYPE_F32 or DTYPE_F64. */
    bool reference; /* Plain loops that accumulate in float64. */
    int64_t batch, in_channels, out_channels, groups, offset_groups;
    window_axis axis[AXES]; /* With a depth of 1. */
} deform_problem;

/* The weight is row-major. A tap of an offset group has two channels of `offset`, for its row and
 * its column, and one of `mask`. */
typedef struct {
    image_view input, offset, mask;
    void *weight, *bias;
} deform_tensors;

scratch_size deform_scratch(const deform_problem *problem, bool backward);

void deform_run(const deform_problem *problem, const deform_tensors *given, image_view output,
                const workspace *space);

/* Writes those of the gradients that are present. */
void deform_backward_run(const deform_problem *problem, const deform_tensors *given,
                         image_view grad_output, const deform_tensors *gradients,
                         const workspace *space);

#endif
