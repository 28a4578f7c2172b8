/* Transforms between an image and the planes of its tiles. */
#ifndef CONVD_KERNELS_CONV_WINOGRAD_IMAGE_H
#define CONVD_KERNELS_CONV_WINOGRAD_IMAGE_H

#include "kernels/conv/winograd/pixels.h"
#include "kernels/conv/winograd/plan.h"

/* A box of pixels takes two thirds of L1, which leaves room for the lines that pass through. */
enum { BOX_VECTORS = L1_BYTES * 5 / 8 / VEC_BYTES };

/* Shorter rows would waste too much on their overlap, so 3-D strips may spill into L2. */
enum { LEAST_COLUMNS = 20 };

static inline int64_t most_columns(const winograd_plan *plan) {
    const tile_axis *width = &plan->axis[AXIS_W];
    return max_i64(max_i64(BOX_VECTORS / point_rows(plan), LEAST_COLUMNS),
                   width->points * width->phases);
}

/* Enough for any strip of the plan. */
static inline int64_t box_vectors(const winograd_plan *plan) {
    return point_rows(plan) * (most_columns(plan) + 1);
}

static inline int64_t all_box_vectors(const winograd_plan *plan) {
    return LINE_VECTORS * box_vectors(plan);
}

/* Some tiles of one group, in some vectors of the layers that a strip holds. */
typedef struct {
    range tiles;
    int64_t group, first_layer;
    range vectors;
    planes values;         /* Starts at the first of each. */
    int64_t layer_columns; /* Columns of `values` from one layer to the next. */
    vec *box;              /* Of all_box_vectors. */
} image_block;

static inline planes take_planes(arena *from, const winograd_plan *plan, int64_t columns) {
    int64_t point = spread_stride(plan->block_tiles), column = spread_stride(plan->points * point);
    return (planes){take_vectors(from, count_mul(columns, column)), point, column};
}

/* All channels of these tiles. */
#define winograd_transform_source SIMD_NAME(winograd_transform_source)
void winograd_transform_source(const winograd_plan *plan, const real *image, int64_t group,
                               range tiles, planes values, vec *box);

/* `side` is the plan's source or, for the weight gradient, its result. */
#define winograd_transform_image SIMD_NAME(winograd_transform_image)
void winograd_transform_image(const winograd_plan *plan, const image_side *side, const real *image,
                              const image_block *block);

typedef struct {
    real *values;
    const epilogue *epilogue;
} result_image;

#define winograd_collect_image SIMD_NAME(winograd_collect_image)
void winograd_collect_image(const winograd_plan *plan, const result_image *image,
                            const image_block *block);

#endif
