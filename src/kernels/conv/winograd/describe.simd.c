/* Restates a convolution as the dense correlation of plan.h. */
#include "kernels/conv/winograd/plan.h"

/* These bound the scratch that holds one chunk of the filter, and one strip of an image. */
enum { MAX_TAPS = 512, MAX_PHASES = 16 };

static range clipped(int64_t begin, int64_t count, int64_t size) {
    int64_t first = clamp_i64(begin, 0, size);
    return (range){first, clamp_i64(begin + count, first, size)};
}

static void describe_forward_axis(const window_axis *window, int index, winograd_plan *plan) {
    tile_axis *axis = &plan->axis[index];
    int64_t reach = (window->out - 1) * axis->phases + (axis->kernel - 1) * axis->dilation + 1;
    axis->length = window->out;
    plan->source.origin[index] = -window->pad;
    plan->source.phases[index] = axis->phases;
    plan->source.valid[index] = clipped(-window->pad, reach, window->in);
    plan->result.phases[index] = 1;
    plan->result.valid[index] = (range){0, window->out};
}

/* With the filter reversed, its phase q takes outputs u, u + 1, ... to input
 * `u * stride + base + stride - 1 - q`. */
static void describe_backward_axis(const window_axis *window, int index, winograd_plan *plan) {
    tile_axis *axis = &plan->axis[index];
    int64_t base = (axis->kernel - 1) * axis->dilation - window->pad - (axis->phases - 1);
    int64_t first = floor_div(-base, axis->phases);
    axis->length = floor_div(window->in - 1 - base, axis->phases) - first + 1;
    plan->source.origin[index] = first;
    plan->source.phases[index] = 1;
    plan->source.valid[index] =
        clipped(first, axis->length + (axis->taps - 1) * axis->dilation, window->out);
    plan->result.origin[index] = base + first * axis->phases;
    plan->result.phases[index] = axis->phases;
    plan->result.valid[index] = (range){0, window->in};
}

static void describe_side(image_side *side, const image_strides *strides, int64_t channels) {
    int64_t phases = side->phases[AXIS_D] * side->phases[AXIS_H] * side->phases[AXIS_W];
    side->strides = *strides;
    side->channels = channels;
    side->folded = phases > 1 && 2 * channels <= LANES;
    side->layers = side->folded ? 1 : phases;
    side->layer_channels = side->folded ? channels * phases : channels;
    side->layer_vectors = ceil_div(side->layer_channels, LANES);
}

static filter_side describe_filter(const conv_problem *problem) {
    const filter_strides *strides = &problem->weight;
    bool backward = problem->pass == PASS_INPUT_GRAD;
    filter_side filter = {.group = problem->out_channels * strides->out_channel,
                          .source_channel = backward ? strides->out_channel : strides->in_channel,
                          .result_channel = backward ? strides->in_channel : strides->out_channel};
    for (int axis = 0; axis < AXES; axis++) {
        bool flipped = strides->axis[axis] < 0;
        filter.tap[axis] = flipped ? -strides->axis[axis] : strides->axis[axis];
        filter.start -= flipped ? (problem->axis[axis].kernel - 1) * filter.tap[axis] : 0;
        filter.reversed[axis] = flipped != backward;
    }
    return filter;
}

static bool has_transform(const conv_problem *problem) {
    bool strided = false, dilated = false, overlapping = false;
    for (int axis = 0; axis < AXES; axis++) {
        const window_axis *window = &problem->axis[axis];
        if (window->stride > min_i64(window->kernel, MAX_PHASES) ||
            window->kernel > (MAX_POINTS - 1) * window->stride)
            return false;
        strided |= window->stride > 1;
        dilated |= window->dilation > 1 && window->kernel > 1;
        overlapping |= window->kernel > window->stride;
    }
    return overlapping && !(strided && dilated) && conv_taps(problem) <= MAX_TAPS;
}

bool winograd_describe(const conv_problem *problem, winograd_plan *plan) {
    if (!has_transform(problem))
        return false;
    bool backward = problem->pass == PASS_INPUT_GRAD;
    *plan = (winograd_plan){.pass = problem->pass,
                            .filter = describe_filter(problem),
                            .batch = problem->batch,
                            .groups = problem->groups};
    for (int axis = 0; axis < AXES; axis++) {
        const window_axis *window = &problem->axis[axis];
        plan->axis[axis] = (tile_axis){.taps = (int)ceil_div(window->kernel, window->stride),
                                       .kernel = window->kernel,
                                       .phases = window->stride,
                                       .dilation = window->kernel > 1 ? window->dilation : 1};
        if (backward)
            describe_backward_axis(window, axis, plan);
        else
            describe_forward_axis(window, axis, plan);
    }
    describe_side(backward ? &plan->result : &plan->source, &problem->input, problem->in_channels);
    describe_side(backward ? &plan->source : &plan->result, &problem->output,
                  problem->out_channels);
    plan->panels = ceil_div(plan->result.layer_vectors, PANEL_VECTORS);
    return true;
}

void winograd_set_points(winograd_plan *plan, int index, int points) {
    tile_axis *axis = &plan->axis[index];
    axis->points = plan->source.span[index] = points;
    axis->outputs = plan->result.span[index] = points - axis->taps + 1;
    int64_t period = axis->outputs * axis->dilation;
    axis->tiles =
        axis->length / period * axis->dilation + min_i64(axis->length % period, axis->dilation);
    plan->points = 1;
    plan->tiles = plan->batch;
    for (int each = 0; each < AXES; each++) {
        plan->points *= plan->axis[each].points;
        plan->tiles = count_mul(plan->tiles, plan->axis[each].tiles);
    }
}
