#include "kernels/conv/igemm/patch.h"

#include "kernels/gemm/pack.h"

/* A processor follows about this many streams of reads by itself. */
enum { FORESEEN_STREAMS = 32 };

typedef enum { TAPS_SHARE_A_LINE, PHASES_SHARE_A_LINE, LINE_FOR_EACH_TAP } line_rule;

static patch_axis axis_by_rule(const window_axis *window, range pixels, range taps,
                               line_rule rule) {
    const int64_t count = range_size(pixels), kernel = range_size(taps);
    patch_axis axis = {.lines = kernel,
                       .length = count,
                       .start = window_position(window, pixels.begin, taps.begin),
                       .line_step = window->dilation,
                       .step = count > 1 ? window->stride : 1,
                       .pixel_step = 1,
                       .shift = 1};
    if (rule == TAPS_SHARE_A_LINE) {
        axis.lines = axis.step = 1;
        axis.length = (count - 1) * window->stride + (kernel - 1) * window->dilation + 1;
        axis.pixel_step = count > 1 ? window->stride : 1;
        axis.shift = kernel > 1 ? window->dilation : 1;
    } else if (rule == PHASES_SHARE_A_LINE) {
        axis.lines = min_i64(window->stride, kernel);
        axis.length += (kernel - 1) / axis.lines;
        axis.step = window->stride;
    }
    return axis;
}

/* The smallest that keeps the pixels adjacent, if they must be. */
static patch_axis axis_of(const window_axis *window, range pixels, range taps, bool dense,
                          bool may_share) {
    const patch_axis apart = axis_by_rule(window, pixels, taps, LINE_FOR_EACH_TAP);
    const bool by_phases = dense && window->stride > 1;
    if (!may_share || (by_phases && window->dilation > 1))
        return apart;
    const patch_axis shared =
        axis_by_rule(window, pixels, taps, by_phases ? PHASES_SHARE_A_LINE : TAPS_SHARE_A_LINE);
    return shared.lines * shared.length <= apart.lines * apart.length ? shared : apart;
}

static range samples_inside(const patch_axis *axis, int64_t line, int64_t size) {
    return steps_inside(axis->start + line * axis->line_step, axis->step, axis->length, size);
}

static void set_pitches(patch *self) {
    int64_t pitch = self->channels_last ? self->channels : 1;
    for (int dim = DIM_W; dim >= 0; pitch *= self->axis[dim--].length)
        self->axis[dim].pitch = pitch;
    for (int dim = DIM_W; dim >= 0; pitch *= self->axis[dim--].lines)
        self->axis[dim].line_pitch = pitch;
    self->samples = self->channels_last ? pitch / self->channels : pitch;
    /* An odd number of cache lines spreads the channels over the cache's sets. */
    self->channel_pitch =
        self->channels_last ? 1 : (ceil_div(pitch, LINE_VALUES) | 1) * LINE_VALUES;
}

static void use_source(patch *self, const conv_view *phase) {
    self->in_place = true;
    self->channel_pitch = phase->source.channel;
    for (int dim = 0; dim < DIMS; dim++) {
        patch_axis *axis = &self->axis[dim];
        axis->pitch = axis->step * phase->source.dim[dim];
        axis->line_pitch = axis->lines > 1 ? axis->line_step * phase->source.dim[dim] : 0;
    }
}

static bool suits_in_place(const conv_view *phase, const dim_box *pixels, int64_t channels,
                           patch_kind kind) {
    const view_strides *source = &phase->source;
    if (kind == PATCH_FOR_PIXELS)
        return !crowds_cache(source->dim[DIM_W] *
                             min_i64(phase->dim[DIM_W].stride, phase->dim[DIM_W].in));
    const int64_t width = range_size(pixels->dim[DIM_W]);
    const bool whole_vectors = width == dim_box_count(pixels) && width % LANES == 0 &&
                               source->dim[DIM_W] == 1 && phase->dim[DIM_W].stride == 1;
    return (channels <= LANES || !crowds_cache(source->channel)) &&
           (kind == PATCH_FOR_TERMS || whole_vectors);
}

patch patch_lay_out(const conv_view *phase, const dim_box *pixels, const dim_box *taps,
                    int64_t channels, patch_kind kind) {
    const bool dense = kind == PATCH_FOR_VECTORS;
    patch self = {.channels = channels,
                  .channels_last =
                      !dense && phase->source.channel == 1 && phase->source.dim[DIM_W] != 1,
                  .source_channel = phase->source.channel};
    bool outermost = true;
    for (int dim = 0; dim < DIMS; dim++) {
        patch_axis *axis = &self.axis[dim];
        *axis =
            axis_of(&phase->dim[dim], pixels->dim[dim], taps->dim[dim], dense, !dense || outermost);
        outermost &= range_size(pixels->dim[dim]) == 1;
        const int64_t last =
            axis->start + (axis->lines - 1) * axis->line_step + (axis->length - 1) * axis->step;
        self.padded |= axis->start < 0 || last >= phase->dim[dim].in;
    }
    self.source_step =
        min_i64(self.axis[DIM_W].step, phase->dim[DIM_W].in) * phase->source.dim[DIM_W];
    set_pitches(&self);
    if (!self.padded && suits_in_place(phase, pixels, channels, kind))
        use_source(&self, phase);
    return self;
}

static void add_run(patch *self, patch_run run) {
    patch_run *last = &self->runs[max_i64(self->run_count - 1, 0)];
    if (self->run_count > 0 && run.to == last->to + last->count * self->axis[DIM_W].pitch &&
        run.from == last->from + last->count * self->source_step)
        last->count += run.count;
    else
        self->runs[self->run_count++] = run;
}

static void list_runs(patch *self, const conv_view *phase, const int64_t line[DIMS]) {
    dim_box inside;
    int64_t pitch[DIMS], step[DIMS];
    patch_run first = {0};
    for (int dim = 0; dim < DIMS; dim++) {
        const patch_axis *axis = &self->axis[dim];
        const range samples = inside.dim[dim] = samples_inside(axis, line[dim], phase->dim[dim].in);
        if (range_size(samples) == 0)
            return;
        pitch[dim] = axis->pitch;
        step[dim] = range_size(samples) > 1 ? axis->step * phase->source.dim[dim] : 0;
        first.to += line[dim] * axis->line_pitch + samples.begin * axis->pitch;
        first.from += (axis->start + line[dim] * axis->line_step + samples.begin * axis->step) *
                      phase->source.dim[dim];
    }
    for (int64_t n = 0; n < range_size(inside.dim[DIM_N]); n++)
        for (int64_t d = 0; d < range_size(inside.dim[DIM_D]); d++)
            for (int64_t h = 0; h < range_size(inside.dim[DIM_H]); h++)
                add_run(self, (patch_run){
                                  first.to + n * pitch[DIM_N] + d * pitch[DIM_D] + h * pitch[DIM_H],
                                  first.from + n * step[DIM_N] + d * step[DIM_D] + h * step[DIM_H],
                                  range_size(inside.dim[DIM_W])});
}

void patch_prepare(patch *self, const conv_view *phase, patch_run *runs, real *values) {
    self->runs = runs;
    self->run_count = self->span = 0;
    if (self->in_place) {
        runs[0] = (patch_run){0};
        for (int dim = 0; dim < DIMS; dim++) {
            const patch_axis *axis = &self->axis[dim];
            runs[0].from += axis->start * phase->source.dim[dim];
            self->span += (axis->lines - 1) * axis->line_pitch + (axis->length - 1) * axis->pitch;
        }
        return;
    }
    int64_t line[DIMS] = {0};
    for (line[DIM_D] = 0; line[DIM_D] < self->axis[DIM_D].lines; line[DIM_D]++)
        for (line[DIM_H] = 0; line[DIM_H] < self->axis[DIM_H].lines; line[DIM_H]++)
            for (line[DIM_W] = 0; line[DIM_W] < self->axis[DIM_W].lines; line[DIM_W]++)
                list_runs(self, phase, line);
    if (self->run_count > 0) {
        const patch_run *last = &runs[self->run_count - 1];
        self->span = last->from + (last->count - 1) * self->source_step - runs[0].from;
    }
    const int64_t each = self->channels_last ? self->samples : self->channel_pitch;
    if (self->padded)
        memset(values, 0, (size_t)(each * self->channels) * sizeof(real));
}

const real *patch_fill(const patch *self, const real *source, int64_t channels, real *values) {
    if (self->in_place)
        return source + self->runs[0].from;
    const copy_dim across = {channels, self->channel_pitch, self->source_channel};
    for (const patch_run *run = self->runs; run < self->runs + self->run_count; run++) {
        const copy_dim along = {run->count, self->axis[DIM_W].pitch, self->source_step};
        if (self->channels_last)
            copy_matrix(values + run->to, source + run->from, along, across);
        else
            copy_matrix(values + run->to, source + run->from, across, along);
    }
    return values;
}

prefetcher patch_prefetcher(const patch *self, const real *source, int64_t channels,
                            int64_t bursts) {
    const int64_t size = sizeof(real);
    if (self->source_channel == 1 || channels <= FORESEEN_STREAMS || self->span <= 0 ||
        self->span > 2 * self->samples)
        return (prefetcher){0};
    return prefetcher_over(bytes_after(source, self->runs[0].from * size), channels,
                           self->span * size, self->source_channel * size, bursts);
}

void patch_pixel_offsets(const patch *self, const dim_box *pixels, int64_t *offsets) {
    int64_t steps[DIMS];
    for (int dim = 0; dim < DIMS; dim++)
        steps[dim] = self->axis[dim].pixel_step * self->axis[dim].pitch;
    dim_box_offsets(pixels, steps, offsets);
}

/* Each axis in turn repeats the offsets so far, once for each of its further taps. */
void patch_tap_offsets(const patch *self, const dim_box *taps, int64_t *offsets) {
    int64_t count = 1;
    offsets[0] = 0;
    for (int dim = DIM_W; dim >= DIM_D; count *= range_size(taps->dim[dim--])) {
        const patch_axis *axis = &self->axis[dim];
        for (int64_t tap = 1; tap < range_size(taps->dim[dim]); tap++) {
            const int64_t offset = tap % axis->lines * axis->line_pitch +
                                   tap / axis->lines * axis->shift * axis->pitch;
            for (int64_t i = 0; i < count; i++)
                offsets[tap * count + i] = offsets[i] + offset;
        }
    }
}

void patch_count(work_count *work, const patch *self, double channels) {
    const copy_dim across = {self->channels, 1, self->source_channel};
    const copy_dim along = {self->axis[DIM_W].length, 1, self->source_step};
    if (self->in_place)
        return;
    copy_count(work, channels * (double)self->samples, self->channels_last ? along : across,
               self->channels_last ? across : along);
    work->amount[WORK_PATCH_ROW] +=
        channels / (double)self->channels * (double)self->samples / (double)along.count;
}
