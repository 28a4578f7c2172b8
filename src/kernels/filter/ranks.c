/* The blocks of a median filter: their sizes, their sorting, and the window's sets of places. */
#include "kernels/filter/ranks.h"

#include <string.h>

#include "kernels/filter/strip.h"

/* Keys are sorted a byte at a time, from the first in memory. */
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the least significant byte is first");

enum { LEAST_BLOCK_VALUES = 1024 };

typedef struct {
    image_tiling tiles;     /* Each has a few blocks: the same box of several planes. */
    int64_t places, values; /* The most that a block has. */
    rank_window window;
} rank_plan;

typedef struct {
    const filter_job *job;
    const rank_plan *plan;
    filter_strip strip;
    image_box box;
    char *keys, *row;
    int32_t *ranks, *places, *spare, *medians;
} rank_tile;

static int64_t power_of_two_from(int64_t least) {
    int64_t power = 1;
    while (power < least)
        power *= 2;
    return power;
}

/* The axis on which the fewest runs enter a window. */
static int sliding_axis(const window_axis *axis) {
    const int64_t runs[AXES] = {axis[AXIS_D].kernel, axis[AXIS_H].kernel,
                                ceil_div(filter_span(&axis[AXIS_W], 1), RUN_PLACES)};
    int best = AXIS_W;
    for (int other = AXIS_H; other >= AXIS_D; other--)
        if (runs[other] > runs[best])
            best = other;
    return best;
}

/* A block that is twice as long as the window's overlap sorts each value little more than twice,
 * and still has a good share of its ranks in each window. */
static rank_plan plan_blocks(const filter_problem *problem) {
    static const int64_t least_lengths[] = {256, 256, 32, 10};
    const window_axis *axis = problem->axis;
    const int long_axes =
        (axis[AXIS_D].kernel > 1) + (axis[AXIS_H].kernel > 1) + (axis[AXIS_W].kernel > 1);
    rank_plan plan = {.places = 1, .values = 1, .window.axis = sliding_axis(axis)};
    for (int at = AXIS_W; at >= AXIS_D; at--) {
        const int64_t span = plan.window.span[at] = filter_span(&axis[at], 1);
        const int64_t inputs = span > 1 || at == plan.window.axis
                                   ? max_i64(2 * (span - 1), least_lengths[long_axes])
                               : at == AXIS_W ? 4
                                              : 1;
        plan.tiles.size[at] = equal_piece(axis[at].out, ceil_div(inputs, axis[at].stride));
        const int64_t read = filter_span(&axis[at], plan.tiles.size[at]);
        plan.window.pitch[at] = plan.places;
        plan.window.length += (span - 1) * plan.places;
        plan.places *= at == AXIS_D ? read : power_of_two_from(read);
        plan.values *= read;
    }
    plan.window.length++;
    const window_axis *slides = &axis[plan.window.axis];
    plan.window.step = plan.tiles.size[plan.window.axis] > 1
                           ? slides->stride * plan.window.pitch[plan.window.axis]
                           : 0;
    const int64_t planes = max_i64(16 * LEAST_BLOCK_VALUES / plan.values, 4);
    plan.tiles.channels = equal_piece(problem->channels, planes);
    plan.tiles.items = equal_piece(problem->batch, planes / plan.tiles.channels);
    return plan;
}

static uint8_t *window_take(arena *from, rank_window *window, int64_t taps) {
    const size_t runs = (size_t)min_i64(taps, window->length / RUN_PLACES + 1) * sizeof(place_run);
    window->whole.runs = arena_take(from, runs);
    window->entering.runs = arena_take(from, runs);
    window->leaving.runs = arena_take(from, runs);
    return arena_take(from, (size_t)window->length + 1);
}

static rank_tile tile_take(arena *from, const filter_plan *plan, const rank_plan *blocks) {
    const int64_t size = (int64_t)dtype_size(plan->row_type), width = blocks->window.pitch[AXIS_H];
    const size_t sorted = (size_t)(blocks->values + PIVOT_STEP) * sizeof(int32_t);
    rank_tile tile = {.plan = blocks, .strip = strip_take(from, plan, width)};
    tile.keys = arena_take(from, (size_t)(blocks->places * size));
    tile.row = rows_take(from, 1, row_pitch(width, size));
    tile.ranks = arena_take(from, (size_t)(blocks->places + RUN_PLACES) * sizeof(int32_t));
    tile.places = arena_take(from, sorted);
    tile.spare = arena_take(from, sorted);
    tile.medians = arena_take(from, (size_t)tiling_pixels(&blocks->tiles) * sizeof(int32_t));
    return tile;
}

/* The places that the window holds, but not once it has moved by `shift`, counted from `origin`. */
static void list_places(place_set *set, const uint8_t *holds, int64_t length, int64_t shift,
                        int64_t origin) {
    set->count = 0;
    for (int64_t at = 0, first = -RUN_PLACES; at < length; at++) {
        if (!holds[at] || (at >= shift && at - shift < length && holds[at - shift]))
            continue;
        if (at >= first + RUN_PLACES)
            set->runs[set->count++] = (place_run){(int32_t)(origin + (first = at)), 0};
        set->runs[set->count - 1].mask |= 1U << (at - first);
    }
}

static void describe_window(rank_window *window, uint8_t *holds, const filter_job *job) {
    const window_axis *axis = job->problem->axis;
    const int64_t kernel[AXES] = {axis[0].kernel, axis[1].kernel, axis[2].kernel};
    memset(holds, 0, (size_t)window->length + 1);
    for (int64_t tap = 0; tap < filter_taps(job->problem); tap++) {
        if (job->problem->has_footprint && !job->operands->footprint[tap])
            continue;
        const image_point point = image_point_at(tap, 1, kernel);
        int64_t place = 0;
        for (int at = 0; at < AXES; at++)
            place += point.at[at] * axis[at].dilation * window->pitch[at];
        holds[place] = true;
        window->taps++;
    }
    const int64_t box = window->span[AXIS_D] * window->span[AXIS_H] * window->span[AXIS_W];
    window->holds = window->taps < box ? holds : NULL;
    list_places(&window->whole, holds, window->length, window->length, 0);
    list_places(&window->leaving, holds, window->length, window->step, 0);
    list_places(&window->entering, holds, window->length, -window->step, window->step);
}

/* Lists the places of what is present, and gives their number. */
static int64_t load_block(rank_tile *tile) {
    const filter_problem *problem = tile->job->problem;
    const int64_t *pitch = tile->plan->window.pitch, size = tile->job->size;
    const range slices = filter_inputs(&problem->axis[AXIS_D], tile->box.axis[AXIS_D]),
                rows = filter_inputs(&problem->axis[AXIS_H], tile->box.axis[AXIS_H]);
    const range deep = filter_present(problem, AXIS_D), high = filter_present(problem, AXIS_H);
    const int64_t width = range_size(tile->strip.columns);
    int64_t count = 0;
    for (int64_t z = slices.begin; z < slices.end; z++) {
        for (int64_t y = rows.begin; y < rows.end; y++) {
            const int64_t first =
                (z - slices.begin) * pitch[AXIS_D] + (y - rows.begin) * pitch[AXIS_H];
            for (int64_t x = 0; x < width; x++)
                tile->ranks[first + x] = NO_RANK;
            if (z < deep.begin || z >= deep.end || y < high.begin || y >= high.end)
                continue;
            strip_load(&tile->strip, z, y, tile->row);
            memcpy(tile->keys + first * size, tile->row, (size_t)(width * size));
            for (int64_t x = tile->strip.present.begin; x < tile->strip.present.end; x++)
                tile->places[count++] = (int32_t)(first + x);
        }
    }
    return count;
}

/* One pass of a radix sort, unless all the keys agree in this byte. */
static void sort_by_byte(rank_tile *tile, int64_t count, int64_t byte) {
    const uint8_t *digits = (const uint8_t *)tile->keys + byte;
    const int64_t size = tile->job->size;
    int32_t *restrict from = tile->places, *restrict to = tile->spare, starts[UINT8_MAX + 1] = {0};
    for (int64_t i = 0; i < count; i++)
        starts[digits[from[i] * size]]++;
    if (starts[digits[from[0] * size]] == count)
        return;
    for (int32_t digit = 0, before = 0; digit <= UINT8_MAX; digit++) {
        const int32_t these = starts[digit];
        starts[digit] = before;
        before += these;
    }
    for (int64_t i = 0; i < count; i++)
        to[starts[digits[from[i] * size]]++] = from[i];
    tile->spare = tile->places;
    tile->places = to;
}

static const uint64_t nan_key = UINT64_MAX;

static rank_block sort_block(rank_tile *tile) {
    const int64_t size = tile->job->size;
    tile->strip.has_nan = false;
    const int64_t count = load_block(tile);
    for (int64_t byte = 0; byte < size && count > 0; byte++)
        sort_by_byte(tile, count, byte);
    for (int64_t rank = 0; rank < count; rank++)
        tile->ranks[tile->places[rank]] = (int32_t)rank;
    for (int64_t rank = count; rank < count + PIVOT_STEP; rank++)
        tile->places[rank] = NO_RANK;
    int64_t values = 1, numbers = tile->strip.has_nan ? count : NO_RANK;
    for (int axis = 0; axis < AXES; axis++)
        values *= filter_span(&tile->job->problem->axis[axis], range_size(tile->box.axis[axis]));
    while (tile->strip.has_nan && numbers > 0 &&
           memcmp(tile->keys + tile->places[numbers - 1] * size, &nan_key, (size_t)size) == 0)
        numbers--;
    return (rank_block){&tile->plan->window, tile->ranks, tile->places, count < values,
                        .numbers = (int32_t)numbers};
}

static bool find_medians(rank_tile *tile) {
    const rank_window *window = &tile->plan->window;
    int64_t size[AXES];
    box_sizes(&tile->box, size);
    const image_strides strides = image_strides_dense(1, size, false);
    int32_t pivot = 0;
    rank_block line = sort_block(tile);
    line.count = size[window->axis];
    line.pivot = &pivot;
    line.median_step = strides.axis[window->axis];
    size[window->axis] = 1;
    const image_box starts = {{0, 1}, {0, 1}, {{0, size[0]}, {0, size[1]}, {0, size[2]}}};
    image_point start = box_first(&starts);
    do {
        line.first = 0;
        for (int axis = 0; axis < AXES; axis++)
            line.first +=
                start.at[axis] * tile->job->problem->axis[axis].stride * window->pitch[axis];
        line.medians = tile->medians + image_point_offset(&strides, &start);
        tile->job->kernels->select_ranks(&line);
        const int64_t runs = line.count * (window->entering.count + 16) + window->whole.count;
        if (!strip_goes_on(&tile->strip, runs * 4 * CACHE_LINE))
            return false;
    } while (box_next(&starts, &start, BY_VALUE));
    return true;
}

ALWAYS_INLINE void look_up(const rank_tile *tile, const int32_t *medians, const void *nan,
                           int64_t size) {
    char *const row = tile->row;
    const char *const keys = tile->keys;
    for (int64_t x = 0, count = range_size(tile->strip.outputs); x < count; x++)
        memcpy(row + x * size, medians[x] == NO_RANK ? nan : keys + medians[x] * size,
               (size_t)size);
}

static void store_medians(const rank_tile *tile) {
    const dtype type = tile->job->plan->row_type;
    const uint16_t zero_key = type == DTYPE_I16 ? 0x8000 : 0; /* As a sample, NaN is 0. */
    const range *box = tile->box.axis;
    const int32_t *medians = tile->medians;
    for (int64_t z = box[AXIS_D].begin; z < box[AXIS_D].end; z++) {
        for (int64_t y = box[AXIS_H].begin; y < box[AXIS_H].end; y++) {
            if (type == DTYPE_U8)
                look_up(tile, medians, &zero_key, 1);
            else if (dtype_is_sample(type))
                look_up(tile, medians, &zero_key, 2);
            else if (type == DTYPE_F32)
                look_up(tile, medians, &nan_key, 4);
            else
                look_up(tile, medians, &nan_key, 8);
            strip_store(&tile->strip, z, y, tile->row);
            medians += range_size(box[AXIS_W]);
        }
    }
}

static void run_tile(const void *context, int64_t index, int worker_slot) {
    const filter_job *job = context;
    arena scratch = {.base = workspace_slot(job->space, worker_slot)};
    rank_tile tile = tile_take(&scratch, job->plan, job->state);
    tile.job = job;
    tile.box = tiling_box(&tile.plan->tiles, index);
    const range outputs = tile.box.axis[AXIS_W];
    strip_open(&tile.strip, job, filter_inputs(&job->problem->axis[AXIS_W], outputs), outputs, 1);
    image_point plane = box_first(&tile.box);
    do {
        tile.strip.item = plane.item;
        tile.strip.channel = plane.channel;
        if (!find_medians(&tile))
            return;
        store_medians(&tile);
    } while (box_next(&tile.box, &plane, BY_PLANE));
}

void ranks_plan(filter_plan *plan) {
    rank_plan blocks = plan_blocks(&plan->problem);
    arena shared = {0}, worker_slot = {0};
    window_take(&shared, &blocks.window, filter_taps(&plan->problem));
    tile_take(&worker_slot, plan, &blocks);
    plan->scratch = scratch_max(plan->scratch, (scratch_size){shared.used, worker_slot.used});
}

void ranks_run(filter_job *job) {
    rank_plan blocks = plan_blocks(job->problem);
    arena shared = filter_shared_arena(job->space);
    uint8_t *holds = window_take(&shared, &blocks.window, filter_taps(job->problem));
    describe_window(&blocks.window, holds, job);
    blocks.tiles.whole = job->tiles.whole;
    job->state = &blocks;
    team_run(job->space->team, tiling_count(&blocks.tiles), run_tile, job);
}
