/* Direct convolution for layers with few channels in a group, where a matrix product has nothing to
 * reuse. The work is cut into boxes. A box's source is staged in L1 with its padding written out
 * and its strides split into phases, which leaves every pass a plain stencil over that copy.
 *
 * The source is the image that the filter slides over, and the result is the other one: they trade
 * places for the input gradient. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_STENCIL_H
#define CONVD_KERNELS_CONV_DEPTHWISE_STENCIL_H

#include "kernels/conv/conv.h"
#include "kernels/simd/vec.h"

/* What the lanes of a vector hold, and so what a unit of work is. */
typedef enum {
    LANES_ARE_PIXELS,      /* A row of one channel. A unit is a group. */
    LANES_ARE_INTERLEAVED, /* A channels-last row, read as one channel. There is one unit. */
    LANES_ARE_CHANNELS     /* One pixel. A unit is LANES channels of the result. */
} lane_use;

/* Tap `k` of result `r` reads source `(r * step + k * dilation - pad) / spread`, if that is whole.
 * One of `step` and `spread` is 1. Results fall into `spread` phases, and each has its own taps. */
typedef struct {
    int64_t sources, results, taps, step, spread, dilation, pad;
} stencil_axis;

typedef struct {
    lane_use lanes;
    int64_t batch, groups;
    int64_t reads, writes; /* Source and result channels of a group. */
    int64_t interleaved;   /* Channels folded into the last axis, or 1. */
    int64_t units;
    int64_t filters; /* Results that a unit computes from one staged source. */
    int64_t terms;   /* Weights of one result channel. */
    int64_t phases;
    stencil_axis axis[AXES];
    image_strides source, result;
    bool flipped;
    /* Strides of the weight. */
    int64_t weight_group, weight_read, weight_write, weight_axis[AXES];
} stencil;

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
 * is a series of taps that lie one such row apart, so that each vector loaded serves them all. Its
 * weights, eight sums and that vector fill 16 registers; fewer rows fit images of 7 * 2^n. */
enum { MAX_RUN = 7, SHORT_BLOCK = 7, PLAIN_BLOCK = 8, TALL_BLOCK = VEC_REGISTERS >= 32 ? 14 : 8 };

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
} stencil_plan;

/* False if the problem doesn't suit this use of the lanes. */
#define stencil_plan_make SIMD_NAME(stencil_plan_make)
bool stencil_plan_make(stencil_plan *plan, const conv_problem *problem, lane_use lanes);

/* The forward pass and the input gradient. */
#define stencil_image_scratch SIMD_NAME(stencil_image_scratch)
scratch_size stencil_image_scratch(const stencil_plan *plan);
#define stencil_image_run SIMD_NAME(stencil_image_run)
void stencil_image_run(const stencil_plan *plan, const conv_operands *operands,
                       const workspace *space);

#define stencil_weight_grad_scratch SIMD_NAME(stencil_weight_grad_scratch)
scratch_size stencil_weight_grad_scratch(const stencil_plan *plan, const conv_problem *problem);
#define stencil_weight_grad_run SIMD_NAME(stencil_weight_grad_run)
void stencil_weight_grad_run(const stencil_plan *plan, const conv_problem *problem,
                             const conv_operands *operands, const workspace *space);

/* The source that a tap reads for the first result of its phase. */
static inline int64_t tap_source(const stencil_axis *axis, int64_t tap) {
    return ceil_div(tap * axis->dilation - axis->pad, axis->spread);
}

/* How many taps apart the taps of a run lie; all of them, where runs are single taps. */
static inline int64_t run_period(const stencil_plan *plan) {
    const stencil_axis *axis = &plan->stencil.axis[plan->slide];
    int64_t row = plan->vector[plan->slide] * axis->step * axis->spread;
    bool shared = plan->source.axis[plan->slide].segments < axis->taps;
    return shared && row % axis->dilation == 0 ? min_i64(row / axis->dilation, axis->taps)
                                               : axis->taps;
}

static inline int64_t result_channels(const stencil *form) {
    return form->groups * form->writes;
}

/* The result channel that an entry of a filter's table belongs to. Spare lanes repeat the last. */
static inline int64_t table_channel(const stencil *form, int64_t unit, int64_t filter,
                                    int64_t entry) {
    if (form->lanes == LANES_ARE_CHANNELS)
        return min_i64(unit * LANES + entry, result_channels(form) - 1);
    return form->lanes == LANES_ARE_PIXELS ? unit * form->writes + filter
                                           : entry % form->interleaved;
}

/* Values in one filter's table. */
static inline int64_t table_size(const stencil_plan *plan) {
    return (plan->stencil.terms + 2) * plan->table_pitch;
}

/* Where the weights of a result channel start. */
static inline int64_t channel_weights(const stencil *form, int64_t channel) {
    if (form->writes == 1)
        return channel * form->weight_group;
    return channel / form->writes * form->weight_group +
           channel % form->writes * form->weight_write;
}

#endif
