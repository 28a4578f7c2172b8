/* Implicit GEMM with vectors along the channels that it writes. It takes any forward pass or input
 * gradient, and does best with many channels. */
#include "kernels/conv/direct/direct.h"
#include "kernels/conv/direct/image_pass.h"
#include "kernels/conv/direct/product.h"

enum { MAX_PIXELS = 1024 };

static image_plan plan_for(const conv_problem *problem) {
    conv_view view = view_of(problem, problem->pass == PASS_INPUT_GRAD);
    /* Channels first, the channels of a pixel could all fall in one cache set. */
    bool in_place = is_channels_last(&view.source) && !view_has_padding(&view);
    tile_needs needs = {.patch = in_place ? PATCH_IN_PLACE : PATCH_LIKE_SOURCE,
                        .width = product_width(view.columns),
                        .pixel_unit = LANES,
                        .max_pixels = MAX_PIXELS};
    return image_plan_for(&view, &needs);
}

/* Weights that few boxes use are packed by each tile, straight into its L1 cache. */
static bool packs_ahead(const image_plan *plan) {
    return plan->box_count > 2 && weights_bytes(plan) <= MAX_SCRATCH_WEIGHTS;
}

/* The packed weights that the tile multiplies next. */
static const real *upcoming_weights(const tile_step *step, int64_t panel) {
    if (panel + 1 < step->panels.end)
        return step->packed + (panel + 1) * step->panel_stride;
    if (step->last)
        return NULL;
    return step->packed + step->panels.begin * step->panel_stride +
           step->part.terms * step->plan->width;
}

/* Adds one panel's product to its sums, and after the last chunk writes them out: from registers if
 * a pixel's channels are whole vectors in the target. */
static void multiply_panel(const tile_step *step, int64_t panel, product *job) {
    const image_view *target = &step->phase.target;
    destination to =
        destination_at(&step->to, panel * job->width * target->channel, panel * job->width);
    bool from_registers = step->last && target->channel == 1 && job->columns % LANES == 0;
    job->to = from_registers ? &to : NULL;
    job->sums = step->buffers.sums;
    if (!step->first || !step->last)
        job->sums += (panel - step->panels.begin) * job->rows * job->width;
    product_run(job);
    job->to = NULL;
    if (step->last && !from_registers) {
        panel_map map = {job->to_offsets, job->rows, job->columns, target->channel, job->width};
        panel_scatter(&map, job->sums, &to);
    }
}

static void multiply(const tile_step *step) {
    const conv_view *phase = &step->phase;
    const tile_buffers *buffers = &step->buffers;
    if (step->first) {
        grid_offsets(step->pixels.size, step->plan->patch.pixel_pitch, buffers->pixel_offsets);
        grid_offsets(step->pixels.size, phase->target.dim, buffers->target_offsets);
    }
    int64_t width = step->plan->width, filter_offsets[MAX_CHUNK_TERMS];
    int64_t first_weight =
        step->packed ? 0 : chunk_filter_offsets(&step->part, &phase->filter, filter_offsets);
    product job = {.matrix = step->patch,
                   .row_offsets = buffers->pixel_offsets,
                   .depth_offsets = step->term_offsets,
                   .rows = dims_volume(step->pixels.size),
                   .depth = step->part.terms,
                   .panel = buffers->panel,
                   .width = width,
                   .sums_pitch = width,
                   .resume = !step->first,
                   .to_offsets = buffers->target_offsets};
    for (int64_t panel = step->panels.begin; panel < step->panels.end; panel++) {
        job.columns = range_size(range_piece(panel, width, phase->columns));
        if (step->packed) {
            job.panel = step->packed + panel * step->panel_stride;
            job.upcoming = upcoming_weights(step, panel);
        } else {
            panel_map map = {filter_offsets, job.depth, job.columns, phase->filter.column, width};
            panel_gather(&map, step->weight + first_weight + panel * width * map.column_stride,
                         buffers->panel);
        }
        multiply_panel(step, panel, &job);
    }
}

static bool supports(const conv_problem *problem) {
    return problem->pass != PASS_WEIGHT_GRAD;
}

static double cost(const conv_problem *problem) {
    image_plan plan = plan_for(problem);
    const conv_view *view = &plan.view;
    double pixels = (double)dims_volume(plan.boxes.size) * (double)plan.slices;
    int64_t depth = view->channels * view_tap_count(view) / view_phases(view);
    double products = product_cycles(view->columns, depth);
    double per_result = view->target.channel == 1             ? 2.0 / LANES
                        : plan.largest.target.dim[DIM_W] == 1 ? 8.0 / LANES
                                                              : 2.0;
    double packings = packs_ahead(&plan) ? 1 : (double)plan.box_count;
    return pixels * (products + per_result * (double)round_up(view->columns, LANES)) +
           image_plan_cycles(&plan) + packings * weights_pack_cycles(&plan);
}

static scratch_size scratch(const conv_problem *problem) {
    image_plan plan = plan_for(problem);
    return image_pass_scratch(&plan, packs_ahead(&plan));
}

static void run(const conv_problem *problem, const conv_operands *operands,
                const workspace *space) {
    image_plan plan = plan_for(problem);
    image_pass_run(&plan, packs_ahead(&plan), multiply, operands, space);
}

static conv_packing packing(const conv_problem *problem) {
    image_plan plan = plan_for(problem);
    return (conv_packing){.bytes = weights_bytes(&plan)};
}

static void pack(const conv_problem *problem, const void *weight, void *packed,
                 const workspace *space) {
    image_plan plan = plan_for(problem);
    weights_pack(&plan, weight, packed, space->team);
}

const conv_kernel SIMD_NAME(direct_by_channels) = {.name = "direct_by_channels",
                                                   .algorithm = ALGORITHM_DIRECT,
                                                   .supports = supports,
                                                   .cost = cost,
                                                   .scratch = scratch,
                                                   .run = run,
                                                   .packing = packing,
                                                   .pack = pack};
