/* A rectangular part of a tensor, and a walk over its rows that the team shares. */
#ifndef CONVD_KERNELS_TENSOR_BOX_H
#define CONVD_KERNELS_TENSOR_BOX_H

#include "kernels/geometry.h"
#include "sched/pool.h"
#include "tensor/shape.h"

/* The rank is at least 1, and no axis is empty. */
typedef struct {
    int rank;
    range axis[MAX_RANK];
} box;

box box_whole(const shape *of);
shape box_shape(const box *of);
int64_t box_count(const box *of);

/* The position in the tensor of the box's element number `offset`. */
void box_locate(const box *within, int64_t offset, int64_t at[MAX_RANK]);

static inline int64_t strided_offset(const int64_t *at, const int64_t *strides, int axes) {
    int64_t offset = 0;
    for (int axis = 0; axis < axes; axis++)
        offset += at[axis] * strides[axis];
    return offset;
}

enum { MAX_RUN = 2048 };

/* Up to MAX_RUN consecutive elements along a box's last axis. */
typedef struct {
    int64_t at[MAX_RANK]; /* Where the first one is in the tensor. */
    int64_t count;
    int64_t offset; /* How many of the box's elements come before it. */
} box_run;

typedef void run_function(const void *context, const box_run *run);

/* Covers the box with runs. `cost` is about how many values are read for each element. */
void box_walk(team *crew, const box *over, int64_t cost, run_function *function,
              const void *context);

#endif
