/* Filters that go one axis at a time: across each row, then down a ring of rows, and then through a
 * ring of slices.
 *
 * A sum or a maximum across a row is made of runs of 4, 16, 64... pixels, each from the last. Along
 * the other axes it takes three steps at any size, by the method of van Herk, Gil and Werman: a
 * window is a suffix of one block and a prefix of the next. Nothing is ever subtracted, so a spike
 * or a NaN reaches only the windows that hold it. */
#include <string.h>

#include "kernels/filter/strip.h"
#include "kernels/scalar.h"

enum { RADIX = 4, FEWEST_TO_JOIN = 2 * RADIX - 1, MOST_PARTS = 64 };

/* The lines of the last window along depth or height. */
typedef struct {
    const window_axis *along;
    const void *weights;
    char *ring, *prefixes; /* The second is NULL unless it works by blocks. */
    const char **list;
    int64_t pitch, bytes, lines;
    int64_t at_once;     /* The most windows that it holds. */
    int64_t first, next; /* Positions: the tile's first, and the next that the ring takes. */
} line_ring;

typedef struct {
    const filter_job *job;
    filter_strip strip;
    image_box box;
    char *row; /* That is read. A sum keeps its runs of each length in the rows that follow. */
    int64_t level_pitch;
    const char **across; /* The taps of a weighted sum. */
    line_ring rings[AXIS_W];
    char *undecimated, *result;
    char *column_terms; /* Each value's divisor or bias. */
} separable_tile;

static line_ring ring_take(arena *from, const filter_problem *problem, int axis, size_t pitch) {
    const window_axis *along = &problem->axis[axis];
    line_ring ring = {along, .pitch = (int64_t)pitch, .at_once = 1};
    if (axis == AXIS_H && problem->kind == FILTER_SEPARABLE && along->kernel > ROWS_AT_ONCE &&
        along->stride == 1 && along->dilation == 1)
        ring.at_once = ROWS_AT_ONCE;
    ring.lines = filter_span(along, ring.at_once);
    if (along->kernel == 1)
        return ring;
    ring.ring = rows_take(from, ring.lines, pitch);
    ring.list = arena_take(from, (size_t)(along->kernel + ring.at_once) * sizeof *ring.list);
    if (problem->kind != FILTER_SEPARABLE && along->kernel / 6 >= along->stride)
        ring.prefixes = rows_take(from, along->dilation, pitch);
    return ring;
}

static separable_tile tile_take(arena *from, const filter_plan *plan) {
    const filter_problem *problem = &plan->problem;
    const int64_t *size = plan->tiles.size, value = (int64_t)dtype_size(plan->row_type);
    const int64_t depth = filter_interleaves(problem) ? plan->tiles.channels : 1;
    const int64_t read = filter_span(&problem->axis[AXIS_W], size[AXIS_W]) * depth;
    const size_t pitch = row_pitch(size[AXIS_W] * depth, value);
    const size_t slice = problem->axis[AXIS_D].kernel > 1 ? pitch * (size_t)size[AXIS_H] : pitch;
    const bool weighs = problem->kind == FILTER_SEPARABLE;
    separable_tile tile = {0};
    int64_t levels = 1;
    for (int64_t runs = problem->axis[AXIS_W].kernel;
         runs >= FEWEST_TO_JOIN && problem->kind == FILTER_MEAN; runs /= RADIX)
        levels++;
    tile.row = rows_take(from, levels, row_pitch(read, value));
    tile.level_pitch = levels > 1 ? (int64_t)row_pitch(read, value) : 0;
    tile.across =
        arena_take(from, weighs ? (size_t)problem->axis[AXIS_W].kernel * sizeof *tile.across : 0);
    tile.rings[AXIS_H] = ring_take(from, problem, AXIS_H, pitch);
    tile.rings[AXIS_D] = ring_take(from, problem, AXIS_D, size_add(slice, ROW_BLOCK));
    tile.undecimated = rows_take(from, problem->axis[AXIS_W].stride > 1, row_pitch(read, value));
    tile.result = rows_take(from, 1, size_add(max_size(slice, ROWS_AT_ONCE * pitch), ROW_BLOCK));
    tile.column_terms = rows_take(from, 1, pitch);
    tile.strip = strip_take(from, plan, read);
    return tile;
}

/* An axis without `weights` takes its lines as they are. */
static void combine(const filter_job *job, char *to, line_list from, const void *weights,
                    int64_t bytes) {
    if (weights)
        job->kernels->weighted_sum(to, from, weights, bytes);
    else if (filter_selects(job->problem))
        job->kernels->maximum(to, from, job->size, bytes);
    else
        job->kernels->sum(to, from, bytes);
}

static void combine_pair(const filter_job *job, char *to, const char *a, const char *b,
                         int64_t bytes) {
    combine(job, to, (line_list){(const char *[]){a, b}, 2}, NULL, bytes);
}

static void list_runs(line_list *list, const char *first, int64_t step, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        list->lines[list->count++] = first + i * step;
}

/* Turns the row into ever longer runs, and lists the few that make up a window. Those of a maximum
 * may overlap. `bytes` are those of the windows. */
static void lengthen_runs(const separable_tile *tile, line_list *parts, int64_t bytes) {
    const filter_job *job = tile->job;
    const int64_t kernel = job->problem->axis[AXIS_W].kernel, step = strip_tap_step(&tile->strip);
    char *runs = tile->row;
    int64_t run = 1, done = 0;
    for (; kernel / run >= FEWEST_TO_JOIN; run *= RADIX) {
        const int64_t odd = filter_selects(job->problem) ? 0 : kernel / run % RADIX;
        list_runs(parts, runs + done * step, run * step, odd);
        done += odd * run;
        line_list shorter = {(const char *[RADIX]){0}, 0};
        list_runs(&shorter, runs, run * step, RADIX);
        runs += tile->level_pitch;
        combine(job, runs, shorter, NULL, bytes + (kernel - run * RADIX) * step);
    }
    for (; done < kernel; done += run)
        parts->lines[parts->count++] = runs + min_i64(done, kernel - run) * step;
}

static bool filter_row(separable_tile *tile, int64_t z, int64_t y, char *to) {
    const filter_job *job = tile->job;
    const window_axis *along = &job->problem->axis[AXIS_W];
    const void *weights = ((const void *const *)job->state)[AXIS_W];
    const int64_t bytes = strip_window_bytes(&tile->strip);
    const char *runs[MOST_PARTS];
    line_list parts = {weights ? tile->across : runs, weights ? along->kernel : 0};
    strip_load(&tile->strip, z, y, tile->row);
    if (!weights)
        lengthen_runs(tile, &parts, bytes);
    combine(job, along->stride > 1 ? tile->undecimated : to, parts, weights, bytes);
    if (along->stride > 1)
        strip_decimate(&tile->strip, to, tile->undecimated);
    return strip_goes_on(&tile->strip,
                         bytes * parts.count + along->kernel * strip_tap_step(&tile->strip));
}

static char *line_at(const line_ring *ring, int64_t position) {
    return ring->ring + position % ring->lines * ring->pitch;
}

static void ring_start(line_ring *ring, int64_t output) {
    ring->first = ring->next = output * ring->along->stride;
}

/* Whether the ring lacks a line of so many windows from this one. It is then the `next`. */
static bool ring_lacks(line_ring *ring, int64_t output, int64_t windows) {
    ring->next = max_i64(ring->next, output * ring->along->stride);
    return ring->next < output * ring->along->stride + filter_span(ring->along, windows);
}

static int64_t place_in_block(const line_ring *ring, int64_t position) {
    return position / ring->along->dilation % ring->along->kernel;
}

static char *prefix_at(const line_ring *ring, int64_t position) {
    return ring->prefixes + position % ring->along->dilation * ring->pitch;
}

/* Takes in the `next` line. The last of a block turns all its lines into suffixes. */
static void ring_advance(const filter_job *job, line_ring *ring) {
    const int64_t at = ring->next++, step = ring->along->dilation;
    if (!ring->prefixes)
        return;
    const int64_t place = place_in_block(ring, at);
    if (place == ring->along->kernel - 1) {
        for (int64_t to = at - step; to >= max_i64(at - place * step, ring->first); to -= step)
            combine_pair(job, line_at(ring, to), line_at(ring, to), line_at(ring, to + step),
                         ring->bytes);
    } else if (place == 0) {
        memcpy(prefix_at(ring, at), line_at(ring, at), (size_t)ring->bytes);
    } else if (at - place * step >= ring->first) {
        combine_pair(job, prefix_at(ring, at), prefix_at(ring, at), line_at(ring, at), ring->bytes);
    }
}

static bool ring_reduce(separable_tile *tile, const line_ring *ring, int64_t output,
                        int64_t windows, char *to) {
    const int64_t start = output * ring->along->stride;
    line_list from = {ring->list, ring->along->kernel + windows - 1};
    if (ring->prefixes) {
        from.lines[0] = line_at(ring, start);
        from.lines[1] = prefix_at(ring, start);
        from.count = place_in_block(ring, start) == 0 ? 1 : 2;
    }
    for (int64_t tap = 0, line = start % ring->lines; !ring->prefixes && tap < from.count; tap++) {
        from.lines[tap] = ring->ring + line * ring->pitch;
        line += ring->along->dilation;
        line -= line >= ring->lines ? ring->lines : 0;
    }
    if (windows > 1)
        tile->job->kernels->sliding_sums(to, ring->pitch, from, ring->weights, ring->bytes);
    else
        combine(tile->job, to, from, ring->weights, ring->bytes);
    return strip_goes_on(&tile->strip, windows * from.count * ring->bytes);
}

static void finish_row(const separable_tile *tile, int64_t z, int64_t y, char *row) {
    const filter_job *job = tile->job;
    const filter_operands *given = job->operands;
    const int64_t bytes = tile->rings[AXIS_H].bytes;
    if (job->problem->kind == FILTER_MEAN)
        job->kernels->divide(row, tile->column_terms,
                             given->divisor(given->context, AXIS_D, z) *
                                 given->divisor(given->context, AXIS_H, y),
                             bytes);
    else if (given->bias != 0)
        combine_pair(job, row, row, tile->column_terms, bytes);
    strip_store(&tile->strip, z, y, row);
}

/* Filters the input's slice `z` across and down: into `slice`, or else into the output. */
static bool filter_slice(separable_tile *tile, int64_t z, char *slice) {
    line_ring *ring = &tile->rings[AXIS_H];
    const range rows = tile->box.axis[AXIS_H];
    ring_start(ring, rows.begin);
    for (int64_t y = rows.begin, count; y < rows.end; y += count) {
        count = rows.end - y >= ring->at_once ? ring->at_once : 1;
        char *to = slice ? slice + (y - rows.begin) * ring->pitch : tile->result;
        for (; ring->ring && ring_lacks(ring, y, count); ring_advance(tile->job, ring))
            if (!filter_row(tile, z, ring->next, line_at(ring, ring->next)))
                return false;
        if (!(ring->ring ? ring_reduce(tile, ring, y, count, to)
                         : filter_row(tile, z, y * ring->along->stride, to)))
            return false;
        for (int64_t i = 0; i < count && !slice; i++)
            finish_row(tile, z / tile->rings[AXIS_D].along->stride, y + i, to + i * ring->pitch);
    }
    return true;
}

static bool filter_volume(separable_tile *tile) {
    line_ring *ring = &tile->rings[AXIS_D];
    const range slices = tile->box.axis[AXIS_D], rows = tile->box.axis[AXIS_H];
    ring_start(ring, slices.begin);
    for (int64_t z = slices.begin; z < slices.end; z++) {
        for (; ring->ring && ring_lacks(ring, z, 1); ring_advance(tile->job, ring))
            if (!filter_slice(tile, ring->next, line_at(ring, ring->next)))
                return false;
        if (!(ring->ring ? ring_reduce(tile, ring, z, 1, tile->result)
                         : filter_slice(tile, z * ring->along->stride, NULL)))
            return false;
        for (int64_t y = rows.begin; ring->ring && y < rows.end; y++)
            finish_row(tile, z, y, tile->result + (y - rows.begin) * tile->rings[AXIS_H].pitch);
    }
    return true;
}

static void list_column_terms(const separable_tile *tile) {
    const filter_job *job = tile->job;
    const filter_operands *given = job->operands;
    const bool divides = job->problem->kind == FILTER_MEAN;
    const range columns = tile->strip.outputs;
    for (int64_t x = columns.begin, at = 0; x < columns.end && (divides || given->bias != 0); x++) {
        const double term = divides ? given->divisor(given->context, AXIS_W, x) : given->bias;
        for (const int64_t end = at + tile->strip.depth; at < end; at++)
            scalar_store(tile->column_terms, job->plan->real, at, term);
    }
}

static void run_tile(const void *context, int64_t index, int worker_slot) {
    const filter_job *job = context;
    arena scratch = {.base = workspace_slot(job->space, worker_slot)};
    separable_tile tile = tile_take(&scratch, job->plan);
    tile.job = job;
    tile.box = tiling_box(&job->tiles, index);
    const image_box planes = strip_open_tile(&tile.strip, job, &tile.box);
    if (job->problem->kind == FILTER_SEPARABLE)
        list_runs(&(line_list){tile.across, 0}, tile.row, strip_tap_step(&tile.strip),
                  job->problem->axis[AXIS_W].kernel);
    list_column_terms(&tile);
    line_ring *down = &tile.rings[AXIS_H], *through = &tile.rings[AXIS_D];
    down->weights = ((const void *const *)job->state)[AXIS_H];
    through->weights = ((const void *const *)job->state)[AXIS_D];
    down->bytes = range_size(tile.strip.outputs) * tile.strip.depth * job->size;
    through->bytes = (range_size(tile.box.axis[AXIS_H]) - 1) * down->pitch + down->bytes;
    image_point plane = box_first(&planes);
    do {
        tile.strip.item = plane.item;
        tile.strip.channel = plane.channel;
    } while (filter_volume(&tile) && box_next(&planes, &plane, BY_PLANE));
}

static void weights_take(arena *from, const filter_plan *plan, void *weights[AXES]) {
    for (int axis = 0; axis < AXES; axis++) {
        const int64_t taps = plan->problem.axis[axis].kernel;
        weights[axis] = plan->problem.kind == FILTER_SEPARABLE && taps > 1
                            ? arena_take(from, (size_t)taps * dtype_size(plan->real))
                            : NULL;
    }
}

void separable_plan(filter_plan *plan) {
    arena shared = {0}, worker_slot = {0};
    plan->tiles = filter_tiles(plan, filter_span(&plan->problem.axis[AXIS_H], 1));
    weights_take(&shared, plan, (void *[AXES]){0});
    tile_take(&worker_slot, plan);
    plan->scratch = (scratch_size){shared.used, worker_slot.used};
}

void separable_run(filter_job *job) {
    void *weights[AXES];
    arena shared = filter_shared_arena(job->space);
    weights_take(&shared, job->plan, weights);
    for (int axis = 0; axis < AXES; axis++)
        for (int64_t tap = 0; weights[axis] && tap < job->problem->axis[axis].kernel; tap++)
            scalar_store(weights[axis], job->plan->real, tap, job->operands->weights[axis][tap]);
    job->state = weights;
    parallel_for(job->space->team, tiling_count(&job->tiles), run_tile, job);
}
