/* A part of a convolution, as a smaller convolution on the same tensors. */
#ifndef CONVD_KERNELS_CONV_PART_H
#define CONVD_KERNELS_CONV_PART_H

#include "kernels/conv/conv.h"

/* Start from (conv_part){.problem = whole} and narrow it. Each range is not empty, and counts from
 * the start of the part as it stands. */
typedef struct {
    conv_problem problem;
    int64_t input, weight, output, bias; /* Where it starts in each tensor, in elements. */
} conv_part;

void conv_part_batch(conv_part *part, range items);
void conv_part_groups(conv_part *part, range groups);

/* These two need a part with one group. */
void conv_part_in_channels(conv_part *part, range channels);
void conv_part_out_channels(conv_part *part, range channels);

/* Narrows the image that the pass writes, and crops the one it reads to what that needs. */
void conv_part_positions(conv_part *part, int axis, range positions);

/* Any pass but PASS_WEIGHT_GRAD then leaves the other taps out of its sums. */
void conv_part_taps(conv_part *part, int axis, range taps);

/* The part's operands, from the whole's. Packed weights are dropped, since they fit the whole. */
conv_operands conv_part_operands(const conv_part *part, const conv_operands *whole);

#endif
