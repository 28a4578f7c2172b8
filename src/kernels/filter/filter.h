/* Filters that treat every channel alike, for images, volumes and signals that are large and have
 * few channels. Rows stream through a ring, and an interleaved row is one long vector. A row is
 * padded and widened as it is read, and narrowed as it is written, so no tensor is ever copied.
 *
 * An output's bytes depend on its window and its position, never on the tiles. */
#ifndef CONVD_KERNELS_FILTER_FILTER_H
#define CONVD_KERNELS_FILTER_FILTER_H

#include <stdatomic.h>

#include "kernels/tensor/pad_axis.h"
#include "kernels/tiling.h"
#include "kernels/workspace.h"
#include "tensor/dtype.h"

typedef enum {
    FILTER_SEPARABLE, /* A weighted sum along each axis in turn. */
    FILTER_DENSE,     /* A weighted sum of the whole window. */
    FILTER_MEAN,
    FILTER_MAX, /* These three give NaN for a window that holds one, and put 0 above -0. */
    FILTER_MIN,
    FILTER_MEDIAN /* The lower. */
} filter_kind;

/* The types that are read and written besides the floats. */
static inline bool dtype_is_sample(dtype type) {
    return type == DTYPE_U8 || type == DTYPE_U16 || type == DTYPE_I16;
}

/* Every count is at least 1. The two layouts are independent. */
typedef struct {
    filter_kind kind;
    dtype dtype;                     /* DTYPE_F32 or DTYPE_F64. */
    dtype input_dtype, output_dtype; /* That, or samples, which are rounded and saturated. */
    int64_t batch, channels;
    window_axis axis[AXES];
    image_strides input, output;

    /* Without a mode, padding is absent from the windows, as is all that lies past it. */
    bool has_mode;
    pad_mode mode;
    int64_t pad_after[AXES];
    bool has_footprint;
} filter_problem;

typedef struct {
    const void *input;
    void *output; /* The first value of the part. */
    /* FILTER_SEPARABLE has weights for each axis whose kernel is over 1, and FILTER_DENSE has all
     * of its own in the first, row-major. */
    const double *weights[AXES];
    double bias;
    const int64_t *footprint; /* Row-major. A tap counts unless it is 0, and one must. */
    /* For FILTER_MEAN: this axis's factor of an output's divisor. */
    double (*divisor)(const void *context, int axis, int64_t output);
    const void *context;
    atomic_size_t *clipped; /* Counts the samples that were saturated, unless it is NULL. */
} filter_operands;

typedef struct {
    filter_problem problem;
    dtype real;     /* What it sums in. */
    dtype row_type; /* That, or the samples' own if they are only selected. */
    image_tiling tiles;
    scratch_size scratch;
    double flops, cycles;
} filter_plan;

/* Over a workspace's shared scratch. */
static inline arena filter_shared_arena(const workspace *space) {
    if (!space->shared) /* Tells static analysis that this one doesn't only measure. */
        __builtin_unreachable();
    return (arena){.base = space->shared};
}

/* False if the window is so large, for its input, that its rows would take too much memory. */
bool filter_suits(const filter_problem *problem);

/* Takes constant time. False unless the problem suits. */
bool filter_plan_make(filter_plan *plan, const filter_problem *problem);

/* Writes one box of the output. Sums follow the caller's floating-point mode. */
void filter_run(const filter_plan *plan, const image_box *part, const filter_operands *operands,
                const workspace *space);

/* Rounds and saturates values to samples, as a filter does. */
void filter_narrow(team *crew, void *to, dtype samples, const void *from, dtype type, int64_t count,
                   atomic_size_t *clipped);

#endif
