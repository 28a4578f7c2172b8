/* Filters that take a list of taps from a ring of rows: small dense sums, small medians by a
 * sorting network, and the maximum over a footprint. For that, each row also has the maxima of its
 * runs of 2, 4, 8... pixels, so that any run of the footprint is two taps (Urbach and Wilkinson).
 */
#include <string.h>

#include "kernels/filter/strip.h"
#include "kernels/scalar.h"

typedef struct {
    int32_t at[AXES]; /* In the kernel. */
    int32_t level;    /* It stands for a run of 2^level. */
} listed_tap;

typedef struct {
    listed_tap *taps;
    void *weights;
    int64_t count, levels;
} tap_list;

typedef struct {
    const filter_job *job;
    filter_strip strip;
    char *ring; /* By the kernel's slices, then by rows, and then by levels. */
    int64_t pitch, rows;
    const char **lines;
    char *full, *result, *spare;
    char *constants; /* A row of the bias; or one of the least key, and one of the greatest. */
} list_tile;

static bool takes_runs(const filter_problem *problem) {
    return problem->kind == FILTER_MAX || problem->kind == FILTER_MIN;
}

static int32_t floor_log2(int64_t number) {
    return 63 - __builtin_clzll((uint64_t)number);
}

static int64_t most_levels(const filter_problem *problem) {
    return takes_runs(problem) ? floor_log2(problem->axis[AXIS_W].kernel) + 1 : 1;
}

static tap_list list_take(arena *from, const filter_plan *plan) {
    const size_t taps = (size_t)filter_taps(&plan->problem);
    tap_list list = {arena_take(from, taps * sizeof(listed_tap)), .levels = 1};
    list.weights = arena_take(from, plan->problem.kind == FILTER_DENSE ? taps * sizeof(double) : 0);
    return list;
}

static list_tile tile_take(arena *from, const filter_plan *plan) {
    const filter_problem *problem = &plan->problem;
    const int64_t read = filter_span(&problem->axis[AXIS_W], plan->tiles.size[AXIS_W]) *
                         (filter_interleaves(problem) ? plan->tiles.channels : 1);
    const size_t pitch = row_pitch(read, (int64_t)dtype_size(plan->row_type));
    list_tile tile = {.strip = strip_take(from, plan, read),
                      .pitch = (int64_t)pitch,
                      .rows = filter_span(&problem->axis[AXIS_H], 1)};
    tile.ring =
        rows_take(from, problem->axis[AXIS_D].kernel * tile.rows * most_levels(problem), pitch);
    tile.lines = arena_take(from, (size_t)max_i64(filter_taps(problem), MAX_NETWORK_TAPS) *
                                      sizeof *tile.lines);
    tile.full = rows_take(from, 1, pitch);
    tile.result = rows_take(from, 1, pitch);
    tile.spare = rows_take(from, 1, pitch);
    tile.constants = rows_take(from, 2, pitch);
    return tile;
}

static void list_run(tap_list *list, int64_t row, const window_axis *axis, range run) {
    const int32_t z = (int32_t)(row / axis[AXIS_H].kernel),
                  y = (int32_t)(row % axis[AXIS_H].kernel), level = floor_log2(range_size(run));
    const int32_t second = (int32_t)run.end - (1 << level);
    list->taps[list->count++] = (listed_tap){{z, y, (int32_t)run.begin}, level};
    if (second > run.begin)
        list->taps[list->count++] = (listed_tap){{z, y, second}, level};
    list->levels = max_i64(list->levels, level + 1);
}

static void list_taps(tap_list *list, const filter_job *job) {
    const filter_problem *problem = job->problem;
    const int64_t width = problem->axis[AXIS_W].kernel, *footprint = job->operands->footprint;
    for (int64_t row = 0; row < filter_taps(problem) / width; row++) {
        for (range run = {0, 0}; run.begin < width; run.begin = run.end) {
            run.end++;
            if (problem->has_footprint && !footprint[row * width + run.begin])
                continue;
            while (takes_runs(problem) && run.end < width && footprint[row * width + run.end])
                run.end++;
            list_run(list, row, problem->axis, run);
        }
    }
    for (int64_t tap = 0; problem->kind == FILTER_DENSE && tap < list->count; tap++)
        scalar_store(list->weights, job->plan->real, tap, job->operands->weights[0][tap]);
}

/* `place` is the row's in the ring. */
static char *row_at(const list_tile *tile, int64_t slice, int64_t place) {
    const tap_list *list = tile->job->state;
    return tile->ring + (slice * tile->rows + place) * list->levels * tile->pitch;
}

static void load_rows(list_tile *tile, int64_t z, int64_t y) {
    const filter_job *job = tile->job;
    const window_axis *through = &job->problem->axis[AXIS_D];
    const int64_t levels = ((const tap_list *)job->state)->levels;
    for (int64_t slice = 0; slice < through->kernel; slice++) {
        char *row = row_at(tile, slice, y % tile->rows);
        strip_load(&tile->strip, z * through->stride + slice * through->dilation, y, row);
        for (int64_t level = 1, half = 1; level < levels; level++, half *= 2, row += tile->pitch)
            job->kernels->maximum(
                row + tile->pitch,
                (line_list){(const char *[]){row, row + half * strip_tap_step(&tile->strip)}, 2},
                job->size,
                strip_window_bytes(&tile->strip) +
                    (job->problem->axis[AXIS_W].kernel - 2 * half) * strip_tap_step(&tile->strip));
    }
}

static line_list list_lines(const list_tile *tile, int64_t y) {
    const tap_list *list = tile->job->state;
    const window_axis *down = &tile->job->problem->axis[AXIS_H];
    const int64_t first = y * down->stride % tile->rows, step = strip_tap_step(&tile->strip);
    for (int64_t i = 0; i < list->count; i++) {
        const listed_tap *tap = &list->taps[i];
        const int64_t place = first + tap->at[AXIS_H] * down->dilation;
        tile->lines[i] =
            row_at(tile, tap->at[AXIS_D], place - (place < tile->rows ? 0 : tile->rows)) +
            tap->level * tile->pitch + tap->at[AXIS_W] * step;
    }
    return (line_list){tile->lines, list->count};
}

/* The network's other inputs are least and greatest keys by turns, which leave the lower median. */
static void take_median(const list_tile *tile, line_list from, int64_t bytes) {
    const filter_job *job = tile->job;
    const line_list padded = {from.lines, from.count <= 9    ? 9
                                          : from.count <= 25 ? 25
                                                             : MAX_NETWORK_TAPS};
    for (int64_t i = from.count; i < padded.count; i++)
        padded.lines[i] = tile->constants + (i - from.count) % 2 * tile->pitch;
    job->kernels->median(tile->full, padded, job->size, bytes);
    if (!tile->strip.has_nan)
        return;
    const char *nan_key = tile->constants + tile->pitch;
    job->kernels->maximum(tile->spare, from, job->size, bytes);
    for (int64_t at = 0; at < bytes; at += job->size)
        if (memcmp(tile->spare + at, nan_key, (size_t)job->size) == 0)
            memcpy(tile->full + at, nan_key, (size_t)job->size);
}

static bool filter_row(list_tile *tile, int64_t z, int64_t y) {
    const filter_job *job = tile->job;
    const window_axis *across = &job->problem->axis[AXIS_W];
    const line_list from = list_lines(tile, y);
    const int64_t bytes = strip_window_bytes(&tile->strip);
    if (job->problem->kind == FILTER_DENSE)
        job->kernels->weighted_sum(tile->full, from, ((const tap_list *)job->state)->weights,
                                   bytes);
    else if (job->problem->kind == FILTER_MEDIAN)
        take_median(tile, from, bytes);
    else
        job->kernels->maximum(tile->full, from, job->size, bytes);
    if (job->operands->bias != 0)
        job->kernels->sum(tile->full, (line_list){(const char *[]){tile->full, tile->constants}, 2},
                          bytes);
    if (across->stride > 1)
        strip_decimate(&tile->strip, tile->result, tile->full);
    strip_store(&tile->strip, z, y, across->stride > 1 ? tile->result : tile->full);
    return strip_goes_on(&tile->strip, bytes * from.count);
}

static bool filter_slice(list_tile *tile, int64_t z, range rows) {
    const int64_t stride = tile->job->problem->axis[AXIS_H].stride;
    for (int64_t y = rows.begin, next = 0; y < rows.end; y++) {
        for (next = max_i64(next, y * stride); next < y * stride + tile->rows; next++)
            load_rows(tile, z, next);
        if (!filter_row(tile, z, y))
            return false;
    }
    return true;
}

static void run_tile(const void *context, int64_t index, int worker_slot) {
    const filter_job *job = context;
    arena scratch = {.base = workspace_slot(job->space, worker_slot)};
    list_tile tile = tile_take(&scratch, job->plan);
    tile.job = job;
    const image_box box = tiling_box(&job->tiles, index);
    const image_box planes = strip_open_tile(&tile.strip, job, &box);
    if (job->problem->kind == FILTER_MEDIAN) {
        memset(tile.constants, 0, (size_t)tile.pitch);
        memset(tile.constants + tile.pitch, 0xFF, (size_t)tile.pitch);
    } else if (job->operands->bias != 0) {
        fill_values(tile.constants, job->plan->real, job->operands->bias, tile.pitch / job->size);
    }
    image_point slice = box_first(&planes);
    do {
        tile.strip.item = slice.item;
        tile.strip.channel = slice.channel;
    } while (filter_slice(&tile, slice.at[AXIS_D], box.axis[AXIS_H]) &&
             box_next(&planes, &slice, BY_SLICE));
}

void tap_list_plan(filter_plan *plan) {
    const filter_problem *problem = &plan->problem;
    arena shared = {0}, worker_slot = {0};
    plan->tiles = filter_tiles(plan, filter_span(&problem->axis[AXIS_H], 1) * most_levels(problem));
    list_take(&shared, plan);
    tile_take(&worker_slot, plan);
    plan->scratch = (scratch_size){shared.used, worker_slot.used};
}

void tap_list_run(filter_job *job) {
    arena shared = filter_shared_arena(job->space);
    tap_list list = list_take(&shared, job->plan);
    list_taps(&list, job);
    job->state = &list;
    parallel_for(job->space->team, tiling_count(&job->tiles), run_tile, job);
}
