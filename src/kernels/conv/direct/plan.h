/* How a pass that writes an image is cut into tiles. A unit of work is a box of pixels in one
 * slice, which is a phase of a group, or of a few joined ones. A tile is a few units in a row, for
 * one block of columns. */
#ifndef CONVD_KERNELS_CONV_DIRECT_PLAN_H
#define CONVD_KERNELS_CONV_DIRECT_PLAN_H

#include "kernels/conv/direct/patch.h"

#define image_plan_for SIMD_NAME(direct_image_plan_for)
#define image_plan_spills_patches SIMD_NAME(direct_image_plan_spills_patches)
#define image_plan_cycles SIMD_NAME(direct_image_plan_cycles)

/* In multiply-adds. The longest tile takes under a millisecond, and the shortest still dwarfs the
 * cost of handing it out. Between them, a job is cut into about WANTED_TILES. */
enum { MAX_TILE_WORK = LANES << 22, MIN_TILE_WORK = LANES << 16, WANTED_TILES = 24 };

/* A patch, a tile's sums and the weights that pass through share an L2 cache of 512 KiB. */
enum {
    MAX_PATCH_ELEMENTS = (160 << 10) / sizeof(real),
    MAX_SUMS_ELEMENTS = (160 << 10) / sizeof(real)
};

static inline double tile_work_for(double total, int wanted, double least) {
    double share = total / wanted;
    return share > MAX_TILE_WORK ? MAX_TILE_WORK : share < least ? least : share;
}

static inline real *take_reals(arena *memory, int64_t count) {
    return arena_take(memory, (size_t)count * sizeof(real));
}

/* The pixels in a strip of the widest register tile. */
enum { PACKED_STRIP = (VEC_REGISTERS > 16 ? 3 : 2) * LANES };

typedef enum {
    WEIGHTS_PACKED_AHEAD, /* Into shared scratch, unless they come packed. */
    WEIGHTS_PACKED_BY_TILE,
    WEIGHTS_IN_PLACE
} weights_source;

/* What a way of multiplying asks of the plan. */
typedef struct {
    patch_kind patch;
    weights_source weights;
    chunk_size chunk;
    int64_t width;      /* Columns in a panel of weights. */
    int64_t pixel_unit; /* Pixels in a register tile. */
    int64_t most_loose; /* Pixels past the last register tile that cost less than one more. */
    int64_t max_pixels, max_patch, max_sums;
    /* Sums are laid out like the patch, with the values between its rows, and each column's weights
     * are one run. */
    bool by_strips;
    bool packs_strips; /* As strip_pack.h says. It takes the widest register tile. */
} tile_needs;

typedef struct {
    conv_view view, largest; /* The whole, and its largest phase. */
    int64_t slices, width, panels, pixel_unit, most_loose;
    weights_source weights;
    bool by_strips, packs_strips;
    chunk_size chunk;
    patch_layout patch;
    int64_t staged_channels; /* That `patch` holds: fewer than a chunk's, on the way to packing. */
    int64_t strip_pitch;     /* Elements between strips, in the patch that is multiplied. */
    int64_t patch_elements;  /* Of that patch. */
    grid boxes;
    int64_t tile_panels, tile_units;
    int64_t box_count, units, block_count, tiles;
    /* A seat keeps all patches of its last unit, for the next block of columns. */
    bool keeps_patches;
    int64_t weight_count; /* With those that fill the last panel. */
    int64_t span;         /* The pixels of a box that are summed, with any between its rows. */
    int64_t sums_pitch;   /* Elements that a tile's sums take for each column. */
} image_plan;

image_plan image_plan_for(const conv_view *view, const tile_needs *needs);

/* The fewest panels that hold all the folded taps of their columns. */
static inline int64_t image_plan_panel_unit(const image_plan *plan) {
    int64_t taps = plan->view.folded.kernel;
    return taps / greatest_common_divisor(taps, plan->width);
}

static inline range image_plan_panels(const image_plan *plan, int64_t block) {
    int64_t unit = image_plan_panel_unit(plan);
    range units = even_share(block, plan->block_count, ceil_div(plan->panels, unit));
    return (range){units.begin * unit, min_i64(units.end * unit, plan->panels)};
}

static inline range image_plan_columns(const image_plan *plan, range panels) {
    return (range){panels.begin * plan->width,
                   min_i64(panels.end * plan->width, view_product_columns(&plan->view))};
}

/* Few weights stay in the L2 cache from box to box, and need no prefetching. */
static inline bool image_plan_streams_weights(const image_plan *plan) {
    enum { MAX_CACHED_WEIGHTS = (96 << 10) / sizeof(real) };
    return plan->box_count <= 2 || plan->weight_count > MAX_CACHED_WEIGHTS;
}

/* Packed strips are followed by the loose pixels, each with its terms side by side. */
static inline int64_t image_plan_loose_start(const image_plan *plan) {
    return ceil_div(plan->span, plan->pixel_unit) * plan->strip_pitch;
}

/* Of the mean phase. */
static inline double image_plan_depth(const image_plan *plan) {
    const conv_view *view = &plan->view;
    return (double)(view->channels * view_tap_count(view)) / (double)view_phases(view);
}

/* Whether the patches that a seat keeps are too many for its L2 cache, and slow for it. */
bool image_plan_spills_patches(const image_plan *plan);

/* An estimate of the time for all that isn't multiplying, writing results or packing. */
double image_plan_cycles(const image_plan *plan);

#endif
