/* Which problems a sweep takes, and what it lists for each tile. */
#include "kernels/pool/sweep.h"

enum {
    MIN_WIDTH = 2, /* Of the output. */
    TILE_PIXELS = 1 << 13,
    GROUP_VALUES = (6 << 10) / sizeof(real),
    MIN_AHEAD = 2048 / sizeof(real) /* Values between a load and what is prefetched with it. */
};

static strip strip_at(const sweep_tile *tile, int64_t output) {
    const pooling_problem *problem = tile->problem;
    const window_axis *along = &problem->axis[AXIS_W];
    strip made = {.divisors = vec_splat(1),
                  .input = window_position(along, output, 0),
                  .written = output - problem->part[AXIS_W].begin};
    vec_int lanes =
        along->stride == 2 ? (vec_int)vec_mix((vec)vec_lane_numbers()) : vec_lane_numbers();
    made.columns = lanes * (lane_int)along->stride + (lane_int)made.input;
    for (lane_int tap = 0; tap < along->kernel; tap++) {
        vec_int inside = (made.columns + tap >= 0) & (made.columns + tap < (lane_int)along->in);
        made.limits[tap] = problem->pass == POOLING_AVERAGE
                               ? (vec)inside
                               : vec_select(inside, vec_splat(INFINITY), vec_splat(-INFINITY));
    }
    for (int lane = 0; lane < LANES && problem->pass == POOLING_AVERAGE; lane++)
        made.divisors[lane] =
            (real)pooling_window_at(problem, AXIS_W, output + min_i64(lanes[lane], tile->lanes - 1))
                .divisor;
    return made;
}

static sweep_tile tile_take(arena *from, int64_t rows, int64_t width) {
    sweep_tile tile = {
        .strip_count = ceil_div(width, LANES), .lanes = min_i64(width, LANES), .rows = rows};
    tile.strips = arena_take(from, (size_t)tile.strip_count * sizeof *tile.strips);
    tile.row_divisors = arena_take(from, (size_t)rows * sizeof *tile.row_divisors);
    tile.slices = arena_take(from, (size_t)rows * sizeof *tile.slices);
    return tile;
}

/* Small planes share the setting up of a strip, as many as stay in L1 for the next strip. */
static int64_t planes_at_once(const pooling_problem *problem, const image_box *box) {
    return problem->axis[AXIS_D].in > 1 || range_size(box->axis[AXIS_D]) > 1
               ? 1
               : max_i64(GROUP_VALUES / problem->input.channel, 1);
}

/* To what is taken later: the next rows of a tall slice, or else the next slice or planes. */
static void aim_ahead(sweep_tile *tile, const image_box *box) {
    const pooling_problem *problem = tile->problem;
    int64_t input = problem->input.channel, output = problem->output.channel;
    int64_t steps = planes_at_once(problem, box);
    for (int axis = AXIS_D; axis <= AXIS_H; axis++) {
        const window_axis *along = &problem->axis[axis];
        if (along->out > (axis == AXIS_D ? 1 : tile->rows)) {
            input = problem->input.axis[axis] * min_i64(along->stride, along->in);
            output = problem->output.axis[axis];
            steps = axis == AXIS_D ? 1 : tile->rows;
        }
    }
    steps = max_i64(steps, ceil_div(MIN_AHEAD, input));
    tile->input_ahead = steps * input;
    tile->output_ahead = steps * output;
    tile->input_share = ceil_div(range_size(box->axis[AXIS_W]) * problem->axis[AXIS_W].stride *
                                     (int64_t)sizeof(real),
                                 tile->strip_count);
}

/* Spare lanes may fall on later rows, where those follow with no gap. */
static range plain_rows(const sweep_tile *tile, bool more_follow) {
    const window_axis *down = &tile->problem->axis[AXIS_H];
    if (tile->lanes < LANES && tile->problem->output.axis[AXIS_H] != tile->lanes)
        return (range){0};
    return steps_inside(tile->first_row + down->kernel - down->stride, down->stride,
                        max_i64(tile->rows - (more_follow ? 0 : (LANES - 1) / tile->lanes), 0),
                        down->in - (down->stride - 1));
}

static sweep_tile prepare_tile(arena *from, const pooling_problem *problem, const image_box *box) {
    const range rows = box->axis[AXIS_H], columns = box->axis[AXIS_W];
    sweep_tile tile = tile_take(from, range_size(rows), range_size(columns));
    tile.problem = problem;
    tile.first_row = window_position(&problem->axis[AXIS_H], rows.begin, 0);
    tile.input_size = pooling_input_size(problem);
    tile.plain_rows[0] = plain_rows(&tile, false);
    tile.plain_rows[1] = plain_rows(&tile, problem->output.channel == tile.rows * tile.lanes &&
                                               problem->output.channel >= LANES - tile.lanes);
    /* The last strip steps back over the one before, to be whole. */
    for (int64_t i = 0; i < tile.strip_count; i++)
        tile.strips[i] =
            strip_at(&tile, min_i64(columns.begin + i * LANES, columns.end - tile.lanes));
    for (int64_t row = 0; row < tile.rows && problem->pass == POOLING_AVERAGE; row++)
        tile.row_divisors[row] = (real)pooling_window_at(problem, AXIS_H, rows.begin + row).divisor;
    aim_ahead(&tile, box);
    return tile;
}

static __attribute__((nonnull)) void compute(const pooling_problem *problem,
                                             const pooling_operands *operands, const image_box *box,
                                             void *scratch) {
    sweep_tile tile = prepare_tile(&(arena){scratch, 0}, problem, box);
    tile.operands = operands;
    image_point at = box_first(box);
    at.at[AXIS_W] = problem->part[AXIS_W].begin;
    sweep_slice slice = {.depth = pooling_window_at(problem, AXIS_D, at.at[AXIS_D])};
    const int64_t planes = planes_at_once(problem, box);
    do {
        if (range_size(box->axis[AXIS_D]) > 1)
            slice.depth = pooling_window_at(problem, AXIS_D, at.at[AXIS_D]);
        slice.plane = image_offset(&problem->input, at.item, at.channel, 0, 0, 0);
        slice.written = pooling_written_offset(problem, &at);
        slice.planes = min_i64(planes, box->channels.end - at.channel);
        pooling_sweep_slice(&tile, &slice);
        at.channel += slice.planes - 1;
    } while (box_next(box, &at, BY_SLICE));
}

static bool supports(const pooling_problem *problem) {
    const window_axis *axis = problem->axis, *along = &axis[AXIS_W];
    bool usual = along->stride == 1
                     ? along->kernel == 3 || along->kernel == MAX_WINDOW
                     : along->stride == 2 && (along->kernel == 2 || along->kernel == 3);
    return !pooling_channels_last(problem) && usual && pooling_has_square_windows(problem) &&
           along->out >= MIN_WIDTH && axis[AXIS_D].kernel <= POOLING_MAX_TERMS / 2 &&
           pooling_index(problem, axis[AXIS_D].in, 2 * MAX_WINDOW, ROW_REACH) <= INT32_MAX;
}

static image_tiling tiling(const pooling_problem *problem) {
    image_tiling tiles = pooling_tiling(problem, TILE_PIXELS);
    if (tiling_count_in_space(&tiles) > 1)
        tiles.items = tiles.channels = 1; /* Each then follows the one before in memory. */
    return tiles;
}

static size_t scratch(const pooling_problem *problem, const image_tiling *tiles) {
    (void)problem;
    arena measured = {0};
    tile_take(&measured, tiles->size[AXIS_H], tiles->size[AXIS_W]);
    return measured.used;
}

const pooling_kernel SIMD_NAME(pooling_sweep) = {
    .supports = supports, .tiling = tiling, .scratch = scratch, .compute = compute};
