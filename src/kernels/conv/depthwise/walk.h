/* The loop that all passes share: through the places and units of one tile. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_WALK_H
#define CONVD_KERNELS_CONV_DEPTHWISE_WALK_H

#include "kernels/conv/depthwise/slide.h"
#include "kernels/conv/depthwise/staging.h"

typedef struct {
    const stencil_plan *plan;
    const workspace *space;
    tap_list taps;
    const real *source;
    result_target result; /* The weight gradient only reads it. */
} stencil_job;

typedef struct {
    range places, units;
    stencil_box box;
    real *tables; /* For each filter of each unit. */
} stencil_tile;

#define stencil_tile_bytes SIMD_NAME(stencil_tile_bytes)
size_t stencil_tile_bytes(const stencil_plan *plan);

#define stencil_tile_open SIMD_NAME(stencil_tile_open)
stencil_tile stencil_tile_open(const stencil_job *job, int64_t place_tile, int64_t unit_tile,
                               int seat);

/* Applies the tile's tables, or for the weight gradient adds to them. */
#define stencil_walk SIMD_NAME(stencil_walk)
void stencil_walk(const stencil_job *job, stencil_tile *tile);

static inline real *tile_table(const stencil_plan *plan, const stencil_tile *tile, int64_t unit,
                               int64_t filter) {
    int64_t index = (unit - tile->units.begin) * plan->stencil.filters + filter;
    return tile->tables + index * table_size(plan);
}

#endif
