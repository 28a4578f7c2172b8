#include "kernels/conv/direct/weight_plan.h"

#include "kernels/conv/direct/product.h"

/* Tiles in a round: plenty for many cores, with partial sums of at most 10 MiB. */
enum { MAX_WAVE_TILES = 64 };
/* Keeps the chain of additions in one tile short. */
enum { MAX_TILE_BOXES = 256 };
/* Setting partial sums aside costs about as much as summing 30 more pixels. */
enum { MIN_SEGMENT_PIXELS = 1024, MIN_SEGMENT_WORK = 4 * MIN_TILE_WORK };
/* Fewer than for an image, since each adds partial sums or stages the pixels again. */
enum { WANTED_WEIGHT_TILES = 16 };

/* 32 channels of 3x3 taps. */
enum { MAX_TERMS = 288 };
/* A patch of that many channels, and the next, fit the L2 cache. */
enum { MAX_POINTWISE_TERMS = 128 };
/* Pixels that lie a multiple of this apart fall in too few cache sets for the smallest box. */
enum { CROWDED_STEP = 16 * LINE_VALUES };

/* A sum runs along a few rows of the source. That is as good as a copy, unless its values, or
 * channels first those rows, crowd into a few cache sets. */
static bool reads_in_place(const weight_plan *plan) {
    const conv_view *view = &plan->view;
    if (plan->padded)
        return false;
    if (is_channels_last(&view->source)) {
        int64_t step = view->source.dim[DIM_W] * (view->dim[DIM_W].stride % CROWDED_STEP);
        return step % CROWDED_STEP != 0;
    }
    return view->source.channel % 1024 != 0 && !view_skips_pixels(view);
}

/* Channels last, each pixel takes a line of the L1 cache besides its row of the panel. */
static bool has_lines(const conv_view *view) {
    return is_channels_last(&view->source) && view->channels >= LANES;
}

/* In place or with one tap nothing is staged twice, so small boxes cost little. */
static int64_t box_limit(const conv_view *view, patch_kind kind) {
    if (has_lines(view) && (kind == PATCH_IN_PLACE || view_tap_count(view) == 1) &&
        view_pixel_count(view) >= MIN_SEGMENT_PIXELS)
        return MAX_BOX_PIXELS / 4;
    return has_lines(view) || LANES * sizeof(real) >= CACHE_LINE ? MAX_BOX_PIXELS / 2
                                                                 : MAX_BOX_PIXELS;
}

static void cut_pixels(weight_plan *plan) {
    int64_t pixels[DIMS];
    view_pixels(&plan->view, pixels);
    /* Terms are ordered as in the source, so that a register tile's share its cache lines. */
    plan->channels_inner = plan->view.filter.channel == 1 || has_lines(&plan->view);
    patch_kind kind = reads_in_place(plan) ? PATCH_IN_PLACE : PATCH_LIKE_SOURCE;
    int64_t limit = box_limit(&plan->view, kind);
    do {
        plan->boxes = grid_cut(pixels, limit, LANES);
        plan->patch = patch_layout_for(&plan->view, plan->boxes.step, &plan->chunk, kind);
        limit = dims_volume(plan->boxes.step) * 3 / 4;
    } while (plan->patch.elements > MAX_PATCH_ELEMENTS && limit > 0);
    plan->box_count = grid_count(&plan->boxes);
}

static void cut_blocks(weight_plan *plan, int64_t max_panels) {
    int64_t terms = chunk_size_terms(&plan->chunk);
    plan->block_panels = even_piece(plan->panels, max_panels, 1);
    plan->block_elements = terms * plan->block_panels * plan->width;
    plan->blocks = plan->view.groups * plan->chunks * ceil_div(plan->panels, plan->block_panels);
}

weight_plan weight_plan_for(const conv_view *view) {
    int64_t max_terms = view_tap_count(view) == 1 ? MAX_POINTWISE_TERMS : MAX_TERMS;
    weight_plan plan = {.view = *view,
                        .padded = view_has_padding(view),
                        .chunk = chunk_size_for(view, max_terms, min_chunk_channels(view)),
                        .width = product_width(view->columns)};
    plan.panels = ceil_div(view->columns, plan.width);
    plan.chunks = chunk_count(view, &plan.chunk);
    cut_pixels(&plan);
    cut_blocks(&plan, max_i64(MAX_SUMS_ELEMENTS / (max_terms * plan.width), 1));

    int64_t pixels = dims_volume(plan.boxes.size);
    double total = (double)pixels * (double)plan.block_elements * (double)plan.blocks;
    double tiles = total / tile_work_for(total, WANTED_WEIGHT_TILES, MIN_SEGMENT_WORK);
    int64_t wanted = tiles < WANTED_WEIGHT_TILES ? (int64_t)tiles + 1 : WANTED_WEIGHT_TILES;
    int64_t max_segments = clamp_i64(pixels / MIN_SEGMENT_PIXELS, 1, plan.box_count);
    while (plan.blocks * min_i64(max_segments, wanted) * 3 < wanted * 2 && plan.block_panels > 1)
        cut_blocks(&plan, ceil_div(plan.block_panels, 2));

    int64_t box_work = dims_volume(plan.boxes.step) * plan.block_elements;
    int64_t pieces =
        ceil_div(plan.box_count, clamp_i64(MAX_TILE_WORK / box_work, 1, MAX_TILE_BOXES));
    int64_t segments =
        max_i64(ceil_div(wanted, plan.blocks), min_i64(pieces, MAX_WAVE_TILES / plan.blocks));
    plan.segments = min_i64(segments, max_segments);
    plan.rounds = ceil_div(pieces, plan.segments);
    if (plan.segments > 1 || plan.rounds > 1)
        plan.wave_blocks = even_piece(plan.blocks, MAX_WAVE_TILES / plan.segments, 1);
    return plan;
}

double weight_plan_cycles(const weight_plan *plan) {
    const conv_view *view = &plan->view;
    double pixels = (double)dims_volume(plan->boxes.size), boxes = (double)plan->box_count;
    double terms = (double)view->groups * (double)(view->channels * view_tap_count(view));
    double products = terms * product_cycles(view->columns, pixels, boxes);

    double staging = (double)plan->chunk.channels * patch_cycles(&plan->patch, view);
    double per_vector = view->target.channel == 1 ? CYCLES_STAGED : CYCLES_STAGED_TRANSPOSED;
    double gathering = pixels * (double)(plan->block_panels * plan->width) *
                       (per_vector * PER_LANE + CYCLES_TRAFFIC);
    double per_weight =
        (double)plan->segments * (double)plan->rounds * CYCLES_PARTIAL_SUM * PER_LANE +
        CYCLES_RESULT_TRANSPOSED * PER_LANE;
    return products + (double)plan->blocks * (boxes * (CYCLES_WEIGHT_BOX + staging) + gathering +
                                              (double)plan->block_elements * per_weight);
}
