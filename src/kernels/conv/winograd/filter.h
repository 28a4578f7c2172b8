/* Transforms between one phase of a staged block of the filter and its planes.
 *
 * The width is transformed apart from the other axes, one row of points at a time, so that a row
 * can be made and used without leaving L1. */
#ifndef CONVD_KERNELS_CONV_WINOGRAD_FILTER_H
#define CONVD_KERNELS_CONV_WINOGRAD_FILTER_H

#include "kernels/conv/winograd/weights.h"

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

#endif
