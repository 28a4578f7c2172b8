/* Max and average pooling, fixed or adaptive, with their gradients. */
#ifndef CONVD_KERNELS_POOL_POOLING_H
#define CONVD_KERNELS_POOL_POOLING_H

#include "kernels/geometry.h"
#include "kernels/workspace.h"
#include "tensor/dtype.h"

typedef enum {
    POOLING_MAX,         /* Writes `output`, `indices` or both, from `input`. */
    POOLING_MAX_GRAD,    /* Writes `input` from `output`, following `indices` or else `selector`. */
    POOLING_MAX_GATHER,  /* Writes `output` from `input`, following `indices` or else `selector`. */
    POOLING_AVERAGE,     /* Writes `output` from `input`. */
    POOLING_AVERAGE_GRAD /* Writes `input` from `output`. */
} pooling_pass;

/* Indices and divisors depend on the whole image, so `axis` always describes all of it, and `part`
 * says which of the written image's positions to compute. Batch and channels are narrowed by
 * moving pointers. Every count is at least 1. All tensors have one layout, and those that are read
 * have the strides of whole tensors. */
typedef struct {
    pooling_pass pass;
    dtype dtype;    /* DTYPE_F32 or DTYPE_F64. */
    bool reference; /* Plain loops that accumulate in float64. */
    bool adaptive;  /* Windows follow from `in` and `out` alone, each below 2^31. */
    int64_t batch, channels;
    window_axis axis[AXES];
    range part[AXES];
    image_strides input, output; /* `selector` has the first, and `indices` the second. */

    /* For averages. */
    int64_t pad_after[AXES];
    bool count_include_pad;
    int64_t divisor_override; /* 0 for none. */
} pooling_problem;

/* What is written points at the first position of `part`; what is read, at position 0. */
typedef struct {
    void *input, *output;
    int64_t *indices;     /* When read, each is -1 or an offset within one channel. */
    const void *selector; /* The forward pass's input. */
    bool was_tried;       /* pooling_try_unchecked has already failed on these. */
} pooling_operands;

scratch_size pooling_scratch(const pooling_problem *problem);
void pooling_run(const pooling_problem *problem, const pooling_operands *operands,
                 const workspace *space);

/* Tries POOLING_MAX_GRAD on indices that haven't been checked. If it succeeds, they are all valid.
 */
bool pooling_try_unchecked(const pooling_problem *problem, const pooling_operands *operands,
                           const workspace *space);

/* Where the first index is that is neither -1 nor below `pixels`; -1 if there is none. */
int64_t pooling_stray_index(team *crew, const int64_t *indices, int64_t count, int64_t pixels);

#endif
