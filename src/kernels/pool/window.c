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

static range outputs_over(const pooling_problem *problem, int axis, range inputs) {
    const window_axis *along = &problem->axis[axis];
    return problem->adaptive ? rescale(inputs, along->in, along->out)
                             : window_outputs_over(along, inputs);
}

progression pooling_outputs_holding(const pooling_problem *problem, int axis, int64_t input) {
    if (problem->adaptive || problem->axis[axis].dilation == 1) {
        range outputs = outputs_over(problem, axis, (range){input, input + 1});
        return (progression){outputs.begin, 1, range_size(outputs)};
    }
    window_meetings met = window_meetings_at(&problem->axis[axis], input);
    return (progression){met.output, met.output_step, met.count};
}

int64_t pooling_window_length(const pooling_problem *problem, int axis) {
    const window_axis *along = &problem->axis[axis];
    return min_i64(problem->adaptive ? along->in / along->out + 2 : along->kernel, along->in);
}

range pooling_read_range(const pooling_problem *problem, int axis, range written) {
    const window_axis *along = &problem->axis[axis];
    if (pooling_writes_input(problem))
        return outputs_over(problem, axis, written);
    if (problem->adaptive)
        return rescale(written, along->out, along->in);
    int64_t first = clamp_i64(window_position(along, written.begin, 0), 0, along->in - 1);
    int64_t last = window_position(along, written.end - 1, along->kernel - 1);
    return (range){first, clamp_i64(last + 1, first, along->in)};
}

int64_t pooling_read_length(const pooling_problem *problem, int axis, int64_t written) {
    const window_axis *along = &problem->axis[axis];
    int64_t reach = (along->kernel - 1) * along->dilation;
    if (pooling_writes_input(problem))
        return min_i64(problem->adaptive ? written * along->out / along->in + 2
                                         : (written - 1 + reach) / along->stride + 1,
                       along->out);
    return min_i64(problem->adaptive ? written * along->in / along->out + 2
                                     : (written - 1) * along->stride + reach + 1,
                   along->in);
}

int64_t pooling_taps(const pooling_problem *problem, int axis) {
    if (!pooling_writes_input(problem))
        return pooling_window_length(problem, axis);
    int64_t outputs = pooling_read_length(problem, axis, 1);
    return problem->adaptive ? outputs : min_i64(outputs, problem->axis[axis].kernel);
}

int64_t pooling_rows(const pooling_problem *problem) {
    return pooling_taps(problem, AXIS_D) * pooling_taps(problem, AXIS_H);
}

int64_t pooling_terms(const pooling_problem *problem) {
    return pooling_rows(problem) * pooling_taps(problem, AXIS_W);
}

int64_t pooling_separable_work(const pooling_problem *problem) {
    const window_axis *down = &problem->axis[AXIS_H];
    int64_t rows = pooling_taps(problem, AXIS_H), new_rows = rows;
    if (!problem->adaptive && down->dilation == 1 && down->out > 1)
        new_rows = pooling_writes_input(problem) ? 1 : min_i64(rows, down->stride);
    return pooling_taps(problem, AXIS_D) * (new_rows * pooling_taps(problem, AXIS_W) + rows);
}

static bool has_no_empty_window(const window_axis *along) {
    return along->dilation == 1 && along->pad < along->kernel &&
           window_position(along, along->out - 1, 0) < along->in;
}

bool pooling_has_square_windows(const pooling_problem *problem) {
    const window_axis *axis = problem->axis;
    return !problem->adaptive && !pooling_writes_input(problem) &&
           axis[AXIS_H].kernel == axis[AXIS_W].kernel &&
           axis[AXIS_H].stride == axis[AXIS_W].stride && has_no_empty_window(&axis[AXIS_D]) &&
           has_no_empty_window(&axis[AXIS_H]) && has_no_empty_window(&axis[AXIS_W]);
}
