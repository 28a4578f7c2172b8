/* A wave is as many tiles as are transformed at once into scratch that all tasks share. */
#ifndef CONVD_KERNELS_CONV_WINOGRAD_WAVE_H
#define CONVD_KERNELS_CONV_WINOGRAD_WAVE_H

#include "kernels/conv/winograd/image.h"

typedef struct {
    range groups, tiles;
} wave;

/* An image, and where a wave of it goes. */
typedef struct {
    const image_side *side;
    const real *image;
    vec *values;
} wave_image;

static inline int64_t wave_blocks(const winograd_plan *plan, const wave *of) {
    return ceil_div(range_size(of->tiles), plan->block_tiles);
}

static inline range wave_block_tiles(const winograd_plan *plan, const wave *of, int64_t block) {
    int64_t first = of->tiles.begin + block * plan->block_tiles;
    return (range){first, min_i64(first + plan->block_tiles, of->tiles.end)};
}

static inline int64_t wave_vectors(const winograd_plan *plan, const image_side *side) {
    return count_mul(plan->wave_groups * plan->wave_blocks,
                     count_mul(side_vectors(side), block_planes(plan).column));
}

/* Of one block of one group, counted from the start of the wave. */
static inline planes wave_planes(const winograd_plan *plan, const wave_image *of, int64_t group,
                                 int64_t block) {
    planes values = block_planes(plan);
    values.start = of->values;
    return planes_at(values, 0, (group * plan->wave_blocks + block) * side_vectors(of->side), 0);
}

/* Steps through all waves, starting from a zeroed one. False after the last. */
#define winograd_next_wave SIMD_NAME(winograd_next_wave)
bool winograd_next_wave(const winograd_plan *plan, wave *current);

/* Each seat starts with room for a strip. */
#define winograd_transform_wave SIMD_NAME(winograd_transform_wave)
void winograd_transform_wave(const winograd_plan *plan, const wave *part, const wave_image *images,
                             int image_count, const workspace *space);

#endif
