/* How a pass that writes an image is cut into tiles. A unit of work is a box of pixels in one
 * slice, which is a group and a phase. A tile is a few units in a row, for one block of columns. */
#ifndef CONVD_KERNELS_CONV_DIRECT_PLAN_H
#define CONVD_KERNELS_CONV_DIRECT_PLAN_H

#include "kernels/conv/direct/patch.h"

#define image_plan_for SIMD_NAME(direct_image_plan_for)
#define image_plan_cycles SIMD_NAME(direct_image_plan_cycles)

/* In multiply-adds. The longest tile takes under a millisecond, and the shortest still dwarfs the
 * cost of handing it out. Between them, a job is cut into at least WANTED_TILES. */
enum { MAX_TILE_WORK = LANES << 22, MIN_TILE_WORK = LANES << 19, WANTED_TILES = 16 };

/* A patch, a tile's sums and the weights that pass through share an L2 cache of 512 KiB. */
enum {
    MAX_PATCH_ELEMENTS = (160 << 10) / sizeof(real),
    MAX_SUMS_ELEMENTS = (160 << 10) / sizeof(real)
};

static inline double tile_work_for(double total) {
    double share = total / WANTED_TILES;
    return share > MAX_TILE_WORK ? MAX_TILE_WORK : share < MIN_TILE_WORK ? MIN_TILE_WORK : share;
}

/* What a way of multiplying asks of the plan. */
typedef struct {
    patch_kind patch;
    int64_t width;      /* Columns in a panel of weights. */
    int64_t pixel_unit; /* Pixels in a register tile. */
    int64_t max_pixels, max_terms, max_sums;
    bool spans_rows; /* Sums are laid out like the patch, with the values between its rows. */
} tile_needs;

typedef struct {
    conv_view view, largest; /* The whole, and its largest phase. */
    int64_t slices, width, panels, pixel_unit;
    chunk_size chunk;
    patch_layout patch;
    grid boxes;
    int64_t tile_panels, tile_units;
    int64_t box_count, units, block_count, tiles;
    int64_t sums_pitch; /* Elements that a tile's sums take for each column. */
} image_plan;

image_plan image_plan_for(const conv_view *view, const tile_needs *needs);

/* Of the mean phase. */
static inline double image_plan_depth(const image_plan *plan) {
    const conv_view *view = &plan->view;
    return (double)(view->channels * view_tap_count(view)) / (double)view_phases(view);
}

/* An estimate of the time for all that isn't multiplying, writing results or packing. */
double image_plan_cycles(const image_plan *plan);

#endif
