/* Resampling by a ratio: y[n] = sum over i of x[i] * h[n * down + centre - i * up], with zeros
 * outside x. Each output is one of `up` phases of the filter, times a run of the input. */
#ifndef CONVD_KERNELS_FILTER_POLYPHASE_H
#define CONVD_KERNELS_FILTER_POLYPHASE_H

#include "kernels/filter/filter.h"

/* It resamples the width. `rows` gives the types, the sizes and the strides, and nothing else. */
typedef struct {
    filter_problem rows;
    int64_t up, down, taps, centre;
    bool reference; /* Plain loops in float64. */
} polyphase_problem;

typedef struct {
    polyphase_problem problem;
    filter_plan strips;
    int64_t phase_taps;
    scratch_size scratch;
} polyphase_plan;

void polyphase_plan_make(polyphase_plan *plan, const polyphase_problem *problem);

/* The filter is the operands' first `weights`. */
void polyphase_apply(const polyphase_plan *plan, const image_box *part,
                     const filter_operands *operands, const workspace *space);

/* Writes these taps of the gradient of h / up. */
void polyphase_weight_gradient(team *crew, const polyphase_problem *problem, const void *input,
                               const void *grad_output, range taps, void *target);

/* For the vector loop. */
struct polyphase_run {
    void *output;
    const void *input, *phases;
    int64_t count, up, down;
    int64_t phase;       /* Of the first output. */
    int64_t taps, pitch; /* Of a phase, in reals. Its first tap is none from `long_phases` on. */
    int64_t long_phases;
};

#endif
