/* A convolution seen as a matrix product: each pixel of the target image gets one sum for each of
 * its `columns`, over the `channels` and taps of the source image. The batch is one more axis. */
#ifndef CONVD_KERNELS_CONV_IGEMM_VIEW_H
#define CONVD_KERNELS_CONV_IGEMM_VIEW_H

#include "kernels/conv/conv.h"

enum { DIM_N, DIM_D, DIM_H, DIM_W, DIMS };

/* Strides, in values. A filter's `channel` is the source's, and its `column` the target's. */
typedef struct {
    int64_t start, group, channel, column, dim[DIMS];
} view_strides;

typedef struct {
    /* The source is the convolution's output, so the windows run from target to source. Such a view
     * is computed phase by phase. */
    bool transposed;
    int64_t groups, channels, columns;
    window_axis dim[DIMS];
    view_strides source, target, filter;
    /* Neighbouring phases of a row that read the same pixels may count as further columns. Each is
     * one tap further along the filter, and one pixel further along the target. */
    bool joins_phases;
    int64_t phases, filter_phase, target_phase;
} conv_view;

/* Axes that a pointwise filter can't tell apart are merged, which makes rows long. */
conv_view view_of(const conv_problem *problem);

/* In a transposed view, target pixels that lie a stride apart meet the same taps. They form a
 * phase, which is a plain convolution at stride 1. Any other view is its own only phase. */
int64_t view_phase_count(const conv_view *view);

/* It may have no taps, or no pixels, along an axis. */
conv_view view_phase(const conv_view *view, int64_t phase);

/* A phase with as many pixels and taps along each axis as any. */
conv_view view_largest_phase(const conv_view *view);

/* A box of pixels, or one of taps, whose batch axis then counts channels. */
typedef struct {
    range dim[DIMS];
} dim_box;

static inline int64_t dim_box_count(const dim_box *box) {
    int64_t count = 1;
    for (int dim = 0; dim < DIMS; dim++)
        count = count_mul(count, range_size(box->dim[dim]));
    return count;
}

static inline int64_t dim_box_start(const dim_box *box, const int64_t strides[DIMS]) {
    int64_t offset = 0;
    for (int dim = 0; dim < DIMS; dim++)
        offset += box->dim[dim].begin * strides[dim];
    return offset;
}

/* Of each point from the first, with the last axis counting fastest. */
void dim_box_offsets(const dim_box *box, const int64_t strides[DIMS], int64_t *offsets);

dim_box view_pixels(const conv_view *phase);
dim_box view_taps(const conv_view *phase);

/* The taps that meet the source at some pixel of the box. The rest meet only padding. */
dim_box view_live_taps(const conv_view *phase, const dim_box *pixels);

/* A box cut into pieces of one size, but for the last along each axis. */
typedef struct {
    dim_box whole;
    int64_t size[DIMS], along[DIMS], count;
} box_grid;

/* Pieces have at most `most` points and sides of `longest`, and are as long along the later axes as
 * they can be. A row that is cut gets a multiple of `unit`. */
box_grid box_grid_of(const dim_box *whole, int64_t most, int64_t longest, int64_t unit);
dim_box box_grid_piece(const box_grid *grid, int64_t index);

/* The mean share of the taps that are live in a piece. */
double view_live_share(const conv_view *phase, const box_grid *pixels);

/* Then boxes with short sides may pay, since they leave out more taps. */
bool view_is_mostly_padding(const conv_view *phase);

static inline int64_t view_short_side(const conv_view *phase) {
    return max_i64(phase->dim[DIM_W].dilation / 3, 4);
}

#endif
