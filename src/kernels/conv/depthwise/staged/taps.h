/* A stencil's taps, listed once for a job in the order in which the register tile takes them. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_STAGED_TAPS_H
#define CONVD_KERNELS_CONV_DEPTHWISE_STAGED_TAPS_H

#include "kernels/conv/depthwise/staged/plan.h"

/* One weight of a result channel. */
typedef struct {
    int64_t weight; /* From the channel's first. */
    int64_t index;  /* In [source channel][tap]. */
} tap_term;

/* A run is listed as the offset of its first tap from a block's start in the staged source. Those
 * of a phase have two lengths at most, so that one copy of the register tile serves them all. */
typedef struct {
    const int32_t *long_runs, *short_runs, *end;
    int64_t first_term;
    int length; /* Of the long runs; the short ones have a tap less. */
} tap_phase;

typedef struct {
    int32_t *runs;
    tap_term *terms; /* Those of each run in turn. */
    tap_phase *phases;
} tap_list;

#define tap_list_take SIMD_NAME(tap_list_take)
tap_list tap_list_take(arena *from, const staged_plan *plan);

#define tap_list_fill SIMD_NAME(tap_list_fill)
void tap_list_fill(const tap_list *list, const staged_plan *plan);

#endif
