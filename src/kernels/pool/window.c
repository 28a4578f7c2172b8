#include "kernels/pool/window.h"

static pooling_window fixed_window(const pooling_problem *problem, int axis, int64_t output) {
    const window_axis *along = &problem->axis[axis];
    int64_t start = window_position(along, output, 0);
    bool whole = start >= 0 && window_position(along, output, along->kernel - 1) < along->in;
    range taps = whole ? (range){0, along->kernel} : window_taps(along, output);
    int64_t counted = range_size(taps);
    if (!whole && problem->count_include_pad)
        counted = range_size(steps_inside(start + along->pad, along->dilation, along->kernel,
                                          along->pad + along->in + problem->pad_after[axis]));
    progression inputs = {.first = range_size(taps) > 0 ? start + taps.begin * along->dilation : 0,
                          .step = range_size(taps) > 1 ? along->dilation : 1,
                          .count = range_size(taps)};
    return (pooling_window){inputs, (double)max_i64(counted, 1)};
}

/* The positions among `to` that overlap these among `from`, when both span the same length. */
static range rescale(range positions, int64_t from, int64_t to) {
    return (range){positions.begin * to / from, ceil_div(positions.end * to, from)};
}

pooling_window pooling_window_at(const pooling_problem *problem, int axis, int64_t output) {
    pooling_window window;
    if (problem->adaptive) {
        const window_axis *along = &problem->axis[axis];
        range inputs = rescale((range){output, output + 1}, along->out, along->in);
        window =
            (pooling_window){{inputs.begin, 1, range_size(inputs)}, (double)range_size(inputs)};
    } else {
        window = fixed_window(problem, axis, output);
    }
    if (problem->divisor_override)
        window.divisor = axis == AXIS_W ? (double)problem->divisor_override : 1;
    return window;
}

void pooling_windows(pooling_window *windows, const pooling_problem *problem, int axis,
                     range outputs) {
    for (int64_t output = outputs.begin; output < outputs.end; output++)
        *windows++ = pooling_window_at(problem, axis, output);
}

range pooling_outputs_over(const pooling_problem *problem, int axis, range inputs) {
    const window_axis *along = &problem->axis[axis];
    return problem->adaptive ? rescale(inputs, along->in, along->out)
                             : window_outputs_over(along, inputs);
}

progression pooling_outputs_holding(const pooling_problem *problem, int axis, int64_t input) {
    if (problem->adaptive || problem->axis[axis].dilation == 1) {
        range outputs = pooling_outputs_over(problem, axis, (range){input, input + 1});
        return (progression){outputs.begin, 1, range_size(outputs)};
    }
    window_meetings met = window_meetings_at(&problem->axis[axis], input);
    return (progression){met.output, met.output_step, met.count};
}

int64_t pooling_window_length(const pooling_problem *problem, int axis) {
    const window_axis *along = &problem->axis[axis];
    return min_i64(problem->adaptive ? along->in / along->out + 2 : along->kernel, along->in);
}

int64_t pooling_window_size(const pooling_problem *problem) {
    return pooling_window_length(problem, AXIS_D) * pooling_window_length(problem, AXIS_H) *
           pooling_window_length(problem, AXIS_W);
}

int64_t pooling_overlap(const pooling_problem *problem) {
    int64_t overlap = 1;
    for (const window_axis *along = problem->axis; along < problem->axis + AXES; along++) {
        int64_t most = along->out / along->in + 2;
        if (!problem->adaptive)
            most = along->dilation == 1 ? ceil_div(along->kernel, along->stride) : along->kernel;
        overlap *= min_i64(most, along->out);
    }
    return overlap;
}
