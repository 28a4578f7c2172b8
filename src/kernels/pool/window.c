/* Which positions a window holds, forward and backward. */
#include <math.h>

#include "kernels/pool/kernel.h"

/* From a window's first tap to its last. */
static int64_t reach_of(const window_axis *along) {
    return (along->kernel - 1) * along->dilation;
}

/* The positions among `to` that overlap these among `from`, when both span the same length. */
static range rescale(range positions, int64_t from, int64_t to) {
    return (range){positions.begin * to / from, ceil_div(positions.end * to, from)};
}

static progression inputs_of(const window_axis *along, int64_t output) {
    const int64_t start = window_position(along, output, 0);
    if (start >= 0 && start + reach_of(along) < along->in)
        return (progression){start, along->dilation, along->kernel};
    const range taps = window_taps(along, output);
    return (progression){start + taps.begin * along->dilation, along->dilation, range_size(taps)};
}

progression pooling_window(const pooling_problem *problem, int axis, int64_t written) {
    const window_axis *along = &problem->axis[axis];
    if (problem->adaptive || (pooling_is_backward(problem) && along->dilation == 1)) {
        const range read = pooling_read_range(problem, axis, (range){written, written + 1});
        return (progression){read.begin, 1, range_size(read)};
    }
    if (!pooling_is_backward(problem))
        return inputs_of(along, written);
    const window_meetings met = window_meetings_at(along, written);
    const int64_t step = along->dilation / greatest_common_divisor(along->stride, along->dilation);
    return (progression){met.output, step, met.count};
}

double pooling_divisor(const pooling_problem *problem, int axis, int64_t output) {
    window_axis along = problem->axis[axis];
    if (problem->divisor_override)
        return axis == AXIS_W ? (double)problem->divisor_override : 1;
    if (problem->adaptive)
        return (double)range_size(rescale((range){output, output + 1}, along.out, along.in));
    if (problem->count_include_pad) {
        along.in += along.pad + problem->pad_after[axis];
        along.pad = 0;
    }
    return (double)max_i64(inputs_of(&along, output).count, 1);
}

double pooling_divisor_at(const pooling_problem *problem, const image_point *output) {
    return pooling_divisor(problem, AXIS_D, output->at[AXIS_D]) *
           pooling_divisor(problem, AXIS_H, output->at[AXIS_H]) *
           pooling_divisor(problem, AXIS_W, output->at[AXIS_W]);
}

range pooling_inputs_under(const pooling_problem *problem, int axis, range outputs) {
    const window_axis *along = &problem->axis[axis];
    if (problem->adaptive)
        return rescale(outputs, along->out, along->in);
    const int64_t first = clamp_i64(window_position(along, outputs.begin, 0), 0, along->in - 1);
    const int64_t last = window_position(along, outputs.end - 1, along->kernel - 1);
    return (range){first, clamp_i64(last + 1, first + 1, along->in)};
}

range pooling_read_range(const pooling_problem *problem, int axis, range written) {
    const window_axis *along = &problem->axis[axis];
    if (!pooling_is_backward(problem))
        return pooling_inputs_under(problem, axis, written);
    return problem->adaptive ? rescale(written, along->in, along->out)
                             : window_outputs_over(along, written);
}

int64_t pooling_shared_length(const pooling_problem *problem, int axis) {
    const window_axis *along = &problem->axis[axis];
    return problem->adaptive ? 1 : min_i64(reach_of(along) + 1 - along->stride, along->in);
}

int64_t pooling_read_length(const pooling_problem *problem, int axis, int64_t written) {
    const window_axis *along = &problem->axis[axis];
    if (pooling_is_backward(problem))
        return min_i64(problem->adaptive ? written * along->out / along->in + 2
                                         : (written - 1 + reach_of(along)) / along->stride + 1,
                       along->out);
    return min_i64(problem->adaptive ? written * along->in / along->out + 2
                                     : (written - 1) * along->stride + reach_of(along) + 1,
                   along->in);
}

int64_t pooling_taps(const pooling_problem *problem, int axis) {
    if (problem->has_mode)
        return problem->axis[axis].kernel;
    const int64_t length = pooling_read_length(problem, axis, 1);
    return problem->adaptive ? length : min_i64(length, problem->axis[axis].kernel);
}

int64_t pooling_terms(const pooling_problem *problem) {
    return count_mul(count_mul(pooling_taps(problem, AXIS_D), pooling_taps(problem, AXIS_H)),
                     pooling_taps(problem, AXIS_W));
}

double pooling_overlap(const pooling_problem *problem) {
    double overlap = 1;
    for (const window_axis *along = problem->axis; along < problem->axis + AXES; along++)
        if (!problem->adaptive)
            overlap *= (double)min_i64(along->kernel, along->in) * (double)along->out /
                       (double)max_i64(along->in, along->out);
    return overlap;
}

pooling_interior pooling_interior_of(const pooling_problem *problem, int axis) {
    const window_axis *along = &problem->axis[axis];
    const int64_t reach = reach_of(along);
    const range whole = steps_inside(-along->pad, along->stride, along->out, along->in - reach);
    if (problem->adaptive || range_size(whole) == 0)
        return (pooling_interior){.period = 1};
    if (!pooling_is_backward(problem))
        return (pooling_interior){whole, 1, along->stride};
    const int64_t first = window_position(along, whole.begin, along->kernel - 1);
    const int64_t end = max_i64(window_position(along, whole.end - 1, 0) + 1, first);
    return (pooling_interior){{first, end}, along->stride, 1};
}

bool pooling_relist(const pooling_tile *tile, int axis, range written) {
    const pooling_interior interior = pooling_interior_of(tile->job->problem, axis);
    int64_t back = 0;
    if (written.begin >= interior.positions.begin && written.end <= interior.positions.end)
        back = (written.begin - interior.positions.begin) / interior.period * interior.period;
    range *const listed = (range *)tile->scratch + axis;
    const range before = *listed, now = {written.begin - back, written.end - back};
    *listed = now;
    return before.begin != now.begin || before.end != now.end;
}

bool pooling_is_flat(const pooling_problem *problem, const image_strides *strides) {
    const image_strides indices = pooling_index_strides(problem);
    for (int axis = AXIS_D; axis < AXIS_W; axis++)
        if (problem->axis[axis].in > 1 &&
            strides->axis[axis] != count_mul(indices.axis[axis], strides->axis[AXIS_W]))
            return false;
    return true;
}

image_box pooling_written_box(const pooling_problem *problem) {
    image_box box = {.items.end = problem->batch, .channels.end = problem->channels};
    for (int axis = 0; axis < AXES; axis++)
        box.axis[axis].end =
            pooling_is_backward(problem) ? problem->axis[axis].in : problem->axis[axis].out;
    return box;
}

int64_t pooling_tile_values(const pooling_problem *problem) {
    const double reads = (double)pooling_terms(problem) / fmax(pooling_overlap(problem), 1);
    return max_i64((int64_t)(POOLING_TILE_VALUES / fmax(reads, 1)), 1);
}
