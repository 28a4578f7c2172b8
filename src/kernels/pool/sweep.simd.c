/* Channels-first pooling of the usual small square windows, read in place. A strip is one vector of
 * outputs wide, and is swept down the tile: each row of the input is reduced along the width once,
 * and kept in registers while windows overlap it. That order is also the one that settles ties. */
#include "kernels/pool/kernel.h"
#include "kernels/pool/maximum.h"
#include "kernels/simd/shuffle.h"

enum {
    MAX_WINDOW = 5,
    ROW_REACH = 2 * LANES + MAX_WINDOW, /* The most values that a strip loads from a row. */
    MIN_WIDTH = 2,                      /* Of the output. */
    TILE_PIXELS = 1 << 13,
    MIN_AHEAD = 2048 / sizeof(real) /* Values between a load and what is prefetched with it. */
};

/* Only KEEP_EXACT is right where some value isn't finite. It is the slowest, so it is kept for
 * that. */
typedef enum { KEEP_SUM, KEEP_MAXIMUM, KEEP_INDEX, KEEP_EXACT } keeping;

/* What a sweep is compiled for. */
typedef struct {
    keeping keep;
    int window, stride;
} sweep_shape;

/* At stride 2 its lanes are mixed, as in vec_mix. */
typedef struct {
    /* For each tap: a mask that clears padding from a sum, or a bound that lowers it to -Infinity.
     */
    vec limits[MAX_WINDOW];
    vec divisors;
    vec_int columns; /* Of the first tap. */
    int64_t input, written;
} strip;

typedef struct {
    const pooling_problem *problem;
    const pooling_operands *operands;
    strip *strips;
    int64_t strip_count, lanes;
    int64_t first_row, rows; /* The first is of the input, and may be padding. */
    /* The rows whose new inputs aren't padding, and that may be stored with their spare lanes. */
    range plain_rows;
    real *row_divisors;
    lane_maximum *slices; /* What the slices so far gave, for each row. */
    int64_t input_size;
    int64_t input_ahead, output_ahead;
    int64_t input_share; /* The bytes of a row that one strip prefetches. */
} sweep_tile;

/* One slice of outputs. */
typedef struct {
    pooling_window depth;
    int64_t plane, written;
} sweep_slice;

/* One strip, on its way down one slice of the input. */
typedef struct {
    const real *input;
    int64_t offset, width;
    int64_t written, written_step;
    bool first, last; /* Of the slices under a window. */
    strip along;
    lane_maximum rows[MAX_WINDOW];
    vec_int indices;
    vec probe;
    uintptr_t input_ahead, output_ahead;
} sweep;

SPECIALIZED lane_maximum combined(lane_maximum earlier, lane_maximum later, keeping keep) {
    if (keep == KEEP_SUM)
        return (lane_maximum){.value = earlier.value + later.value};
    if (keep == KEEP_EXACT) {
        // NOLINTNEXTLINE(misc-redundant-expression): true for NaN alone.
        vec_int wins = (vec_int)(later.value > earlier.value) |
                       (vec_int)(later.value != later.value) | (earlier.tag < 0);
        return (lane_maximum){vec_select(wins, later.value, earlier.value),
                              select_tag(wins, later.tag, earlier.tag)};
    }
    if (keep == KEEP_MAXIMUM)
        return (lane_maximum){.value = vec_max(later.value, earlier.value)};
    vec_int wins = (vec_int)(later.value > earlier.value);
    return (lane_maximum){vec_max(later.value, earlier.value),
                          select_tag(wins, later.tag, earlier.tag)};
}

SPECIALIZED lane_maximum without_padding(vec value, vec_int indices, vec limit, keeping keep) {
    if (keep == KEEP_SUM)
        return (lane_maximum){.value = (vec)((vec_int)value & (vec_int)limit)};
    vec_int padding = (vec_int)(limit < 0);
    if (keep == KEEP_EXACT)
        return (lane_maximum){vec_select(padding, limit, value), indices | padding};
    return (lane_maximum){vec_min(value, limit), indices};
}

SPECIALIZED void prefetch(uintptr_t *address, int64_t step) {
    __builtin_prefetch((const void *)*address, 0, 2); // NOLINT(performance-no-int-to-ptr)
    *address += (uintptr_t)step;
}

SPECIALIZED void load_taps(vec taps[], const real *row, sweep_shape shape) {
    UNROLL
    for (int tap = 0; tap < shape.window; tap++) {
        const real *pair = row + (tap & ~1);
        if (shape.stride == 1)
            taps[tap] = vec_load(row + tap);
        else if (tap % 2 == 0)
            taps[tap] = vec_even_mixed(vec_load(pair), vec_load(pair + LANES));
        else
            taps[tap] = vec_odd_mixed(vec_load(pair), vec_load(pair + LANES));
    }
}

/* At the sides, the taps take in values of the neighbouring rows, which the limits then remove. */
SPECIALIZED lane_maximum reduce_row(sweep *state, const real *row, sweep_shape shape) {
    vec taps[MAX_WINDOW];
    load_taps(taps, row, shape);
    lane_maximum best =
        without_padding(taps[0], state->indices, state->along.limits[0], shape.keep);
    vec probe = shape.window == 2 ? taps[0] + taps[1] : taps[0];
    UNROLL
    for (int tap = 1; tap < shape.window; tap++) {
        best = combined(
            best,
            without_padding(taps[tap], state->indices + tap, state->along.limits[tap], shape.keep),
            shape.keep);
        if (tap % 2 == 0)
            probe = vec_fma(taps[tap - 1], taps[tap], probe);
    }
    if (shape.keep != KEEP_SUM)
        state->probe += probe;
    return best;
}

/* A row that may be padding, or so near an end of the tensor that it must be read from a copy. */
SPECIALIZED lane_maximum reduce_edge_row(sweep *state, const sweep_tile *tile, int64_t row,
                                         sweep_shape shape) {
    if ((uint64_t)row >= (uint64_t)tile->problem->axis[AXIS_H].in)
        return shape.keep == KEEP_SUM ? (lane_maximum){0} : maximum_start(-1);
    real copy[ROW_REACH];
    bool inside = state->offset >= 0 && state->offset + ROW_REACH <= tile->input_size;
    for (int64_t i = 0; !inside && i < ROW_REACH; i++)
        copy[i] = state->input[clamp_i64(state->offset + i, 0, tile->input_size - 1)];
    return reduce_row(state, inside ? state->input + state->offset : copy, shape);
}

/* Reads this row of the window of an output row. */
SPECIALIZED void take_row(sweep *state, const sweep_tile *tile, int64_t output, int tap, bool edge,
                          sweep_shape shape) {
    state->rows[tap] =
        edge ? reduce_edge_row(state, tile, tile->first_row + output * shape.stride + tap, shape)
             : reduce_row(state, state->input + state->offset, shape);
    state->offset += state->width;
    if (shape.keep >= KEEP_INDEX)
        state->indices += (lane_int)state->width;
    prefetch(&state->input_ahead, tile->input_share);
}

SPECIALIZED vec in_order(vec value, sweep_shape shape) {
    return shape.stride == 2 ? vec_mix(value) : value;
}

SPECIALIZED void write_row(const sweep_tile *tile, int64_t at, int64_t lanes, lane_maximum reduced,
                           sweep_shape shape) {
    real *output = tile->operands->output;
    if (shape.keep < KEEP_INDEX || output)
        vec_store_up_to(output + at, in_order(reduced.value, shape), lanes);
    if (shape.keep >= KEEP_INDEX && tile->operands->indices)
        store_indices(tile->operands->indices + at, (vec_int)in_order((vec)reduced.tag, shape),
                      lanes);
}

SPECIALIZED void sweep_row(sweep *state, const sweep_tile *tile, int64_t row, bool edge,
                           sweep_shape shape) {
    const int overlap = shape.window - shape.stride;
    UNROLL
    for (int i = overlap; i < shape.window; i++)
        take_row(state, tile, row, i, edge, shape);
    lane_maximum reduced = state->rows[0];
    UNROLL
    for (int i = 1; i < shape.window; i++)
        reduced = combined(reduced, state->rows[i], shape.keep);
    UNROLL
    for (int i = 0; i < overlap; i++)
        state->rows[i] = state->rows[i + shape.stride];

    if (__builtin_expect(!state->first, false))
        reduced = combined(tile->slices[row], reduced, shape.keep);
    if (__builtin_expect(!state->last, false)) {
        tile->slices[row].value = reduced.value;
        if (shape.keep >= KEEP_INDEX)
            tile->slices[row].tag = reduced.tag;
        return;
    }
    if (shape.keep == KEEP_SUM)
        reduced.value /= state->along.divisors * tile->row_divisors[row];
    if (shape.keep < KEEP_INDEX)
        prefetch(&state->output_ahead, VEC_BYTES);
    write_row(tile, state->written, edge ? tile->lanes : LANES, reduced, shape);
    state->written += state->written_step;
}

static inline uintptr_t address_of(const void *tensor, int64_t offset, int64_t bytes) {
    return (uintptr_t)tensor + (uintptr_t)offset * sizeof(real) + (uintptr_t)bytes;
}

SPECIALIZED void start_sweep(sweep *state, const sweep_tile *tile, const sweep_slice *slice,
                             int64_t index, int64_t tap, sweep_shape shape) {
    const pooling_problem *problem = tile->problem;
    const int64_t start =
        pooling_index(problem, progression_at(slice->depth.inputs, tap), tile->first_row, 0);
    state->along = tile->strips[index];
    state->along.divisors *= (real)slice->depth.divisor;
    state->input = tile->operands->input;
    state->offset = slice->plane + start + state->along.input;
    state->width = problem->axis[AXIS_W].in;
    state->written = slice->written + state->along.written;
    state->written_step = problem->output.axis[AXIS_H];
    state->first = tap == 0;
    state->last = tap == slice->depth.inputs.count - 1;
    state->indices = state->along.columns + (lane_int)start;
    state->probe = vec_zero();
    /* Strips share out the memory ahead in its own order, which streams best. */
    state->input_ahead = address_of(state->input, slice->plane + start + tile->input_ahead,
                                    index * tile->rows * shape.stride * tile->input_share);
    state->output_ahead = address_of(tile->operands->output, slice->written + tile->output_ahead,
                                     index * tile->rows * VEC_BYTES);
}

/* One tap in depth. Returns a sum that is finite if all that a maximum met was. */
SPECIALIZED vec sweep_strip(const sweep_tile *tile, const sweep_slice *slice, int64_t index,
                            int64_t tap, sweep_shape shape) {
    sweep state;
    start_sweep(&state, tile, slice, index, tap, shape);
    range plain = tile->plain_rows;
    int64_t end = state.offset + ((tile->rows - 1) * shape.stride + shape.window) * state.width;
    if (shape.keep == KEEP_EXACT || state.offset < 0 || end + ROW_REACH > tile->input_size)
        plain.end = 0;
    UNROLL
    for (int i = 0; i < shape.window - shape.stride; i++)
        take_row(&state, tile, 0, i, true, shape);
    for (int64_t row = 0; row < tile->rows; row++) {
        if (row == plain.begin)
            for (; row < plain.end; row++)
                sweep_row(&state, tile, row, false, shape);
        if (row < tile->rows)
            sweep_row(&state, tile, row, true, shape);
    }
    return state.probe;
}

/* False if some maximum must be found again. */
SPECIALIZED bool sweep_slice_as(const sweep_tile *tile, const sweep_slice *slice,
                                sweep_shape shape) {
    vec probe = vec_zero();
    for (int64_t index = 0; index < tile->strip_count; index++)
        for (int64_t tap = 0; tap < slice->depth.inputs.count; tap++)
            probe += sweep_strip(tile, slice, index, tap, shape);
    return shape.keep == KEEP_SUM || isfinite(vec_total(probe));
}

SPECIALIZED bool any_window(const sweep_tile *tile, const sweep_slice *slice, keeping keep) {
    const window_axis *along = &tile->problem->axis[AXIS_W];
    if (along->kernel == 2)
        return sweep_slice_as(tile, slice, (sweep_shape){keep, 2, 2});
    if (along->stride == 2)
        return sweep_slice_as(tile, slice, (sweep_shape){keep, 3, 2});
    if (along->kernel == 3)
        return sweep_slice_as(tile, slice, (sweep_shape){keep, 3, 1});
    return sweep_slice_as(tile, slice, (sweep_shape){keep, MAX_WINDOW, 1});
}

static bool sweep_sums(const sweep_tile *tile, const sweep_slice *slice) {
    return any_window(tile, slice, KEEP_SUM);
}

static bool sweep_maxima(const sweep_tile *tile, const sweep_slice *slice) {
    return any_window(tile, slice, KEEP_MAXIMUM);
}

static bool sweep_indices(const sweep_tile *tile, const sweep_slice *slice) {
    return any_window(tile, slice, KEEP_INDEX);
}

static void sweep_exactly(const sweep_tile *tile, const sweep_slice *slice) {
    any_window(tile, slice, KEEP_EXACT);
}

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

/* From one slice of a tile to a later one, in the input and in the output. */
static void aim_ahead(sweep_tile *tile, const image_box *box) {
    const pooling_problem *problem = tile->problem;
    bool deep = problem->axis[AXIS_D].out > 1;
    int64_t input = deep ? problem->input.axis[AXIS_D] *
                               min_i64(problem->axis[AXIS_D].stride, problem->axis[AXIS_D].in)
                         : problem->input.channel;
    int64_t lead = ceil_div(MIN_AHEAD, input);
    tile->input_ahead = lead * input;
    tile->output_ahead = lead * (deep ? problem->output.axis[AXIS_D] : problem->output.channel);
    tile->input_share = ceil_div(range_size(box->axis[AXIS_W]) * problem->axis[AXIS_W].stride *
                                     (int64_t)sizeof(real),
                                 tile->strip_count);
}

/* Spare lanes may fall on later rows, where those follow with no gap. */
static range plain_rows(const sweep_tile *tile) {
    const window_axis *down = &tile->problem->axis[AXIS_H];
    if (tile->lanes < LANES && tile->problem->output.axis[AXIS_H] != tile->lanes)
        return (range){0};
    return steps_inside(tile->first_row + down->kernel - down->stride, down->stride,
                        max_i64(tile->rows - (LANES - 1) / tile->lanes, 0),
                        down->in - (down->stride - 1));
}

static sweep_tile prepare_tile(arena *from, const pooling_problem *problem, const image_box *box) {
    const range rows = box->axis[AXIS_H], columns = box->axis[AXIS_W];
    sweep_tile tile = tile_take(from, range_size(rows), range_size(columns));
    tile.problem = problem;
    tile.first_row = window_position(&problem->axis[AXIS_H], rows.begin, 0);
    tile.input_size =
        image_offset(&problem->input, problem->batch - 1, problem->channels - 1, 0, 0, 0) +
        pooling_index(problem, problem->axis[AXIS_D].in, 0, 0);
    tile.plain_rows = plain_rows(&tile);
    /* The last strip steps back over the one before, to be whole. */
    for (int64_t i = 0; i < tile.strip_count; i++)
        tile.strips[i] =
            strip_at(&tile, min_i64(columns.begin + i * LANES, columns.end - tile.lanes));
    for (int64_t row = 0; row < tile.rows && problem->pass == POOLING_AVERAGE; row++)
        tile.row_divisors[row] = (real)pooling_window_at(problem, AXIS_H, rows.begin + row).divisor;
    aim_ahead(&tile, box);
    return tile;
}

static void compute(const pooling_problem *problem, const pooling_operands *operands,
                    const image_box *box, void *scratch) {
    sweep_tile tile = prepare_tile(&(arena){scratch, 0}, problem, box);
    tile.operands = operands;
    bool (*quickly)(const sweep_tile *, const sweep_slice *) = problem->pass == POOLING_AVERAGE
                                                                   ? sweep_sums
                                                               : operands->indices ? sweep_indices
                                                                                   : sweep_maxima;
    image_point at = box_first(box);
    at.at[AXIS_W] = problem->part[AXIS_W].begin;
    sweep_slice slice = {.depth = pooling_window_at(problem, AXIS_D, at.at[AXIS_D])};
    do {
        if (range_size(box->axis[AXIS_D]) > 1)
            slice.depth = pooling_window_at(problem, AXIS_D, at.at[AXIS_D]);
        slice.plane = image_offset(&problem->input, at.item, at.channel, 0, 0, 0);
        slice.written = pooling_written_offset(problem, &at);
        if (!quickly(&tile, &slice))
            sweep_exactly(&tile, &slice);
    } while (box_next(box, &at, BY_SLICE));
}

static bool has_no_empty_window(const window_axis *along) {
    return along->dilation == 1 && along->pad < along->kernel &&
           window_position(along, along->out - 1, 0) < along->in;
}

static bool supports(const pooling_problem *problem) {
    const window_axis *axis = problem->axis, *along = &axis[AXIS_W];
    if (pooling_channels_last(problem) || problem->adaptive ||
        problem->pass == POOLING_AVERAGE_GRAD)
        return false;
    for (int i = 0; i < AXES; i++)
        if (!has_no_empty_window(&axis[i]))
            return false;
    bool usual = along->stride == 1
                     ? along->kernel == 3 || along->kernel == MAX_WINDOW
                     : along->stride == 2 && (along->kernel == 2 || along->kernel == 3);
    return usual && axis[AXIS_H].kernel == along->kernel && axis[AXIS_H].stride == along->stride &&
           along->out >= MIN_WIDTH && axis[AXIS_D].kernel <= POOLING_MAX_TERMS / 2 &&
           pooling_index(problem, axis[AXIS_D].in, 2 * MAX_WINDOW, ROW_REACH) <= INT32_MAX;
}

static int64_t tile_pixels(const pooling_problem *problem) {
    (void)problem;
    return TILE_PIXELS;
}

static size_t scratch(const pooling_problem *problem, const image_tiling *tiling) {
    (void)problem;
    arena measured = {0};
    tile_take(&measured, tiling->size[AXIS_H], tiling->size[AXIS_W]);
    return measured.used;
}

const pooling_kernel SIMD_NAME(pooling_sweep) = {
    .supports = supports, .tile_pixels = tile_pixels, .scratch = scratch, .compute = compute};
