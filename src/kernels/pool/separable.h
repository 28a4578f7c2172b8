/* Pooling where each lane is a channel, for any window. Where windows share many rows, each row is
 * reduced along the width once and kept, and a written row combines those that it needs. That order
 * is also the one that settles ties.
 *
 * The gradient of an average is the same in reverse: a position sums the outputs that hold it. */
#ifndef CONVD_KERNELS_POOL_SEPARABLE_H
#define CONVD_KERNELS_POOL_SEPARABLE_H

#include "kernels/pool/kernel.h"
#include "kernels/pool/maximum.h"

/* One vector of a written row. A tile lists them once, for each of its rows to go through. */
typedef struct {
    int64_t read, written; /* From the start of a row. */
    int64_t taps;
    lane_int column; /* Of the first tap. */
    real divisor;
} separable_spot;

typedef struct {
    int64_t start;  /* In what is read, or in the kept rows. */
    lane_int index; /* Of its first column. */
} window_row;

typedef struct {
    const pooling_problem *problem;
    range read_box[AXES];
    int64_t size[AXES], channels, lanes;
    image_strides read, written;
    /* Bytes from a row to what it prefetches, and from there on for each spot; 0 for nothing. */
    int64_t ahead, ahead_step;
    bool streams; /* Only a sum, and only if each written vector is aligned. */

    pooling_window *windows[AXES]; /* What each written position takes. */
    separable_spot *spots;
    int64_t spot_count, tap_columns, tap_step;
    window_row *window; /* The rows of the current one. */

    /* The kept rows, if any: a slot for each slice of a window and each of `row_slots` rows. */
    vec *values;
    vec_int *tags;
    int64_t *held; /* Which row is in each slot. */
    int64_t row_slots, slots;

    /* For the gradient: one row of outputs over their divisors, and the divisors on each axis. */
    vec *shares;
    real *divisors[AXES];
} separable_tile;

/* Each points at the first channel and position of its box. */
typedef struct {
    const real *read;
    real *written;    /* NULL if only indices are wanted. */
    int64_t *indices; /* With the strides of `written`, or NULL. */
} separable_operands;

/* Whether the sums and indices of a problem fit in a lane, and a window's rows in scratch. */
#define separable_supports SIMD_NAME(separable_supports)
bool separable_supports(const pooling_problem *problem);

/* Room for a box of at most this size. */
#define separable_take SIMD_NAME(separable_take)
separable_tile separable_take(arena *from, const pooling_problem *problem, const int64_t size[AXES],
                              int64_t channels);

/* Lists a box, in images with these strides. */
#define separable_list SIMD_NAME(separable_list)
void separable_list(separable_tile *tile, const range *box, image_strides read,
                    image_strides written);

/* The box in the problem's own tensors. `first` is its first point, in some item and channel. */
#define separable_operands_at SIMD_NAME(separable_operands_at)
separable_operands separable_operands_at(const separable_tile *tile,
                                         const pooling_operands *operands,
                                         const image_point *first);

#define separable_run SIMD_NAME(separable_run)
void separable_run(const separable_tile *tile, const separable_operands *operands);

#endif
