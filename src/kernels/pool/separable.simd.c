/* Any window and any layout, one axis at a time, in constant time for each pixel.
 *
 * The width goes first, which settles ties. Its lanes are channels if there are enough, or else
 * rows, which are transposed on the way in and out. For height and depth, the lanes lie along the
 * rows. Only load_rows and write_rows touch the tensors. */
#include "kernels/pool/van_herk.h"

enum {
    /* The least that a tile aims at: values across, and rows or slices down. */
    TILE_WIDTH = 512,
    TILE_HEIGHT = 32,
    /* A tile grows to this many times what it shares with the next, while its scratch allows. */
    OVERLAPS_IN_TILE = 4,
    MAX_SCRATCH = 2 * L3_BYTES
};

typedef struct {
    const pooling_job *job;
    pooling_view read, written, indices;
    image_strides pixels; /* Those of an index. */
    image_box box;
    scan_axis axis[AXES];
    real *divisors[AXES]; /* Of the outputs. */
    /* A row has `depth` values for each pixel. If that is LANES, they are the tile's channels. */
    int64_t depth;
    /* Cells. An image has all its rows for one vector of the width, and then for the next. */
    vec *row_in, *row_out, *images[2];
} scan_tile;

/* Up to LANES rows that share the lanes, or one whose channels fill them. */
typedef struct {
    const real *starts[LANES];
    vec_int indices;
    vec divisors;
    int64_t count;
} row_group;

/* The rows of a box, through the items, and through the channels if each is a plane. */
static image_box rows_of(const scan_tile *tile, bool written) {
    image_box rows = tile->depth > 1 ? box_of_first_channel(&tile->box) : tile->box;
    for (int axis = 0; axis < AXES; axis++)
        rows.axis[axis] = written ? tile->axis[axis].written : tile->axis[axis].read;
    return rows;
}

static int64_t row_count(const image_box *rows) {
    return range_size(rows->items) * range_size(rows->channels) * range_size(rows->axis[AXIS_D]) *
           range_size(rows->axis[AXIS_H]);
}

static inline real row_divisor(const scan_tile *tile, const image_box *rows,
                               const image_point *row) {
    return tile->divisors[AXIS_D][row->at[AXIS_D] - rows->axis[AXIS_D].begin] *
           tile->divisors[AXIS_H][row->at[AXIS_H] - rows->axis[AXIS_H].begin];
}

/* Takes rows from `*row` on. Spare lanes repeat the last. */
SPECIALIZED void take_rows(row_group *group, const scan_tile *tile, const image_box *rows,
                           image_point *row, reduction how) {
    for (int lane = 0; lane < (tile->depth == LANES ? 1 : LANES); lane++) {
        group->starts[lane] = (const real *)tile->read.data + pooling_offset(&tile->read, row);
        if (has_index(how))
            group->indices[lane] = (lane_int)image_offset(&tile->pixels, 0, 0, row->at[AXIS_D],
                                                          row->at[AXIS_H], row->at[AXIS_W]);
        if (how == REDUCE_SHARES)
            group->divisors[lane] = row_divisor(tile, rows, row);
        if (lane + 1 < group->count)
            box_next(rows, row, BY_ROW);
    }
    box_next(rows, row, BY_ROW);
    if (tile->depth == LANES) {
        group->indices = index_splat(group->indices[0]);
        group->divisors = vec_splat(group->divisors[0]);
    }
}

/* Fills `row_in`, and returns a probe of it. */
SPECIALIZED vec load_rows(const scan_tile *tile, const row_group *group, reduction how) {
    const int64_t pixels = range_size(tile->axis[AXIS_W].read),
                  channels = range_size(tile->box.channels);
    const int64_t depth = tile->depth == LANES ? 1 : tile->depth;
    const int64_t values = (pixels - 1) * depth + (depth > 1 ? channels : 1),
                  width = cell_vectors(how);
    vec *const cells = tile->row_in, probe = probe_start();
    for (int64_t x = 0; x < pixels && tile->depth == LANES; x++)
        cells[x * width] =
            vec_load_up_to(group->starts[0] + x * tile->read.strides.axis[AXIS_W], channels);
    for (int64_t x = 0; x < values && tile->depth < LANES; x += LANES) {
        vec square[LANES];
        UNROLL
        for (int lane = 0; lane < LANES; lane++)
            square[lane] = vec_load_up_to(group->starts[lane] + x, values - x);
        vec_transpose(square);
        UNROLL
        for (int i = 0; i < LANES; i++)
            cells[(x + i) * width] = square[i];
    }
    for (int64_t x = 0, at = 0; x < pixels && how != REDUCE_SUM; x++) {
        for (const int64_t end = min_i64(at + depth, values); at < end; at++) {
            if (needs_probe(how))
                probe += cells[at * width];
            if (has_index(how))
                cells[2 * at + 1] = (vec)(group->indices + (lane_int)x);
            if (how == REDUCE_SHARES)
                cells[at] /= group->divisors * tile->divisors[AXIS_W][x];
        }
    }
    return probe;
}

static int64_t row_vectors(const scan_tile *tile) {
    return ceil_div(range_size(tile->axis[AXIS_W].written) * tile->depth, LANES);
}

/* Moves `row_out` to some rows of the first image, which has `rows` in all. */
SPECIALIZED void store_rows(const scan_tile *tile, int64_t first, int64_t count, int64_t rows,
                            int64_t width) {
    for (int64_t x = 0, vectors = row_vectors(tile); x < vectors; x++) {
        for (int64_t member = 0; member < width; member++) {
            vec *to = tile->images[0] + (x * rows + first) * width + member, square[LANES];
            UNROLL
            for (int i = 0; i < LANES; i++)
                square[i] = tile->row_out[(x * LANES + i) * width + member];
            vec_transpose(square);
            UNROLL
            for (int i = 0; i < LANES; i++)
                if (i < count)
                    to[i * width] = square[i];
        }
    }
}

SPECIALIZED bool scan_width(const scan_tile *tile, reduction how) {
    const image_box rows = rows_of(tile, false);
    const int64_t count = row_count(&rows), at_once = tile->depth == LANES ? 1 : LANES;
    const int64_t depth = tile->depth == LANES ? 1 : tile->depth;
    image_point row = box_first(&rows);
    vec probe = probe_start();
    row_group group = {0};
    for (int64_t first = 0; first < count; first += at_once) {
        group.count = min_i64(count - first, at_once);
        take_rows(&group, tile, &rows, &row, how);
        probe += load_rows(tile, &group, how);
        for (int64_t channel = 0; channel < depth; channel++)
            scan_line(&tile->axis[AXIS_W], tile->row_in + channel * cell_vectors(how),
                      tile->row_out + channel * cell_vectors(how), depth, how);
        if (at_once > 1)
            store_rows(tile, first, group.count, count, cell_vectors(how));
        for (int64_t x = 0; at_once == 1 && x < range_size(tile->axis[AXIS_W].written); x++)
            cell_store(tile->images[0], x * count + first, cell_load(tile->row_out, x, how), how);
    }
    return probe_passes(probe);
}

static bool is_unit(const window_axis *along) {
    return along->in == 1 && along->out == 1 && along->kernel == 1 && along->pad == 0;
}

/* Returns the image that holds the result. */
SPECIALIZED const vec *scan_height_and_depth(const scan_tile *tile, reduction how) {
    const image_box rows = rows_of(tile, false);
    int64_t inner = 1, side = 0;
    for (int axis = AXIS_H; axis >= AXIS_D; inner *= range_size(tile->axis[axis--].written)) {
        if (is_unit(&tile->job->problem->axis[axis]))
            continue;
        const int64_t read = range_size(rows.axis[axis]),
                      written = range_size(tile->axis[axis].written);
        const int64_t outer = row_vectors(tile) * range_size(rows.items) *
                              range_size(rows.channels) *
                              (axis == AXIS_H ? range_size(rows.axis[AXIS_D]) : 1);
        for (int64_t i = 0; i < outer; i++)
            for (int64_t j = 0; j < inner; j++)
                scan_line(&tile->axis[axis],
                          tile->images[side] + (i * read * inner + j) * cell_vectors(how),
                          tile->images[!side] + (i * written * inner + j) * cell_vectors(how),
                          inner, how);
        side = !side;
    }
    return tile->images[side];
}

/* A tensor whose layout isn't the input's takes a lane at a time. */
static void write_lanes(const scan_tile *tile, image_point point, int64_t vector, reduced cell) {
    const image_point row = point;
    for (int lane = 0; lane < LANES; lane++) {
        point.at[AXIS_W] = row.at[AXIS_W] + (vector * LANES + lane) / tile->depth;
        point.channel = row.channel + (vector * LANES + lane) % tile->depth;
        if (point.at[AXIS_W] >= tile->axis[AXIS_W].written.end ||
            point.channel >= tile->box.channels.end)
            continue;
        if (tile->written.data)
            ((real *)tile->written.data)[pooling_offset(&tile->written, &point)] = cell.value[lane];
        if (tile->indices.data)
            ((int64_t *)tile->indices.data)[pooling_offset(&tile->indices, &point)] =
                cell.index[lane];
    }
}

/* From one vector of a row to the next, or 0 if its lanes aren't adjacent in this tensor. */
static int64_t vector_step(const scan_tile *tile, const pooling_view *view) {
    const image_strides *strides = &view->strides;
    if (!view->data)
        return 1;
    if (tile->depth > 1 && strides->channel != 1)
        return 0;
    if (tile->depth == LANES)
        return strides->axis[AXIS_W];
    return strides->axis[AXIS_W] == tile->depth &&
                   (tile->depth == 1 || tile->depth == range_size(tile->box.channels))
               ? LANES
               : 0;
}

SPECIALIZED void write_rows(const scan_tile *tile, const vec *image, reduction how) {
    const image_box rows = rows_of(tile, true);
    const int64_t count = row_count(&rows), vectors = row_vectors(tile);
    const int64_t values = range_size(rows.axis[AXIS_W]) * tile->depth;
    const int64_t step = vector_step(tile, &tile->written),
                  index_step = vector_step(tile, &tile->indices);
    real *const divisors = (real *)tile->row_out;
    for (int64_t x = 0, at = 0; at < vectors * LANES && how == REDUCE_SUM; x++)
        for (const int64_t end = at + tile->depth; at < end; at++)
            divisors[at] = at < values ? tile->divisors[AXIS_W][x] : 1;
    image_point row = box_first(&rows);
    for (int64_t y = 0; y < count; y++, box_next(&rows, &row, BY_ROW)) {
        const tensors to = {.written = tile->written.data, .indices = tile->indices.data};
        const int64_t written = pooling_offset(&tile->written, &row),
                      indexed = pooling_offset(&tile->indices, &row);
        const real divisor = how == REDUCE_SUM ? row_divisor(tile, &rows, &row) : 1;
        for (int64_t x = 0; x < vectors; x++) {
            reduced cell = cell_load(image, x * count + y, how);
            if (how == REDUCE_SUM)
                cell.value /= tile->row_out[x] * divisor;
            if (step && index_step)
                store_reduced(&to, written + x * step, indexed + x * index_step, cell,
                              tile->depth == LANES ? range_size(tile->box.channels)
                                                   : values - x * LANES,
                              how);
            else
                write_lanes(tile, row, x, cell);
        }
    }
}

SPECIALIZED bool scan_box(const scan_tile *tile, reduction how) {
    if (!scan_width(tile, how))
        return false;
    write_rows(tile, scan_height_and_depth(tile, how), how);
    return true;
}

COMPILE_REDUCTIONS(scan_box, const scan_tile);

static void set_axis(scan_tile *tile, const pooling_tile *given, int axis, range written) {
    const pooling_problem *problem = tile->job->problem;
    scan_axis *along = &tile->axis[axis];
    along->written = written;
    along->read = pooling_read_range(problem, axis, written);
    along->spacing =
        min_i64(pooling_window(problem, axis, written.begin).step, range_size(along->read));
    if (!pooling_relist(given, axis, written))
        return;
    list_steps(along, problem, axis);
    const range outputs = pooling_is_backward(problem) ? along->read : written;
    for (int64_t i = 0; i < range_size(outputs) && problem->pass != POOLING_MAX; i++)
        tile->divisors[axis][i] = (real)pooling_divisor(problem, axis, outputs.begin + i);
}

static int64_t depth_of(const pooling_problem *problem) {
    const int64_t step =
        (pooling_is_backward(problem) ? &problem->output : &problem->input)->axis[AXIS_W];
    return step == 1 || (step == problem->channels && step <= LANES / 2) ? step : LANES;
}

/* A signal with too few rows for the lanes is cut into segments, which stand in for rows. */
static bool has_segments(const pooling_problem *problem) {
    const int64_t depth = depth_of(problem);
    return is_unit(&problem->axis[AXIS_D]) && is_unit(&problem->axis[AXIS_H]) && depth < LANES &&
           problem->batch * (depth > 1 ? 1 : problem->channels) <= LANES / 2;
}

static int64_t segment_width(const pooling_problem *problem, const image_tiling *tiles) {
    const int64_t width = ceil_div(tiles->size[AXIS_W], LANES),
                  period = pooling_interior_of(problem, AXIS_W).period;
    return !has_segments(problem) ? tiles->size[AXIS_W]
           : width > period       ? width - width % period
                                  : width;
}

static scan_tile tile_take(arena *from, const pooling_problem *problem, const image_tiling *tiles) {
    scan_tile tile = {.depth = depth_of(problem), .pixels = pooling_index_strides(problem)};
    const size_t cell = (problem->pass == POOLING_MAX ? 2 : 1) * sizeof(vec);
    const int64_t size[AXES] = {tiles->size[AXIS_D], tiles->size[AXIS_H],
                                segment_width(problem, tiles)};
    int64_t rows =
        tiles->items * (tile.depth > 1 ? 1 : tiles->channels) * (has_segments(problem) ? LANES : 1);
    for (int axis = 0; axis < AXES; axis++) {
        const int64_t read = pooling_read_length(problem, axis, size[axis]),
                      most = max_i64(read, size[axis]);
        tile.axis[axis].steps = arena_take(from, (size_t)size[axis] * sizeof(scan_step));
        tile.divisors[axis] = arena_take(from, (size_t)max_i64(most, LANES) * sizeof(real));
        const int64_t taps = pooling_taps(problem, axis);
        tile.axis[axis].suffixes = arena_take(from, (size_t)taps * 2 * sizeof(vec));
        tile.axis[axis].wide = taps > POOLING_MAX_TERMS / 2;
        rows = axis < AXIS_W ? count_mul(rows, most) : rows;
    }
    const int64_t depth = tile.depth == LANES ? 1 : tile.depth,
                  vectors = ceil_div(size[AXIS_W] * tile.depth, LANES);
    tile.row_in = arena_take(
        from, (size_t)(pooling_read_length(problem, AXIS_W, size[AXIS_W]) * depth + LANES) * cell);
    tile.row_out = arena_take(from, (size_t)(size[AXIS_W] * depth + LANES) * cell);
    for (int side = 0; side < 2; side++)
        tile.images[side] = arena_take(from, size_mul((size_t)count_mul(rows, vectors), cell));
    return tile;
}

/* Has whole segments from `x` on stand in for rows, if they are in the interior. Returns how many.
 */
static int64_t take_segments(scan_tile *tile, int64_t x, int64_t width) {
    const pooling_interior interior = pooling_interior_of(tile->job->problem, AXIS_W);
    const int64_t end = min_i64(tile->box.axis[AXIS_W].end, interior.positions.end);
    const bool recurs = x >= interior.positions.begin && width % interior.period == 0;
    const int64_t count = recurs ? clamp_i64((end - x) / width, 1, LANES) : 1;
    tile->axis[AXIS_H].read = tile->axis[AXIS_H].written = (range){0, count};
    for (int64_t i = 0; i < count; i++)
        tile->divisors[AXIS_H][i] = 1;
    tile->pixels.axis[AXIS_H] = count > 1 ? width / interior.period * interior.shift : 0;
    tile->read.strides.axis[AXIS_H] = tile->pixels.axis[AXIS_H] * tile->read.strides.axis[AXIS_W];
    tile->written.strides.axis[AXIS_H] = width * tile->written.strides.axis[AXIS_W];
    tile->indices.strides.axis[AXIS_H] = width * tile->indices.strides.axis[AXIS_W];
    return count;
}

static bool compute(const pooling_tile *given) {
    const pooling_job *job = given->job;
    arena scratch = pooling_arena(given);
    scan_tile tile = tile_take(&scratch, job->problem, &job->tiles);
    tile.job = job;
    tile.box = given->box;
    tile.read = job->read;
    tile.written = job->written;
    tile.indices = job->indices;
    for (int axis = AXIS_D; axis < AXIS_W; axis++)
        set_axis(&tile, given, axis, tile.box.axis[axis]);
    const range columns = tile.box.axis[AXIS_W];
    const int64_t width = segment_width(job->problem, &job->tiles);
    for (int64_t x = columns.begin, count = 1; x < columns.end; x += count * width) {
        set_axis(&tile, given, AXIS_W, (range){x, min_i64(x + width, columns.end)});
        if (has_segments(job->problem))
            count = take_segments(&tile, x, width);
        if (!scan_box_by[given->how](&tile))
            return false;
    }
    return true;
}

static bool run(const pooling_job *job) {
    return pooling_run_tiles(job, compute);
}

/* Written positions of a tile that spans at least this many inputs. */
static int64_t tile_length(const pooling_problem *problem, int axis, int64_t inputs) {
    const window_axis *along = &problem->axis[axis];
    inputs = max_i64(inputs, OVERLAPS_IN_TILE * pooling_shared_length(problem, axis));
    const int64_t stride = problem->adaptive ? ceil_div(along->in, along->out) : along->stride;
    return pooling_is_backward(problem) ? inputs : ceil_div(inputs, stride);
}

static bool plan(pooling_stage *stage) {
    const pooling_problem *problem = &stage->problem;
    const int64_t depth = depth_of(problem);
    image_tiling *tiles = &stage->tiles;
    *tiles = (image_tiling){.whole = pooling_written_box(problem)};
    int64_t planes = POOLING_TILE_VALUES / depth;
    for (int axis = 0; axis < AXES; axis++) {
        const int64_t length =
            tile_length(problem, axis, axis == AXIS_W ? TILE_WIDTH / depth : TILE_HEIGHT);
        tiles->size[axis] = equal_piece(range_size(tiles->whole.axis[axis]),
                                        length * (has_segments(problem) ? LANES : 1));
        planes /= max_i64(tiles->size[axis], pooling_read_length(problem, axis, tiles->size[axis]));
    }
    if (depth < LANES)
        planes = has_segments(problem)
                     ? 1
                     : max_i64(planes,
                               LANES / pooling_read_length(problem, AXIS_H, tiles->size[AXIS_H]));
    tiles->channels =
        depth > 1 ? min_i64(depth, problem->channels) : equal_piece(problem->channels, planes);
    tiles->items = equal_piece(problem->batch, planes / (depth > 1 ? 1 : tiles->channels));
    for (;;) {
        arena measured = POOLING_MEASURE;
        tile_take(&measured, problem, tiles);
        stage->scratch.per_slot = measured.used;
        int64_t *longest = &tiles->size[AXIS_W];
        for (int axis = AXIS_D; axis < AXIS_W; axis++)
            longest = tiles->size[axis] > *longest ? &tiles->size[axis] : longest;
        if (measured.used <= MAX_SCRATCH || *longest == 1)
            return measured.used <= MAX_SCRATCH;
        *longest = ceil_div(*longest, 2);
    }
}

const pooling_kernel SIMD_NAME(pooling_separable) = {"separable", plan, run};
