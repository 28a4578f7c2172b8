/* im2col and col2im. The image is [planes, D, H, W], and its columns are
 * [planes, taps along D, H and W, windows along D, H and W]. */
#ifndef CONVD_KERNELS_TENSOR_COLUMNS_H
#define CONVD_KERNELS_TENSOR_COLUMNS_H

#include "kernels/tensor/box.h"

typedef struct {
    dtype dtype; /* DTYPE_F32 or DTYPE_F64. */
    int64_t planes;
    window_axis axis[AXES];
} columns_problem;

shape columns_image_shape(const columns_problem *problem);
shape columns_shape(const columns_problem *problem);

/* Each reads a whole tensor, and writes one box of the other densely. */
void columns_gather(team *crew, const columns_problem *problem, const void *image, const box *part,
                    void *target);
void columns_sum(team *crew, const columns_problem *problem, const void *columns, const box *part,
                 void *target);

#endif
