/* A stencil's taps, listed once for a job in the order in which the register tile takes them. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_TAPS_H
#define CONVD_KERNELS_CONV_DEPTHWISE_TAPS_H

#include "kernels/conv/depthwise/stencil.h"

typedef struct {
    int32_t source; /* Of its first tap, from the block's start in the staged source. */
    int32_t length;
} tap_run;

/* One weight of a result channel. */
typedef struct {
    int64_t weight; /* From the channel's first. */
    int64_t index;  /* In [source channel][tap]. */
} tap_term;

typedef struct {
    int32_t run, term;
} phase_start;

typedef struct {
    tap_run *runs;
    tap_term *terms;     /* Those of each run in turn. */
    phase_start *phases; /* One more than there are phases. */
} tap_list;

#define tap_list_take SIMD_NAME(tap_list_take)
tap_list tap_list_take(arena *from, const stencil_plan *plan);

#define tap_list_fill SIMD_NAME(tap_list_fill)
void tap_list_fill(const tap_list *list, const stencil_plan *plan);

#endif
