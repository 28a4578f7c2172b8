#ifndef CONVD_KERNELS_FILTER_LOWPASS_H
#define CONVD_KERNELS_FILTER_LOWPASS_H

#include "sched/pool.h"

/* The windowed sinc that resamples by a ratio whose greater term is `rate`. It has ten zero
 * crossings on each side, under a Kaiser window with a beta of 5, and sums to 1. */
static inline int64_t lowpass_taps(int64_t rate) {
    return 20 * rate + 1;
}

void lowpass_design(team *crew, double *weights, int64_t rate);

#endif
