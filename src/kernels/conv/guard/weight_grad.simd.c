/* The guard of a weight gradient. Every block adds its error to every tap, so an input channel is
 * safe if each tap reads a value that is loud enough beside the channel's loudest, at an output
 * whose gradient isn't zero. A few loud values usually serve all the taps. */
#include "kernels/conv/guard/guard.h"

enum {
    SEGMENT_VALUES = 64,
    TILE_CHANNELS = 64,
    /* A prime, which scatters the order of the segments. */
    SCATTER = 1000003
};

/* The search gives up after this share of the time that a channel takes directly. */
#define SEARCH_SHARE 0.1

typedef struct {
    const conv_problem *problem;
    const conv_operands *operands;
    const workspace *space;
    const statistics *inputs, *gradients;
    magnitude_range allowed;
    double least_ratio;
    bool *unsafe; /* For each input channel. */
} gradient_guard;

typedef struct {
    const gradient_guard *guard;
    const real *input, *gradient; /* At the channel, and at its group's first. */
    real loud;
    bool *served; /* For each tap. */
    int64_t taps_left, probes_left;
} tap_search;

static bool is_live(tap_search *search, const real *gradient) {
    const conv_problem *problem = search->guard->problem;
    for (int64_t channel = 0; channel < problem->out_channels; channel++, search->probes_left--)
        if (gradient[channel * problem->output.channel] != 0)
            return true;
    return false;
}

static void serve_taps(tap_search *search, int64_t item, const int64_t at[AXES]) {
    const conv_problem *problem = search->guard->problem;
    const window_axis *axes = problem->axis;
    const window_meetings d = window_meetings_at(&axes[AXIS_D], at[AXIS_D]),
                          h = window_meetings_at(&axes[AXIS_H], at[AXIS_H]),
                          w = window_meetings_at(&axes[AXIS_W], at[AXIS_W]);
    search->probes_left -= SEGMENT_VALUES + d.count * h.count * w.count;
    for (int64_t z = 0; z < d.count; z++) {
        for (int64_t y = 0; y < h.count; y++) {
            const int64_t row =
                (d.tap + z * d.tap_step) * axes[AXIS_H].kernel + h.tap + y * h.tap_step;
            bool *served = search->served + row * axes[AXIS_W].kernel + w.tap;
            const real *gradient =
                search->gradient + image_offset(&problem->output, item, 0,
                                                d.output + z * d.output_step,
                                                h.output + y * h.output_step, w.output);
            for (int64_t x = 0; x < w.count; x++) {
                if (served[x * w.tap_step] ||
                    !is_live(search, gradient + x * w.output_step * problem->output.axis[AXIS_W]))
                    continue;
                served[x * w.tap_step] = true;
                search->taps_left--;
            }
        }
    }
}

/* From its middle on, and round: the ends of a row serve fewer taps. */
static void search_segment(tap_search *search, const image_point *segment) {
    const conv_problem *problem = search->guard->problem;
    const range columns =
        range_piece(segment->at[AXIS_W], SEGMENT_VALUES, problem->axis[AXIS_W].in);
    int64_t at[AXES] = {segment->at[AXIS_D], segment->at[AXIS_H],
                        (columns.begin + columns.end) / 2};
    const real *row =
        search->input + image_offset(&problem->input, segment->item, 0, at[AXIS_D], at[AXIS_H], 0);
    /* Loud values that may serve few new taps before the search moves on. Each meets one phase. */
    int64_t tries = problem->axis[AXIS_W].stride + 1;
    for (int64_t left = range_size(columns); left > 0 && tries > 0 && search->taps_left > 0;
         left--) {
        if (fabs(row[at[AXIS_W] * problem->input.axis[AXIS_W]]) >= search->loud) {
            const int64_t before = search->taps_left;
            serve_taps(search, segment->item, at);
            tries -= 2 * search->taps_left >= before;
        }
        at[AXIS_W] = at[AXIS_W] + 1 < columns.end ? at[AXIS_W] + 1 : columns.begin;
    }
}

static bool every_tap_is_loud(tap_search *search) {
    const conv_problem *problem = search->guard->problem;
    const int64_t grid[AXES] = {problem->axis[AXIS_D].in, problem->axis[AXIS_H].in,
                                ceil_div(problem->axis[AXIS_W].in, SEGMENT_VALUES)};
    const int64_t segments = problem->batch * grid[AXIS_D] * grid[AXIS_H] * grid[AXIS_W];
    int64_t index =
        (grid[AXIS_D] / 2 * grid[AXIS_H] + grid[AXIS_H] / 2) * grid[AXIS_W] + grid[AXIS_W] / 2;
    memset(search->served, 0, (size_t)search->taps_left);
    for (int64_t left = segments; left > 0 && search->taps_left > 0 && search->probes_left > 0;
         left--) {
        const image_point segment = image_point_at(index, 1, grid);
        search_segment(search, &segment);
        index = (index + SCATTER) % segments;
    }
    return search->taps_left == 0;
}

static bool channel_is_safe(const gradient_guard *self, int64_t channel, bool *served) {
    const conv_problem *problem = self->problem;
    const statistics *input = &self->inputs[channel];
    const double peak = statistics_peak(input);
    if (input->magnitude == 0 ||
        (self->least_ratio == 0 && isfinite(input->magnitude) && peak < self->allowed.most))
        return true;
    if (!isfinite(input->magnitude) || peak < self->allowed.least || peak >= self->allowed.most)
        return false;
    const int64_t taps = conv_taps(problem), group = channel / problem->in_channels;
    const double cycles =
        conv_flops(problem) / (double)(problem->groups * problem->in_channels) / (2 * LANES);
    tap_search search = {
        .guard = self,
        .input = (const real *)self->operands->input + channel * problem->input.channel,
        .gradient = (const real *)self->operands->output +
                    group * problem->out_channels * problem->output.channel,
        .loud = (real)(peak * self->least_ratio),
        .served = served,
        .taps_left = taps,
        .probes_left = (int64_t)fmin(SEARCH_SHARE * cycles, 1e6) + 16 * (taps + SEGMENT_VALUES)};
    return every_tap_is_loud(&search);
}

static void judge_tile(const void *context, int64_t tile, int worker_slot) {
    const gradient_guard *self = context;
    const range channels =
        range_piece(tile, TILE_CHANNELS, self->problem->groups * self->problem->in_channels);
    for (int64_t channel = channels.begin; channel < channels.end; channel++)
        self->unsafe[channel] =
            !channel_is_safe(self, channel, workspace_slot(self->space, worker_slot));
}

/* With no negative values, a result must stand well above the noise. */
static void mark_faint_results(const gradient_guard *self, double noise) {
    const conv_problem *problem = self->problem;
    const conv_extent extent = conv_result_extent(problem);
    const real *weight = self->operands->weight;
    for (int64_t out = 0; out < extent.items; out++) {
        for (int64_t in = 0; in < extent.channels; in++) {
            const int64_t channel = out / problem->out_channels * problem->in_channels + in;
            const double least = noise / RELATIVE_ERROR * self->gradients[out].magnitude *
                                 self->inputs[channel].most;
            for (int64_t d = 0; d < extent.size[AXIS_D]; d++)
                for (int64_t h = 0; h < extent.size[AXIS_H]; h++)
                    for (int64_t w = 0; w < extent.size[AXIS_W]; w++)
                        self->unsafe[channel] |=
                            weight[filter_offset(&problem->weight, out, in, d, h, w)] < least;
        }
    }
}

static double direct_cycles(const conv_problem *problem) {
    conv_plan plan;
    conv_plan_make(&plan, problem, ALGORITHM_DIRECT);
    return plan.cycles;
}

/* Whether summing the unsafe channels one by one, after `cycles` more, beats summing them all. */
static bool repair_pays(const gradient_guard *self, double cycles) {
    const conv_part one = conv_channel_part(self->problem, 0);
    double count = 0;
    for (int64_t channel = 0; channel < self->problem->groups * self->problem->in_channels;
         channel++)
        count += self->unsafe[channel];
    return count == 0 ||
           cycles + count * direct_cycles(&one.problem) < direct_cycles(self->problem);
}

static void repair_channels(const gradient_guard *self, const workspace *space) {
    const conv_problem *problem = self->problem;
    for (int64_t channel = 0; channel < problem->groups * problem->in_channels; channel++) {
        if (!self->unsafe[channel] || team_stopped(space->team))
            continue;
        const conv_part part = conv_channel_part(problem, channel);
        const conv_operands narrowed = conv_part_operands(&part, self->operands);
        conv_run_direct(&part.problem, &narrowed, space);
    }
}

/* False if it is all left to the direct kernels. */
static bool try_transform(gradient_guard *self, const gradient_transform *transform) {
    const conv_problem *problem = self->problem;
    const transform_noise *noise = &transform->noise;
    const int64_t channels = problem->groups * problem->in_channels;
    const tensor_summary input = summary_of(self->inputs, channels, 1);
    const tensor_summary gradient =
        summary_of(self->gradients, problem->groups * problem->out_channels, (double)MAX_POSITION);
    const bool some_product = input.most_magnitude > 0 && gradient.most_magnitude > 0;
    const bool keeps_sign = some_product && !input.negative && !gradient.negative;
    self->allowed =
        transform_range(gradient.least_magnitude, gradient.most_magnitude, noise->spread);
    self->least_ratio = noise->share / LOCAL_ERROR *
                        (noise->of_2_norm ? gradient.concentration : gradient.most_magnitude > 0);
    /* Only a quiet transform leaves usual results far enough above its noise to keep their sign. */
    if (!gradient.finite || self->least_ratio > 1 ||
        (keeps_sign && noise->share > RELATIVE_ERROR / 100) ||
        (some_product && input.may_be_whole && gradient.may_be_whole))
        return false;
    parallel_for(self->space->team, ceil_div(channels, TILE_CHANNELS), judge_tile, self);
    if (team_stopped(self->space->team) || !repair_pays(self, transform->plan->cycles))
        return false;
    transform->run(transform->plan, self->operands, self->space);
    if (keeps_sign && !team_stopped(self->space->team))
        mark_faint_results(self, noise->share);
    return repair_pays(self, 0);
}

typedef struct {
    channel_layout input_layout, gradient_layout;
    void *inputs, *gradients;
    bool *unsafe;
    size_t bytes;
} guard_memory;

static guard_memory lay_out(const conv_problem *problem, char *base) {
    arena from = {.base = base};
    guard_memory memory = {image_layout(problem, false), image_layout(problem, true), .bytes = 0};
    memory.unsafe = arena_take(&from, conv_damage_bytes(problem));
    memory.inputs = arena_take(&from, statistics_bytes(&memory.input_layout));
    memory.gradients = arena_take(&from, statistics_bytes(&memory.gradient_layout));
    memory.bytes = from.used;
    return memory;
}

scratch_size guard_weight_grad_scratch(const conv_problem *problem, scratch_size transform) {
    scratch_size size = scratch_max(transform, (scratch_size){0, (size_t)conv_taps(problem)});
    size.shared = size_add(size.shared, lay_out(problem, NULL).bytes);
    return size;
}

void guard_weight_grad(const conv_problem *problem, const conv_operands *operands,
                       const gradient_transform *transform, const workspace *space) {
    const guard_memory memory = lay_out(problem, space->shared);
    const workspace rest = workspace_after(space, memory.bytes);
    gradient_guard self = {
        .problem = problem, .operands = operands, .space = &rest, .unsafe = memory.unsafe};
    channel_scan inputs, gradients;
    parallel_for_both(
        space->team, scan_begin(&inputs, &memory.input_layout, operands->input, memory.inputs),
        scan_begin(&gradients, &memory.gradient_layout, operands->output, memory.gradients));
    if (team_stopped(space->team))
        return;
    self.inputs = scan_finish(&inputs);
    self.gradients = scan_finish(&gradients);
    const workspace beside_marks = workspace_after(space, conv_damage_bytes(problem));
    if (try_transform(&self, transform))
        repair_channels(&self, &beside_marks);
    else
        conv_run_direct(problem, operands, space);
}
