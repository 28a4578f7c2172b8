/* Where a tensor's elements lie in memory. The strides of axes of size 1 mean nothing. */
#ifndef CONVD_KERNELS_TENSOR_STRIDES_H
#define CONVD_KERNELS_TENSOR_STRIDES_H

#include "kernels/tensor/box.h"

/* In elements. 0 repeats a value along an axis. */
typedef struct {
    int64_t of[MAX_RANK];
} tensor_strides;

typedef struct {
    void *values;
    tensor_strides strides;
} tensor_view;

/* A tensor's axes, from the outermost in memory to the innermost. */
typedef struct {
    int axis[MAX_RANK];
} axis_order;

#define ROW_MAJOR ((axis_order){{0, 1, 2, 3, 4, 5, 6, 7}})

/* Row-major, but for one axis that is moved to the end, as the channels of an image are. */
axis_order order_with_last(int rank, int axis);

/* By falling stride. */
axis_order order_of_strides(const shape *of, const tensor_strides *strides);

/* The order that they follow, as below. Row-major where that will do, or none will. */
axis_order order_of_box(const shape *of, const tensor_strides *strides);

tensor_strides strides_dense(const shape *of, axis_order order);

/* Whether they are the strides of a box within some dense tensor of this order. */
bool strides_follow(const shape *of, const tensor_strides *strides, axis_order order);

bool strides_equal(const shape *of, const tensor_strides *a, const tensor_strides *b);

/* Whether the elements fill their memory, in any order. */
bool strides_are_dense(const shape *of, const tensor_strides *strides);

/* The strides under which the same elements, in row-major order, have the shape `to`. False if
 * there are none. */
bool strides_reshape(const shape *of, const tensor_strides *strides, const shape *to,
                     tensor_strides *out);

/* Aligned with the last of `rank` axes, and repeated along those that it lacks, as in NumPy. */
tensor_strides strides_broadcast(const shape *of, const tensor_strides *strides, int rank);

/* The same for a row-major tensor. */
tensor_view view_broadcast(const void *values, const shape *own, int rank);

/* The offset of the element that has `index` others before it in memory. */
int64_t strides_locate(const shape *of, const tensor_strides *strides, int64_t index);

/* The view that starts at the box's first element. */
tensor_view view_of_box(tensor_view whole, dtype type, const box *part);

#endif
