/* The stencil at any filter size and stride. The work is cut into boxes. A box's source is staged
 * in L1 with its padding written out and its strides split into phases, which leaves every pass a
 * plain sum of shifted copies. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_STAGED_PLAN_H
#define CONVD_KERNELS_CONV_DEPTHWISE_STAGED_PLAN_H

#include "kernels/conv/depthwise/stencil.h"

/* Along each axis a staged box is `segments` sequences of `length` evenly spaced positions. The
 * pitches are in values. */
typedef struct {
    int64_t segments, length, pitch, segment_pitch;
} staged_axis;

typedef struct {
    staged_axis axis[AXES];
    int64_t size; /* Of one channel, in values. */
} staged_shape;

/* A block is the register tile: `rows` vectors of results, in a line along the `slide` axis. A run
 * is a series of taps that lie one such row apart, so that each vector loaded serves them all. */
typedef struct {
    stencil stencil;
    bool weight_grad;
    int slide, rows;
    /* Results of one phase in a vector, in a block and in a box. */
    int64_t vector[AXES], block[AXES], box[AXES];
    int64_t boxes[AXES];
    int64_t box_blocks; /* At most. */
    staged_shape source, result;
    /* A filter's table holds this many values for each term, then for the bias, then zeros. */
    int64_t table_pitch;
    /* A place is a box of one batch item. A tile is some places in some units. */
    int64_t places, tile_places, place_tiles, tile_units, unit_tiles;
    double cycles;
} staged_plan;

/* False if the problem doesn't suit this use of the lanes. */
#define staged_plan_make SIMD_NAME(staged_plan_make)
bool staged_plan_make(staged_plan *plan, const conv_problem *problem, lane_use lanes);

/* The forward pass and the input gradient. */
#define staged_image_scratch SIMD_NAME(staged_image_scratch)
scratch_size staged_image_scratch(const staged_plan *plan);
#define staged_image_run SIMD_NAME(staged_image_run)
void staged_image_run(const staged_plan *plan, const conv_operands *operands,
                      const workspace *space);

#define staged_weight_grad_scratch SIMD_NAME(staged_weight_grad_scratch)
scratch_size staged_weight_grad_scratch(const staged_plan *plan, const conv_problem *problem);
#define staged_weight_grad_run SIMD_NAME(staged_weight_grad_run)
void staged_weight_grad_run(const staged_plan *plan, const conv_problem *problem,
                            const conv_operands *operands, const workspace *space);

/* The source that a tap reads for the first result of its phase. */
static inline int64_t tap_source(const stencil_axis *axis, int64_t tap) {
    return ceil_div(tap * axis->dilation - axis->pad, axis->spread);
}

/* How many taps apart the taps of a run lie; all of them, where runs are single taps. */
static inline int64_t run_period(const staged_plan *plan) {
    const stencil_axis *axis = &plan->stencil.axis[plan->slide];
    int64_t row = plan->vector[plan->slide] * axis->step * axis->spread;
    bool shared = plan->source.axis[plan->slide].segments < axis->taps;
    return shared && row % axis->dilation == 0 ? min_i64(row / axis->dilation, axis->taps)
                                               : axis->taps;
}

/* The result channel that an entry of a filter's table belongs to. Spare lanes repeat the last. */
static inline int64_t table_channel(const stencil *form, int64_t unit, int64_t filter,
                                    int64_t entry) {
    if (form->lanes == LANES_ARE_CHANNELS)
        return min_i64(unit * LANES + entry, result_channels(form) - 1);
    return form->lanes == LANES_ARE_PIXELS ? unit * form->writes + filter
                                           : entry % form->interleaved;
}

/* Whether every unit can read and write whole vectors in the tensor of results. */
static inline bool results_are_vectors(const stencil *form) {
    if (form->lanes == LANES_ARE_CHANNELS)
        return form->result.channel == 1 && result_channels(form) % LANES == 0;
    return form->result.axis[AXIS_W] == 1 && form->axis[AXIS_W].spread == 1;
}

/* Values in one filter's table. */
static inline int64_t table_size(const staged_plan *plan) {
    return (plan->stencil.terms + 2) * plan->table_pitch;
}

#endif
