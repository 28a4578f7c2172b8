#include "kernels/conv/direct/plan.h"

#include <math.h>

/* Phases interleave in the target, so one tile takes several and writes whole cache lines. */
enum { MAX_PHASES_TOGETHER = 16 };
/* With fewer pixels, the weights can't stream in as fast as they are used; and with fewer columns,
 * the patches. */
enum { MIN_PIXELS = 48, MIN_COLUMNS = 32 };
/* Unless it is kept for strips, a box has enough pixels that packing weights for it costs little.
 */
enum { MIN_PACKING_PIXELS = 256 };
/* Channels first, a tile writes a run of pixels for each column. With little depth, many short runs
 * cost more than a second seat staging the same box. In multiply-adds a run, for each column. */
enum { MIN_RUN_WORK = 32 };
/* Of the patches that a seat keeps: what stays in the L2 cache while weights stream through, what a
 * box is sized for, and the most with their padding. */
enum {
    CACHED_ELEMENTS = (300 << 10) / sizeof(real),
    KEPT_ELEMENTS = (512 << 10) / sizeof(real),
    MAX_KEPT_ELEMENTS = (1024 << 10) / sizeof(real)
};
/* Setting a unit up, counted in multiply-adds. */
enum { UNIT_OVERHEAD = LANES << 12 };
/* What joining narrow groups aims for. */
enum {
    MAX_JOINED = 16,
    MIN_JOINED_WORK = 8 * UNIT_OVERHEAD,
    MIN_JOINED_CHANNELS = 4 * LINE_VALUES
};

/* Whether the source holds each channel of a box as one run, just as staging would. */
static bool needs_no_staging(const image_plan *plan, const int64_t pixels[DIMS]) {
    if (view_has_padding(&plan->view))
        return false;
    patch_layout in_place = patch_layout_for(&plan->largest, pixels, &plan->chunk, PATCH_IN_PLACE);
    return in_place.pixel_pitch[DIM_W] == 1 && patch_span(&in_place, pixels) == dims_volume(pixels);
}

static void lay_out_patch(image_plan *plan, patch_kind kind, const int64_t pixels[DIMS]) {
    chunk_size staged = plan->chunk;
    staged.channels *= plan->view.joined;
    if (plan->packs_strips && needs_no_staging(plan, pixels))
        kind = PATCH_IN_PLACE;
    else if (plan->packs_strips)
        staged.channels = min_i64(staged.channels, LINE_VALUES);
    plan->staged_channels = staged.channels;
    plan->patch = patch_layout_for(&plan->largest, pixels, &staged, kind);
    plan->span = plan->by_strips ? patch_span(&plan->patch, pixels) : dims_volume(pixels);
    plan->strip_pitch = plan->pixel_unit;
    plan->patch_elements = plan->patch.elements;
    if (plan->packs_strips) {
        plan->strip_pitch = odd_lines(chunk_size_terms(&plan->chunk) * plan->pixel_unit);
        plan->patch_elements = image_plan_loose_start(plan) + plan->most_loose * MAX_CHUNK_TERMS;
    }
}

static void cut_pixels(image_plan *plan, const tile_needs *needs, int64_t limit) {
    int64_t pixels[DIMS];
    view_pixels(&plan->largest, pixels);
    /* Rows are cut evenly if that leaves few loose pixels, and otherwise into whole strips. */
    plan->boxes = grid_cut(pixels, limit, 1);
    if (plan->boxes.step[DIM_W] % needs->pixel_unit > needs->most_loose / 2)
        plan->boxes = grid_cut(pixels, limit, needs->pixel_unit);
    memcpy(pixels, plan->boxes.step, sizeof pixels);
    pixels[DIM_W] =
        min_i64(pixels[DIM_W] + view_folded_reach(&plan->view), plan->boxes.size[DIM_W]);
    lay_out_patch(plan, needs->patch, pixels);
    plan->sums_pitch = needs->by_strips ? round_up(plan->span, needs->pixel_unit) : plan->span;
}

/* A tile takes all columns, unless that leaves it so few pixels that it would read the weights in
 * too often. Then its box is as large as a seat can keep, and the columns are cut instead. */
static int64_t box_limit(const image_plan *plan, const tile_needs *needs, double depth,
                         double work) {
    double columns = (double)(plan->panels * plan->width), share = work / (depth * columns);
    double least = (double)max_i64(MIN_PIXELS, plan->pixel_unit);
    bool short_runs =
        !is_channels_last(&plan->largest.target) && share * depth < columns * MIN_RUN_WORK;
    if (share >= least && !short_runs)
        return (int64_t)fmin(share, fmax((double)needs->max_sums / columns, 2 * least));
    bool can_keep = needs->patch != PATCH_IN_PLACE && view_phases(&plan->view) == 1;
    /* Whole rows may fall short of the limit, and should still fill two strips. */
    double few_strips = fmax(1.5 * least, 2.25 * (double)plan->pixel_unit);
    return (int64_t)fmax(KEPT_ELEMENTS / depth,
                         can_keep && needs->by_strips ? few_strips : MIN_PACKING_PIXELS);
}

/* The pixels that a box costs for each that it has. A loose one costs about two. */
static double strip_overhead(const image_plan *plan) {
    int64_t left = plan->span % plan->pixel_unit;
    return (double)(plan->span - left + min_i64(2 * left, plan->pixel_unit)) / (double)plan->span;
}

/* Takes a few rows fewer, where they come nearer to a whole number of strips. */
static void fit_rows_to_strips(image_plan *plan, const tile_needs *needs) {
    const int64_t rows = plan->boxes.step[DIM_H], row = plan->boxes.step[DIM_W];
    if (rows == plan->boxes.size[DIM_H])
        return;
    image_plan trial = *plan;
    for (int64_t fewer = rows - 1; fewer >= max_i64(rows - 3, ceil_div(2 * rows, 3)); fewer--) {
        cut_pixels(&trial, needs, fewer * row);
        if (strip_overhead(&trial) < strip_overhead(plan) - 0.02)
            *plan = trial;
    }
}

static void size_boxes(image_plan *plan, const tile_needs *needs, double depth, double work) {
    int64_t narrowest = image_plan_panel_unit(plan) * plan->width;
    int64_t longest = max_i64((int64_t)(MAX_TILE_WORK / depth) / narrowest, LANES);
    int64_t limit =
        min_i64(needs->max_pixels, min_i64(longest, box_limit(plan, needs, depth, work)));
    do {
        cut_pixels(plan, needs, limit);
        limit = dims_volume(plan->boxes.step) * 3 / 4;
    } while (limit > 0 && (plan->patch_elements > needs->max_patch ||
                           plan->sums_pitch * narrowest > needs->max_sums));
    if (plan->by_strips)
        fit_rows_to_strips(plan, needs);
    plan->box_count = grid_count(&plan->boxes);
    plan->units = plan->box_count * plan->slices;
}

static int64_t unit_patch_elements(const image_plan *plan) {
    return count_mul(chunk_count(&plan->largest, &plan->chunk), plan->patch_elements);
}

/* Packed strips stream in about as fast from beyond the L2 cache. */
static bool outgrows_cache(const image_plan *plan) {
    return !plan->packs_strips && unit_patch_elements(plan) > CACHED_ELEMENTS;
}

/* Blocks come in an even number, so that two seats can finish together. */
static void size_blocks(image_plan *plan, const tile_needs *needs, double depth, double work) {
    int64_t pixels = dims_volume(plan->boxes.step), unit = image_plan_panel_unit(plan);
    int64_t columns = (int64_t)(work / depth) / pixels;
    int64_t least = outgrows_cache(plan) ? 2 * MIN_COLUMNS : MIN_COLUMNS;
    columns = max_i64(columns, min_i64(least, plan->panels * plan->width / 4));
    columns = min_i64(columns, (int64_t)(MAX_TILE_WORK / depth) / pixels);
    columns = min_i64(columns, needs->max_sums / plan->sums_pitch);
    int64_t most = ceil_div(plan->panels, unit);
    int64_t blocks = ceil_div(most, max_i64(ceil_div(columns, plan->width) / unit, 1));
    plan->block_count = blocks > 1 ? min_i64(round_up(blocks, 2), most) : 1;
    plan->tile_panels = range_size(image_plan_panels(plan, 0));
}

/* Groups are joined until a unit outweighs its setting up, and with channels last until it uses
 * whole cache lines. A panel must lie within one group, and a chunk hold all its channels. */
static int64_t groups_to_join(const conv_view *view, const tile_needs *needs) {
    if (view->groups == 1 || needs->packs_strips || view->folded_stride != 0 ||
        view->columns % needs->width != 0 || needs->chunk.channels < view->channels)
        return 1;
    conv_view phase = view_largest_phase(view);
    int64_t pixels = min_i64(view_pixel_count(&phase), needs->max_pixels);
    int64_t work = count_mul(pixels * chunk_size_terms(&needs->chunk), view->columns);
    int64_t wanted = MIN_JOINED_WORK / work;
    if (is_channels_last(&view->source) || is_channels_last(&view->target))
        wanted = max_i64(wanted, MIN_JOINED_CHANNELS / min_i64(view->channels, view->columns));
    int64_t count = 1;
    for (int64_t more = 2; count < wanted && more <= min_i64(2 * wanted, MAX_JOINED); more++)
        if (view->groups % more == 0)
            count = more;
    return count;
}

image_plan image_plan_for(const conv_view *view, const tile_needs *needs) {
    conv_view joined = view_joined(view, groups_to_join(view, needs));
    view = &joined;
    int64_t phases = view_phases(view), together = min_i64(phases, MAX_PHASES_TOGETHER);
    image_plan plan = {.view = *view,
                       .largest = view_largest_phase(view),
                       .slices = view->groups * phases,
                       .width = needs->width,
                       .panels = ceil_div(view_product_columns(view), needs->width),
                       .pixel_unit = needs->pixel_unit,
                       .most_loose = needs->most_loose,
                       .chunk = needs->chunk,
                       .weights = needs->weights,
                       .by_strips = needs->by_strips,
                       .packs_strips = needs->packs_strips};
    plan.weight_count =
        count_mul(view->groups * plan.panels * plan.width, view->channels * view_tap_count(view));
    double depth = image_plan_depth(&plan);
    double work = tile_work_for(depth * (double)plan.slices * (double)view_product_columns(view) *
                                    (double)view_pixel_count(&plan.largest),
                                WANTED_TILES, MIN_TILE_WORK);
    size_boxes(&plan, needs, depth * (double)together, work);
    size_blocks(&plan, needs, depth * (double)together, work);

    double unit_work =
        UNIT_OVERHEAD + depth * (double)(plan.sums_pitch * plan.tile_panels * plan.width);
    int64_t batches = max_i64((int64_t)(work / unit_work) / together, 1);
    plan.tile_units = even_piece(plan.units, batches * together, together);
    plan.tiles = plan.block_count * ceil_div(plan.units, plan.tile_units);
    plan.keeps_patches = plan.block_count > 1 && plan.tile_units == 1 &&
                         needs->patch != PATCH_IN_PLACE &&
                         unit_patch_elements(&plan) <= MAX_KEPT_ELEMENTS;
    return plan;
}

bool image_plan_spills_patches(const image_plan *plan) {
    return plan->keeps_patches && outgrows_cache(plan);
}

static double packing_cycles(const image_plan *plan) {
    double vectors = image_plan_depth(plan) * (double)plan->span * PER_LANE;
    return vectors *
           (plan->patch.kind == PATCH_IN_PLACE ? CYCLES_STRIP_PACKED : CYCLES_STRIP_REPACKED);
}

double image_plan_cycles(const image_plan *plan) {
    double chunks = (double)chunk_count(&plan->largest, &plan->chunk);
    double tap_boxes = chunks / (double)ceil_div(plan->view.channels, plan->chunk.channels);
    double staging = tap_boxes * (double)(plan->view.channels * plan->view.joined) *
                     patch_cycles(&plan->patch, &plan->largest);
    staging += plan->packs_strips ? packing_cycles(plan) : 0;
    /* Kept patches are staged again only where a second seat takes over. */
    double steps = (double)plan->units * (double)plan->block_count;
    double stagings = plan->keeps_patches ? (double)plan->units + 1 : steps;
    return steps * (CYCLES_UNIT + chunks * CYCLES_CHUNK) + stagings * staging;
}
