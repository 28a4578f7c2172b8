/* Which problems are pooled across outputs, their tiles, and the runs in those. */
#include "kernels/pool/across_outputs.h"

enum {
    /* Columns that a run aims at, and the most that one vector of outputs may have. */
    RUN_COLUMNS = (12 << 10) / sizeof(real),
    MAX_COLUMNS = 1 << 15,
    RUN_WORK = 1 << 22, /* Values that either step of a run loads, unless one window has more. */
    MAX_WINDOW_ROWS = 1 << 12,
    TILE_WIDTH = 1 << 12,
    TILE_HEIGHT = 1 << 10,
    LEAST_AHEAD = 4096, /* Bytes from what is read to what is prefetched. */
    MIN_WIDTH = 3       /* Fewer outputs in a row are better served with lanes inside the window. */
};

typedef struct {
    const pooling_problem *problem;
    const pooling_operands *operands;
    const image_box *box;
    int64_t run_outputs, input_size;
    bool repeats_planes;     /* Else a run is repeated for later rows. */
    pooling_window *windows; /* Of each row. */
    input_row *rows;
    real *divisors; /* Of each column. */
    output_run run;
} row_tile;

/* The columns under this many outputs, padding included. */
static int64_t span_of(const window_axis *along, int64_t outputs) {
    return count_add(count_mul(outputs - 1, along->stride),
                     (along->kernel - 1) * along->dilation + 1);
}

/* Under a wide window a run grows, so that it shares at most half its columns with the next. */
static int64_t most_outputs(const pooling_problem *problem) {
    const window_axis *along = &problem->axis[AXIS_W];
    const int64_t columns =
        max_i64(min_i64(RUN_COLUMNS, RUN_WORK / pooling_rows(problem)), span_of(along, 1));
    return min_i64(columns / along->stride, RUN_WORK / along->kernel) + LANES;
}

static int64_t run_outputs(const pooling_problem *problem, int64_t width) {
    return equal_units(width, most_outputs(problem), LANES);
}

static row_tile tile_take(arena *from, const pooling_problem *problem, const int64_t size[AXES]) {
    const int64_t outputs = clamp_i64(size[AXIS_W], LANES, most_outputs(problem));
    const int64_t columns = span_of(&problem->axis[AXIS_W], outputs) + OVERSHOOT;
    row_tile tile = {.problem = problem};
    tile.windows = arena_take(from, (size_t)size[AXIS_H] * sizeof *tile.windows);
    tile.rows = arena_take(from, (size_t)pooling_rows(problem) * sizeof *tile.rows);
    tile.run.staged = arena_take(from, (size_t)columns * sizeof(real));
    if (problem->pass == POOLING_MAX)
        tile.run.staged_tags = arena_take(from, (size_t)columns * sizeof(real));
    else
        tile.divisors = arena_take(from, (size_t)(size[AXIS_W] + LANES) * sizeof(real));
    return tile;
}

static void list_divisors(const row_tile *tile) {
    const window_axis *along = &tile->problem->axis[AXIS_W];
    const range outputs = tile->box->axis[AXIS_W];
    const range unpadded =
        steps_inside(-along->pad, along->stride, along->out, along->in - span_of(along, 1) + 1);
    real *next = tile->divisors;
    for (int64_t x = outputs.begin; x < outputs.end; x++, next++)
        *next = x > max_i64(outputs.begin, unpadded.begin) && x < unpadded.end
                    ? next[-1]
                    : (real)pooling_window_at(tile->problem, AXIS_W, x).divisor;
    vec_store(next, vec_splat(1));
}

static void space_repeats(row_tile *tile) {
    const pooling_problem *problem = tile->problem;
    const window_axis *down = &problem->axis[AXIS_H];
    const int64_t next_row = min_i64(down->stride, down->in) * problem->axis[AXIS_W].in;
    output_run *run = &tile->run;
    tile->repeats_planes = box_pixels(tile->box) == range_size(tile->box->axis[AXIS_W]);
    run->input_step = tile->repeats_planes ? problem->input.channel : next_row;
    run->output_step =
        tile->repeats_planes ? problem->output.channel : problem->output.axis[AXIS_H];
    run->index_step = tile->repeats_planes ? 0 : (lane_int)next_row;
    run->read_ahead =
        down->in > 1 ? round_up(LEAST_AHEAD, next_row * (int64_t)sizeof(real)) : LEAST_AHEAD;
}

static row_tile prepare_tile(const pooling_problem *problem, const image_box *box, void *scratch) {
    const window_axis *along = &problem->axis[AXIS_W];
    int64_t size[AXES];
    box_sizes(box, size);
    row_tile tile = tile_take(&(arena){scratch, 0}, problem, size);
    tile.box = box;
    tile.run_outputs = run_outputs(problem, size[AXIS_W]);
    tile.input_size = pooling_input_size(problem);
    pooling_windows(tile.windows, problem, AXIS_H, box->axis[AXIS_H]);
    if (tile.divisors)
        list_divisors(&tile);
    /* Spare lanes read what a narrow run leaves unwritten, which could be slow to add up. */
    memset(tile.run.staged, 0, (size_t)(span_of(along, LANES) + OVERSHOOT) * sizeof(real));
    tile.run.rows = tile.rows;
    tile.run.kernel = along->kernel;
    tile.run.stride = along->stride;
    tile.run.dilation = along->dilation;
    space_repeats(&tile);
    return tile;
}

static void list_rows(row_tile *tile, progression slices, progression rows) {
    input_row *next = tile->rows;
    for (int64_t i = 0; i < slices.count; i++) {
        for (int64_t j = 0; j < rows.count; j++) {
            const int64_t index =
                pooling_index(tile->problem, progression_at(slices, i), progression_at(rows, j), 0);
            *next++ = (input_row){index, (lane_int)index};
        }
    }
    tile->run.rows_end = next;
}

/* `left` is how many values the tensor has, from the run's input on. */
static bool can_read_in_place(const output_run *run, int64_t left) {
    return run->rows_end == run->rows + 1 && run->columns == run->span && run->outputs >= LANES &&
           (run->repeats - 1) * run->input_step + run->rows->offset + run->span + OVERSHOOT <= left;
}

/* From output `x` on. A last run of less than a vector steps back. */
static void pool_run(row_tile *tile, int64_t plane, int64_t written, int64_t x) {
    const window_axis *along = &tile->problem->axis[AXIS_W];
    const range outputs = tile->box->axis[AXIS_W];
    const pooling_operands *operands = tile->operands;
    output_run *run = &tile->run;
    x = max_i64(min_i64(x, outputs.end - LANES), outputs.begin);
    run->outputs = min_i64(outputs.end - x, tile->run_outputs);
    run->span = span_of(along, run->outputs);
    const int64_t start = window_position(along, x, 0), column = clamp_i64(start, 0, along->in);
    run->column = (lane_int)column;
    run->before = clamp_i64(-start, 0, run->span);
    run->columns = clamp_i64(start + run->span, column, along->in) - column;
    run->input = (const real *)operands->input + plane + column;
    run->in_place = can_read_in_place(run, tile->input_size - plane - column);
    written += x - outputs.begin;
    run->output = operands->output ? (real *)operands->output + written : NULL;
    run->indices = operands->indices ? operands->indices + written : NULL;
    if (tile->divisors) {
        run->divisors = tile->divisors + (x - outputs.begin);
        pooling_average_run(run);
    } else {
        pooling_maximum_run(run);
    }
}

/* How many rows from this one have windows that differ only by a stride. */
static int64_t alike_rows(const row_tile *tile, int64_t y) {
    const pooling_window *first = &tile->windows[y];
    const int64_t most = range_size(tile->box->axis[AXIS_H]) - y;
    int64_t rows = 1;
    while (rows < most && first[rows].inputs.count == first->inputs.count &&
           first[rows].divisor == first->divisor &&
           first[rows].inputs.first ==
               first[rows - 1].inputs.first + tile->problem->axis[AXIS_H].stride)
        rows++;
    return rows;
}

/* The last plane goes alone, since it may be too near the tensor's end to be read in place. */
static int64_t repeats_from(const row_tile *tile, int64_t channel, int64_t y) {
    if (tile->run_outputs < range_size(tile->box->axis[AXIS_W]))
        return 1;
    return tile->repeats_planes ? max_i64(tile->box->channels.end - channel - 1, 1)
                                : alike_rows(tile, y);
}

/* The rows of one slice, from `at` on. Returns how many planes it took them from. */
static int64_t pool_slice(row_tile *tile, const image_point *at) {
    const pooling_problem *problem = tile->problem;
    const image_box *box = tile->box;
    const pooling_window depth = pooling_window_at(problem, AXIS_D, at->at[AXIS_D]);
    const int64_t plane = image_offset(&problem->input, at->item, at->channel, 0, 0, 0);
    output_run *run = &tile->run;
    for (int64_t y = 0; y < range_size(box->axis[AXIS_H]); y += run->repeats) {
        list_rows(tile, depth.inputs, tile->windows[y].inputs);
        run->row_divisor = (real)(depth.divisor * tile->windows[y].divisor);
        run->repeats = repeats_from(tile, at->channel, y);
        const int64_t written =
            pooling_written_offset(problem, at) + y * problem->output.axis[AXIS_H];
        for (int64_t x = at->at[AXIS_W]; x < box->axis[AXIS_W].end; x += tile->run_outputs)
            pool_run(tile, plane, written, x);
    }
    return tile->repeats_planes ? run->repeats : 1;
}

static __attribute__((nonnull)) void compute(const pooling_problem *problem,
                                             const pooling_operands *operands, const image_box *box,
                                             void *scratch) {
    row_tile tile = prepare_tile(problem, box, scratch);
    tile.operands = operands;
    image_point at = box_first(box);
    do
        at.channel += pool_slice(&tile, &at) - 1;
    while (box_next(box, &at, BY_SLICE));
}

/* A tile has at least one run, however many values that loads. */
static image_tiling tiling(const pooling_problem *problem) {
    const window_axis *along = &problem->axis[AXIS_W];
    const image_box whole = pooling_written_box(problem);
    const int64_t run = run_outputs(problem, range_size(whole.axis[AXIS_W]));
    const int64_t work = pooling_rows(problem) * span_of(along, run) + along->kernel * run;
    const int64_t values = max_i64(POOLING_TILE_WORK / work, 1) * run;
    return tiling_of(&whole, false, along->out > TILE_WIDTH ? TILE_WIDTH : TILE_HEIGHT * along->out,
                     values);
}

static bool supports(const pooling_problem *problem) {
    const window_axis *along = &problem->axis[AXIS_W];
    if (pooling_channels_last(problem) || problem->adaptive ||
        problem->pass == POOLING_AVERAGE_GRAD)
        return false;
    return along->out >= MIN_WIDTH && span_of(along, LANES) <= MAX_COLUMNS &&
           pooling_rows(problem) <= MAX_WINDOW_ROWS &&
           pooling_index(problem, problem->axis[AXIS_D].in, 0, LANES) <= INT32_MAX &&
           (problem->pass == POOLING_MAX ||
            pooling_rows(problem) + pooling_taps(problem, AXIS_W) <= POOLING_MAX_TERMS);
}

static size_t scratch(const pooling_problem *problem, const image_tiling *tiles) {
    arena measured = {0};
    tile_take(&measured, problem, tiles->size);
    return measured.used;
}

const pooling_kernel SIMD_NAME(pooling_across_outputs) = {
    .supports = supports, .tiling = tiling, .scratch = scratch, .compute = compute};
