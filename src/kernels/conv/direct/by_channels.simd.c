/* Implicit GEMM with vectors along the channels that it writes. It takes any forward pass or input
 * gradient, and does best with many channels. */
#include "kernels/conv/direct/image_kernel.h"
#include "kernels/conv/direct/product.h"

/* In place and channels last, a chunk is spread over few cache sets, and fewer of its pixels fit.
 */
enum { MAX_PIXELS = 1024, MAX_SPREAD_PIXELS = 400 };
/* A chunk of a panel and the lines that one register tile reads share the L1 cache. */
enum { MAX_TERMS = PRODUCT_VECTORS * VEC_BYTES > 128 ? 144 : 192 };
/* Channels first and with no neighbour along the row, each term takes a line of its own. */
enum { MAX_LONE_TERMS = 96 };

/* A copy is better where the terms of a pixel would crowd into a few cache sets, or where most of
 * each line would go unused. */
static bool reads_in_place(const conv_view *view) {
    if (view_has_padding(view))
        return false;
    if (is_channels_last(&view->source))
        return view_tap_count(view) == 1 || !crowds_cache(view->source.dim[DIM_W]);
    return !view_skips_pixels(view) && (view->channels < 8 || !crowds_cache(view->source.channel));
}

static image_plan plan_for(const conv_problem *problem) {
    conv_view view = view_of_image_pass(problem), phase = view_largest_phase(&view);
    bool in_place = reads_in_place(&view);
    bool channels_last = is_channels_last(&view.source);
    bool lone_terms = view.dim[DIM_W].kernel == 1 && !channels_last;
    tile_needs needs = {.patch = in_place ? PATCH_IN_PLACE : PATCH_LIKE_SOURCE,
                        .chunk = chunk_size_for(&phase, lone_terms ? MAX_LONE_TERMS : MAX_TERMS,
                                                min_chunk_channels(&view)),
                        .width = product_width(view.columns),
                        .pixel_unit = LANES,
                        .max_pixels = in_place && channels_last ? MAX_SPREAD_PIXELS : MAX_PIXELS,
                        /* With one tap nothing is staged twice, so a small patch costs little. */
                        .max_patch = MAX_PATCH_ELEMENTS / (view_tap_count(&view) == 1 ? 2 : 1),
                        .max_sums = MAX_SUMS_ELEMENTS};
    image_plan plan = image_plan_for(&view, &needs);
    /* Weights that few boxes use are packed by each tile, straight into its L1 cache. */
    if (plan.box_count <= 2 || weights_bytes(&plan) > MAX_SCRATCH_WEIGHTS)
        plan.weights = WEIGHTS_PACKED_BY_TILE;
    return plan;
}

static int64_t panel_columns(const tile_state *tile, int64_t panel) {
    return range_size(range_piece(panel, tile->plan->width, tile->plan->view.columns));
}

static void expect_weights(const tile_state *tile, const tile_step *step, int64_t panel) {
    const chunk *part = &step->part;
    const filter_view *filter = &step->phase.filter;
    int64_t width = tile->plan->width;
    if (tile->packed) {
        lookahead_add_bytes(tile->buffers.ahead, packed_panel(tile, step, panel),
                            part->terms * width * (int64_t)sizeof(real));
        return;
    }
    region weights = {.first = tile->weight + chunk_filter_start(part, filter) +
                               view_filter_column(&tile->plan->view, panel * width),
                      .element_bytes = sizeof(real),
                      .side = {[DIM_BATCH] = {panel_columns(tile, panel), filter->column},
                               [DIMS] = {range_size(part->channels), filter->channel}}};
    for (int dim = DIM_D; dim < DIMS; dim++) {
        weights.side[dim].count = part->taps.size[dim];
        weights.side[dim].stride = filter->dim[dim];
    }
    lookahead_add(tile->buffers.ahead, weights);
}

static void expect_next_weights(const tile_state *tile, int64_t panel) {
    if (panel + 1 < tile->step.panels.end)
        expect_weights(tile, &tile->step, panel + 1);
    else if (tile->has_next)
        expect_weights(tile, &tile->next, tile->next.panels.begin);
}

/* Adds one panel's product to its sums, and after the last chunk writes them out: from registers if
 * a pixel's channels are whole vectors in the target. */
static void multiply_panel(const tile_state *tile, int64_t panel, product job) {
    const tile_step *step = &tile->step;
    const image_view *target = &step->phase.target;
    destination to =
        destination_at(&step->to, panel * job.width * target->channel, panel * job.width);
    bool from_registers = step->last && target->channel == 1 && job.columns % LANES == 0;
    bool scatters = step->last && !from_registers;
    job.to = from_registers ? &to : NULL;
    if (step->chunks > 1)
        job.sums += (panel - step->panels.begin) * job.rows * job.width;
    if (scatters)
        lookahead_add_image(job.ahead, to.values, sizeof(real), target, step->pixels.size,
                            job.columns);
    product_run(&job);
    if (scatters) {
        panel_map map = {job.to_offsets, job.rows, job.columns, target->channel, job.width};
        panel_scatter(&map, job.sums, &to);
    }
}

/* Channels last, a panel writes one line of each pixel, so the whole tile's are fetched together.
 */
static void expect_next_target(const tile_state *tile) {
    const tile_step *next = &tile->next;
    if (!tile->has_next || !next->last || next->phase.target.channel != 1)
        return;
    range written = image_plan_columns(tile->plan, next->panels);
    int64_t first = written.begin, columns = range_size(written);
    lookahead *ahead = tile->buffers.ahead;
    const image_view *target = &next->phase.target;
    lookahead_add_image(ahead, next->to.values + first, sizeof(real), target, next->pixels.size,
                        columns);
    if (next->to.addend)
        lookahead_add_image(ahead, next->to.addend + first, sizeof(real), target, next->pixels.size,
                            columns);
}

static void multiply(const tile_state *tile) {
    const tile_step *step = &tile->step;
    const filter_view *filter = &step->phase.filter;
    const tile_buffers *buffers = &tile->buffers;
    if (step->new_shape) {
        grid_offsets(step->pixels.size, tile->plan->patch.pixel_pitch, buffers->pixel_offsets);
        grid_offsets(step->pixels.size, step->phase.target.dim, buffers->target_offsets);
    }
    expect_next_target(tile);
    int64_t width = tile->plan->width, filter_offsets[MAX_CHUNK_TERMS];
    int64_t first_weight =
        tile->packed ? 0 : chunk_filter_offsets(&step->part, filter, filter_offsets);
    product job = {.row_offsets = buffers->pixel_offsets,
                   .depth_offsets = tile->term_offsets,
                   .rows = dims_volume(step->pixels.size),
                   .depth = step->part.terms,
                   .width = width,
                   .ahead = buffers->ahead,
                   .sums = buffers->sums,
                   .sums_pitch = width,
                   .resume = !step->first,
                   .to_offsets = buffers->target_offsets};
    for (int64_t panel = step->panels.begin; panel < step->panels.end; panel++) {
        job.matrix = patch_of_column(tile, panel * width);
        job.columns = panel_columns(tile, panel);
        job.panel = tile->packed ? packed_panel(tile, step, panel) : buffers->panel;
        if (!tile->packed) {
            panel_map map = {filter_offsets, job.depth, job.columns, filter->column, width};
            int64_t column = view_filter_column(&tile->plan->view, panel * width);
            panel_gather(&map, tile->weight + first_weight + column, buffers->panel);
        }
        if (image_plan_streams_weights(tile->plan))
            expect_next_weights(tile, panel);
        multiply_panel(tile, panel, job);
    }
}

static bool supports(const conv_problem *problem) {
    return problem->pass != PASS_WEIGHT_GRAD;
}

static double result_cycles(const image_plan *plan) {
    const image_view *target = &plan->largest.target;
    double per_value = target->channel == 1      ? CYCLES_RESULT * PER_LANE
                       : target->dim[DIM_W] == 1 ? CYCLES_RESULT_TRANSPOSED * PER_LANE
                                                 : CYCLES_RESULT_VALUE;
    return (per_value + CYCLES_TRAFFIC) * (double)round_up(plan->view.columns, LANES);
}

static double cost(const conv_problem *problem) {
    image_plan plan = plan_for(problem);
    double pixels = (double)dims_volume(plan.boxes.size) * (double)plan.slices;
    double products = (double)plan.view.joined *
                      product_cycles(plan.view.columns / plan.view.joined, image_plan_depth(&plan),
                                     (double)chunk_count(&plan.largest, &plan.chunk));
    double packings = plan.weights == WEIGHTS_PACKED_AHEAD ? 1 : (double)plan.box_count;
    return pixels * (products + result_cycles(&plan)) + image_plan_cycles(&plan) +
           packings * weights_pack_cycles(&plan);
}

const conv_kernel SIMD_NAME(direct_by_channels) = {.name = "direct_by_channels",
                                                   .algorithm = ALGORITHM_DIRECT,
                                                   .supports = supports,
                                                   .cost = cost,
                                                   .scratch = scratch,
                                                   .run_problem = run};
