/* Resampling by a ratio: y[n] = sum over i of x[i] * h[n * down + centre - i * up], with zeros
 * outside x. The pattern of taps recurs every `up` outputs, so a period of them is a banded matrix
 * times a run of the input. A vector of outputs is a block of that matrix's rows. */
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
    int64_t lead;            /* The zeros before the input that the first output meets. */
    int64_t period, advance; /* In outputs, and in inputs. */
    int64_t lanes, band;     /* A block's rows and columns. No band means plain loops. */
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
    const void *input, *blocks;
    const int64_t *starts; /* The first input of each block, from its period's. */
    int64_t count, period, advance, band;
};

#endif
