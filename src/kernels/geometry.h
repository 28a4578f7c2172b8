/* The geometry that convolution and pooling share. 1-D and 2-D are 3-D with leading unit axes. */
#ifndef CONVD_KERNELS_GEOMETRY_H
#define CONVD_KERNELS_GEOMETRY_H

#include "base/arith.h"

enum { AXIS_D, AXIS_H, AXIS_W, AXES };

/* Output `o` and tap `k` meet input `o * stride + k * dilation - pad`. Whatever falls outside
 * [0, in) is padding. Nothing ties `out` to `in`, and `pad` may be negative or wider than the
 * kernel, so any part of a problem is itself a problem. All but `pad` are at least 1, and no
 * position that the formula gives is further from zero than MAX_POSITION. */
typedef struct {
    int64_t in, out, kernel, stride, dilation, pad;
} window_axis;

#define MAX_POSITION ((int64_t)1 << 48)

#define UNIT_AXIS ((window_axis){.in = 1, .out = 1, .kernel = 1, .stride = 1, .dilation = 1})

/* In elements. Either `channel` (channels last) or `axis[AXIS_W]` (channels first) is 1. */
typedef struct {
    int64_t batch, channel, axis[AXES];
} image_strides;

/* From `begin` up to, not including, `end`; `begin` is never past `end`. */
typedef struct {
    int64_t begin, end;
} range;

static inline int64_t range_size(range of) {
    return of.end - of.begin;
}

/* Piece `index` of [0, total) cut into pieces of `size`. */
static inline range range_piece(int64_t index, int64_t size, int64_t total) {
    return (range){index * size, min_i64((index + 1) * size, total)};
}

static inline int64_t window_position(const window_axis *axis, int64_t output, int64_t tap) {
    return output * axis->stride + tap * axis->dilation - axis->pad;
}

/* The steps i below `count` at which `start + i * step` is in [0, size). */
static inline range steps_inside(int64_t start, int64_t step, int64_t count, int64_t size) {
    int64_t begin = clamp_i64(ceil_div(-start, step), 0, count);
    return (range){begin, clamp_i64(ceil_div(size - start, step), begin, count)};
}

/* The taps of one output that meet the input. */
static inline range window_taps(const window_axis *axis, int64_t output) {
    return steps_inside(window_position(axis, output, 0), axis->dilation, axis->kernel, axis->in);
}

/* The outputs at which one tap meets the input. */
static inline range window_outputs(const window_axis *axis, int64_t tap) {
    return steps_inside(window_position(axis, 0, tap), axis->stride, axis->out, axis->in);
}

/* The outputs whose window, from first tap to last, overlaps these inputs. */
static inline range window_outputs_over(const window_axis *axis, range inputs) {
    int64_t reach = (axis->kernel - 1) * axis->dilation;
    return steps_inside(reach - axis->pad - inputs.begin, axis->stride, axis->out,
                        range_size(inputs) + reach);
}

/* The pairs of output and tap that meet one input: `count` of them, evenly spaced. */
typedef struct {
    int64_t count, output, tap, output_step, tap_step;
} window_meetings;

window_meetings window_meetings_at(const window_axis *axis, int64_t input);

static inline int64_t image_offset(const image_strides *strides, int64_t batch, int64_t channel,
                                   int64_t d, int64_t h, int64_t w) {
    return batch * strides->batch + channel * strides->channel + d * strides->axis[AXIS_D] +
           h * strides->axis[AXIS_H] + w * strides->axis[AXIS_W];
}

/* One value of an image. For a filter, `item` is the output channel and `at` the tap. */
typedef struct {
    int64_t item, channel, at[AXES];
} image_point;

/* The `index`th point, in channels-first order. */
static inline image_point image_point_at(int64_t index, int64_t channels,
                                         const int64_t size[AXES]) {
    image_point point;
    for (int axis = AXES - 1; axis >= 0; axis--) {
        point.at[axis] = index % size[axis];
        index /= size[axis];
    }
    point.channel = index % channels;
    point.item = index / channels;
    return point;
}

static inline int64_t image_point_offset(const image_strides *strides, const image_point *point) {
    return image_offset(strides, point->item, point->channel, point->at[AXIS_D], point->at[AXIS_H],
                        point->at[AXIS_W]);
}

/* The strides of a whole tensor with `channels` and these spatial sizes. */
static inline image_strides image_strides_dense(int64_t channels, const int64_t size[AXES],
                                                bool channels_last) {
    image_strides strides;
    int64_t step = channels_last ? channels : 1;
    for (int axis = AXES - 1; axis >= 0; axis--) {
        strides.axis[axis] = step;
        step = count_mul(step, size[axis]);
    }
    strides.channel = channels_last ? 1 : step;
    strides.batch = channels_last ? step : count_mul(step, channels);
    return strides;
}

#endif
