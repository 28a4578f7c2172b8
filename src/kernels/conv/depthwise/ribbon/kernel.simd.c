#include "kernels/conv/depthwise/ribbon/kernel.h"

#include "kernels/conv/depthwise/ribbon/plane.h"

/* All planes share one table of masks, and a larger one would slow its steps down. */
enum { MAX_MASK_BYTES = 40 << 10 };
/* Measured with AVX2 and AVX-512 on Zen 4, beside the costs of the other stencils. */
#define CYCLES_TAP 0.8
#define CYCLES_WEIGHT 2.0
#define CYCLES_PLANE 10.0

typedef struct {
    stencil form;
    int64_t taps, width;
    int64_t sources, pixels; /* Of one plane, in the source and in the result. */
    int64_t steps;
    range reach; /* What a plane's vectors read, from its first source. */
    int64_t planes;
} ribbon_plan;

static ribbon_plan plan_for(const conv_problem *problem) {
    ribbon_plan plan = {.form = stencil_of(problem, LANES_ARE_PIXELS)};
    const stencil_axis *down = &plan.form.axis[AXIS_H];
    plan.taps = down->taps;
    plan.width = plan.form.axis[AXIS_W].results;
    plan.sources = down->sources * plan.width;
    plan.pixels = down->results * plan.width;
    plan.steps = ceil_div(plan.pixels, LANES);
    plan.reach.begin = -down->pad * plan.width;
    plan.reach.end = plan.reach.begin + (plan.taps - 1) * plan.width + plan.steps * LANES;
    plan.planes = plan.form.batch * result_channels(&plan.form);
    return plan;
}

static int64_t mask_count(const ribbon_plan *plan) {
    return (plan->steps + 1) * step_masks(plan->taps);
}

static lane_mask lanes_between(vec_int values, int64_t begin, int64_t end) {
    return lanes_where((values >= (lane_int)begin) & (values < (lane_int)end));
}

/* Columns right of the middle complete the results of the step before. */
static void fill_masks(const ribbon_plan *plan, lane_mask *masks) {
    const int64_t taps = plan->taps, width = plan->width;
    const lane_int advance = (lane_int)(LANES % width);
    vec_int pixels = vec_lane_numbers(), columns = pixels % (lane_int)width, earlier = columns;
    for (int64_t step = 0; step <= plan->steps; step++, masks += step_masks(taps)) {
        for (int64_t tap = 0; tap < taps; tap++) {
            const int64_t down = plan->reach.begin + tap * width, across = tap - taps / 2;
            masks[tap] = lanes_between(pixels, -down, plan->sources - down);
            masks[taps + tap] =
                lanes_between(across > 0 ? earlier : columns, -across, width - across);
        }
        earlier = columns;
        pixels += LANES;
        columns += advance;
        columns -= (columns >= (lane_int)width) & (lane_int)width;
    }
}

typedef struct {
    ribbon_plan plan;
    int64_t tile_planes;
    const lane_mask *masks;
    const real *source, *weight;
    int64_t source_size;
    real *result;
    epilogue epilogue;
    const workspace *space;
} ribbon_job;

static void take_filter(const ribbon_job *job, int64_t channel, ribbon_plane *plane) {
    const stencil *form = &job->plan.form;
    const int64_t taps = job->plan.taps;
    const plane_filter filter = plane_filter_of(form, job->weight, channel);
    for (int64_t row = 0; row < taps; row++)
        for (int64_t column = 0; column < taps; column++)
            plane->weights[row * taps + column] = plane_weight(filter, row, column);
    plane->bias = job->epilogue.bias ? ((const real *)job->epilogue.bias)[channel] : 0;
}

/* A plane whose vectors would reach outside the tensor is read from a copy. */
static const real *source_of(const ribbon_job *job, int64_t start, real *copy) {
    const range reach = job->plan.reach;
    if (start + reach.begin >= 0 && start + reach.end <= job->source_size)
        return job->source + start + reach.begin;
    const range inside = {max_i64(reach.begin, 0), min_i64(reach.end, job->plan.sources)};
    memcpy(copy + (inside.begin - reach.begin), job->source + start + inside.begin,
           (size_t)range_size(inside) * sizeof(real));
    return copy;
}

static void run_tile(const void *context, int64_t tile, int seat) {
    const ribbon_job *job = context;
    const ribbon_plan *plan = &job->plan;
    const stencil *form = &plan->form;
    const range planes = range_piece(tile, job->tile_planes, plan->planes);
    const int64_t channels = result_channels(form);
    ribbon_plane plane = {.masks = job->masks,
                          .width = plan->width,
                          .pixels = plan->pixels,
                          .relu = job->epilogue.clamps};
    int64_t item = planes.begin / channels, channel = planes.begin % channels;
    for (int64_t left = range_size(planes); left > 0; left--) {
        const image_pair start = channel_start(form, channel);
        const int64_t result = item * form->result.batch + start.result;
        plane.source = source_of(job, item * form->source.batch + start.source,
                                 workspace_seat(job->space, seat));
        plane.results = job->result + result;
        plane.addend = job->epilogue.addend ? (const real *)job->epilogue.addend + result : NULL;
        take_filter(job, channel, &plane);
        ribbon_plane_run(&plane, plan->taps);
        if (++channel == channels) {
            channel = 0;
            item++;
        }
    }
}

static bool is_dense(const stencil_axis *axis, int64_t taps) {
    return axis->taps == taps && axis->step * axis->spread == 1 && axis->dilation == 1 &&
           axis->pad >= 0 && axis->pad < taps;
}

static bool has_gapless_planes(const image_strides *strides, int64_t width) {
    return strides->axis[AXIS_W] == 1 && strides->axis[AXIS_H] == width;
}

static bool supports(const conv_problem *problem) {
    const stencil form = stencil_of(problem, LANES_ARE_PIXELS);
    const stencil_axis *depth = &form.axis[AXIS_D], *across = &form.axis[AXIS_W];
    const int64_t taps = across->taps, width = across->results;
    if (!FULLY_TUNED || problem->pass == PASS_WEIGHT_GRAD || form.reads > 1 || taps < 3 ||
        taps > MAX_RIBBON_TAPS || taps % 2 == 0 || !is_dense(depth, 1) || depth->results > 1 ||
        !is_dense(&form.axis[AXIS_H], taps) || !is_dense(across, taps) || across->pad != taps / 2 ||
        across->sources != width || !has_gapless_planes(&form.source, width) ||
        !has_gapless_planes(&form.result, width))
        return false;
    const ribbon_plan plan = plan_for(problem);
    const int64_t most_steps = MAX_MASK_BYTES / (int64_t)sizeof(lane_mask) / step_masks(taps);
    return max_i64(plan.steps, plan.sources / LANES) < most_steps;
}

static double plane_cycles(const ribbon_plan *plan) {
    const double taps = (double)(plan->taps * plan->taps);
    return taps * ((double)plan->steps * CYCLES_TAP + CYCLES_WEIGHT) + CYCLES_PLANE;
}

static double cost(const conv_problem *problem) {
    const ribbon_plan plan = plan_for(problem);
    return stencil_cycles(&plan.form, (double)plan.planes * plane_cycles(&plan)) +
           2 * (double)mask_count(&plan);
}

static scratch_size scratch(const conv_problem *problem) {
    const ribbon_plan plan = plan_for(problem);
    return (scratch_size){.shared = (size_t)mask_count(&plan) * sizeof(lane_mask),
                          .per_seat = (size_t)range_size(plan.reach) * sizeof(real)};
}

static void run(const conv_problem *problem, const conv_operands *operands,
                const workspace *space) {
    const bool forward = problem->pass == PASS_FORWARD;
    ribbon_job job = {.plan = plan_for(problem),
                      .masks = (const lane_mask *)space->shared,
                      .source = forward ? operands->input : operands->output,
                      .weight = operands->weight,
                      .result = forward ? operands->output : operands->input,
                      .epilogue = operands->epilogue,
                      .space = space};
    const ribbon_plan *plan = &job.plan;
    const stencil *form = &plan->form;
    job.source_size =
        image_offset(&form->source, form->batch - 1, form->groups - 1, 0, 0, plan->sources);
    const double each = plane_cycles(plan);
    job.tile_planes = equal_piece(
        plan->planes, (int64_t)(stencil_tile_cycles(form, each * (double)plan->planes) / each));
    fill_masks(plan, (lane_mask *)space->shared);
    parallel_for(space->team, ceil_div(plan->planes, job.tile_planes), run_tile, &job);
}

const conv_kernel ribbon_kernel = {.name = "depthwise_ribbon",
                                   .algorithm = ALGORITHM_DIRECT,
                                   .supports = supports,
                                   .cost = cost,
                                   .scratch = scratch,
                                   .run_problem = run};
