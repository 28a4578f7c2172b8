#include "kernels/conv/depthwise/stencil.h"

static stencil_axis axis_of(const window_axis *window, bool flipped) {
    /* A stride or dilation that is never taken may be of any size. */
    const int64_t stride = window->out > 1 ? window->stride : 1;
    stencil_axis axis = {.sources = flipped ? window->out : window->in,
                         .results = flipped ? window->in : window->out,
                         .taps = window->kernel,
                         .stride = flipped ? 1 : stride,
                         .phases = flipped ? stride : 1,
                         .dilation = window->kernel > 1 ? window->dilation : 1};
    axis.pad = flipped ? (axis.taps - 1) * axis.dilation - window->pad : window->pad;
    return axis;
}

static bool is_unit(const window_axis *window) {
    return window->in == 1 && window->out == 1 && window->kernel == 1 && window->pad == 0;
}

static tap_strides in_stencil_order(const stencil *form, tap_strides strides) {
    for (int axis = 0; form->flipped && axis < AXES; axis++) {
        strides.first += (form->axis[axis].taps - 1) * strides.axis[axis];
        strides.axis[axis] *= -1;
    }
    return strides;
}

tap_strides table_strides(const stencil *form, int64_t values) {
    tap_strides strides = {.read = values};
    for (int axis = AXES - 1; axis >= 0; axis--) {
        strides.axis[axis] = strides.read;
        strides.read *= form->axis[axis].taps;
    }
    return in_stencil_order(form, strides);
}

static bool filters_are_dense(const stencil *form) {
    const tap_strides dense = table_strides(form, 1);
    for (int axis = 0; axis < AXES; axis++)
        if (form->axis[axis].taps > 1 && form->weight.axis[axis] != dense.axis[axis])
            return false;
    return (form->reads == 1 || form->weight.read == dense.read) &&
           (form->writes == 1 || form->weight_group == form->writes * form->weight_write);
}

stencil stencil_of(const conv_problem *problem) {
    const bool flipped = problem->pass == PASS_INPUT_GRAD;
    const filter_strides *weight = &problem->weight;
    const image_strides *source = flipped ? &problem->output : &problem->input,
                        *result = flipped ? &problem->input : &problem->output;
    stencil form = {.batch = problem->batch,
                    .groups = problem->groups,
                    .reads = flipped ? problem->out_channels : problem->in_channels,
                    .writes = flipped ? problem->in_channels : problem->out_channels,
                    .source = {source->batch, source->channel, {0, 0, 1}},
                    .result = {result->batch, result->channel, {0, 0, 1}},
                    .flipped = flipped,
                    .weight_group = problem->out_channels * weight->out_channel,
                    .weight_write = flipped ? weight->in_channel : weight->out_channel,
                    .weight.read = flipped ? weight->out_channel : weight->in_channel};
    int to = AXES;
    for (int from = AXES - 1; from >= 0; from--) {
        if (is_unit(&problem->axis[from]))
            continue;
        form.axis[--to] = axis_of(&problem->axis[from], flipped);
        form.source.axis[to] = source->axis[from];
        form.result.axis[to] = result->axis[from];
        form.weight.axis[to] = weight->axis[from];
    }
    while (to > 0)
        form.axis[--to] = axis_of(&UNIT_AXIS, false);
    form.weight = in_stencil_order(&form, form.weight);
    form.has_dense_filters = filters_are_dense(&form);
    return form;
}

int64_t sources_under(const stencil_axis *axis, int64_t results) {
    const int64_t span = (results - 1) * axis->stride + (axis->taps - 1) * axis->dilation;
    return min_i64(span / axis->phases + 1, axis->sources);
}

stencil_axis axis_crop(const stencil_axis *axis, range results, range *sources) {
    const int64_t start = results.begin * axis->stride - axis->pad;
    int64_t first = start;
    int64_t last = (results.end - 1) * axis->stride + (axis->taps - 1) * axis->dilation - axis->pad;
    if (axis->phases > 1) {
        first = ceil_div(first, axis->phases);
        last = floor_div(last, axis->phases);
    }
    sources->begin = clamp_i64(first, 0, axis->sources - 1);
    sources->end = clamp_i64(last + 1, sources->begin + 1, axis->sources);
    stencil_axis part = *axis;
    part.sources = range_size(*sources);
    part.results = range_size(results);
    part.pad = sources->begin * axis->phases - start;
    return part;
}

tap_series taps_of(const stencil_axis *axis, int64_t result) {
    const int64_t start = result * axis->stride - axis->pad;
    tap_series taps = {axis->taps, start, axis->dilation, 0, 1, .segments = 1};
    if (axis->phases == 1)
        return taps;
    const int64_t common = greatest_common_divisor(axis->phases, axis->dilation);
    taps.source_step /= common;
    taps.weight_step = axis->phases / common;
    const int64_t tried = min_i64(taps.weight_step, axis->taps);
    taps.weight = axis->dilation == 1 ? min_i64(floor_mod(-start, axis->phases), tried) : 0;
    while (taps.weight < tried && (start + taps.weight * axis->dilation) % axis->phases != 0)
        taps.weight++;
    taps.count = taps.weight < tried ? ceil_div(axis->taps - taps.weight, taps.weight_step) : 0;
    taps.source = (start + taps.weight * axis->dilation) / axis->phases;
    return taps;
}

tap_series most_taps(const stencil_axis *axis) {
    stencil_axis unpadded = *axis;
    unpadded.pad = 0;
    return taps_of(&unpadded, 0);
}

tap_series taps_inside(const stencil_axis *axis, int64_t result, int64_t source_stride,
                       int64_t weight_stride) {
    const tap_series all = taps_of(axis, result);
    const range kept =
        window_inside(all.source, max_i64(all.source_step, 1), all.count, axis->sources);
    if (range_size(kept) == 0)
        return (tap_series){.segments = 1};
    return (tap_series){range_size(kept),
                        (all.source + kept.begin * all.source_step) * source_stride,
                        min_i64(all.source_step, axis->sources) * source_stride,
                        (all.weight + kept.begin * all.weight_step) * weight_stride,
                        min_i64(all.weight_step, axis->taps) * weight_stride,
                        .segments = 1};
}
