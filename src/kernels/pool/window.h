/* Which inputs a pooling window holds, and which windows hold an input. */
#ifndef CONVD_KERNELS_POOL_WINDOW_H
#define CONVD_KERNELS_POOL_WINDOW_H

#include "kernels/pool/pooling.h"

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

/* No fewer than all the outputs that hold any of these inputs. */
range pooling_outputs_over(const pooling_problem *problem, int axis, range inputs);

/* The most inputs that one window holds on this axis, and on all three. */
int64_t pooling_window_length(const pooling_problem *problem, int axis);
int64_t pooling_window_size(const pooling_problem *problem);

/* The most windows that hold one input. */
int64_t pooling_overlap(const pooling_problem *problem);

#endif
