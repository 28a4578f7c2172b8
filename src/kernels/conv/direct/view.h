/* A convolution seen as a matrix product: each pixel of the target image gets one sum for each of
 * its `columns`, over the `channels` and taps of the source image. */
#ifndef CONVD_KERNELS_CONV_DIRECT_VIEW_H
#define CONVD_KERNELS_CONV_DIRECT_VIEW_H

#include "kernels/conv/conv.h"
#include "kernels/conv/direct/grid.h"

/* In elements. */
typedef struct {
    int64_t start, channel, dim[DIMS];
} image_view;

typedef struct {
    int64_t start, group, joined_group, channel, column, dim[DIMS];
} filter_view;

typedef struct {
    /* The source is the convolution's output, so the windows run from target to source. Such a view
     * is computed phase by phase. */
    bool adjoint;
    int64_t groups, channels, columns;
    /* The problem's groups in each of these. `columns` counts through them, and `channels` doesn't.
     */
    int64_t joined;
    window_axis dim[DIMS];
    image_view source, target;
    filter_view filter;
    int64_t taps_before; /* In earlier phases. */
    /* What view_folded took from `dim` and `target`. In any other view, a unit axis and 0. */
    window_axis folded;
    int64_t folded_stride;
    /* What view_stacked took: the rows that each of the problem's columns stands for, by their
     * count and their distance in the target along each axis. In any other view, the counts are 1.
     */
    struct {
        int64_t count, stride;
    } stacked[DIM_W];
} conv_view;

/* Axes that a pointwise filter can't tell apart are merged, which makes rows long. */
conv_view view_of(const conv_problem *problem, bool adjoint);

/* For the pass that writes an image. */
conv_view view_of_image_pass(const conv_problem *problem);

/* Takes `count` narrow groups as one, so that they are staged and written together. */
conv_view view_joined(const conv_view *view, int64_t count);

/* Turns the taps along the rows of an adjoint view into columns of the product. A row then has the
 * source's pixels, which all point at the start of the target's row. */
conv_view view_folded(const conv_view *view);

/* Where a folded view's windows just cover the target along the other axes, makes those taps
 * columns too. The weights of each channel are then one run of columns, and there is one phase. */
conv_view view_stacked(const conv_view *folded);

static inline bool view_is_stacked(const conv_view *view) {
    return view->stacked[DIM_D].count * view->stacked[DIM_H].count > 1;
}

/* The problem's column that one of those stands for, and the offset of its row in the target. */
typedef struct {
    int64_t channel, offset;
} target_row;

target_row view_target_row(const conv_view *view, int64_t column);

/* Each folded tap of each column. */
static inline int64_t view_product_columns(const conv_view *view) {
    return view->columns * view->folded.kernel;
}

/* The offset in the filter of one of those columns. */
int64_t view_filter_column(const conv_view *view, int64_t column);

/* The first of the source's channels that a column sums. */
static inline int64_t view_first_channel(const conv_view *view, int64_t column) {
    return view->joined == 1 ? 0 : column * view->joined / view->columns * view->channels;
}

/* Whether those columns follow one another in the filter. */
static inline bool view_columns_adjacent(const conv_view *view) {
    int64_t taps = view->folded.kernel;
    return view->joined == 1 && view->filter.column == taps &&
           (taps == 1 || view->filter.dim[DIM_W] == 1);
}

/* How many earlier pixels of a folded row can meet the same group of `stride` target pixels. */
static inline int64_t view_folded_reach(const conv_view *view) {
    return ceil_div((view->folded.kernel - 1) * view->folded.dilation, view->folded.stride);
}

/* In an adjoint view, target pixels that lie a stride apart meet the same taps. They form a phase,
 * which is a plain convolution at stride 1. Any other view is its own only phase. */
int64_t view_phases(const conv_view *view);

/* One group of one phase: `slice` counts through the phases of each group in turn. Its `out` may be
 * 0 along an axis. */
conv_view view_slice(const conv_view *view, int64_t slice);

/* A phase with as many pixels and taps along each axis as any. */
conv_view view_largest_phase(const conv_view *view);

/* Whether some target pixels may be in no phase, because they meet no tap. */
bool view_has_gaps(const conv_view *view);

/* Whether any window of any phase reaches outside the source. */
bool view_has_padding(const conv_view *view);

/* Whether each target pixel meets only the source pixel in its own place, and the pixels of an item
 * have merged into one row. */
bool view_is_pointwise(const conv_view *view);

/* Whether the windows along a row leave source pixels out. */
static inline bool view_skips_pixels(const conv_view *view) {
    return !view->adjoint && view->dim[DIM_W].stride > view->dim[DIM_W].kernel;
}

void view_pixels(const conv_view *phase, int64_t size[DIMS]);
int64_t view_pixel_count(const conv_view *phase);
void view_taps(const conv_view *view, int64_t size[DIMS]);
int64_t view_tap_count(const conv_view *view);

/* Whether the channels of a pixel are next to each other, and its neighbours aren't. */
static inline bool is_channels_last(const image_view *image) {
    return image->channel == 1 && image->dim[DIM_W] != 1;
}

#endif
