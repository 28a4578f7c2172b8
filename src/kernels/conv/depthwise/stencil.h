/* The geometry of the depthwise kernels, which take layers with few channels in a group.
 *
 * Every pass is restated as a stencil: a filter slides over the source and meets the result. The
 * two images trade places for the input gradient. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_STENCIL_H
#define CONVD_KERNELS_CONV_DEPTHWISE_STENCIL_H

#include "kernels/conv/conv.h"

/* Tap `k` of result `r` reads source `(r * stride + k * dilation - pad) / phases`, if that is
 * whole. One of `stride` and `phases` is 1. */
typedef struct {
    int64_t sources, results, taps, stride, phases, dilation, pad;
} stencil_axis;

/* Where the weights of one result channel are, in the order of the stencil's taps. */
typedef struct {
    int64_t first, read, axis[AXES];
} tap_strides;

typedef struct {
    int64_t batch, groups;
    int64_t reads, writes;   /* The source and result channels of a group. */
    stencil_axis axis[AXES]; /* Those of one pixel and one tap come first. */
    image_strides source, result;
    bool flipped;
    bool has_dense_filters;             /* Each in the order of a table, and evenly spaced. */
    int64_t weight_group, weight_write; /* Strides of the weight. */
    tap_strides weight;
} stencil;

stencil stencil_of(const conv_problem *problem);

static inline int64_t stencil_channels(const stencil *form) {
    return form->groups * form->writes;
}

/* The weights of one result channel. */
static inline int64_t stencil_terms(const stencil *form) {
    return form->reads * form->axis[AXIS_D].taps * form->axis[AXIS_H].taps *
           form->axis[AXIS_W].taps;
}

static inline int64_t stencil_group(const stencil *form, int64_t channel) {
    return form->writes == 1 ? channel : channel / form->writes;
}

/* Where they start. */
static inline int64_t stencil_filter(const stencil *form, int64_t channel) {
    const int64_t group = stencil_group(form, channel);
    return group * form->weight_group + (channel - group * form->writes) * form->weight_write;
}

/* Of a table with this many values for each term, in the order of a dense filter. */
tap_strides table_strides(const stencil *form, int64_t values);

/* The results of an axis fall into this many phases, each with its own taps. */
static inline int64_t axis_phases(const stencil_axis *axis) {
    return min_i64(axis->phases, axis->results);
}

static inline int64_t phase_results(const stencil_axis *axis, int64_t phase) {
    return axis->phases == 1 ? axis->results : ceil_div(axis->results - phase, axis->phases);
}

/* The same as steps_inside, but most windows are wholly inside and need no division. */
static inline range window_inside(int64_t start, int64_t step, int64_t count, int64_t size) {
    if (start >= 0 && count_add(start, count_mul(count - 1, step)) < size)
        return (range){0, count};
    return steps_inside(start, step, count, size);
}

/* The most sources that this many adjacent results read. */
int64_t sources_under(const stencil_axis *axis, int64_t results);

/* The axis of some of its results, which starts at the first source that they read. */
stencil_axis axis_crop(const stencil_axis *axis, range results, range *sources);

/* The taps of one result. They are dealt in turn to `segments` copies of the source, within each of
 * which they are evenly spaced. */
typedef struct {
    int64_t count;
    int64_t source, source_step;
    int64_t weight, weight_step;
    int64_t segments, segment_pitch;
} tap_series;

/* With those in the padding. It counts in positions and taps. */
tap_series taps_of(const stencil_axis *axis, int64_t result);

/* Those of the phase that has most. */
tap_series most_taps(const stencil_axis *axis);

/* Without those in the padding, in an image and a filter of these strides. */
tap_series taps_inside(const stencil_axis *axis, int64_t result, int64_t source_stride,
                       int64_t weight_stride);

#endif
