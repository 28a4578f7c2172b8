/* The register tiles, each applied to all the blocks of a box. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_STAGED_SLIDE_H
#define CONVD_KERNELS_CONV_DEPTHWISE_STAGED_SLIDE_H

#include "kernels/conv/depthwise/staged/box.h"
#include "kernels/conv/depthwise/staged/taps.h"

/* Cache lines of the next box, which a tile asks for a few at a time while it computes. Staging
 * alone would wait for memory, and then leave it idle. */
typedef struct {
    uintptr_t tensor; /* Not a pointer, since it may lie outside. */
    const int64_t *line, *end;
    int64_t per_block;
} lookahead;

typedef struct {
    const staged_plan *plan;
    const tap_list *taps;
    const staged_box *box;
    real *table, *results;
    bool relu;
    lookahead ahead[2];
} slide_task;

/* Writes the staged source, filtered by the table of weights and bias, to the results. */
#define slide_filter SIMD_NAME(slide_filter)
void slide_filter(slide_task *task);

/* Adds the products of the results and the staged source to each term of the table. */
#define slide_correlate SIMD_NAME(slide_correlate)
void slide_correlate(slide_task *task);

#endif
