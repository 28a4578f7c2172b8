#include "kernels/tiling.h"

/* The size of equal pieces that fit in `*room`, which is left with what a piece doesn't use. */
static int64_t take_piece(range whole, int64_t *room) {
    int64_t size = equal_piece(range_size(whole), *room);
    *room /= size;
    return size;
}

image_tiling tiling_of(const image_box *whole, bool channels_last, int64_t pixels, int64_t values) {
    image_tiling tiling = {.whole = *whole};
    if (channels_last)
        tiling.channels = take_piece(whole->channels, &values);
    pixels = min_i64(pixels, values);
    for (int axis = AXES - 1; axis >= 0; axis--)
        tiling.size[axis] = take_piece(whole->axis[axis], &pixels);
    values /= tiling_pixels(&tiling);
    if (!channels_last)
        tiling.channels = take_piece(whole->channels, &values);
    tiling.items = take_piece(whole->items, &values);
    return tiling;
}

static int64_t pieces(range whole, int64_t size) {
    return ceil_div(range_size(whole), size);
}

int64_t tiling_count_in_space(const image_tiling *tiling) {
    int64_t count = 1;
    for (int axis = 0; axis < AXES; axis++)
        count *= pieces(tiling->whole.axis[axis], tiling->size[axis]);
    return count;
}

int64_t tiling_count(const image_tiling *tiling) {
    return tiling_count_in_space(tiling) * pieces(tiling->whole.channels, tiling->channels) *
           pieces(tiling->whole.items, tiling->items);
}

/* Takes the lowest digit off `*tile`. */
static range next_piece(range whole, int64_t size, int64_t *tile) {
    int64_t count = pieces(whole, size), begin = whole.begin + *tile % count * size;
    *tile /= count;
    return (range){begin, min_i64(begin + size, whole.end)};
}

image_box tiling_box(const image_tiling *tiling, int64_t tile) {
    image_box box;
    for (int axis = AXES - 1; axis >= 0; axis--)
        box.axis[axis] = next_piece(tiling->whole.axis[axis], tiling->size[axis], &tile);
    box.channels = next_piece(tiling->whole.channels, tiling->channels, &tile);
    box.items = next_piece(tiling->whole.items, tiling->items, &tile);
    return box;
}
