/* Direct convolution for layers with few channels in a group, where a matrix product has nothing to
 * reuse. Every pass is restated as a stencil, which five kernels compute:
 *
 *     ribbon/    the usual small depthwise filters at stride 1, along whole channels-first planes
 *     sweep/     those on larger planes, or with a stride or dilation, in place in their rows
 *     abreast    3x3 depthwise filters with channels last
 *     indirect/  any depthwise filter, with channels in the lanes
 *     staged/    any filter, also with few channels or narrow groups, from a padded copy
 *
 * The source is the image that the filter slides over, and the result is the other one: they trade
 * places for the input gradient. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_STENCIL_H
#define CONVD_KERNELS_CONV_DEPTHWISE_STENCIL_H

#include "kernels/conv/conv.h"
#include "kernels/simd/tuning.h"
#include "kernels/simd/vec.h"
#include "kernels/tiling.h"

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

#define stencil_of SIMD_NAME(stencil_of)
stencil stencil_of(const conv_problem *problem, lane_use lanes);

/* To fill a vector from scattered values, or the reverse. */
enum { GATHER_CYCLES = 3 * LANES / 2 };

/* How many of L1's sets hold values that lie this far apart. Each set has about SET_WAYS lines. */
enum { SET_WAYS = 8, WAY_VALUES = 4096 / sizeof(real) };

static inline int64_t sets_reached(int64_t distance) {
    return WAY_VALUES / greatest_common_divisor(WAY_VALUES, distance % WAY_VALUES);
}

/* What a tile should cost, in a job of this many cycles. */
#define stencil_tile_cycles SIMD_NAME(stencil_tile_cycles)
double stencil_tile_cycles(const stencil *form, double job_cycles);

/* What a kernel costs once the two images move through memory, from its cycles in the cache. */
#define stencil_cycles SIMD_NAME(stencil_cycles)
double stencil_cycles(const stencil *form, double in_cache);

/* One weight's gradient in a box of one item and result channel, from only the products that it
 * depends on. `term` counts through [source channel][tap]. */
#define stencil_plain_gradient SIMD_NAME(stencil_plain_gradient)
double stencil_plain_gradient(const stencil *form, const real *source, const real *result,
                              image_box box, int64_t term);

/* A position or a distance in each image. */
typedef struct {
    int64_t source, result;
} image_pair;

static inline image_pair pair_sum(image_pair a, image_pair b) {
    return (image_pair){a.source + b.source, a.result + b.result};
}

static inline int64_t result_channels(const stencil *form) {
    return form->groups * form->writes;
}

/* Where lanes are channels. */
static inline int64_t unit_channels(const stencil *form, int64_t unit) {
    return min_i64(result_channels(form) - unit * LANES, LANES);
}

/* Where a result channel and its one source lie, from the start of an item. */
static inline image_pair channel_start(const stencil *form, int64_t channel) {
    int64_t group = form->writes == 1 ? channel : channel / form->writes;
    return (image_pair){group * form->source.channel, channel * form->result.channel};
}

/* Where the weights of a result channel start. */
static inline int64_t channel_weights(const stencil *form, int64_t channel) {
    if (form->writes == 1)
        return channel * form->weight_group;
    return channel / form->writes * form->weight_group +
           channel % form->writes * form->weight_write;
}

/* Which of the filter's taps a stencil's tap is. */
static inline int64_t filter_tap(const stencil *form, int axis, int64_t tap) {
    return form->flipped ? form->axis[axis].taps - 1 - tap : tap;
}

/* The weights of one result channel of a 2-D stencil, in the order of its taps. */
typedef struct {
    const real *first;
    int64_t down, across;
} plane_filter;

static inline plane_filter plane_filter_of(const stencil *form, const real *weight,
                                           int64_t channel) {
    const int64_t down = form->weight_axis[AXIS_H], across = form->weight_axis[AXIS_W];
    const int64_t forwards = form->flipped ? -1 : 1;
    return (plane_filter){weight + channel_weights(form, channel) +
                              filter_tap(form, AXIS_H, 0) * down +
                              filter_tap(form, AXIS_W, 0) * across,
                          forwards * down, forwards * across};
}

static inline real plane_weight(plane_filter filter, int64_t row, int64_t column) {
    return filter.first[row * filter.down + column * filter.across];
}

/* A register tile is a block of sums, which takes a run of taps at a time. The run's window of the
 * source, one weight and eight sums fill 16 registers; seven fit images of 7 * 2^n. */
enum {
    MAX_RUN = FULLY_TUNED ? 7 : 4,
    SHORT_BLOCK = 7,
    PLAIN_BLOCK = FULLY_TUNED ? 8 : SHORT_BLOCK
};

/* For a function whose loops fill the registers. GCC would move each product down to its sum's next
 * use, and run out of registers for the factors meanwhile. */
#if defined(__clang__)
#define REGISTER_TILE __attribute__((noinline))
#else
#define REGISTER_TILE __attribute__((noinline, optimize("no-tree-ter", "no-tree-coalesce-vars")))
#endif

#endif
