/* Pooling by its definition where that isn't plain: one tap at a time, in float64. It also finds
 * the indices that the gradients of such pools follow. Unless it is the reference, a window that
 * meets no edge and no NaN is read through a table of its taps. */
#include <math.h>
#include <string.h>

#include "kernels/pool/kernel.h"
#include "kernels/tensor/row.h"
#include "sched/long_tile.h"

enum { MAX_LISTED_TAPS = 4096, MAX_COUNTED_KEYS = 32 };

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
    return bits ^ (-(int64_t)(bits < 0) & INT64_MAX);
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
    const int64_t read = pooling_offset(&job->read, &from),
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
                                                 read + x * job->read.strides.axis[AXIS_W]),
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
    image_point line = box_first(&taps);
    for (bool more = !is_empty; more; more = box_next(&taps, &line, BY_ROW))
        if (!walk_row(walk, output, &line, taps.axis[AXIS_W]))
            return false;
    return true;
}

/* From a window's first position. */
typedef struct {
    int64_t offset, index;
} listed_tap;

/* The windows that lie within the input, which all have the same taps. */
typedef struct {
    range outputs[AXES];
    listed_tap *taps;
    int64_t count;
} inner_windows;

static bool lists_taps(const pooling_stage *stage) {
    return stage->kernel == &pooling_by_table && stage->problem.pass == POOLING_MAX &&
           pooling_terms(&stage->problem) <= MAX_LISTED_TAPS;
}

static void list_taps(inner_windows *inner, const pooling_job *job) {
    const window_axis *axis = job->problem->axis;
    image_box taps = {.items.end = 1, .channels.end = 1};
    for (int i = 0; i < AXES; i++) {
        inner->outputs[i] = pooling_interior_of(job->problem, i).positions;
        taps.axis[i].end = axis[i].kernel;
        if (range_size(inner->outputs[i]) == 0)
            return;
    }
    image_point tap = box_first(&taps);
    int64_t number = 0;
    do {
        image_point moved = {0};
        for (int i = 0; i < AXES; i++)
            moved.at[i] = tap.at[i] * axis[i].dilation;
        if (!job->footprint || job->footprint[number++])
            inner->taps[inner->count++] =
                (listed_tap){image_point_offset(&job->read.strides, &moved),
                             pooling_index_of(job->problem, moved.at)};
    } while (box_next(&taps, &tap, BY_VALUE));
}

/* Counting takes more steps than nth_key, but has no branch. */
static int64_t median_key(int64_t *keys, int64_t count) {
    if (count > MAX_COUNTED_KEYS)
        return nth_key(keys, count, (count - 1) / 2);
    int64_t median = INT64_MIN;
    for (int64_t i = 0; i < count; i++) {
        int64_t below = 0;
        for (int64_t j = 0; j < count; j++)
            below += keys[j] < keys[i];
        median = max_i64(median, below <= (count - 1) / 2 ? keys[i] : INT64_MIN);
    }
    return median;
}

/* The first tap that has the least key, after the bits of `flip` are inverted in each. Gives -1 if
 * the window has a NaN. */
static inline int64_t least_tap(row window, const inner_windows *inner, int64_t flip) {
    int64_t least = INT64_MAX, chosen = 0;
    bool has_nan = false;
    for (int64_t i = 0; i < inner->count; i++) {
        const double value = row_value(window, inner->taps[i].offset);
        const int64_t key = key_of(value) ^ flip;
        has_nan |= isnan(value);
        chosen = key < least ? i : chosen;
        least = min_i64(key, least);
    }
    return has_nan ? -1 : chosen;
}

static int64_t median_tap(row window, const inner_windows *inner, int64_t *restrict keys) {
    const int64_t count = inner->count;
    for (int64_t i = 0; i < count; i++) {
        const double value = row_value(window, inner->taps[i].offset);
        if (isnan(value))
            return -1;
        keys[i] = key_of(value);
    }
    const int64_t median = median_key(keys, count);
    int64_t chosen = 0;
    for (int64_t i = count - 1; i >= 0; i--)
        chosen = key_of(row_value(window, inner->taps[i].offset)) == median ? i : chosen;
    return chosen;
}

static int64_t choose_tap(const window_walk *walk, const inner_windows *inner, row window) {
    const pooling_selection selects = walk->job->problem->selects;
    return selects == SELECT_MEDIAN ? median_tap(window, inner, walk->keys)
                                    : least_tap(window, inner, selects == SELECT_MAX ? -1 : 0);
}

static bool holds(range positions, int64_t at) {
    return at >= positions.begin && at < positions.end;
}

/* False if the job has stopped. */
static bool compute_row(const window_walk *start, const inner_windows *inner, image_point point,
                        int64_t count) {
    const pooling_job *job = start->job;
    const window_axis *axis = job->problem->axis;
    const dtype type = job->problem->dtype;
    const bool is_inner_row = inner->count > 0 && holds(inner->outputs[AXIS_D], point.at[AXIS_D]) &&
                              holds(inner->outputs[AXIS_H], point.at[AXIS_H]);
    image_point corner = {point.item, point.channel, {0}};
    for (int i = AXIS_D; i < AXIS_W && is_inner_row; i++)
        corner.at[i] = window_position(&axis[i], point.at[i], 0);
    const int64_t read = pooling_offset(&job->read, &corner),
                  first = pooling_index_of(job->problem, corner.at),
                  written = pooling_offset(&job->written, &point),
                  indexed = pooling_offset(&job->indices, &point);
    for (int64_t i = 0; i < count; i++, point.at[AXIS_W]++) {
        const bool is_inner = is_inner_row && holds(inner->outputs[AXIS_W], point.at[AXIS_W]);
        const int64_t x = is_inner ? window_position(&axis[AXIS_W], point.at[AXIS_W], 0) : 0;
        const row window = {job->read.data, type, read + x * job->read.strides.axis[AXIS_W], 1};
        const int64_t tap = is_inner ? choose_tap(start, inner, window) : -1;
        tap_value result;
        if (tap >= 0) {
            result = (tap_value){row_value(window, inner->taps[tap].offset),
                                 first + x + inner->taps[tap].index};
        } else {
            window_walk walk = *start;
            if (!walk_window(&walk, &point))
                return false;
            result = result_of(&walk, &point);
        }
        if (job->written.data)
            scalar_store(job->written.data, type, written + i * job->written.strides.axis[AXIS_W],
                         result.value);
        if (job->indices.data)
            ((int64_t *)job->indices.data)[indexed + i * job->indices.strides.axis[AXIS_W]] =
                result.index;
    }
    return true;
}

static window_walk walk_take(arena *from, const pooling_stage *stage, inner_windows *inner) {
    const size_t terms = (size_t)pooling_terms(&stage->problem);
    const size_t taps = stage->problem.selects == SELECT_MEDIAN ? terms : 0;
    window_walk walk = {.values = arena_take(from, size_mul(taps, sizeof(tap_value)))};
    walk.keys = arena_take(from, size_mul(taps, sizeof(int64_t)));
    *inner = (inner_windows){
        .taps = arena_take(from, lists_taps(stage) ? terms * sizeof(listed_tap) : 0)};
    return walk;
}

static void compute_tile(const void *context, int64_t tile, int worker_slot) {
    const pooling_job *job = context;
    inner_windows inner;
    window_walk start =
        walk_take(&(arena){.base = workspace_slot(job->space, worker_slot)}, job->stage, &inner);
    start.job = job;
    if (lists_taps(job->stage))
        list_taps(&inner, job);
    const image_box box = tiling_box(&job->tiles, tile);
    image_point line = box_first(&box);
    bool more = true;
    while (more)
        more = compute_row(&start, &inner, line, range_size(box.axis[AXIS_W])) &&
               box_next(&box, &line, BY_ROW);
}

static bool run(const pooling_job *job) {
    team_run(job->space->team, tiling_count(&job->tiles), compute_tile, job);
    return true;
}

static bool plan(pooling_stage *stage) {
    arena measured = {0};
    walk_take(&measured, stage, &(inner_windows){0});
    stage->scratch.per_slot = measured.used;
    return pooling_reference.plan(stage);
}

const pooling_kernel pooling_by_taps = {"reference", plan, run};
const pooling_kernel pooling_by_table = {"taps", plan, run};
