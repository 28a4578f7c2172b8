/* Copying each window of a forward pass into a run that is laid out like a filter. */
#ifndef CONVD_KERNELS_CONV_DIRECT_WINDOWS_H
#define CONVD_KERNELS_CONV_DIRECT_WINDOWS_H

#include "kernels/conv/direct/patch.h"

#define windows_unfold SIMD_NAME(direct_windows_unfold)

/* In one group, through the batch. */
enum { MAX_WINDOWS = 128 };

static inline int64_t window_count(const conv_problem *problem) {
    return count_mul(problem->batch, conv_output_pixels(problem));
}

static inline int64_t window_terms(const conv_problem *problem) {
    return problem->in_channels * conv_taps(problem);
}

static inline int64_t window_pitch(const conv_problem *problem) {
    return odd_lines(window_terms(problem));
}

/* Of the runs of all groups, one group after another. */
static inline int64_t windows_elements(const conv_problem *problem) {
    return count_mul(count_mul(problem->groups, window_count(problem)), window_pitch(problem));
}

/* For a problem whose filters are runs. */
void windows_unfold(const conv_problem *problem, const real *input, real *runs, team *crew);

#endif
