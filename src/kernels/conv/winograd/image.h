/* Transforms between an image and the planes of its tiles. */
#ifndef CONVD_KERNELS_CONV_WINOGRAD_IMAGE_H
#define CONVD_KERNELS_CONV_WINOGRAD_IMAGE_H

#include "kernels/conv/winograd/strip.h"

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
    const struct epilogue *epilogue;
} result_image;

#define winograd_collect_image SIMD_NAME(winograd_collect_image)
void winograd_collect_image(const winograd_plan *plan, const result_image *image,
                            const image_block *block);

#endif
