/* Moving a block of the filter between a tensor with any strides and scratch.
 *
 * A staged block is [result vector][source channel][tap]. Its taps are the tensor's, in the order
 * of their addresses. If phases are folded into channels, they are those of the dense filter. */
#ifndef CONVD_KERNELS_CONV_WINOGRAD_WEIGHTS_H
#define CONVD_KERNELS_CONV_WINOGRAD_WEIGHTS_H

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

#endif
