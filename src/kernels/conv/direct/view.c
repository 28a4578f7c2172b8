#include "kernels/conv/direct/view.h"

static image_view image_view_of(const image_strides *strides) {
    return (image_view){.channel = strides->channel,
                        .dim = {strides->batch, strides->axis[AXIS_D], strides->axis[AXIS_H],
                                strides->axis[AXIS_W]}};
}

/* A stride with one output and a dilation with one tap can be any size, and so could overflow. */
static window_axis tamed(window_axis axis) {
    axis.stride = min_i64(axis.stride, 4 * MAX_POSITION);
    if (axis.kernel == 1)
        axis.dilation = 1;
    return axis;
}

static bool is_pointwise(const window_axis *axis) {
    return axis->kernel == 1 && axis->stride == 1 && axis->pad == 0 && axis->in == axis->out;
}

static void merge_pointwise_dims(conv_view *view) {
    int inner = DIM_W;
    for (int outer = DIM_H; outer >= 0; outer--) {
        window_axis *from = &view->dim[outer], *into = &view->dim[inner];
        if (is_pointwise(from) && from->in == 1)
            continue;
        if (is_pointwise(from) && is_pointwise(into) &&
            view->source.dim[outer] == view->source.dim[inner] * into->in &&
            view->target.dim[outer] == view->target.dim[inner] * into->in) {
            into->in = into->out = into->in * from->in;
            *from = UNIT_AXIS;
        } else {
            inner = outer;
        }
    }
}

conv_view view_of(const conv_problem *problem, bool adjoint) {
    const filter_strides *weight = &problem->weight;
    conv_view view = {.adjoint = adjoint,
                      .groups = problem->groups,
                      .channels = adjoint ? problem->out_channels : problem->in_channels,
                      .columns = adjoint ? problem->in_channels : problem->out_channels,
                      .joined = 1,
                      .dim = {UNIT_AXIS},
                      .folded = UNIT_AXIS,
                      .stacked = {{.count = 1}, {.count = 1}, {.count = 1}},
                      .source = image_view_of(adjoint ? &problem->output : &problem->input),
                      .target = image_view_of(adjoint ? &problem->input : &problem->output),
                      .filter = {.group = problem->out_channels * weight->out_channel,
                                 .channel = adjoint ? weight->out_channel : weight->in_channel,
                                 .column = adjoint ? weight->in_channel : weight->out_channel}};
    view.dim[DIM_BATCH].in = view.dim[DIM_BATCH].out = problem->batch;
    for (int axis = 0; axis < AXES; axis++) {
        view.dim[DIM_D + axis] = tamed(problem->axis[axis]);
        view.filter.dim[DIM_D + axis] = weight->axis[axis];
    }
    merge_pointwise_dims(&view);
    return view;
}

conv_view view_of_image_pass(const conv_problem *problem) {
    conv_view view = view_of(problem, problem->pass == PASS_INPUT_GRAD);
    /* With one source pixel any stride will do. This one gives each tap a phase of its own, so that
     * no target pixel is multiplied by the taps that miss it. */
    for (int dim = DIM_D; view.adjoint && dim < DIMS; dim++) {
        window_axis *axis = &view.dim[dim];
        if (axis->out == 1 && axis->dilation == 1)
            axis->stride = axis->kernel;
    }
    return view;
}

bool view_is_pointwise(const conv_view *view) {
    for (int dim = DIM_D; dim < DIMS; dim++)
        if (!is_pointwise(&view->dim[dim]) || (dim != DIM_W && view->dim[dim].in > 1))
            return false;
    return true;
}

conv_view view_joined(const conv_view *view, int64_t count) {
    conv_view joined = *view;
    joined.joined = count;
    joined.groups /= count;
    joined.columns *= count;
    joined.filter.joined_group = view->filter.group;
    joined.filter.group *= count;
    return joined;
}

int64_t view_filter_column(const conv_view *view, int64_t column) {
    const filter_view *filter = &view->filter;
    int64_t taps = view->folded.kernel, in_group = view->columns / view->joined;
    if (taps > 1)
        return column / taps * filter->column + column % taps * filter->dim[DIM_W];
    return column / in_group * filter->joined_group + column % in_group * filter->column;
}

conv_view view_folded(const conv_view *view) {
    conv_view folded = *view;
    folded.folded = view->dim[DIM_W];
    folded.folded_stride = view->target.dim[DIM_W];
    folded.dim[DIM_W] = UNIT_AXIS;
    folded.dim[DIM_W].in = folded.dim[DIM_W].out = view->dim[DIM_W].out;
    folded.target.dim[DIM_W] = 0;
    return folded;
}

static bool covers_exactly(const window_axis *axis) {
    return axis->kernel == axis->stride && axis->dilation == 1 && axis->pad == 0 &&
           axis->in == axis->out * axis->stride;
}

conv_view view_stacked(const conv_view *folded) {
    conv_view view = *folded;
    int64_t taps = view.folded.kernel;
    if (view.groups > 1 || (taps > 1 && view.filter.dim[DIM_W] != 1))
        return *folded;
    for (int dim = DIM_H; dim > DIM_BATCH; dim--) {
        window_axis *axis = &view.dim[dim];
        if (!covers_exactly(axis) || (axis->kernel > 1 && view.filter.dim[dim] != taps))
            return *folded;
        view.stacked[dim].count = axis->kernel;
        view.stacked[dim].stride = view.target.dim[dim];
        view.target.dim[dim] *= axis->kernel;
        view.columns *= axis->kernel;
        taps *= axis->kernel;
        axis->in = axis->out;
        axis->kernel = axis->stride = 1;
    }
    view.filter.column = view.folded.kernel;
    return folded->filter.column == taps ? view : *folded;
}

target_row view_target_row(const conv_view *view, int64_t column) {
    int64_t offset = 0;
    for (int dim = DIM_H; dim > DIM_BATCH; dim--) {
        offset += column % view->stacked[dim].count * view->stacked[dim].stride;
        column /= view->stacked[dim].count;
    }
    return (target_row){column, offset + column * view->target.channel};
}

/* Taps this far apart are in the same phase. */
static int64_t tap_period(const window_axis *axis) {
    return axis->stride / greatest_common_divisor(axis->stride, axis->dilation);
}

static int64_t axis_phases(const window_axis *axis) {
    return min_i64(axis->kernel, tap_period(axis));
}

int64_t view_phases(const conv_view *view) {
    int64_t phases = 1;
    for (int dim = 0; view->adjoint && dim < DIMS; dim++)
        phases *= axis_phases(&view->dim[dim]);
    return phases;
}

/* Narrows one axis of an adjoint view to the phase of `first_tap`. The taps are reversed, so that
 * they meet the source in rising order. */
static void take_phase(conv_view *view, int dim, int64_t first_tap) {
    window_axis axis = view->dim[dim];
    int64_t period = tap_period(&axis);
    int64_t taps = ceil_div(axis.kernel - first_tap, period);
    int64_t last_tap = first_tap + (taps - 1) * period;
    int64_t reach = window_position(&axis, 0, last_tap);
    int64_t first_pixel = min_i64(floor_mod(reach, axis.stride), axis.in);

    view->dim[dim] = (window_axis){.in = axis.out,
                                   .out = ceil_div(axis.in - first_pixel, axis.stride),
                                   .kernel = taps,
                                   .stride = 1,
                                   .dilation = axis.dilation / (axis.stride / period),
                                   .pad = floor_div(reach, axis.stride)};
    view->target.start += first_pixel * view->target.dim[dim];
    view->target.dim[dim] *= min_i64(axis.stride, axis.in);
    view->filter.start += last_tap * view->filter.dim[dim];
    view->filter.dim[dim] *= -min_i64(period, axis.kernel);
}

conv_view view_slice(const conv_view *view, int64_t slice) {
    conv_view phase = *view;
    int64_t inner_taps = 1;
    for (int dim = DIM_W; view->adjoint && dim > DIM_BATCH; dim--) {
        int64_t kernel = view->dim[dim].kernel, phases = axis_phases(&view->dim[dim]);
        int64_t first_tap = slice % phases;
        int64_t earlier = first_tap * (kernel / phases) + min_i64(first_tap, kernel % phases);
        take_phase(&phase, dim, first_tap);
        phase.taps_before = earlier * inner_taps + phase.dim[dim].kernel * phase.taps_before;
        inner_taps *= kernel;
        slice /= phases;
    }
    phase.adjoint = false;
    phase.groups = 1;
    phase.source.start += slice * view->joined * view->channels * view->source.channel;
    phase.target.start += slice * view->columns * view->target.channel;
    phase.filter.start += slice * view->filter.group;
    return phase;
}

conv_view view_largest_phase(const conv_view *view) {
    conv_view phase = view_slice(view, 0);
    for (int dim = 0; view->adjoint && dim < DIMS; dim++)
        phase.dim[dim].out = ceil_div(view->dim[dim].in, view->dim[dim].stride);
    return phase;
}

bool view_has_gaps(const conv_view *view) {
    for (int dim = 0; view->adjoint && dim < DIMS; dim++)
        if (axis_phases(&view->dim[dim]) < view->dim[dim].stride)
            return true;
    return false;
}

static bool axis_has_padding(const window_axis *axis, bool adjoint) {
    int64_t reach = (axis->kernel - 1) * axis->dilation;
    if (adjoint) /* Seen from the input, the outputs before the first and after the last. */
        return reach - axis->pad >= axis->stride || axis->in + axis->pad > axis->out * axis->stride;
    return axis->pad > 0 || window_position(axis, axis->out - 1, axis->kernel - 1) >= axis->in;
}

bool view_has_padding(const conv_view *view) {
    for (int dim = 0; dim < DIMS; dim++)
        if (axis_has_padding(&view->dim[dim], view->adjoint))
            return true;
    return false;
}

void view_pixels(const conv_view *phase, int64_t size[DIMS]) {
    for (int dim = 0; dim < DIMS; dim++)
        size[dim] = phase->dim[dim].out;
}

int64_t view_pixel_count(const conv_view *phase) {
    int64_t size[DIMS];
    view_pixels(phase, size);
    return dims_volume(size);
}

void view_taps(const conv_view *view, int64_t size[DIMS]) {
    for (int dim = 0; dim < DIMS; dim++)
        size[dim] = view->dim[dim].kernel;
}

int64_t view_tap_count(const conv_view *view) {
    int64_t size[DIMS];
    view_taps(view, size);
    return dims_volume(size);
}
