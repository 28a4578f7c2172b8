/* Boxes of pixels or taps, and the tables of offsets that turn a box into one axis of a matrix. */
#ifndef CONVD_KERNELS_CONV_DIRECT_GRID_H
#define CONVD_KERNELS_CONV_DIRECT_GRID_H

#include "kernels/geometry.h"

/* The batch is one more axis, with a kernel of one tap, so that a box can span small images. */
enum { DIM_BATCH, DIM_D, DIM_H, DIM_W, DIMS };

typedef struct {
    int64_t begin[DIMS], size[DIMS];
} box;

/* A block of `size` cut into boxes of `step`, which count in row-major order. */
typedef struct {
    int64_t size[DIMS], step[DIMS];
} grid;

static inline int64_t dims_volume(const int64_t size[DIMS]) {
    return size[DIM_BATCH] * size[DIM_D] * size[DIM_H] * size[DIM_W];
}

static inline int64_t dims_dot(const int64_t index[DIMS], const int64_t strides[DIMS]) {
    int64_t offset = 0;
    for (int dim = 0; dim < DIMS; dim++)
        offset += index[dim] * strides[dim];
    return offset;
}

static inline bool dims_equal(const int64_t a[DIMS], const int64_t b[DIMS]) {
    return a[DIM_BATCH] == b[DIM_BATCH] && a[DIM_D] == b[DIM_D] && a[DIM_H] == b[DIM_H] &&
           a[DIM_W] == b[DIM_W];
}

/* Walks the rows of a block, starting from zero. */
typedef struct {
    int64_t index[DIMS];
} row_cursor;

static inline bool row_within(const row_cursor *row, const int64_t size[DIMS]) {
    return row->index[DIM_BATCH] < size[DIM_BATCH];
}

static inline void row_advance(row_cursor *row, const int64_t size[DIMS]) {
    for (int dim = DIM_H; ++row->index[dim] == size[dim] && dim > DIM_BATCH; dim--)
        row->index[dim] = 0;
}

/* The size of the fewest pieces of at most `limit` that cover `total`, made as even as can be. It
 * is a multiple of `unit` where the limit allows and there are several. */
int64_t even_piece(int64_t total, int64_t limit, int64_t unit);

/* Piece `index` of `total` cut into `pieces` that differ by at most one. */
range even_share(int64_t index, int64_t pieces, int64_t total);

/* Boxes of at most `limit` elements, whole along as many inner axes as fit. A row that doesn't fit
 * is cut at multiples of `unit`. */
grid grid_cut(const int64_t size[DIMS], int64_t limit, int64_t unit);

int64_t grid_count(const grid *cuts);
box grid_box(const grid *cuts, int64_t index);

/* Writes the offset of each element of a block from its first, in row-major order. */
void grid_offsets(const int64_t size[DIMS], const int64_t strides[DIMS], int64_t *offsets);

#endif
