/* The loops that all passes share: through the places, units, lines and strips of one tile. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_SWEEP_WALK_H
#define CONVD_KERNELS_CONV_DEPTHWISE_SWEEP_WALK_H

#include "kernels/conv/depthwise/sweep/roll.h"

typedef struct {
    const sweep_plan *plan;
    const workspace *space;
    const real *source;
    real *result;     /* The weight gradient only reads it. */
    image_pair sizes; /* From the first value of each tensor to past its last. */
    roll_function *in_place, *from_copy;
    /* For the passes that write an image. */
    const real *weight;
    epilogue epilogue;
} sweep_job;

typedef struct {
    range places, units;
    sweep_place *place;
    vec *tables;      /* For each unit, and followed by its bias. */
    vec *source_copy; /* [source][column] */
    vec *result_copy, *live_weights;
} sweep_tile;

#define sweep_job_of SIMD_NAME(sweep_job_of)
sweep_job sweep_job_of(const sweep_plan *plan, const conv_operands *operands,
                       const workspace *space);

#define sweep_tile_bytes SIMD_NAME(sweep_tile_bytes)
size_t sweep_tile_bytes(const sweep_plan *plan);

#define sweep_tile_open SIMD_NAME(sweep_tile_open)
sweep_tile sweep_tile_open(const sweep_job *job, int64_t place_tile, int64_t unit_tile, int seat);

/* Applies the tile's tables, or for the weight gradient adds to them. */
#define sweep_walk SIMD_NAME(sweep_walk)
void sweep_walk(const sweep_job *job, const sweep_tile *tile);

static inline int64_t unit_vectors(const sweep_plan *plan) {
    return table_vectors(plan->shape) + 1;
}

static inline vec *unit_table(const sweep_plan *plan, const sweep_tile *tile, int64_t unit) {
    return tile->tables + (unit - tile->units.begin) * unit_vectors(plan);
}

#endif
