#include "kernels/conv/direct/plan.h"

#include <math.h>

/* Phases interleave in the target, so one tile takes several and writes whole cache lines. */
enum { MAX_PHASES_TOGETHER = 16 };
/* With fewer pixels, the weights can't stream in as fast as they are used; and with fewer columns,
 * the patches. */
enum { MIN_PIXELS = 48, MIN_COLUMNS = 64 };
/* A tile writes a run of each column. Where its multiply-adds for one run are fewer than this for
 * each column, longer runs gain more than staging a box twice costs. */
enum { MIN_RUN_WORK = 32 };
/* The patches that a seat keeps: what a box is sized for, and the most with their padding. */
enum { KEPT_ELEMENTS = (512 << 10) / sizeof(real), MAX_KEPT_ELEMENTS = (768 << 10) / sizeof(real) };
/* Setting a unit up, counted in multiply-adds. */
enum { UNIT_OVERHEAD = LANES << 12 };
enum { MAX_JOINED = 16, MIN_JOINED_WORK = 8 * UNIT_OVERHEAD, MIN_JOINED_CHANNELS = 4 * LINE_REALS };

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
    chunk_size staged = plan->chunk;
    staged.channels *= plan->view.joined;
    plan->patch = patch_layout_for(&plan->largest, pixels, &staged, needs->patch);
    plan->span = needs->by_strips ? patch_span(&plan->patch, pixels) : dims_volume(pixels);
    plan->sums_pitch = needs->by_strips ? round_up(plan->span, needs->pixel_unit) : plan->span;
}

/* The fewest panels that hold all the folded taps of their columns. */
static int64_t panel_unit(const image_plan *plan) {
    int64_t taps = plan->view.folded.kernel;
    return taps / greatest_common_divisor(taps, plan->width);
}

/* A tile takes all columns, unless that leaves it so few pixels that it would read the weights in
 * too often. Then its box is as large as a seat can keep, and the columns are cut instead. */
static int64_t box_limit(const image_plan *plan, double depth, double work) {
    double columns = (double)(plan->panels * plan->width), share = work / (depth * columns);
    double least = (double)max_i64(MIN_PIXELS, plan->pixel_unit);
    if (share >= least && share * depth >= columns * MIN_RUN_WORK)
        return (int64_t)share;
    return (int64_t)fmax(KEPT_ELEMENTS / depth, 1.5 * least);
}

static void size_tiles(image_plan *plan, const tile_needs *needs, double depth, double work) {
    int64_t narrowest = panel_unit(plan) * plan->width;
    double longest = fmax(MAX_TILE_WORK / (depth * (double)narrowest), LANES);
    int64_t limit =
        min_i64(min_i64(needs->max_pixels, (int64_t)longest), box_limit(plan, depth, work));
    do {
        cut_pixels(plan, needs, limit);
        limit = dims_volume(plan->boxes.step) * 3 / 4;
    } while (limit > 0 && (plan->patch.elements > needs->max_patch ||
                           plan->sums_pitch * narrowest > needs->max_sums));
    int64_t columns = (int64_t)(work / depth) / dims_volume(plan->boxes.step);
    columns = max_i64(columns, min_i64(MIN_COLUMNS, plan->panels * plan->width / 4));
    columns = min_i64(columns, (int64_t)(MAX_TILE_WORK / depth) / dims_volume(plan->boxes.step));
    columns = max_i64(min_i64(columns, needs->max_sums / plan->sums_pitch), narrowest);
    plan->tile_panels = even_piece(plan->panels, columns / plan->width, panel_unit(plan));
}

/* Groups are joined until a unit outweighs its setting up, and with channels last until it uses
 * whole cache lines. A panel must lie within one group, and a chunk hold all its channels. */
static int64_t groups_to_join(const conv_view *view, const tile_needs *needs) {
    if (view->groups == 1 || view->folded_stride != 0 || view->columns % needs->width != 0 ||
        needs->chunk.channels < view->channels)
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

image_plan image_plan_for(const conv_view *groups, const tile_needs *needs) {
    conv_view joined = view_joined(groups, groups_to_join(groups, needs)), *view = &joined;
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
                       .by_strips = needs->by_strips};
    plan.weight_count =
        count_mul(view->groups * plan.panels * plan.width, view->channels * view_tap_count(view));
    double depth = image_plan_depth(&plan);
    double work = tile_work_for(depth * (double)plan.slices * (double)view_product_columns(view) *
                                    (double)view_pixel_count(&plan.largest),
                                MIN_TILE_WORK);
    size_tiles(&plan, needs, depth * (double)together, work);

    plan.box_count = grid_count(&plan.boxes);
    plan.units = plan.box_count * plan.slices;
    double unit_work =
        UNIT_OVERHEAD + depth * (double)(plan.sums_pitch * plan.tile_panels * plan.width);
    int64_t batches = max_i64((int64_t)(work / unit_work) / together, 1);
    plan.tile_units = even_piece(plan.units, batches * together, together);
    plan.block_count = ceil_div(plan.panels, plan.tile_panels);
    plan.tiles = plan.block_count * ceil_div(plan.units, plan.tile_units);
    plan.keeps_patches = plan.block_count > 1 && plan.tile_units == 1 &&
                         needs->patch != PATCH_IN_PLACE &&
                         count_mul(chunk_count(&plan.largest, &plan.chunk), plan.patch.elements) <=
                             MAX_KEPT_ELEMENTS;
    return plan;
}

double image_plan_cycles(const image_plan *plan) {
    double chunks = (double)chunk_count(&plan->largest, &plan->chunk);
    double tap_boxes = chunks / (double)ceil_div(plan->view.channels, plan->chunk.channels);
    double staging = tap_boxes * (double)(plan->view.channels * plan->view.joined) *
                     patch_cycles(&plan->patch, &plan->largest);
    /* Kept patches are staged again only where a second seat takes over. */
    double steps = (double)plan->units * (double)plan->block_count;
    double stagings = plan->keeps_patches ? (double)plan->units + 1 : steps;
    return steps * (CYCLES_UNIT + chunks * CYCLES_CHUNK) + stagings * staging;
}
