/* Max pool backward: each gradient is added at its index, in the order of the outputs.
 *
 * A tile is a band of the result, which it clears just ahead of its sums. It goes through the
 * outputs whose windows overlap it, and takes those that point into it. No two take the same, so if
 * they take as many as there are, the result is right. But a request's indices may point anywhere
 * in their channel. The job is then done again by tiles that own whole planes, with the same sums.
 */
#include <stdatomic.h>
#include <string.h>

#include "kernels/pool/kernel.h"
#include "kernels/scalar.h"
#include "kernels/simd/prefetch.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum {
    OVERLAPS_IN_BAND = 48, /* The outputs that it shares with the next are slow to sort out. */
    MIN_CHANNELS = 64,     /* Channels last, a tile of fewer would defeat prefetching. */
    MAX_TILE_OUTPUTS = 1 << 22,
    MAX_WIDE_SUMS = 1 << 22,
    /* A load may wait for the address of every store before it, so these are loaded first. */
    INDICES_AT_ONCE = 4,
    OUTPUTS_AHEAD = 256,
    FEWEST_TILES = 4,
    LONGEST_WHOLE_STRIDE = 64, /* Bands may cut longer ones, which have few outputs to share. */
    MIN_AHEAD_BYTES = 2048
};

typedef struct {
    const pooling_job *job;
    pooling_view sums; /* Flat, so that an index can stand for a position along the width. */
    dtype sum_type;
    bool channels_last;
    image_tiling tiles;
    /* NULL for bands. Or else the outputs that every tile takes, and with none, it only clears. */
    const image_box *outputs;
    atomic_int_fast64_t *taken;
    atomic_bool *stray;
} scatter_job;

typedef struct {
    int64_t index, gradient, sum;
} run_steps;

/* Some runs of outputs: pixels of rows, or channels of pixels. */
typedef struct {
    const int64_t *indices;
    const void *gradients;
    char *sums; /* At the index `first`. */
    int64_t first, held, pixel_step;
    int64_t count, runs;
    run_steps inner, outer;
    const void *ahead; /* What is cleared next. */
    int64_t pace;      /* The bytes of it that each few outputs fetch. */
} scatter_runs;

/* Returns how many point elsewhere. */
ALWAYS_INLINE int64_t scatter_some(const int64_t *from, const float *gradients, float *sums,
                                   int count, const scatter_runs *at, int64_t sum_step) {
    const volatile int64_t *indices = from; /* This keeps the loads where they are. */
    uint64_t pixels[INDICES_AT_ONCE];
    int64_t missed = 0;
#pragma GCC unroll 4
    for (int i = 0; i < count; i++)
        pixels[i] = (uint64_t)indices[i] - (uint64_t)at->first;
#pragma GCC unroll 4
    for (int i = 0; i < count; i++) {
        if (__builtin_expect(pixels[i] < (uint64_t)at->held, true))
            sums[(int64_t)pixels[i] * (sum_step ? at->pixel_step : 1) + i * sum_step] +=
                gradients[i];
        else
            missed++;
    }
    return missed;
}

/* For runs of adjacent float32 values. */
ALWAYS_INLINE int64_t scatter_adjacent(scatter_runs at, int64_t sum_step) {
    int64_t missed = 0;
    for (int64_t run = 0; run < at.runs; run++) {
        const int64_t *indices = at.indices + run * at.outer.index;
        const float *gradients = (const float *)at.gradients + run * at.outer.gradient;
        float *sums = (float *)at.sums;
        int64_t i = 0;
        for (; i + INDICES_AT_ONCE <= at.count; i += INDICES_AT_ONCE) {
            __builtin_prefetch(at.ahead, 1, 2);
            at.ahead = bytes_after(at.ahead, at.pace);
            if (sum_step) {
                __builtin_prefetch(bytes_after(indices + i, OUTPUTS_AHEAD * sizeof *indices));
                __builtin_prefetch(bytes_after(gradients + i, OUTPUTS_AHEAD * sizeof *gradients));
            }
            missed += scatter_some(indices + i, gradients + i, sums + i * sum_step, INDICES_AT_ONCE,
                                   &at, sum_step);
        }
        for (; i < at.count; i++)
            missed +=
                scatter_some(indices + i, gradients + i, sums + i * sum_step, 1, &at, sum_step);
    }
    return missed;
}

static int64_t scatter_any(const scatter_job *task, scatter_runs at) {
    const dtype type = task->job->problem->dtype, sum_type = task->sum_type;
    const int64_t pixels = pooling_index_strides(task->job->problem).channel;
    int64_t missed = 0, signs = 0;
    for (int64_t run = 0; run < at.runs; run++) {
        for (int64_t i = 0; i < at.count; i++) {
            const int64_t index = at.indices[run * at.outer.index + i * at.inner.index];
            if ((uint64_t)index - (uint64_t)at.first >= (uint64_t)at.held) {
                signs |= pooling_stray_sign(index, pixels);
                missed++;
                continue;
            }
            /* A float32 sum rounds the same by way of float64. */
            const int64_t to = (index - at.first) * at.pixel_step + i * at.inner.sum;
            scalar_store(at.sums, sum_type, to,
                         scalar_load(at.sums, sum_type, to) +
                             scalar_load(at.gradients, type,
                                         run * at.outer.gradient + i * at.inner.gradient));
        }
    }
    if (signs < 0)
        *task->stray = true;
    return missed;
}

/* Returns how many point elsewhere. Bands needn't look for stray indices, since they miss them. */
static __attribute__((noinline)) int64_t scatter(const scatter_job *task, const scatter_runs *at) {
    if (task->outputs || task->sum_type != DTYPE_F32 || at->inner.index != 1 ||
        at->inner.gradient != 1)
        return scatter_any(task, *at);
    return task->channels_last ? scatter_adjacent(*at, 1) : scatter_adjacent(*at, 0);
}

static char *element(const pooling_view *view, dtype type, const image_point *point) {
    return (char *)view->data + pooling_offset(view, point) * (int64_t)dtype_size(type);
}

/* Clears what the runs hold, up to so many pixels, and has them fetch as much again. */
static void clear_up_to(scatter_runs *at, int64_t pixels, int64_t channels, dtype sum_type) {
    const int64_t size = (int64_t)dtype_size(sum_type), step = at->pixel_step * size;
    const int64_t bytes = max_i64(pixels - at->held, 0) * step;
    char *from = at->sums + at->held * step;
    if (channels == at->pixel_step)
        memset(from, 0, (size_t)bytes);
    for (int64_t done = 0; done < bytes && channels < at->pixel_step; done += step)
        memset(from + done, 0, (size_t)(channels * size));
    at->held = max_i64(at->held, pixels);
    at->ahead = bytes_after(from, max_i64(bytes, MIN_AHEAD_BYTES));
    at->pace =
        channels < at->pixel_step
            ? 0
            : min_i64(bytes * INDICES_AT_ONCE / max_i64(at->count * at->runs, 1), CACHE_LINE);
}

/* Those of one row if channels are last, or else of one slice. It narrows `outputs` to their
 * starts. */
static scatter_runs runs_of(const scatter_job *task, image_box *outputs) {
    const image_strides *indices = &task->job->indices.strides,
                        *gradients = &task->job->read.strides;
    const run_steps across = {indices->axis[AXIS_W], gradients->axis[AXIS_W], 0};
    const int64_t width = range_size(outputs->axis[AXIS_W]),
                  height = range_size(outputs->axis[AXIS_H]);
    scatter_runs runs = {.pixel_step = task->sums.strides.axis[AXIS_W],
                         .count = width,
                         .runs = height,
                         .inner = across,
                         .outer = {indices->axis[AXIS_H], gradients->axis[AXIS_H], 0}};
    if (task->channels_last) {
        runs.count = range_size(outputs->channels);
        runs.runs = width;
        runs.inner = (run_steps){indices->channel, gradients->channel, 1};
        runs.outer = across;
        *outputs = box_of_first_channel(outputs);
    } else if (runs.outer.index == width * across.index &&
               runs.outer.gradient == width * across.gradient) {
        runs.count *= height;
        runs.runs = 1;
    }
    return runs;
}

/* The index after the last that the windows of one row of outputs hold, or of one slice. */
static int64_t reach_of(const scatter_job *task, const image_point *row) {
    const int last = task->channels_last ? AXIS_H : AXIS_D;
    int64_t at[AXES] = {0};
    for (int axis = AXIS_D; axis <= last; axis++)
        at[axis] = pooling_inputs_under(task->job->problem, axis,
                                        (range){row->at[axis], row->at[axis] + 1})
                       .end -
                   (axis < last);
    return pooling_index_of(task->job->problem, at);
}

static void scatter_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const scatter_job *task = context;
    const pooling_job *job = task->job;
    const image_box band = tiling_box(&task->tiles, tile);
    image_box outputs = task->outputs ? *task->outputs : pooling_read_box(job->problem, band);
    outputs.items = band.items;
    outputs.channels = band.channels;
    const int64_t channels = task->channels_last ? range_size(band.channels) : 1,
                  pixels = box_pixels(&band);
    int64_t taken = box_values(&outputs);
    scatter_runs at = runs_of(task, &outputs);
    const int64_t steps = taken == 0
                              ? 0
                              : range_size(outputs.axis[AXIS_D]) *
                                    (task->channels_last ? range_size(outputs.axis[AXIS_H]) : 1);
    image_point plane = box_first(&band), row = box_first(&outputs);
    at.first = pooling_index_of(job->problem, plane.at);
    do {
        at.sums = element(&task->sums, task->sum_type, &plane);
        at.held = task->outputs && steps > 0 ? pixels : 0;
        for (int64_t left = steps; left > 0; left--) {
            clear_up_to(&at, left == 1 ? pixels : min_i64(reach_of(task, &row) - at.first, pixels),
                        channels, task->sum_type);
            at.indices = (const int64_t *)job->indices.data + pooling_offset(&job->indices, &row);
            at.gradients = element(&job->read, job->problem->dtype, &row);
            taken -= scatter(task, &at);
            box_next(&outputs, &row, task->channels_last ? BY_ROW : BY_SLICE);
        }
        if (steps == 0)
            clear_up_to(&at, pixels, channels, task->sum_type);
    } while (box_next(&outputs, &plane, BY_PLANE));
    atomic_fetch_add_explicit(task->taken, taken, memory_order_relaxed);
}

/* Of at least so many pixels. If channels are last, only a shortage of bands splits them. */
static image_tiling bands_of(const scatter_job *task, const image_box *part, int64_t pixels) {
    const int64_t depth = task->channels_last ? range_size(part->channels) : 1;
    pixels = max_i64(pixels, ceil_div(POOLING_TILE_VALUES, depth));
    image_tiling bands = tiling_of(part, false, pixels, max_i64(POOLING_TILE_VALUES, pixels));
    for (int axis = 0; axis < AXES; axis++)
        if (bands.size[axis] > task->job->problem->axis[axis].stride)
            bands.size[axis] =
                min_i64(round_up(bands.size[axis], task->job->problem->axis[axis].stride),
                        range_size(part->axis[axis]));
    if (task->channels_last && bands.items == 1) {
        const int64_t shares =
            ceil_div(FEWEST_TILES, tiling_count_in_space(&bands) * range_size(part->items));
        bands.channels =
            equal_units(depth, max_i64(round_up(depth / shares, MIN_CHANNELS), MIN_CHANNELS),
                        CACHE_LINE / sizeof(float));
    }
    return bands;
}

static int64_t band_pixels(const pooling_problem *problem, const image_box *part) {
    int64_t pixels = 1, inner = 1;
    for (int axis = AXIS_W; axis >= 0; inner *= range_size(part->axis[axis--])) {
        const int64_t wanted = max_i64(OVERLAPS_IN_BAND * pooling_shared_length(problem, axis),
                                       min_i64(problem->axis[axis].stride, LONGEST_WHOLE_STRIDE));
        const int64_t length = min_i64(wanted, range_size(part->axis[axis]));
        pixels = length > 1 ? length * inner : pixels;
    }
    return pixels;
}

static void run_tiles(scatter_job task, image_tiling tiles, const image_box *outputs) {
    task.tiles = tiles;
    task.outputs = outputs;
    team_run(task.job->space->team, tiling_count(&tiles), scatter_tile, &task);
}

/* False if a count can't show them to be right, or a band would take too long. */
static bool scatter_bands(const scatter_job *task, const image_box *part,
                          const image_box *outputs) {
    const pooling_problem *problem = task->job->problem;
    const image_tiling bands = bands_of(task, part, band_pixels(problem, part));
    int64_t most = bands.items * bands.channels;
    for (int axis = 0; axis < AXES; axis++)
        most = count_mul(most, pooling_read_length(problem, axis, bands.size[axis]));
    if (most > MAX_TILE_OUTPUTS ||
        (problem->with_indices && box_pixels(part) < pooling_index_strides(problem).channel))
        return false;
    *task->taken = 0;
    run_tiles(*task, bands, NULL);
    return !problem->with_indices || *task->taken == box_values(outputs);
}

static void scatter_part(const scatter_job *task, const image_box *part) {
    const pooling_problem *problem = task->job->problem;
    /* Indices that the forward pass has just found lie in their windows. */
    image_box outputs = pooling_read_box(problem, *part);
    for (int axis = 0; axis < AXES && problem->with_indices; axis++)
        outputs.axis[axis] = (range){0, problem->axis[axis].out};
    if (scatter_bands(task, part, &outputs))
        return;
    run_tiles(*task, bands_of(task, part, 1), &(image_box){0});
    if (box_pixels(&outputs) == 0)
        return;
    const image_tiling planes = bands_of(task, part, box_pixels(part));
    const image_tiling rounds = tiling_of(
        &outputs, false, INT64_MAX, ceil_div(MAX_TILE_OUTPUTS / 8, planes.items * planes.channels));
    for (int64_t i = 0; i < tiling_count_in_space(&rounds) && !team_stopped(task->job->space->team);
         i++) {
        const image_box round = tiling_box(&rounds, i);
        run_tiles(*task, planes, &round);
    }
}

static void round_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const scatter_job *task = context;
    const pooling_view *written = &task->job->written;
    const image_box box = tiling_box(&task->tiles, tile);
    image_point point = box_first(&box);
    do
        scalar_store(written->data, task->job->problem->dtype, pooling_offset(written, &point),
                     *(const double *)element(&task->sums, DTYPE_F64, &point));
    while (box_next(&box, &point, BY_VALUE));
}

/* Sums a piece at a time in float64, in shared scratch. */
static void scatter_wide(scatter_job task) {
    const pooling_job *job = task.job;
    const image_tiling pieces = tiling_of(&job->tiles.whole, false, INT64_MAX, MAX_WIDE_SUMS);
    task.sums = (pooling_view){job->space->shared, pooling_index_strides(job->problem), 0};
    task.sum_type = DTYPE_F64;
    task.channels_last = false;
    for (int64_t i = 0; i < tiling_count(&pieces) && !team_stopped(job->space->team); i++) {
        const image_box piece = tiling_box(&pieces, i);
        const image_point first = box_first(&piece);
        task.sums.strides.channel = box_pixels(&piece);
        task.sums.strides.batch = box_pixels(&piece) * range_size(piece.channels);
        task.sums.origin = image_point_offset(&task.sums.strides, &first);
        scatter_part(&task, &piece);
        task.tiles = tiling_of(&piece, false, INT64_MAX, POOLING_TILE_VALUES);
        team_run(job->space->team, tiling_count(&task.tiles), round_tile, &task);
    }
}

/* Many float32 additions to one value could pass the error bound. */
static bool needs_wide_sums(const pooling_problem *problem) {
    return !pooling_is_flat(problem, &problem->input) ||
           (problem->dtype == DTYPE_F32 && pooling_terms(problem) > POOLING_MAX_TERMS);
}

static bool plan(pooling_stage *stage) {
    const image_box whole = pooling_written_box(&stage->problem);
    if (stage->kernel == &pooling_scatter_reference || needs_wide_sums(&stage->problem))
        stage->scratch.shared = (size_t)min_i64(box_values(&whole), MAX_WIDE_SUMS) * sizeof(double);
    return true;
}

static bool run(const pooling_job *job) {
    atomic_int_fast64_t taken = 0;
    atomic_bool stray = false;
    const scatter_job task = {job,
                              job->written,
                              job->problem->dtype,
                              job->written.strides.axis[AXIS_W] != 1,
                              .taken = &taken,
                              .stray = &stray};
    if (job->stage->scratch.shared > 0)
        scatter_wide(task);
    else
        scatter_part(&task, &job->tiles.whole);
    return !stray;
}

const pooling_kernel pooling_scatter = {"scatter", plan, run};
const pooling_kernel pooling_scatter_reference = {"reference", plan, run};
