/* Moving values between channels and square blocks of pixels. */
#ifndef CONVD_KERNELS_RESAMPLE_SHUFFLE_H
#define CONVD_KERNELS_RESAMPLE_SHUFFLE_H

#include "kernels/tensor/strides.h"

/* The deep image has `factor` squared channels for each of the wide one's `channels`, and the wide
 * one `factor` times the deep one's `height` and `width`. Every count is at least 1. */
typedef struct {
    dtype dtype; /* Any. */
    bool reference;
    bool blocks_first; /* The deep channels are [row, column, channel], not [channel, row, column].
                        */
    int64_t batch, channels, height, width, factor;
    image_strides deep, wide;
} shuffle_problem;

void shuffle_run(team *crew, const shuffle_problem *problem, bool widens, const void *source,
                 void *target);

#endif
