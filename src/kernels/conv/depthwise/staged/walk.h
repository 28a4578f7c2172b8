/* The loop that all passes share: through the places and units of one tile. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_STAGED_WALK_H
#define CONVD_KERNELS_CONV_DEPTHWISE_STAGED_WALK_H

#include "kernels/conv/depthwise/staged/slide.h"
#include "kernels/conv/depthwise/staged/staging.h"

typedef struct {
    const staged_plan *plan;
    const workspace *space;
    tap_list taps;
    const real *source;
    result_target result; /* The weight gradient only reads it. */
} staged_job;

typedef struct {
    range places, units;
    staged_box box;
    real *tables; /* For each filter of each unit. */
} staged_tile;

#define staged_tile_bytes SIMD_NAME(staged_tile_bytes)
size_t staged_tile_bytes(const staged_plan *plan);

#define staged_tile_open SIMD_NAME(staged_tile_open)
staged_tile staged_tile_open(const staged_job *job, int64_t place_tile, int64_t unit_tile,
                             int seat);

/* Applies the tile's tables, or for the weight gradient adds to them. */
#define staged_walk SIMD_NAME(staged_walk)
void staged_walk(const staged_job *job, staged_tile *tile);

static inline real *tile_table(const staged_plan *plan, const staged_tile *tile, int64_t unit,
                               int64_t filter) {
    int64_t index = (unit - tile->units.begin) * plan->stencil.filters + filter;
    return tile->tables + index * table_size(plan);
}

#endif
