/* Padding a tensor of any rank, and the gradient of that. */
#ifndef CONVD_KERNELS_TENSOR_PADDING_H
#define CONVD_KERNELS_TENSOR_PADDING_H

#include "kernels/tensor/box.h"
#include "kernels/tensor/pad_axis.h"

typedef struct {
    dtype dtype; /* DTYPE_F32 or DTYPE_F64. */
    pad_mode mode;
    double value;
    int rank;
    pad_axis axis[MAX_RANK];
} pad_problem;

shape pad_padded_shape(const pad_problem *problem);

/* Writes one box of the padded tensor, densely, from the whole input. */
void pad_fill(team *crew, const pad_problem *problem, const void *input, const box *part,
              void *target);

/* The padded positions on that side that are copies of these input positions. */
range pad_copies(const pad_axis *axis, pad_mode mode, pad_side side, range inputs);

/* Each is a box held densely: `source` of the padded gradient, which may be empty, and `target` of
 * the input's. */
typedef struct {
    box source_part, target_part;
    const void *source;
    void *target;
    bool accumulate; /* Adds to what the target holds. */
} pad_folding;

/* Sums, for each element of the target, its copies in the source. */
void pad_fold(team *crew, const pad_problem *problem, const pad_folding *folding);

#endif
