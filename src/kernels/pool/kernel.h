/* What the pooling kernels share. Each pass writes one image from windows of the other. Backward,
 * the window of an input is the outputs that hold it. */
#ifndef CONVD_KERNELS_POOL_KERNEL_H
#define CONVD_KERNELS_POOL_KERNEL_H

#include "kernels/pool/pooling.h"
#include "kernels/tuning.h"

enum {
    /* Values that a tile reads or writes. Pooling is bound by memory, so this is quick. */
    POOLING_TILE_VALUES = 1 << 16,
    /* A float32 sum of this many values is within the error bound. */
    POOLING_MAX_TERMS = 1024
};

typedef struct {
    void *data; /* NULL if the job has no such tensor. */
    image_strides strides;
    int64_t origin; /* The offset of the value that `data` points at. */
} pooling_view;

static inline int64_t pooling_offset(const pooling_view *view, const image_point *point) {
    return image_point_offset(&view->strides, point) - view->origin;
}

typedef struct {
    const pooling_stage *stage;
    const pooling_problem *problem;
    image_tiling tiles; /* The stage's, over the part that is written. */
    pooling_view read, written, indices;
    const int64_t *footprint;
    atomic_size_t *clipped;
    const workspace *space;
    void *state; /* The kernel's own. */
} pooling_job;

struct pooling_kernel {
    const char *name;
    /* Fills in the tiles and the scratch, or returns false if it can't take the problem or is a
     * poor choice for it. That may be a huge one that will never run, so nothing may overflow. */
    bool (*plan)(pooling_stage *stage);
    bool (*run)(const pooling_job *job); /* As pooling_run. */
};

extern const pooling_kernel pooling_reference, pooling_scatter, pooling_scatter_reference;
extern const pooling_kernel pooling_filter, pooling_adjoint, pooling_by_taps, pooling_by_table;

filter_problem pooling_as_filter(const pooling_problem *problem);

/* How a window's values become one. */
typedef enum {
    REDUCE_SUM,
    REDUCE_MAX,    /* Wrong for NaN, and perhaps for the sign of zero. */
    REDUCE_ARGMAX, /* The same, with its index. */
    REDUCE_EXACT,  /* With its index, and right for any values. */
    REDUCE_SHARES  /* Sums gradients, each over its divisor. */
} reduction;

typedef struct {
    const pooling_job *job;
    image_box box, read;
    reduction how;
    /* Kept from the worker slot's last tile, so that tables can be. Its first line says for what.
     */
    char *scratch;
} pooling_tile;

/* Runs the job's tiles. One that returns false is done again by REDUCE_EXACT. */
bool pooling_run_tiles(const pooling_job *job, bool (*compute)(const pooling_tile *tile));

/* The rest of a tile's scratch, and an arena that measures that. */
static inline arena pooling_arena(const pooling_tile *tile) {
    if (!tile->scratch) /* Tells static analysis that this one doesn't only measure. */
        __builtin_unreachable();
    return (arena){tile->scratch, CACHE_LINE};
}

#define POOLING_MEASURE ((arena){NULL, CACHE_LINE})

/* Whether a table on this axis must be made again for these positions, which it then notes. Tables
 * count from the first position that is written or read, so one serves all the interior. */
bool pooling_relist(const pooling_tile *tile, int axis, range written);

static inline bool pooling_is_backward(const pooling_problem *problem) {
    return problem->pass == POOLING_MAX_GRAD || problem->pass == POOLING_AVERAGE_GRAD;
}

static inline bool pooling_uses_indices(const pooling_problem *problem) {
    return problem->pass == POOLING_MAX ? problem->with_indices : problem->pass < POOLING_AVERAGE;
}

/* The strides of the offsets that indices hold. `channel` is the number of pixels. */
static inline image_strides pooling_index_strides(const pooling_problem *problem) {
    const window_axis *axis = problem->axis;
    return image_strides_dense(1, (int64_t[]){axis[0].in, axis[1].in, axis[2].in}, false);
}

static inline int64_t pooling_index_of(const pooling_problem *problem, const int64_t at[AXES]) {
    return (at[AXIS_D] * problem->axis[AXIS_H].in + at[AXIS_H]) * problem->axis[AXIS_W].in +
           at[AXIS_W];
}

/* Negative for a stray index. It has no comparison, so it vectorises with any instruction set. */
static inline int64_t pooling_stray_sign(int64_t index, int64_t pixels) {
    return (int64_t)(((uint64_t)index + 1) | ((uint64_t)pixels - 1 - (uint64_t)index));
}

/* Evenly spaced positions on one axis. */
typedef struct {
    int64_t first, step, count;
} progression;

static inline int64_t progression_at(progression positions, int64_t n) {
    return positions.first + n * positions.step;
}

/* The positions that are read to write one. Padding is left out, and all have the same step. */
progression pooling_window(const pooling_problem *problem, int axis, int64_t written);

/* This axis's factor of an output's divisor; never 0. */
double pooling_divisor(const pooling_problem *problem, int axis, int64_t output);
double pooling_divisor_at(const pooling_problem *problem, const image_point *output);

/* From the first input that these outputs hold to the last. */
range pooling_inputs_under(const pooling_problem *problem, int axis, range outputs);

/* No fewer positions than are read to write these, and the most that that can be for so many. */
range pooling_read_range(const pooling_problem *problem, int axis, range written);
int64_t pooling_read_length(const pooling_problem *problem, int axis, int64_t written);

static inline image_box pooling_read_box(const pooling_problem *problem, image_box written) {
    for (int axis = 0; axis < AXES; axis++)
        written.axis[axis] = pooling_read_range(problem, axis, written.axis[axis]);
    return written;
}

/* The most inputs that lie under two neighbouring windows; not above 0 if there are none. */
int64_t pooling_shared_length(const pooling_problem *problem, int axis);

/* The most positions in a window: on one axis, and on all. */
int64_t pooling_taps(const pooling_problem *problem, int axis);
int64_t pooling_terms(const pooling_problem *problem);

/* About how many times each value of the larger image is met, if each window is read whole. */
double pooling_overlap(const pooling_problem *problem);

/* Written positions away from the edges. Among them, windows and divisors recur every `period`
 * positions, and `shift` positions further on in what is read. */
typedef struct {
    range positions;
    int64_t period, shift;
} pooling_interior;

pooling_interior pooling_interior_of(const pooling_problem *problem, int axis);

/* Whether an input's offset in its channel is its index times the stride of the width. */
bool pooling_is_flat(const pooling_problem *problem, const image_strides *strides);

image_box pooling_written_box(const pooling_problem *problem);

/* About how many values a tile should write. */
int64_t pooling_tile_values(const pooling_problem *problem);

#endif
