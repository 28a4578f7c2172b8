/* Pooling by its definition where that isn't plain: one tap at a time, in float64. It also finds
 * the indices that the gradients of such pools follow. */
#include <math.h>
#include <string.h>

#include "kernels/pool/kernel.h"
#include "kernels/scalar.h"
#include "sched/long_tile.h"

typedef struct {
    double value;
    int64_t index; /* -1 for a zero of the padding. */
} tap_value;

/* A window's values, as far as they have been read. */
typedef struct {
    const pooling_job *job;
    tap_value best;
    tap_value *values; /* These two are for a median. */
    int64_t *keys, count;
} window_walk;

/* In the order of the numbers, with -0 below 0. */
static int64_t key_of(double number) {
    int64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits < 0 ? bits ^ INT64_MAX : bits;
}

/* The first wins a tie, and the last NaN wins over all. */
static void take(window_walk *walk, tap_value tap) {
    const pooling_problem *problem = walk->job->problem;
    if (problem->pass == POOLING_AVERAGE) {
        walk->best.value += tap.value;
    } else if (isnan(tap.value) || isnan(walk->best.value)) {
        walk->best = isnan(tap.value) ? (tap_value){NAN, tap.index} : walk->best;
    } else if (problem->selects == SELECT_MEDIAN) {
        walk->values[walk->count] = tap;
        walk->keys[walk->count] = key_of(tap.value);
    } else if (walk->count == 0 ||
               (problem->selects == SELECT_MAX ? key_of(tap.value) > key_of(walk->best.value)
                                               : key_of(tap.value) < key_of(walk->best.value))) {
        walk->best = tap;
    }
    walk->count++;
}

/* Keeps the keys that agree with the wanted one in each bit where they differ, from the highest. So
 * no order of the values makes it slow. */
static int64_t nth_key(int64_t *keys, int64_t count, int64_t nth) {
    for (;;) {
        uint64_t differing = 0;
        for (int64_t i = 1; i < count; i++)
            differing |= (uint64_t)(keys[i] ^ keys[0]);
        if (differing == 0)
            return keys[0];
        const int bit = 63 - __builtin_clzll(differing);
        const uint64_t low_bit = bit == 63;
        int64_t low = 0, kept = 0;
        for (int64_t i = 0; i < count; i++)
            low += ((uint64_t)keys[i] >> bit & 1) == low_bit;
        for (int64_t i = 0; i < count; i++) {
            keys[kept] = keys[i];
            kept += (((uint64_t)keys[i] >> bit & 1) == low_bit) == (nth < low);
        }
        nth -= nth < low ? 0 : low;
        count = kept;
    }
}

static tap_value result_of(const window_walk *walk, const image_point *output) {
    const pooling_problem *problem = walk->job->problem;
    if (problem->pass == POOLING_AVERAGE)
        return (tap_value){.value = walk->best.value / pooling_divisor_at(problem, output)};
    static const double of_nothing[] = {
        [SELECT_MAX] = -INFINITY, [SELECT_MIN] = INFINITY, [SELECT_MEDIAN] = NAN};
    if (walk->count == 0)
        return (tap_value){of_nothing[problem->selects], -1};
    if (problem->selects != SELECT_MEDIAN || isnan(walk->best.value))
        return walk->best;
    const int64_t median = nth_key(walk->keys, walk->count, (walk->count - 1) / 2);
    const tap_value *first = walk->values;
    while (key_of(first->value) != median)
        first++;
    return *first;
}

static range present_taps(const pooling_problem *problem, int axis, int64_t output) {
    window_axis along = problem->axis[axis];
    if (problem->has_mode) {
        along.in += along.pad + problem->pad_after[axis];
        along.pad = 0;
    }
    return window_taps(&along, output);
}

static int64_t origin_of(const pooling_problem *problem, int axis, int64_t output, int64_t tap) {
    const window_axis *along = &problem->axis[axis];
    const int64_t at = window_position(along, output, tap);
    return at >= 0 && at < along->in ? at : pad_origin(along->in, problem->mode, at);
}

/* False if the job has stopped. */
static bool walk_row(window_walk *walk, const image_point *output, const image_point *taps,
                     range across) {
    const pooling_job *job = walk->job;
    const pooling_problem *problem = job->problem;
    const window_axis *axis = problem->axis;
    image_point from = {output->item, output->channel, {0}};
    for (int at = AXIS_D; at < AXIS_W; at++)
        from.at[at] = origin_of(problem, at, output->at[at], taps->at[at]);
    const bool is_zeros = from.at[AXIS_D] == PAD_NO_ORIGIN || from.at[AXIS_H] == PAD_NO_ORIGIN;
    const int64_t row = pooling_offset(&job->read, &from),
                  first = pooling_index_of(problem, from.at);
    const int64_t *footprint =
        !job->footprint
            ? NULL
            : job->footprint +
                  (taps->at[AXIS_D] * axis[AXIS_H].kernel + taps->at[AXIS_H]) * axis[AXIS_W].kernel;
    for (int64_t tap = across.begin; tap < across.end; tap++) {
        if (footprint && !footprint[tap])
            continue;
        const int64_t x = origin_of(problem, AXIS_W, output->at[AXIS_W], tap);
        take(walk, is_zeros || x == PAD_NO_ORIGIN
                       ? (tap_value){0, -1}
                       : (tap_value){scalar_load(job->read.data, problem->dtype,
                                                 row + x * job->read.strides.axis[AXIS_W]),
                                     first + x});
        if (walk->count % POOLING_TILE_VALUES == 0 && !team_still_wanted(job->space->team))
            return false;
    }
    return true;
}

static bool walk_window(window_walk *walk, const image_point *output) {
    image_box taps = {.items.end = 1, .channels.end = 1};
    bool is_empty = false;
    for (int axis = 0; axis < AXES; axis++) {
        taps.axis[axis] = present_taps(walk->job->problem, axis, output->at[axis]);
        is_empty |= range_size(taps.axis[axis]) == 0;
    }
    image_point row = box_first(&taps);
    for (bool more = !is_empty; more; more = box_next(&taps, &row, BY_ROW))
        if (!walk_row(walk, output, &row, taps.axis[AXIS_W]))
            return false;
    return true;
}

static window_walk walk_take(arena *from, const pooling_problem *problem) {
    const size_t taps = problem->selects == SELECT_MEDIAN ? (size_t)pooling_terms(problem) : 0;
    window_walk walk = {.values = arena_take(from, size_mul(taps, sizeof(tap_value)))};
    walk.keys = arena_take(from, size_mul(taps, sizeof(int64_t)));
    return walk;
}

static void compute_tile(const void *context, int64_t tile, int seat) {
    const pooling_job *job = context;
    window_walk start = walk_take(&(arena){.base = workspace_seat(job->space, seat)}, job->problem);
    start.job = job;
    const image_box box = tiling_box(&job->tiles, tile);
    image_point point = box_first(&box);
    do {
        window_walk walk = start;
        if (!walk_window(&walk, &point))
            return;
        const tap_value result = result_of(&walk, &point);
        if (job->written.data)
            scalar_store(job->written.data, job->problem->dtype,
                         pooling_offset(&job->written, &point), result.value);
        if (job->indices.data)
            ((int64_t *)job->indices.data)[pooling_offset(&job->indices, &point)] = result.index;
    } while (box_next(&box, &point, BY_VALUE));
}

static bool run(const pooling_job *job) {
    team_run(job->space->team, tiling_count(&job->tiles), compute_tile, job);
    return true;
}

static bool plan(pooling_stage *stage) {
    arena measured = {0};
    walk_take(&measured, &stage->problem);
    stage->scratch.per_seat = measured.used;
    return pooling_reference.plan(stage);
}

const pooling_kernel pooling_by_taps = {"reference", plan, run};
