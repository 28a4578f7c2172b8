#include "kernels/conv/depthwise/stencil.h"

#include <math.h>

/* A job is cut into about this many tiles, within these bounds on a tile's cycles. */
enum { WANTED_TILES = 48, MIN_TILE_CYCLES = 25000, MAX_TILE_CYCLES = 1000000 };
/* A channels-last tile starts with several rows that nothing prefetched, and with tables for many
 * channels. So it is made this long, while that leaves this many tiles. */
enum { LONG_TILE_CYCLES = 400000, FEWEST_LONG_TILES = 16 };
/* Of those that prefetching leaves exposed. */
#define CYCLES_FOR_A_BYTE 0.04

static stencil_axis stencil_axis_of(const window_axis *window, bool flipped) {
    /* A stride or dilation that is never taken may be of any size. */
    int64_t stride = window->out > 1 ? window->stride : 1;
    stencil_axis axis = {.sources = flipped ? window->out : window->in,
                         .results = flipped ? window->in : window->out,
                         .taps = window->kernel,
                         .step = flipped ? 1 : stride,
                         .spread = flipped ? stride : 1,
                         .dilation = window->kernel > 1 ? window->dilation : 1};
    axis.pad = flipped ? (axis.taps - 1) * axis.dilation - window->pad : window->pad;
    return axis;
}

stencil stencil_of(const conv_problem *problem, lane_use lanes) {
    bool flipped = problem->pass == PASS_INPUT_GRAD;
    const filter_strides *weight = &problem->weight;
    stencil form = {.lanes = lanes,
                    .batch = problem->batch,
                    .groups = problem->groups,
                    .reads = flipped ? problem->out_channels : problem->in_channels,
                    .writes = flipped ? problem->in_channels : problem->out_channels,
                    .interleaved = 1,
                    .phases = 1,
                    .source = flipped ? problem->output : problem->input,
                    .result = flipped ? problem->input : problem->output,
                    .flipped = flipped,
                    .weight_group = problem->out_channels * weight->out_channel,
                    .weight_read = flipped ? weight->out_channel : weight->in_channel,
                    .weight_write = flipped ? weight->in_channel : weight->out_channel};
    for (int axis = 0; axis < AXES; axis++) {
        form.axis[axis] = stencil_axis_of(&problem->axis[axis], flipped);
        form.phases = count_mul(form.phases, form.axis[axis].spread);
        form.weight_axis[axis] = weight->axis[axis];
    }
    form.terms = form.reads * conv_taps(problem);
    form.units =
        lanes == LANES_ARE_CHANNELS ? ceil_div(result_channels(&form), LANES) : form.groups;
    form.filters = lanes == LANES_ARE_CHANNELS ? 1 : form.writes;
    return form;
}

double stencil_tile_cycles(const stencil *form, double job_cycles) {
    double cycles = job_cycles / WANTED_TILES;
    if (form->lanes == LANES_ARE_CHANNELS && form->source.channel == 1)
        cycles = fmax(cycles, fmin(job_cycles / FEWEST_LONG_TILES, LONG_TILE_CYCLES));
    return fmin(fmax(cycles, MIN_TILE_CYCLES), MAX_TILE_CYCLES);
}

double stencil_cycles(const stencil *form, double in_cache) {
    double sources = (double)form->reads, results = (double)form->writes;
    for (int axis = 0; axis < AXES; axis++) {
        sources *= (double)form->axis[axis].sources;
        results *= (double)form->axis[axis].results;
    }
    double images = (double)form->batch * (double)form->groups / (double)form->interleaved;
    /* Each further channel of a group is another stream, in shorter runs. */
    double streams = (double)min_i64(max_i64(form->reads, form->writes) - 1, 64);
    return in_cache * (1 + streams / 50) +
           images * (sources + results) * sizeof(real) * CYCLES_FOR_A_BYTE;
}

double stencil_plain_gradient(const stencil *form, const real *source, const real *result,
                              image_box box, int64_t term) {
    int64_t item = box.items.begin, channel = box.channels.begin, shift[AXES], read = term;
    for (int i = AXES - 1; i >= 0; i--) {
        const stencil_axis *axis = &form->axis[i];
        shift[i] = read % axis->taps * axis->dilation - axis->pad;
        read /= axis->taps;
        range met = steps_inside(shift[i], axis->step, box.axis[i].end, axis->sources);
        box.axis[i] = (range){max_i64(met.begin, box.axis[i].begin), met.end};
    }
    read += channel / form->writes * form->reads;
    if (form->lanes == LANES_ARE_INTERLEAVED) {
        box.axis[AXIS_W].begin += floor_mod(channel - box.axis[AXIS_W].begin, form->interleaved);
        read = channel = 0;
    }
    double sum = 0;
    for (int64_t d = box.axis[AXIS_D].begin; d < box.axis[AXIS_D].end; d++)
        for (int64_t h = box.axis[AXIS_H].begin; h < box.axis[AXIS_H].end; h++)
            for (int64_t w = box.axis[AXIS_W].begin; w < box.axis[AXIS_W].end;
                 w += form->interleaved)
                sum += (double)result[image_offset(&form->result, item, channel, d, h, w)] *
                       source[image_offset(&form->source, item, read,
                                           d * form->axis[AXIS_D].step + shift[AXIS_D],
                                           h * form->axis[AXIS_H].step + shift[AXIS_H],
                                           w * form->axis[AXIS_W].step + shift[AXIS_W])];
    return sum;
}
