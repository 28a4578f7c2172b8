/* The lines of a dense tensor along one of its axes, and a walk over them that the team shares. */
#ifndef CONVD_KERNELS_REDUCE_LINES_H
#define CONVD_KERNELS_REDUCE_LINES_H

#include "kernels/tensor/strides.h"

/* The tensor in memory, as [outer, length, inner]. */
typedef struct {
    int64_t outer, length, inner;
} line_shape;

/* For a tensor that has elements. A scalar has one line, on axis 0. */
line_shape lines_along(const shape *of, const tensor_strides *strides, int axis);

/* Neighbouring lines. If `step` is 1 they follow one another, and else they are interleaved. */
typedef struct {
    int64_t first, count; /* Among all, in the order of [outer, inner]. */
    int64_t length, step; /* Of each line, and between its values. */
} line_group;

/* Where the first line starts, in a tensor like the walk's whose lines have this length. */
static inline int64_t line_start(const line_group *lines, int64_t length) {
    return lines->first / lines->step * lines->step * length + lines->first % lines->step;
}

/* How far apart the lines' starts are, in such a tensor. */
static inline int64_t line_spacing(const line_group *lines, int64_t length) {
    return lines->step == 1 ? length : 1;
}

typedef void line_function(const void *context, const line_group *lines, int worker_slot);

void lines_walk(team *crew, line_shape over, line_function *function, const void *context);

#endif
