#include "kernels/conv/igemm/view.h"

#include "kernels/tiling.h"

/* The phases of a row fall into runs with the same taps and pixels, and there are this many. */
enum { PHASE_RUNS = 4 };

static view_strides image_view(const image_strides *strides, int64_t channels) {
    return (view_strides){.group = channels * strides->channel,
                          .channel = strides->channel,
                          .column = strides->channel,
                          .dim = {strides->batch, strides->axis[AXIS_D], strides->axis[AXIS_H],
                                  strides->axis[AXIS_W]}};
}

static bool is_pointwise(const window_axis *axis) {
    return axis->kernel == 1 && axis->stride == 1 && axis->pad == 0 && axis->in == axis->out;
}

static void merge_pointwise(conv_view *view) {
    window_axis *row = &view->dim[DIM_W];
    int64_t *source = view->source.dim, *target = view->target.dim;
    for (int dim = DIM_H; dim >= DIM_N && is_pointwise(row) && is_pointwise(&view->dim[dim]);
         dim--) {
        const int64_t count = view->dim[dim].in;
        if (count > 1 &&
            (source[dim] != row->in * source[DIM_W] || target[dim] != row->in * target[DIM_W]))
            return;
        row->in = row->out = row->in * count;
        view->dim[dim] = UNIT_AXIS;
    }
}

conv_view view_of(const conv_problem *problem) {
    const bool transposed = problem->pass == PASS_INPUT_GRAD;
    const view_strides input = image_view(&problem->input, problem->in_channels);
    const view_strides output = image_view(&problem->output, problem->out_channels);
    const filter_strides *weight = &problem->weight;
    conv_view view = {.transposed = transposed,
                      .groups = problem->groups,
                      .channels = transposed ? problem->out_channels : problem->in_channels,
                      .columns = transposed ? problem->in_channels : problem->out_channels,
                      .dim = {UNIT_AXIS},
                      .source = transposed ? output : input,
                      .target = transposed ? input : output,
                      .filter = {.group = problem->out_channels * weight->out_channel,
                                 .channel = transposed ? weight->out_channel : weight->in_channel,
                                 .column = transposed ? weight->in_channel : weight->out_channel},
                      .phases = 1};
    view.dim[DIM_N].in = view.dim[DIM_N].out = problem->batch;
    for (int axis = 0; axis < AXES; axis++) {
        window_axis *window = &view.dim[DIM_D + axis];
        *window = problem->axis[axis];
        window->dilation = window->kernel > 1 ? window->dilation : 1;
        window->stride = window->out > 1                       ? window->stride
                         : transposed && window->dilation == 1 ? window->kernel
                                                               : 1;
        view.filter.dim[DIM_D + axis] = weight->axis[axis];
    }
    merge_pointwise(&view);
    return view;
}

static int64_t phases_along(const conv_view *view, int dim) {
    if (!view->transposed)
        return 1;
    return dim == DIM_W && view->joins_phases ? PHASE_RUNS
                                              : min_i64(view->dim[dim].stride, view->dim[dim].in);
}

int64_t view_phase_count(const conv_view *view) {
    return phases_along(view, DIM_D) * phases_along(view, DIM_H) * phases_along(view, DIM_W);
}

/* A run ends where the first tap wraps round, where a tap is lost, and where a pixel is. */
static range phase_run(const window_axis *axis, int64_t index) {
    const int64_t all = min_i64(axis->stride, axis->in);
    const int64_t ends[] = {floor_mod(-axis->pad, axis->stride),
                            floor_mod(axis->kernel - axis->pad, axis->stride),
                            axis->in % axis->stride};
    range run = {0, 0};
    for (; index >= 0; index--) {
        run = (range){run.end, all};
        for (size_t i = 0; i < COUNT_OF(ends); i++)
            run.end = ends[i] > run.begin ? min_i64(run.end, ends[i]) : run.end;
    }
    return run;
}

/* The first tap that target pixel `first` meets, or `kernel` if there is none. */
static int64_t first_tap(const window_axis *axis, int64_t first, int64_t tap_step) {
    if (axis->dilation == 1)
        return min_i64(floor_mod(first + axis->pad, axis->stride), axis->kernel);
    for (int64_t tap = 0; tap < min_i64(tap_step, axis->kernel); tap++)
        if ((first + axis->pad - tap * axis->dilation) % axis->stride == 0)
            return tap;
    return axis->kernel;
}

/* Its last tap meets the earliest source pixel, so the taps are taken backwards. */
static void take_phase(conv_view *view, int dim, int64_t first) {
    const window_axis whole = view->dim[dim];
    const int64_t common = greatest_common_divisor(whole.stride, whole.dilation),
                  tap_step = whole.stride / common;
    const int64_t tap = first_tap(&whole, first, tap_step),
                  taps = ceil_div(whole.kernel - tap, tap_step);
    const int64_t last_tap = taps > 0 ? tap + (taps - 1) * tap_step : 0;
    const int64_t pixels = ceil_div(whole.in - first, whole.stride);
    view->dim[dim] =
        (window_axis){.in = whole.out,
                      .out = pixels,
                      .kernel = taps,
                      .stride = 1,
                      .dilation = taps > 1 ? whole.dilation / common : 1,
                      .pad = (last_tap * whole.dilation - first - whole.pad) / whole.stride};
    view->filter.start += last_tap * view->filter.dim[dim];
    view->filter.dim[dim] *= taps > 1 ? -tap_step : 1;
    view->target.start += first * view->target.dim[dim];
    view->target.dim[dim] *= pixels > 1 ? whole.stride : 1;
}

conv_view view_phase(const conv_view *view, int64_t phase) {
    conv_view part = *view;
    part.transposed = false;
    part.filter_phase = view->filter.dim[DIM_W];
    part.target_phase = view->target.dim[DIM_W];
    for (int dim = DIM_W; dim >= DIM_D && view->transposed; phase /= phases_along(view, dim--)) {
        const int64_t index = phase % phases_along(view, dim);
        const range run = dim == DIM_W && view->joins_phases ? phase_run(&view->dim[dim], index)
                                                             : (range){index, index + 1};
        take_phase(&part, dim, run.begin);
        part.phases *= range_size(run);
        part.dim[dim].out *= range_size(run) > 0;
    }
    return part;
}

conv_view view_largest_phase(const conv_view *view) {
    conv_view part = *view;
    part.transposed = false;
    for (int dim = DIM_D; dim < DIMS && view->transposed; dim++) {
        window_axis *axis = &part.dim[dim];
        const int64_t tap_step =
            axis->stride / greatest_common_divisor(axis->stride, axis->dilation);
        axis->kernel = ceil_div(axis->kernel, tap_step) * tap_step - tap_step + 1;
        axis->pad -=
            floor_mod(axis->pad, axis->stride); /* So that the first phase has the first tap. */
        take_phase(&part, dim, 0);
    }
    if (view->joins_phases)
        part.phases = min_i64(view->dim[DIM_W].stride, view->dim[DIM_W].in);
    return part;
}

void dim_box_offsets(const dim_box *box, const int64_t strides[DIMS], int64_t *offsets) {
    const int64_t width = range_size(box->dim[DIM_W]), step = strides[DIM_W];
    for (int64_t n = 0; n < range_size(box->dim[DIM_N]); n++) {
        for (int64_t d = 0; d < range_size(box->dim[DIM_D]); d++) {
            for (int64_t h = 0; h < range_size(box->dim[DIM_H]); h++, offsets += width) {
                int64_t offset = n * strides[DIM_N] + d * strides[DIM_D] + h * strides[DIM_H];
                for (int64_t w = 0; w < width; w++, offset += step)
                    offsets[w] = offset;
            }
        }
    }
}

dim_box view_pixels(const conv_view *phase) {
    dim_box box;
    for (int dim = 0; dim < DIMS; dim++)
        box.dim[dim] = (range){0, phase->dim[dim].out};
    return box;
}

dim_box view_taps(const conv_view *phase) {
    dim_box box;
    for (int dim = 0; dim < DIMS; dim++)
        box.dim[dim] = (range){0, phase->dim[dim].kernel};
    return box;
}

static range live_taps(const window_axis *axis, range pixels) {
    const int64_t reach = (range_size(pixels) - 1) * axis->stride;
    return steps_inside(window_position(axis, pixels.end - 1, 0), axis->dilation, axis->kernel,
                        axis->in + reach);
}

dim_box view_live_taps(const conv_view *phase, const dim_box *pixels) {
    dim_box taps;
    for (int dim = 0; dim < DIMS; dim++)
        taps.dim[dim] = live_taps(&phase->dim[dim], pixels->dim[dim]);
    return taps;
}

box_grid box_grid_of(const dim_box *whole, int64_t most, int64_t longest, int64_t unit) {
    box_grid grid = {.whole = *whole, .count = 1};
    for (int dim = DIM_W; dim >= 0; dim--) {
        const int64_t total = max_i64(range_size(whole->dim[dim]), 1);
        const int64_t side = dim == DIM_N ? most : min_i64(most, longest);
        grid.size[dim] = equal_units(total, side, dim == DIM_W && side >= unit ? unit : 1);
        grid.along[dim] = ceil_div(total, grid.size[dim]);
        grid.count = count_mul(grid.count, grid.along[dim]);
        most = grid.along[dim] > 1 && longest >= most ? 1 : most / grid.size[dim];
    }
    return grid;
}

dim_box box_grid_piece(const box_grid *grid, int64_t index) {
    dim_box piece;
    for (int dim = DIM_W; dim >= 0; dim--) {
        const int64_t begin =
            grid->whole.dim[dim].begin + index % grid->along[dim] * grid->size[dim];
        piece.dim[dim] = (range){begin, min_i64(begin + grid->size[dim], grid->whole.dim[dim].end)};
        index /= grid->along[dim];
    }
    return piece;
}

double view_live_share(const conv_view *phase, const box_grid *pixels) {
    enum { SAMPLES = 16 };
    double share = 1;
    for (int dim = DIM_D; dim < DIMS; dim++) {
        const window_axis *axis = &phase->dim[dim];
        const int64_t samples = axis->kernel > 1 ? min_i64(pixels->along[dim], SAMPLES) : 0;
        double taps = 0;
        for (int64_t i = 0; i < samples; i++) {
            const int64_t piece = (2 * i + 1) * pixels->along[dim] / (2 * samples);
            taps += (double)range_size(
                live_taps(axis, range_piece(piece, pixels->size[dim], axis->out)));
        }
        share *= samples > 0 ? taps / (double)samples / (double)axis->kernel : 1;
    }
    return share;
}

bool view_is_mostly_padding(const conv_view *phase) {
    const dim_box pixels = view_pixels(phase);
    const box_grid points = box_grid_of(&pixels, 1, 1, 1);
    return view_live_share(phase, &points) < 0.7;
}
