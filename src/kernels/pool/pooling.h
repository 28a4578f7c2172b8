/* Max, min, median and average pooling, fixed or adaptive, with their gradients. */
#ifndef CONVD_KERNELS_POOL_POOLING_H
#define CONVD_KERNELS_POOL_POOLING_H

#include "kernels/filter/filter.h"
#include "kernels/tiling.h"
#include "kernels/workspace.h"
#include "tensor/dtype.h"

typedef enum {
    POOLING_MAX,         /* Writes `output`, `indices` or both, from `input`. */
    POOLING_MAX_GRAD,    /* Writes `input` from `output`, at `indices` or `selector`'s maxima. */
    POOLING_MAX_GATHER,  /* Writes `output` from `input`, at `indices` or `selector`'s maxima. */
    POOLING_AVERAGE,     /* Writes `output` from `input`. */
    POOLING_AVERAGE_GRAD /* Writes `input` from `output`. */
} pooling_pass;

/* What the passes that are named for the maximum take from a window. */
typedef enum { SELECT_MAX, SELECT_MIN, SELECT_MEDIAN } pooling_selection;

/* Named as the forward pass sees it, whichever pass runs. Every count is at least 1. The layouts of
 * the tensors are independent, and each may be a part of a larger one. */
typedef struct {
    pooling_pass pass;
    dtype dtype;       /* DTYPE_F32 or DTYPE_F64. */
    bool adaptive;     /* Windows follow from `in` and `out` alone, each below 2^31. */
    bool with_indices; /* POOLING_MAX may write `indices`; the others read them, not `selector`. */
    int64_t batch, channels;
    window_axis axis[AXES];
    image_strides input, output, indices, selector;

    int64_t pad_after[AXES];

    /* A plain problem leaves these zero. They are for fixed windows. */
    pooling_selection selects;
    bool has_mode, has_footprint;
    pad_mode mode;
    dtype input_samples, output_samples; /* In place of `dtype`, if pooling_takes_samples. */

    /* For averages. */
    bool count_include_pad;
    int64_t divisor_override; /* 0 for none. */
} pooling_problem;

/* What is written points at the first value of the part; what is read, at its tensor's first. */
typedef struct {
    void *input, *output;
    int64_t *indices;     /* Each is -1 or an offset within one channel. */
    const void *selector; /* The forward pass's input. */
    const int64_t *footprint;
    atomic_size_t *clipped;
} pooling_operands;

typedef struct pooling_kernel pooling_kernel;

/* One kernel's share of a plan. */
typedef struct {
    const pooling_kernel *kernel;
    pooling_problem problem;
    image_tiling tiles; /* Of the tensor that it writes. */
    scratch_size scratch;
    filter_plan filter; /* For the kernels that run one. */
} pooling_stage;

/* It depends on the problem alone, never on the team, and holds no pointer into itself, so it can
 * be copied and shared. */
typedef struct {
    pooling_stage argmax; /* Finds the indices in `selector`. It has no kernel if none is read. */
    pooling_stage result;
    image_tiling groups;  /* The planes whose indices are found at once. */
    scratch_size scratch; /* For any part. */
} pooling_plan;

/* Unless it is planned as a reference. */
bool pooling_takes_samples(const pooling_problem *problem);

static inline bool pooling_is_plain(const pooling_problem *problem) {
    return problem->selects == SELECT_MAX && !problem->has_mode && !problem->has_footprint &&
           !problem->input_samples && !problem->output_samples;
}

/* Whether a plan for it takes no `part`. */
static inline bool pooling_runs_whole(const pooling_problem *problem) {
    return problem->pass == POOLING_AVERAGE_GRAD && problem->has_mode;
}

/* Takes constant time. `reference` asks for plain loops that accumulate in float64. */
void pooling_plan_make(pooling_plan *plan, const pooling_problem *problem, bool reference);

/* Writes all of the result if `part` is NULL, or else a box that would be contiguous if the result
 * were a whole tensor. The indices of POOLING_MAX_GRAD needn't have been checked: it skips a stray
 * one, and returns true only if it met none. */
bool pooling_run(const pooling_plan *plan, const image_box *part, const pooling_operands *operands,
                 const workspace *space);

/* Where the first index is that is neither -1 nor below `pixels`; -1 if there is none. */
int64_t pooling_stray_index(team *crew, const int64_t *indices, int64_t count, int64_t pixels);

#endif
