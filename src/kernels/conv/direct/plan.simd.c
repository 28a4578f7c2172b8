#include "kernels/conv/direct/plan.h"

/* Phases interleave in the target, so one tile takes several and writes whole cache lines. */
enum { MAX_PHASES_TOGETHER = 16 };
/* With fewer pixels, the weights can't stream in as fast as they are used. */
enum { MIN_PIXELS = 48 };
enum { MAX_COLUMNS = 512 };
/* Setting a unit up, counted in multiply-adds. */
enum { UNIT_OVERHEAD = LANES << 12 };

static void cut_pixels(image_plan *plan, const tile_needs *needs, int64_t limit) {
    int64_t pixels[DIMS];
    view_pixels(&plan->largest, pixels);
    plan->boxes = grid_cut(pixels, limit, needs->pixel_unit);
    memcpy(pixels, plan->boxes.step, sizeof pixels);
    pixels[DIM_W] =
        min_i64(pixels[DIM_W] + view_folded_reach(&plan->view), plan->boxes.size[DIM_W]);
    plan->patch = patch_layout_for(&plan->largest, pixels, &plan->chunk, needs->patch);
    plan->sums_pitch = needs->spans_rows
                           ? round_up(patch_span(&plan->patch, pixels), needs->pixel_unit)
                           : dims_volume(pixels);
}

/* The fewest panels that hold all the folded taps of their columns. */
static int64_t panel_unit(const image_plan *plan) {
    int64_t taps = plan->view.folded.kernel;
    return taps / greatest_common_divisor(taps, plan->width);
}

/* Narrower tiles stage each pixel more often, and shorter ones read each weight more often, so this
 * halves whichever side costs less, until a tile is small enough. */
static void shrink_tiles(image_plan *plan, const tile_needs *needs, double depth, double work) {
    int64_t chunk_terms = plan->chunk.channels * dims_volume(plan->chunk.taps);
    /* With one tap nothing is staged twice, so a small patch costs little, and leaves room for the
     * next. */
    int64_t max_patch = MAX_PATCH_ELEMENTS / (chunk_terms == plan->chunk.channels ? 2 : 1);
    for (;;) {
        int64_t pixels = dims_volume(plan->boxes.step), columns = plan->tile_panels * plan->width;
        if (plan->patch.elements > max_patch && pixels > 1) {
            cut_pixels(plan, needs, pixels * 3 / 4);
            continue;
        }
        double tile_work = (double)(pixels * columns) * depth;
        if (tile_work <= work && plan->sums_pitch * columns <= needs->max_sums)
            return;
        bool can_narrow = plan->tile_panels > panel_unit(plan);
        bool can_shorten = pixels >= 2 * max_i64(MIN_PIXELS, needs->pixel_unit) ||
                           (!can_narrow && tile_work > MAX_TILE_WORK && pixels > 8);
        if (can_narrow && (!can_shorten || columns * chunk_terms > 2 * plan->patch.elements))
            plan->tile_panels = round_up(ceil_div(plan->tile_panels, 2), panel_unit(plan));
        else if (can_shorten)
            cut_pixels(plan, needs, (pixels + 1) / 2);
        else
            return;
    }
}

image_plan image_plan_for(const conv_view *view, const tile_needs *needs) {
    int64_t phases = view_phases(view), together = min_i64(phases, MAX_PHASES_TOGETHER);
    image_plan plan = {.view = *view,
                       .largest = view_largest_phase(view),
                       .slices = view->groups * phases,
                       .width = needs->width,
                       .panels = ceil_div(view_product_columns(view), needs->width),
                       .pixel_unit = needs->pixel_unit};
    plan.chunk = chunk_size_for(&plan.largest, needs->max_terms);
    plan.tile_panels = even_piece(plan.panels, MAX_COLUMNS / plan.width, panel_unit(&plan));
    cut_pixels(&plan, needs, needs->max_pixels);

    double depth = (double)(view->channels * view_tap_count(view)) / (double)phases;
    double work = tile_work_for(depth * (double)plan.slices * (double)view_product_columns(view) *
                                (double)dims_volume(plan.boxes.size));
    shrink_tiles(&plan, needs, depth * (double)together, work);

    plan.box_count = grid_count(&plan.boxes);
    plan.units = plan.box_count * plan.slices;
    double unit_work =
        UNIT_OVERHEAD + depth * (double)(plan.sums_pitch * plan.tile_panels * plan.width);
    int64_t batches = max_i64((int64_t)(work / unit_work) / together, 1);
    plan.tile_units = even_piece(plan.units, batches * together, together);
    plan.block_count = ceil_div(plan.panels, plan.tile_panels);
    plan.tiles = plan.block_count * ceil_div(plan.units, plan.tile_units);
    return plan;
}

double image_plan_cycles(const image_plan *plan) {
    double chunks = (double)chunk_count(&plan->largest, &plan->chunk);
    double tap_boxes = chunks / (double)ceil_div(plan->view.channels, plan->chunk.channels);
    double staging =
        tap_boxes * (double)plan->view.channels * patch_cycles(&plan->patch, &plan->largest);
    double per_unit = CYCLES_UNIT + chunks * CYCLES_CHUNK + staging;
    return per_unit * (double)plan->units * (double)plan->block_count;
}
