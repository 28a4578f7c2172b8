/* Which inputs a pooling window holds, and which windows hold an input. */
#ifndef CONVD_KERNELS_POOL_WINDOW_H
#define CONVD_KERNELS_POOL_WINDOW_H

#include "kernels/pool/pooling.h"

static inline bool pooling_writes_input(const pooling_problem *problem) {
    return problem->pass == POOLING_MAX_GRAD || problem->pass == POOLING_AVERAGE_GRAD;
}

/* Evenly spaced positions on one axis. */
typedef struct {
    int64_t first, step, count;
} progression;

static inline int64_t progression_at(progression positions, int64_t n) {
    return positions.first + n * positions.step;
}

typedef struct {
    progression inputs; /* Padding is left out. */
    double divisor;     /* This axis's factor of an average's divisor; never 0. */
} pooling_window;

pooling_window pooling_window_at(const pooling_problem *problem, int axis, int64_t output);

/* Fills `windows`, from its start, for a range of outputs. */
void pooling_windows(pooling_window *windows, const pooling_problem *problem, int axis,
                     range outputs);

progression pooling_outputs_holding(const pooling_problem *problem, int axis, int64_t input);

/* The most inputs that one window holds on this axis. */
int64_t pooling_window_length(const pooling_problem *problem, int axis);

/* A pass reads one image and writes the other. These are no fewer than the positions that it reads
 * to write some, and the most that that can be for so many. */
range pooling_read_range(const pooling_problem *problem, int axis, range written);
int64_t pooling_read_length(const pooling_problem *problem, int axis, int64_t written);

/* The most values that a pass reads to write one, on this axis, on depth and height, and on all
 * three. */
int64_t pooling_taps(const pooling_problem *problem, int axis);
int64_t pooling_rows(const pooling_problem *problem);
int64_t pooling_terms(const pooling_problem *problem);

/* About how many it takes for each, if neighbours share the rows that they have in common. */
int64_t pooling_separable_work(const pooling_problem *problem);

/* Whether this is a forward pass whose height and width have one kernel and stride, with no
 * dilation and no empty window. */
bool pooling_has_square_windows(const pooling_problem *problem);

#endif
