/* A block of the filter: moving it between a tensor with any strides and scratch, and transforming
 * one phase of it.
 *
 * A staged block is [result vector][source channel][tap]. Its taps are the tensor's, in the order
 * of their addresses. If phases are folded into channels, they are those of the dense filter. The
 * width is transformed apart from the other axes, one row of points at a time, so that a row can be
 * made and used without leaving L1. */
#ifndef CONVD_KERNELS_CONV_WINOGRAD_FILTER_H
#define CONVD_KERNELS_CONV_WINOGRAD_FILTER_H

#include "kernels/conv/winograd/plan.h"
#include "kernels/simd/prefetch.h"

/* A chunk of source channels by a panel of result channels. */
typedef struct {
    int64_t group;
    range channels, vectors;
} filter_block;

static inline filter_block filter_block_at(const winograd_plan *plan, int64_t group, int64_t panel,
                                           int64_t chunk) {
    return (filter_block){group,
                          range_piece(chunk, plan->chunk_channels, plan->source.layer_channels),
                          range_piece(panel, PANEL_VECTORS, plan->result.layer_vectors)};
}

/* Each line has all the taps of one source channel, for one vector of result channels. */
static inline int64_t block_lines(const filter_block *block) {
    return range_size(block->channels) * range_size(block->vectors);
}

static inline int64_t most_block_lines(const winograd_plan *plan) {
    return plan->chunk_channels * min_i64(PANEL_VECTORS, plan->result.layer_vectors);
}

static inline bool is_folded(const winograd_plan *plan) {
    return plan->source.folded || plan->result.folded;
}

static inline int64_t staged_length(const winograd_plan *plan, int axis) {
    return is_folded(plan) ? plan->axis[axis].taps : plan->axis[axis].kernel;
}

static inline int64_t staged_taps(const winograd_plan *plan) {
    return staged_length(plan, AXIS_D) * staged_length(plan, AXIS_H) * staged_length(plan, AXIS_W);
}

/* Enough for any block. */
static inline int64_t staged_vectors(const winograd_plan *plan) {
    return most_block_lines(plan) * staged_taps(plan);
}

/* The phase of the filter that meets a phase of the strided image. */
static inline void filter_phase(const winograd_plan *plan, int64_t image_phase,
                                int64_t phase[AXES]) {
    bool backward = plan->pass == PASS_INPUT_GRAD;
    split_phase(backward ? plan->result.phases : plan->source.phases, image_phase, phase);
    for (int axis = 0; backward && axis < AXES; axis++)
        phase[axis] = plan->axis[axis].phases - 1 - phase[axis];
}

#define winograd_load_weights SIMD_NAME(winograd_load_weights)
void winograd_load_weights(const winograd_plan *plan, const filter_block *block, const real *weight,
                           vec *staged);

/* For the rows of points that a block of the filter goes through. */
static inline int64_t bursts_per_block(const winograd_plan *plan) {
    const int64_t in_row = fuses_filter(plan) ? (plan->axis[AXIS_W].points + 1) / 2 *
                                                    ceil_div(plan->chunk_channels, LANES)
                                              : 2;
    return in_row * point_rows(plan) * plan->source.layers * strip_layers(&plan->result);
}

/* Fetches nothing unless the block is a few long runs, as it is in the usual layouts. */
#define winograd_weights_prefetcher SIMD_NAME(winograd_weights_prefetcher)
prefetcher winograd_weights_prefetcher(const winograd_plan *plan, const filter_block *block,
                                       const real *weight);

#define winograd_store_weights SIMD_NAME(winograd_store_weights)
void winograd_store_weights(const winograd_plan *plan, const filter_block *block, const vec *staged,
                            real *weight);

/* In vectors. */
typedef struct {
    vec *start;
    int64_t step[AXES], line;
} filter_view;

typedef struct {
    const winograd_plan *plan;
    int64_t lines;
    int taps[AXES];
    /* View i has points along the axes before i, and taps along the rest. */
    filter_view view[AXES];
} filter_transform;

static inline int64_t filter_plane_stride(const winograd_plan *plan) {
    return spread_stride(most_block_lines(plan));
}

static inline planes filter_planes(const winograd_plan *plan, const filter_block *block,
                                   vec *start) {
    return (planes){start, filter_plane_stride(plan), range_size(block->channels)};
}

/* The scratch that a filter_transform needs. */
#define winograd_filter_vectors SIMD_NAME(winograd_filter_vectors)
int64_t winograd_filter_vectors(const winograd_plan *plan);

/* Only describes the transform. `layer` is that of the strided image. */
#define winograd_filter_transform SIMD_NAME(winograd_filter_transform)
filter_transform winograd_filter_transform(const winograd_plan *plan, const filter_block *block,
                                           int64_t layer, vec *staged, vec *scratch);

/* How many of a row's points count. A phase that is a tap short along an axis is zero at that
 * axis's last point, infinity; what the transform leaves there must not be used. */
#define winograd_live_points SIMD_NAME(winograd_live_points)
int winograd_live_points(const filter_transform *filter, int64_t row);

/* Where a row of points goes: to `room`, unless a single point needs no transform and stays put. */
#define winograd_filter_row_place SIMD_NAME(winograd_filter_row_place)
vec *winograd_filter_row_place(const filter_transform *filter, int64_t row, vec *room);

/* The taps along the width that one row of points comes from, for each line. */
#define winograd_filter_row_taps SIMD_NAME(winograd_filter_row_taps)
line_grid winograd_filter_row_taps(const filter_transform *filter, int64_t row);

/* Both take TRANSFORM_EVALUATE, towards the points, or TRANSFORM_COLLECT. */
#define winograd_transform_filter_columns SIMD_NAME(winograd_transform_filter_columns)
void winograd_transform_filter_columns(const filter_transform *filter, transform_kind kind);
#define winograd_transform_filter_row SIMD_NAME(winograd_transform_filter_row)
void winograd_transform_filter_row(const filter_transform *filter, transform_kind kind, int64_t row,
                                   planes points);
/* As winograd_multiply, with one row of `filter` in place of the product's own. It takes a
 * burst from `ahead` for each vector of source channels in each pass. */
#define winograd_multiply_fused SIMD_NAME(winograd_multiply_fused)
void winograd_multiply_fused(const plane_product *product, const filter_transform *filter,
                             int64_t row, prefetcher *ahead);

#endif
