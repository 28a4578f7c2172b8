/* Cutting a box of an image into tiles, by its shape alone. */
#ifndef CONVD_KERNELS_TILING_H
#define CONVD_KERNELS_TILING_H

#include "kernels/geometry.h"

typedef struct {
    range items, channels, axis[AXES];
} image_box;

typedef struct {
    image_box whole;
    int64_t items, channels, size[AXES]; /* Of a full tile. */
} image_tiling;

/* The size of the fewest equal pieces of `total` that are no larger than `most`. */
static inline int64_t equal_piece(int64_t total, int64_t most) {
    return ceil_div(total, ceil_div(total, max_i64(most, 1)));
}

/* The same in whole units, and at least one, unless `total` is a single piece. */
static inline int64_t equal_units(int64_t total, int64_t most, int64_t unit) {
    return min_i64(equal_piece(ceil_div(total, unit), most / unit) * unit, total);
}

/* Tiles of at most `pixels` positions and `values` values, each at least 1, that are as contiguous
 * in memory as they can be. */
image_tiling tiling_of(const image_box *whole, bool channels_last, int64_t pixels, int64_t values);

/* Tiles count through space first: these many share one range of items and channels. */
int64_t tiling_count_in_space(const image_tiling *tiling);
int64_t tiling_count(const image_tiling *tiling);
image_box tiling_box(const image_tiling *tiling, int64_t tile);

static inline int64_t tiling_pixels(const image_tiling *tiling) {
    return tiling->size[AXIS_D] * tiling->size[AXIS_H] * tiling->size[AXIS_W];
}

static inline int64_t box_pixels(const image_box *part) {
    return range_size(part->axis[AXIS_D]) * range_size(part->axis[AXIS_H]) *
           range_size(part->axis[AXIS_W]);
}

static inline int64_t box_values(const image_box *part) {
    return range_size(part->items) * range_size(part->channels) * box_pixels(part);
}

static inline void box_sizes(const image_box *part, int64_t size[AXES]) {
    for (int axis = 0; axis < AXES; axis++)
        size[axis] = range_size(part->axis[axis]);
}

/* The sizes of a box in a channels-first plane, where rows with no gap between them count as one,
 * and so do such slices. */
static inline void box_runs(const range part[AXES], const image_strides *strides,
                            int64_t runs[AXES]) {
    for (int axis = 0; axis < AXES; axis++)
        runs[axis] = range_size(part[axis]);
    for (int axis = AXIS_H; axis >= AXIS_D && runs[AXIS_W] == strides->axis[axis]; axis--) {
        runs[AXIS_W] *= runs[axis];
        runs[axis] = 1;
    }
}

/* Walks through a box that is not empty:
 *
 *     image_point point = box_first(box);
 *     do { ... } while (box_next(box, &point, BY_ROW));
 */
typedef enum { BY_PLANE = AXIS_D, BY_SLICE = AXIS_H, BY_ROW = AXIS_W, BY_VALUE = AXES } box_step;

static inline image_point box_first(const image_box *part) {
    return (image_point){
        part->items.begin,
        part->channels.begin,
        {part->axis[AXIS_D].begin, part->axis[AXIS_H].begin, part->axis[AXIS_W].begin}};
}

static inline bool step_within(int64_t *position, range bounds) {
    if (++*position < bounds.end)
        return true;
    *position = bounds.begin;
    return false;
}

static inline bool box_next(const image_box *part, image_point *point, box_step by) {
    for (int axis = (int)by - 1; axis >= 0; axis--)
        if (step_within(&point->at[axis], part->axis[axis]))
            return true;
    return step_within(&point->channel, part->channels) || step_within(&point->item, part->items);
}

/* The box with only its first channel, to walk when channels are handled side by side. */
static inline image_box box_of_first_channel(const image_box *part) {
    image_box narrowed = *part;
    narrowed.channels.end = narrowed.channels.begin + 1;
    return narrowed;
}

#endif
