/* The pairs of an output pixel and an input pixel that one tap joins. Pixels count through the
 * batch. The target is the image that the pass writes, and the source the one that it reads. */
#ifndef CONVD_KERNELS_CONV_DIRECT_TAP_PAIRS_H
#define CONVD_KERNELS_CONV_DIRECT_TAP_PAIRS_H

#include "kernels/conv/conv.h"

typedef struct {
    int64_t *sources, *targets; /* Each pixel's number, times its image's pitch. */
    int64_t source_pitch, target_pitch;
} pair_list;

/* Lists those whose target is in `band`, from whose start the targets then count. Returns how many
 * there are, which is no more than the band has pixels. */
int64_t tap_pairs_list(const conv_problem *problem, int64_t tap, range band, const pair_list *list);

/* For all taps. It takes a step for each tap along each axis. */
double tap_pairs_count(const conv_problem *problem);

#endif
