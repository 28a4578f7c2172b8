/* The loop that all passes share: through the places of one tile. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_INDIRECT_WALK_H
#define CONVD_KERNELS_CONV_DEPTHWISE_INDIRECT_WALK_H

#include "kernels/conv/depthwise/indirect/blocks.h"

typedef struct {
    const indirect_plan *plan;
    const workspace *space;
    const real *source;
    real *result; /* The weight gradient only reads it. */
    /* For the passes that write an image. */
    const real *weight;
    epilogue epilogue;
} indirect_job;

/* A seat keeps it from one tile to the next, which often needs the same lists and tables. */
typedef struct {
    range places, channels;
    range filled; /* The channels whose weights are in the tables. */
    place_lists lists;
    vec *tables;                    /* For each unit, its terms and then its bias. */
    vec *weights;                   /* Of one unit, on their way into its table. */
    real *sums;                     /* Of one unit's weight gradient, as [channel][tap]. */
    vec *held;                      /* See block_task. */
    real *source, *result, *addend; /* A part of a place, copied or transposed. */
} indirect_tile;

#define indirect_tile_bytes SIMD_NAME(indirect_tile_bytes)
size_t indirect_tile_bytes(const indirect_plan *plan);

/* Comes before a job's first tile. */
#define indirect_seats_clear SIMD_NAME(indirect_seats_clear)
void indirect_seats_clear(const workspace *space);

#define indirect_tile_open SIMD_NAME(indirect_tile_open)
indirect_tile *indirect_tile_open(const indirect_job *job, int64_t place_tile, int64_t channel_tile,
                                  int seat);

/* Applies the tile's tables, or for the weight gradient adds to them. */
#define indirect_walk SIMD_NAME(indirect_walk)
void indirect_walk(const indirect_job *job, indirect_tile *tile);

/* The forward pass and the input gradient. */
#define indirect_image_run SIMD_NAME(indirect_image_run)
void indirect_image_run(const indirect_plan *plan, const conv_operands *operands,
                        const workspace *space);

#define indirect_weight_grad_scratch SIMD_NAME(indirect_weight_grad_scratch)
size_t indirect_weight_grad_scratch(const indirect_plan *plan, const conv_problem *problem);
#define indirect_weight_grad_run SIMD_NAME(indirect_weight_grad_run)
void indirect_weight_grad_run(const indirect_plan *plan, const conv_problem *problem,
                              const conv_operands *operands, const workspace *space);

static inline int64_t tile_units(const indirect_tile *tile) {
    return ceil_div(range_size(tile->channels), LANES);
}

static inline int64_t tile_channel(const indirect_tile *tile, int64_t unit) {
    return min_i64(tile->channels.begin + unit * LANES, tile->channels.end - LANES);
}

static inline vec *tile_unit_table(const indirect_plan *plan, const indirect_tile *tile,
                                   int64_t unit) {
    return tile->tables + unit * (plan->stencil.terms + 1);
}

#endif
