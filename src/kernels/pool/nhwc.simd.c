/* Small windows, channels last, where each lane is a channel. A few written rows go together, and
 * share the reduction along the width of each row that they read. That order also settles ties. */
#include "kernels/pool/reduce.h"

enum {
    /* The register tile: vectors of one pixel, in each of some rows. */
    MAX_VECTORS = 4,
    MAX_ROWS = VEC_REGISTERS / 8,
    MAX_NEW_ROWS = 4, /* Each is a stream in memory, and the processor follows only a few well. */
    MAX_TILE_PIXELS = 1 << 10,
    MIN_TILE_VALUES = 1 << 10,
    MAX_OVERLAP = 50, /* Beyond this, the separable kernel is quicker. */
    AHEAD_BYTES = 2048
};

/* What the loops are compiled for. */
typedef struct {
    reduction how;
    int rows, vectors;
    bool whole; /* Or else there is one vector, and too few channels to fill it. */
} loop_shape;

/* A row that some of a group's windows hold. */
typedef struct {
    int64_t offset, index;
    real weights[MAX_ROWS];
    unsigned holders; /* A bit for each window. */
} shared_row;

typedef struct {
    const listed_window *windows;
    const shared_row *rows, *rows_end;
    int64_t count;
} row_group;

typedef struct {
    window_table rows, columns;
    row_group *groups; /* Ends with one that is empty. */
    shared_row *shared_rows;
    int64_t channels, new_columns; /* Only the new columns of a window prefetch. */
    tensors at;

    const row_group *group;
    const listed_window *column;
    int64_t last; /* The last vector steps back over the one before, to be whole. */
    vec probes[2];
} item_tile;

SPECIALIZED int64_t vector_offset(const item_tile *tile, int vector, loop_shape shape) {
    return vector > 0 && vector == shape.vectors - 1 ? tile->last : (int64_t)vector * LANES;
}

SPECIALIZED void take_tap(reduced *along, item_tile *tile, const real *row, int64_t nth,
                          bool starts, loop_shape shape) {
    const window_tap *tap = tile->column->taps + nth;
    const real *from = row + tap->offset;
    __asm__("" : "+r"(from)); /* GCC otherwise works out an address for each vector. */
    if (nth < tile->new_columns)
        prefetch_lines(from, AHEAD_BYTES, shape.vectors * VEC_BYTES);
    vec values[MAX_VECTORS];
    UNROLL
    for (int i = 0; i < shape.vectors; i++) {
        values[i] = vec_load_up_to(from + vector_offset(tile, i, shape),
                                   shape.whole ? LANES : tile->channels);
        if (needs_probe(shape.how))
            values[i] = vec_pinned(values[i]);
        const reduced next = {values[i], index_splat(tap->index)};
        along[i] = starts ? next : reduce_weighted(along[i], next, tap->weight, shape.how);
        if (needs_probe(shape.how) && (i % 2 == 1 || i == shape.vectors - 1))
            tile->probes[i / 2] = vec_fma(values[i], values[i & ~1], tile->probes[i / 2]);
    }
}

SPECIALIZED void take_row(reduced results[][MAX_VECTORS], item_tile *tile, const shared_row *row,
                          int64_t channel, loop_shape shape) {
    const real *from = tile->at.read + row->offset + channel;
    reduced along[MAX_VECTORS];
    take_tap(along, tile, from, 0, true, shape);
    FOR_TAPS(x, 1, tile->column->count, take_tap(along, tile, from, x, false, shape));
    UNROLL
    for (int y = 0; y < shape.rows; y++) {
        if (shape.rows > 1 && !(row->holders & 1U << y))
            continue;
        UNROLL
        for (int i = 0; i < shape.vectors; i++)
            results[y][i] = reduce_weighted(
                results[y][i], (reduced){along[i].value, along[i].index + (lane_int)row->index},
                row->weights[y], shape.how);
    }
}

SPECIALIZED void write_row(reduced *results, const item_tile *tile, const listed_window *row,
                           int64_t channel, loop_shape shape) {
    const real divisor = row->divisor * tile->column->divisor;
    const int64_t written = row->offset + tile->column->offset + channel;
    const int64_t indexed = row->index + tile->column->index + channel;
    UNROLL
    for (int i = 0; i < shape.vectors; i++) {
        const int64_t at = vector_offset(tile, i, shape);
        if (!is_maximum(shape.how))
            results[i].value /= divisor;
        if (i % LINE_VECTORS == 0)
            prefetch_result(&tile->at, written + (int64_t)i * LANES, shape.how);
        store_reduced(&tile->at, written + at, indexed + at, results[i],
                      shape.whole ? LANES : tile->channels, shape.how);
    }
}

SPECIALIZED void pool_vectors(item_tile *tile, int64_t channel, loop_shape shape) {
    const row_group *group = tile->group;
    const int64_t first = has_index(shape.how) ? group->rows->index + tile->column->taps->index : 0;
    reduced results[MAX_ROWS][MAX_VECTORS];
    UNROLL
    for (int i = 0; i < shape.rows * shape.vectors; i++)
        results[i / shape.vectors][i % shape.vectors] = reduce_start(shape.how, first);
    if (tile->column->count > 0)
        for (const shared_row *row = group->rows; row < group->rows_end; row++)
            take_row(results, tile, row, channel, shape);
    UNROLL
    for (int y = 0; y < shape.rows; y++)
        if (y == 0 || y < group->count)
            write_row(results[y], tile, group->windows + y, channel, shape);
}

SPECIALIZED bool pool_item_as(item_tile tile, loop_shape shape) {
    const int64_t width = min_i64(tile.channels, (int64_t)shape.vectors * LANES);
    const listed_window *const columns_end = tile.columns.windows + tile.columns.count;
    tile.last = width - LANES;
    tile.probes[0] = tile.probes[1] = probe_start();
    for (tile.group = tile.groups; tile.group->count > 0; tile.group++)
        for (tile.column = tile.columns.windows; tile.column < columns_end; tile.column++)
            for (int64_t done = 0; done < tile.channels; done += width)
                pool_vectors(&tile, min_i64(done, tile.channels - width), shape);
    return probe_passes(tile.probes[0] + tile.probes[1]);
}

/* The channels are cut into equal groups of vectors. Indices leave registers for only one row. */
SPECIALIZED bool pool_item(const item_tile *tile, reduction how) {
    const int64_t vectors = equal_piece(ceil_div(tile->channels, LANES), MAX_VECTORS);
    const int rows = has_index(how) ? 1 : MAX_ROWS;
    if (vectors == 1)
        return pool_item_as(*tile, (loop_shape){how, rows, 1, false});
    if (vectors == 2 || !FULLY_TUNED)
        return pool_item_as(*tile, (loop_shape){how, rows, 2, true});
    return vectors == 3 ? pool_item_as(*tile, (loop_shape){how, rows, 3, true})
                        : pool_item_as(*tile, (loop_shape){how, rows, MAX_VECTORS, true});
}

COMPILE_REDUCTIONS(pool_item, const item_tile);

/* Merges the windows' rows, each of which are in order. Returns their end. */
static shared_row *merge_rows(shared_row *row, const listed_window *windows, int64_t count) {
    for (int64_t taken[MAX_ROWS] = {0};; row++) {
        shared_row next = {.offset = INT64_MAX};
        for (int y = 0; y < count; y++) {
            const window_tap *tap = windows[y].taps + taken[y];
            if (taken[y] == windows[y].count || tap->offset > next.offset)
                continue;
            if (tap->offset < next.offset)
                next = (shared_row){.offset = tap->offset, .index = tap->index};
            next.weights[y] = tap->weight;
            next.holders |= 1U << y;
        }
        if (!next.holders)
            return row;
        *row = next;
        for (int y = 0; y < count; y++)
            taken[y] += next.holders >> y & 1;
    }
}

static int64_t group_rows(const pooling_problem *problem) {
    const window_axis *down = &problem->axis[AXIS_H];
    if (pooling_is_backward(problem))
        return MAX_ROWS;
    return down->kernel <= down->stride ? 1 : clamp_i64(MAX_NEW_ROWS / down->stride, 1, MAX_ROWS);
}

static void list_groups(const item_tile *tile, int64_t most) {
    row_group *group = tile->groups;
    shared_row *rows = tile->shared_rows;
    for (int64_t y = 0; y < tile->rows.count; y += most, group++) {
        *group =
            (row_group){tile->rows.windows + y, rows, .count = min_i64(tile->rows.count - y, most)};
        group->rows_end = rows = merge_rows(rows, group->windows, group->count);
    }
    group->count = 0;
}

static item_tile tile_take(arena *from, const pooling_problem *problem, const image_tiling *tiles) {
    const int64_t rows = tiles->size[AXIS_D] * tiles->size[AXIS_H];
    const int64_t across = pooling_taps(problem, AXIS_W), down = pooling_terms(problem) / across;
    item_tile tile = {.columns = table_take(from, tiles->size[AXIS_W], across)};
    tile.rows = table_take(from, rows, down);
    tile.groups = arena_take(from, (size_t)(rows + 1) * sizeof(row_group));
    tile.shared_rows = arena_take(from, (size_t)(rows * down) * sizeof(shared_row));
    return tile;
}

/* A smaller tensor is likely in the caches, and a wider window goes too far between its channels.
 */
static int64_t prefetched_columns(const pooling_job *job) {
    const pooling_problem *problem = job->problem;
    const int64_t taps = pooling_taps(problem, AXIS_W);
    if (job->read.strides.batch * problem->batch < (int64_t)(L3_BYTES / sizeof(real)) ||
        taps * problem->channels > (int64_t)(L1_BYTES / 4 / sizeof(real)))
        return 0;
    return pooling_is_backward(problem) ? 1
           : problem->adaptive          ? taps
                                        : problem->axis[AXIS_W].stride;
}

static bool compute(const pooling_tile *given) {
    const pooling_job *job = given->job;
    const pooling_problem *problem = job->problem;
    arena scratch = pooling_arena(given);
    item_tile tile = tile_take(&scratch, problem, &job->tiles);
    list_windows(&tile.rows, given, AXIS_H);
    list_windows(&tile.columns, given, AXIS_W);
    list_groups(&tile, has_index(given->how) ? 1 : group_rows(problem));
    tile.channels = range_size(given->box.channels);
    tile.new_columns = prefetched_columns(job);
    for (image_point at = box_first(&given->box); at.item < given->box.items.end; at.item++) {
        tile.at = tensors_at(job, &at, box_first(&given->read).at);
        if (!pool_item_by[given->how](&tile))
            return false;
    }
    return true;
}

static bool run(const pooling_job *job) {
    return pooling_run_tiles(job, compute);
}

static bool plan(pooling_stage *stage) {
    const pooling_problem *problem = &stage->problem;
    const double lanes_used =
        (double)problem->channels / (double)round_up(problem->channels, LANES);
    if (problem->input.channel != 1 || problem->output.channel != 1 ||
        (pooling_uses_indices(problem) && problem->indices.channel != 1) ||
        pooling_terms(problem) > POOLING_MAX_TERMS ||
        pooling_overlap(problem) > MAX_OVERLAP * lanes_used)
        return false;
    const image_box whole = pooling_written_box(problem);
    image_tiling *tiles = &stage->tiles;
    /* Each row shares the table of columns, so a signal's tile takes more items instead. */
    const int64_t pixels = whole.axis[AXIS_H].end > 1 ? MAX_TILE_PIXELS : MAX_TILE_PIXELS / 8;
    *tiles =
        tiling_of(&whole, true, pixels, max_i64(pooling_tile_values(problem), MIN_TILE_VALUES));
    tiles->size[AXIS_H] =
        equal_units(whole.axis[AXIS_H].end, tiles->size[AXIS_H] + 1, group_rows(problem));
    arena measured = POOLING_MEASURE;
    tile_take(&measured, problem, tiles);
    stage->scratch.per_slot = measured.used;
    return true;
}

const pooling_kernel SIMD_NAME(pooling_nhwc) = {"nhwc", plan, run};
