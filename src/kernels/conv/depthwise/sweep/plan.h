/* The stencil for square depthwise filters of 3 or 5 taps at stride 1 or 2, read in place from
 * channels-first planes.
 *
 * A strip is one vector of results wide, and is swept down the image: each row of the source is
 * loaded once for every column of the filter, and added to the sums of all the results that it
 * reaches, which roll through the registers. At a step of 2, a large plane is swept in bands.
 *
 * At the sides a vector takes in values of the neighbouring row, whose weights are made zero. That
 * would let a NaN through, so a unit with a result that isn't finite is swept again from a copy
 * that has only the right values, as is a strip that would read outside the tensor. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_SWEEP_PLAN_H
#define CONVD_KERNELS_CONV_DEPTHWISE_SWEEP_PLAN_H

#include "kernels/conv/depthwise/stencil.h"
#include "kernels/tiling.h"

/* A place has at most this many strips, lines, and results in a line. */
enum { MAX_STRIPS = 32, MAX_LINES = 32, MAX_LINE_RESULTS = 64, MAX_TAPS = 5 };

/* Lane i reads the value at i, at 2i or at i / 2. */
typedef enum { READ_WHOLE, READ_ALTERNATE, READ_DOUBLED } lane_reading;

/* What a register tile is compiled for. These hold on both of its axes. */
typedef struct {
    int taps, step, spread;
    lane_reading reading;
} sweep_shape;

typedef struct {
    stencil stencil; /* But a unit is one channel of the result. */
    bool weight_grad;
    sweep_shape shape;
    /* A place is a box of one slice of one batch item. A tile is some places in some units. */
    image_tiling places;
    int64_t tile_places, place_tiles, tile_units, unit_tiles;
    int64_t band; /* The rows of a place that are swept together. */
    bool gapless; /* A place has whole rows. */
    double cycles;
} sweep_plan;

#define sweep_kernel SIMD_NAME(sweep_kernel)
extern const conv_kernel sweep_kernel;

/* The forward pass and the input gradient. */
#define sweep_image_run SIMD_NAME(sweep_image_run)
void sweep_image_run(const sweep_plan *plan, const conv_operands *operands, const workspace *space);

#define sweep_weight_grad_scratch SIMD_NAME(sweep_weight_grad_scratch)
size_t sweep_weight_grad_scratch(const sweep_plan *plan, const conv_problem *problem);
#define sweep_weight_grad_run SIMD_NAME(sweep_weight_grad_run)
void sweep_weight_grad_run(const sweep_plan *plan, const conv_problem *problem,
                           const conv_operands *operands, const workspace *space);

/* The vectors that a strip loads from each row of the source. */
SPECIALIZED int shape_columns(sweep_shape shape) {
    return (shape.taps + shape.spread - 1) / shape.spread;
}

/* A unit's table is [column][row] vectors. With a spread, a strip takes every second
 * column, and the last column may lie past the filter. */
SPECIALIZED int64_t table_vectors(sweep_shape shape) {
    return (int64_t)(shape.taps + shape.spread - 1) * shape.taps;
}

/* From one source of a line to the next, and likewise for results. */
static inline image_pair line_steps(const sweep_plan *plan) {
    const stencil *form = &plan->stencil;
    int64_t dilation = form->axis[AXIS_H].dilation;
    return (image_pair){dilation * form->source.axis[AXIS_H], dilation * form->result.axis[AXIS_H]};
}

static inline image_pair slice_start(const stencil *form, const image_box *box) {
    int64_t item = box->items.begin, slice = box->axis[AXIS_D].begin;
    return (image_pair){image_offset(&form->source, item, 0, slice, 0, 0),
                        image_offset(&form->result, item, 0, slice, 0, 0)};
}

#endif
