/* The register tiles, each of which sweeps one line of one strip. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_SWEEP_ROLL_H
#define CONVD_KERNELS_CONV_DEPTHWISE_SWEEP_ROLL_H

#include "kernels/conv/depthwise/sweep/place.h"

/* Cache lines that a later sweep will need. This one asks for a line for each that it reads or
 * writes, so memory stays busy while it computes. */
typedef struct {
    uintptr_t address; /* Not a pointer, since it may lie outside the tensor. */
    int64_t step;      /* In bytes. */
} prefetch_cursor;

typedef struct {
    int taps;
    const sweep_strip *strip;
    const sweep_line *line;
    vec *table; /* The weights and then the bias, or the sums of the weights' gradient. */
    const real *source;
    const int64_t *columns; /* Where each is in a row of the source. */
    real *results;
    int64_t source_step, result_step;
    int64_t lanes;
    prefetch_cursor source_ahead, result_ahead;

    /* For the passes that write an image. */
    vec *live_weights; /* Room for the table with the lanes of padding made zero. */
    const real *addend;
    bool relu;
    int64_t whole_results; /* These first ones may be stored with their spare lanes. */
} roll_task;

/* Returns a sum of the results that it wrote, which shows whether they are finite. */
typedef vec roll_function(const roll_task *task);

#define roll_choose SIMD_NAME(roll_choose)
roll_function *roll_choose(sweep_shape shape, bool weight_grad);

#endif
