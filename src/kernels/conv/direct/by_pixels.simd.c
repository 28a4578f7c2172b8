/* Implicit GEMM with vectors along the pixels of a row. It wastes no lanes on few channels, and
 * writes channels first without transposing, so it suits 1x1 layers, narrow groups and the input
 * gradient of a network's first layer. */
#include "kernels/conv/direct/direct.h"
#include "kernels/conv/direct/strips.h"

/* With this many columns, staging each tap of a row apart pays: strips then have no gaps, and go
 * straight to the target. */
enum { DENSE_ROWS_COLUMNS = 16 };

/* A run this many strips long wastes little on its last. */
enum { LONG_RUN_STRIPS = 16 };

/* The long rows of a 1x1 layer need no patch: each band is copied straight to the L1 cache. */
static bool has_long_plain_rows(const conv_view *view, int64_t strip) {
    const window_axis *row = &view->dim[DIM_W];
    return view_tap_count(view) == 1 && !view_has_padding(view) && row->stride == 1 &&
           view->source.dim[DIM_W] == 1 && row->out >= LONG_RUN_STRIPS * strip;
}

static image_plan plan_for(const conv_problem *problem) {
    conv_view view = view_of_image_pass(problem), phase = view_largest_phase(&view);
    bool dense = view.columns >= DENSE_ROWS_COLUMNS;
    tile_needs needs = strips_needs(&view, dense ? PATCH_DENSE_ROWS : PATCH_PIXEL_RUNS);
    int64_t run = phase.dim[DIM_W].out;
    if (has_long_plain_rows(&view, needs.pixel_unit))
        needs.patch = PATCH_IN_PLACE;
    else
        run *= phase.dim[DIM_H].out;
    if (needs.patch != PATCH_PIXEL_RUNS && run >= LONG_RUN_STRIPS * needs.pixel_unit) {
        needs.max_pixels = min_i64(needs.max_pixels, run);
        /* The results of one chunk bypass the sums, which then needn't fit the cache. */
        if (phase.target.dim[DIM_W] == 1 &&
            view.channels * view_tap_count(&view) <= needs.max_terms)
            needs.max_sums *= 4;
    }
    return image_plan_for(&view, &needs);
}

/* Whether the pixels of a box are one run, both in the sums and in the target. */
static bool lies_like_target(const image_plan *plan, const int64_t size[DIMS]) {
    int64_t pixels = 1;
    for (int dim = DIMS - 1; dim >= 0; dim--) {
        if (size[dim] > 1 &&
            (plan->largest.target.dim[dim] != pixels || plan->patch.pixel_pitch[dim] != pixels))
            return false;
        pixels *= size[dim];
    }
    return true;
}

static direct_part direct_part_of(const tile_state *tile) {
    const image_plan *plan = tile->plan;
    if (!tile->step.last || !lies_like_target(plan, tile->step.pixels.size))
        return (direct_part){0};
    int64_t pixels = dims_volume(tile->step.pixels.size);
    return (direct_part){pixels - pixels % plan->pixel_unit,
                         plan->view.columns - plan->view.columns % plan->width};
}

static void write_row(destination to, int64_t stride, const real *sums, int64_t count) {
    real bias = to.bias ? *to.bias : 0;
    int64_t i = 0;
    if (stride != 1) {
        for (; i < count; i++)
            destination_put(&to, i * stride, sums[i] + bias);
        return;
    }
    for (; i + LANES <= count; i += LANES)
        destination_store(&to, i, vec_load(sums + i) + bias, LANES);
    if (i < count)
        destination_store(&to, i, vec_load_first(sums + i, count - i) + bias, count - i);
}

static void write_sums(const tile_state *tile, direct_part direct) {
    const image_plan *plan = tile->plan;
    const tile_step *step = &tile->step;
    const image_view *target = &step->phase.target;
    const int64_t *size = step->pixels.size;
    const real *sums = tile->buffers.sums;
    int64_t end = min_i64(tile->panels.end * plan->width, plan->view.columns);
    for (int64_t column = tile->panels.begin * plan->width; column < end; column++) {
        destination to = destination_at(&step->to, column * target->channel, column);
        if (direct.columns > 0) {
            int64_t done = column < direct.columns ? direct.pixels : 0;
            write_row(destination_at(&to, done, 0), 1, sums + done, dims_volume(size) - done);
        } else {
            for (row_cursor row = {0}; row_within(&row, size); row_advance(&row, size))
                write_row(destination_at(&to, dims_dot(row.index, target->dim), 0),
                          target->dim[DIM_W], sums + dims_dot(row.index, plan->patch.pixel_pitch),
                          size[DIM_W]);
        }
        sums += plan->sums_pitch;
    }
}

static void multiply(const tile_state *tile) {
    direct_part direct = direct_part_of(tile);
    strips_multiply(tile, direct);
    if (tile->step.last)
        write_sums(tile, direct);
}

static bool supports(const conv_problem *problem) {
    if (problem->pass == PASS_WEIGHT_GRAD)
        return false;
    image_plan plan = plan_for(problem);
    return weights_bytes(&plan) <= MAX_SCRATCH_WEIGHTS;
}

static double cost(const conv_problem *problem) {
    image_plan plan = plan_for(problem);
    double per_result =
        plan.largest.target.dim[DIM_W] == 1 ? CYCLES_RESULT * PER_LANE : CYCLES_RESULT_VALUE;
    if (!lies_like_target(&plan, plan.boxes.step))
        per_result += CYCLES_RESULT_ROW / (double)plan.boxes.step[DIM_W];
    double results =
        (double)dims_volume(plan.boxes.size) * (double)(plan.view.columns * plan.slices);
    return strips_cycles(&plan) + results * (per_result + CYCLES_TRAFFIC) +
           image_plan_cycles(&plan) + weights_pack_cycles(&plan);
}

static scratch_size scratch(const conv_problem *problem) {
    image_plan plan = plan_for(problem);
    return image_pass_scratch(&plan, true);
}

static void run(const conv_problem *problem, const conv_operands *operands,
                const workspace *space) {
    image_plan plan = plan_for(problem);
    image_pass_run(&plan, true, multiply, operands, space);
}

static conv_packing packing(const conv_problem *problem) {
    image_plan plan = plan_for(problem);
    return weights_packing(&plan);
}

static void pack(const conv_problem *problem, const void *weight, void *packed,
                 const workspace *space) {
    image_plan plan = plan_for(problem);
    weights_pack(&plan, weight, packed, space->team);
}

const conv_kernel SIMD_NAME(direct_by_pixels) = {.name = "direct_by_pixels",
                                                 .algorithm = ALGORITHM_DIRECT,
                                                 .supports = supports,
                                                 .cost = cost,
                                                 .scratch = scratch,
                                                 .run = run,
                                                 .packing = packing,
                                                 .pack = pack};
