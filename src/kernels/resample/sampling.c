#include "kernels/resample/sampling.h"

#include <math.h>

#include "kernels/kernel_set.h"
#include "kernels/resample/filter.h"
#include "kernels/resample/kernel.h"
#include "kernels/tensor/box.h"
#include "kernels/tensor/row.h"

#define CUBIC_A (-0.75)

enum { MOST_AXIS_TAPS = 4, MOST_TAPS = MOST_AXIS_TAPS * MOST_AXIS_TAPS * MOST_AXIS_TAPS };
/* What finding a point's taps costs, in values read. */
enum { COST_OF_A_POINT = 64 };

/* Those that meet the image. A slope is a weight's derivative by the position. */
typedef struct {
    int count;
    int64_t index[MOST_AXIS_TAPS];
    double weight[MOST_AXIS_TAPS], slope[MOST_AXIS_TAPS];
} axis_taps;

/* Brings a position into the image, and multiplies `slope` by the derivative of that. */
static double pad_position(const sampler *self, double position, int64_t size, double *slope) {
    const double last = (double)(size - 1);
    if (self->padding == OUTSIDE_ZEROS)
        return position;
    if (self->padding == OUTSIDE_REFLECTION && !(position >= 0 && position <= last)) {
        const double edge = self->aligns_corners ? 0 : -0.5, width = last - 2 * edge;
        const double phase = fmod(fabs(position - edge), 2 * width);
        *slope *= (position < edge) == (phase >= width) ? 1 : -1;
        position = edge + (phase < width ? phase : 2 * width - phase);
    }
    if (position > 0 && position < last)
        return position;
    *slope = 0;
    return position > 0 ? last : 0;
}

static void add_tap(axis_taps *taps, double index, int64_t size, double weight, double slope) {
    if (!(index >= 0 && index < (double)size))
        return;
    taps->index[taps->count] = (int64_t)index;
    taps->weight[taps->count] = weight;
    taps->slope[taps->count++] = slope;
}

static void find_axis_taps(const sampler *self, double position, int64_t size, axis_taps *taps) {
    double slope = 1;
    taps->count = 0;
    if (self->filter != SAMPLE_CUBIC)
        position = pad_position(self, position, size, &slope);
    const double before = floor(position), fraction = position - before;
    if (self->filter == SAMPLE_NEAREST) {
        add_tap(taps, nearbyint(position), size, 1, 0);
    } else if (!isfinite(position)) {
        add_tap(taps, 0, size, NAN, NAN);
    } else if (self->filter == SAMPLE_LINEAR) {
        add_tap(taps, before, size, 1 - fraction, -slope);
        add_tap(taps, before + 1, size, fraction, slope);
    } else {
        for (int tap = -1; tap < MOST_AXIS_TAPS - 1; tap++)
            add_tap(taps, pad_position(self, before + tap, size, &slope), size,
                    cubic_weight(fraction - tap, CUBIC_A), cubic_slope(fraction - tap, CUBIC_A));
    }
}

static void find_taps(const sampler *self, const sample_point *point, axis_taps taps[AXES]) {
    for (int axis = 0; axis < AXES; axis++) {
        if (axis >= AXES - self->axes) {
            find_axis_taps(self, point->position[axis], self->size[axis], &taps[axis]);
        } else {
            taps[axis].count = 0;
            add_tap(&taps[axis], 0, 1, 1, 0);
        }
    }
}

/* One for each choice of a tap on every axis. Gives their count. */
static int list_taps(const sampler *self, const image_strides *strides, int64_t channel,
                     int64_t point, sample_tap *list) {
    const sample_point found = self->locate(self, channel, point);
    axis_taps taps[AXES];
    find_taps(self, &found, taps);
    const axis_taps *d = &taps[AXIS_D], *h = &taps[AXIS_H], *w = &taps[AXIS_W];
    int count = 0;
    for (int i = 0; i < d->count; i++)
        for (int j = 0; j < h->count; j++)
            for (int k = 0; k < w->count; k++)
                list[count++] = (sample_tap){
                    image_offset(strides, 0, channel, d->index[i], h->index[j], w->index[k]),
                    found.factor * d->weight[i] * h->weight[j] * w->weight[k]};
    return count;
}

static row samples_of(const sampler *self, int64_t channel, int64_t point) {
    return (row){self->samples, self->dtype,
                 self->run_offset(self, channel) + point * self->point_stride,
                 self->channel_stride};
}

static int64_t taps_of_a_point(const sampler *self) {
    int64_t taps = 1;
    for (int axis = 0; axis < self->axes; axis++)
        taps *= sample_filter_taps(self->filter);
    return taps;
}

/* A batch of points goes through one plane before the next, whose lines it would else evict. */
static void gather_batch(const sampler *self, int64_t channel, range points) {
    sample_tap taps[MOST_BATCH_TAPS];
    int ends[MOST_BATCH_TAPS] = {0}, count = 0;
    for (int64_t point = points.begin; point < points.end; point++)
        ends[point - points.begin] = count +=
            list_taps(self, &self->strides, channel, point, taps + count);
    const row first = samples_of(self, channel, points.begin);
    const sample_batch batch = {self->image,
                                element_at(self->samples, self->dtype, first.start),
                                taps,
                                ends,
                                range_size(points),
                                self->run_channels,
                                self->strides.channel,
                                self->point_stride,
                                self->channel_stride};
    if (!self->reference) {
        kernels_for(self->dtype)->resample->gather(&batch);
        return;
    }
    for (int64_t c = 0; c < batch.channels; c++) {
        for (int64_t point = 0, tap = 0; point < batch.points; point++) {
            double sum = 0;
            for (; tap < ends[point]; tap++)
                sum += taps[tap].weight *
                       scalar_load(self->image, self->dtype, taps[tap].offset + c * batch.plane);
            scalar_store(batch.samples, self->dtype,
                         point * self->point_stride + c * self->channel_stride, sum);
        }
    }
}

static void gather_run(const void *context, const box_run *run) {
    const sampler *self = context;
    const int64_t most = MOST_BATCH_TAPS / taps_of_a_point(self), end = run->at[1] + run->count;
    for (int64_t point = run->at[1]; point < end; point += most)
        gather_batch(self, run->at[0] * self->run_channels,
                     (range){point, min_i64(point + most, end)});
}

static int64_t cost_of(const sampler *self, int64_t channels) {
    return count_add(count_mul(channels, taps_of_a_point(self)), COST_OF_A_POINT);
}

void sampler_gather(team *crew, const sampler *self) {
    const box runs = {2, {{0, self->channels / self->run_channels}, {0, self->points}}};
    box_walk(crew, &runs, cost_of(self, self->run_channels / 4), gather_run, self);
}

/* No two tiles add to one sum, since each has its own channels. */
enum { SCATTERED_CHANNELS = 32 };

typedef struct {
    const sampler *sampler;
    double *sums;
    range points;
    int64_t pieces; /* Of a run. */
} scattering;

static void scatter_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const scattering *task = context;
    const sampler *self = task->sampler;
    const int64_t run = tile / task->pieces * self->run_channels;
    const range own = range_piece(tile % task->pieces, SCATTERED_CHANNELS, self->run_channels);
    const image_strides strides = image_strides_dense(self->channels, self->size, true);
    for (int64_t point = task->points.begin; point < task->points.end; point++) {
        sample_tap taps[MOST_TAPS];
        const int count = list_taps(self, &strides, run, point, taps);
        row gradients = samples_of(self, run, point);
        gradients.start += own.begin * gradients.stride;
        double held[SCATTERED_CHANNELS];
        for (int64_t c = 0; c < range_size(own); c++)
            held[c] = row_value(gradients, c);
        for (const sample_tap *tap = taps; tap < taps + count; tap++)
            row_accumulate(task->sums + tap->offset + own.begin, (row){held, DTYPE_F64, 0, 1},
                           tap->weight, range_size(own));
    }
}

void sampler_scatter(team *crew, const sampler *self, double *sums) {
    enum { TAPS_IN_TILE = 1 << 15 };
    const int64_t at_once = TAPS_IN_TILE / taps_of_a_point(self);
    scattering task = {self, sums, .pieces = ceil_div(self->run_channels, SCATTERED_CHANNELS)};
    for (int64_t stage = 0; stage * at_once < self->points && !team_stopped(crew); stage++) {
        task.points = range_piece(stage, at_once, self->points);
        parallel_for(crew, self->channels / self->run_channels * task.pieces, scatter_tile, &task);
    }
}

/* Of one pixel with a point's gradients, over a group's channels. */
static double dot_product(const sampler *self, int64_t group, int64_t point, int64_t pixel) {
    double sum = 0;
    for (int64_t run = group; run < group + self->group_channels; run += self->run_channels) {
        const row values = {self->image, self->dtype, pixel + run * self->strides.channel,
                            self->strides.channel};
        const row gradients = samples_of(self, run, point);
        if (!self->reference && values.stride == 1 && gradients.stride == 1) {
            sum += kernels_for(self->dtype)
                       ->resample->dot(element_at(self->image, self->dtype, values.start),
                                       element_at(self->samples, self->dtype, gradients.start),
                                       self->run_channels);
            continue;
        }
        for (int64_t c = 0; c < self->run_channels; c++)
            sum += row_value(values, c) * row_value(gradients, c);
    }
    return sum;
}

static void differentiate_point(const sampler *self, int64_t group, int64_t point) {
    const sample_point found = self->locate(self, group, point);
    axis_taps taps[AXES];
    find_taps(self, &found, taps);
    const axis_taps *d = &taps[AXIS_D], *h = &taps[AXIS_H], *w = &taps[AXIS_W];
    sample_point gradient = {0};
    for (int i = 0; i < d->count; i++) {
        for (int j = 0; j < h->count; j++) {
            for (int k = 0; k < w->count; k++) {
                const double dot = dot_product(
                    self, group, point,
                    image_offset(&self->strides, 0, 0, d->index[i], h->index[j], w->index[k]));
                const double scaled = dot * found.factor;
                gradient.position[AXIS_D] += scaled * d->slope[i] * h->weight[j] * w->weight[k];
                gradient.position[AXIS_H] += scaled * d->weight[i] * h->slope[j] * w->weight[k];
                gradient.position[AXIS_W] += scaled * d->weight[i] * h->weight[j] * w->slope[k];
                gradient.factor += dot * d->weight[i] * h->weight[j] * w->weight[k];
            }
        }
    }
    self->take_gradient(self, group, point, &gradient);
}

static void differentiate_run(const void *context, const box_run *run) {
    const sampler *self = context;
    for (int64_t point = run->at[1]; point < run->at[1] + run->count; point++)
        differentiate_point(self, run->at[0] * self->group_channels, point);
}

void sampler_differentiate(team *crew, const sampler *self) {
    const box groups = {2, {{0, self->channels / self->group_channels}, {0, self->points}}};
    box_walk(crew, &groups, cost_of(self, self->group_channels), differentiate_run, self);
}

typedef struct {
    const sampler *sampler;
    double *sums;
    void *image;
    const image_strides *strides;
} flushing;

static void flush_run(const void *context, const box_run *run) {
    const flushing *task = context;
    const int64_t channels = task->sampler->channels;
    for (int64_t pixel = run->at[0]; pixel < run->at[0] + run->count; pixel++) {
        double *sums = task->sums + pixel * channels;
        for (int64_t c = 0; c < channels; c++) {
            scalar_store(task->image, task->sampler->dtype,
                         image_offset(task->strides, 0, c, 0, 0, pixel), sums[c]);
            sums[c] = 0;
        }
    }
}

void sampler_flush(team *crew, const sampler *self, double *sums, void *image,
                   const image_strides *strides) {
    const box pixels = {1, {{0, self->size[AXIS_D] * self->size[AXIS_H] * self->size[AXIS_W]}}};
    box_walk(crew, &pixels, self->channels, flush_run, &(flushing){self, sums, image, strides});
}
