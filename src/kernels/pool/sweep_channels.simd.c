/* Channels-last pooling of the usual overlapping windows. A strip is some channels of one column,
 * and is swept down a few rows: each row of the input is reduced along the width once, and kept in
 * registers while windows overlap it.
 *
 * A tap in the padding reads the nearest input instead. A sum masks that, and it can't change a
 * maximum, since it is in the same window. */
#include "kernels/pool/kernel.h"
#include "kernels/pool/maximum.h"
#include "kernels/simd/shuffle.h"
#include "kernels/simd/tuning.h"

enum {
    MAX_WINDOW = 5,
    STRIP_VECTORS = 2,
    STRIP_LANES = STRIP_VECTORS * LANES,
    /* New input rows in a tile. Each is a stream in memory, and the processor follows only a few
     * well. Those should be long, so a tile may do more work than usual to stay wide. */
    MAX_ROWS = 4,
    WIDE_TILE_FACTOR = 8,
    MAX_CHANNELS = 1 << 13 /* A tile has them all. */
};

typedef struct {
    keeping keep;
    int window, stride;
} sweep_shape;

/* A row or a column under a window. */
typedef struct {
    int64_t offset;
    lane_int index;
    lane_int mask; /* 0 for padding, or else -1. */
} tap;

/* The outputs of one column, in a tile's rows. */
typedef struct {
    const real *input;
    real *output;     /* NULL if only indices are wanted. */
    int64_t *indices; /* Or NULL. */
    int64_t channels, height, row_step;
    tap rows[MAX_ROWS + MAX_WINDOW], columns[MAX_WINDOW];
    real row_divisors[MAX_ROWS], divisor;
} strip_column;

typedef struct {
    const real *taps[MAX_WINDOW];
    vec_int masks[MAX_WINDOW];
    lane_maximum rows[MAX_WINDOW][STRIP_VECTORS];
    vec probe; /* Shows any NaN that a maximum has met. */
} sweep;

SPECIALIZED lane_maximum with_later(lane_maximum earlier, lane_maximum later, keeping keep) {
    return keep == KEEP_EXACT ? later_if(beats(later.value, earlier.value), earlier, later)
                              : combined(earlier, later, keep);
}

SPECIALIZED void take_row(sweep *state, const strip_column *column, const tap *row, int slot,
                          sweep_shape shape) {
    lane_maximum *reduced = state->rows[slot];
    vec probe = vec_zero();
    UNROLL
    for (int i = 0; i < shape.window; i++) {
        vec values[STRIP_VECTORS];
        UNROLL
        for (int v = 0; v < STRIP_VECTORS; v++) {
            values[v] = vec_load(state->taps[i] + row->offset + (int64_t)v * LANES);
            lane_maximum next = {values[v], (vec_int){0} + column->columns[i].index};
            if (shape.keep == KEEP_SUM)
                next.value = (vec)((vec_int)next.value & state->masks[i]);
            reduced[v] = i == 0 ? next : with_later(reduced[v], next, shape.keep);
        }
        probe = i == 0 ? values[0] * values[1] : vec_fma(values[0], values[1], probe);
    }
    UNROLL
    for (int v = 0; v < STRIP_VECTORS; v++) {
        reduced[v].tag += row->index;
        if (shape.keep == KEEP_SUM)
            reduced[v].value = (vec)((vec_int)reduced[v].value & row->mask);
    }
    if (shape.keep == KEEP_MAXIMUM)
        state->probe += probe;
}

SPECIALIZED void write_row(sweep *state, const strip_column *column, int64_t y, int64_t at,
                           sweep_shape shape) {
    UNROLL
    for (int v = 0; v < STRIP_VECTORS; v++, at += LANES) {
        lane_maximum reduced = state->rows[0][v];
        UNROLL
        for (int i = 1; i < shape.window; i++)
            reduced = with_later(reduced, state->rows[i][v], shape.keep);
        UNROLL
        for (int i = shape.stride; i < shape.window; i++)
            state->rows[i - shape.stride][v] = state->rows[i][v];
        if (shape.keep == KEEP_SUM)
            reduced.value /= column->row_divisors[y] * column->divisor;
        if (shape.keep != KEEP_EXACT || column->output)
            vec_store(column->output + at, reduced.value);
        if (shape.keep == KEEP_EXACT && column->indices)
            store_indices(column->indices + at, reduced.tag, LANES);
    }
}

SPECIALIZED void sweep_strip(sweep *state, const strip_column *column, int64_t channel,
                             sweep_shape shape) {
    const int overlap = shape.window - shape.stride;
    const tap *row = column->rows;
    UNROLL
    for (int i = 0; i < shape.window; i++)
        state->taps[i] = column->input + column->columns[i].offset + channel;
    UNROLL
    for (int i = 0; i < overlap; i++)
        take_row(state, column, row++, i, shape);
    for (int64_t y = 0, at = channel; y < column->height; y++, at += column->row_step) {
        UNROLL
        for (int i = overlap; i < shape.window; i++)
            take_row(state, column, row++, i, shape);
        write_row(state, column, y, at, shape);
    }
}

/* False if some maximum must be found again. The last strip steps back over the one before. */
SPECIALIZED bool sweep_column_as(const strip_column *column, sweep_shape shape) {
    sweep state;
    state.probe = vec_zero();
    UNROLL
    for (int i = 0; i < shape.window; i++)
        state.masks[i] = (vec_int){0} + column->columns[i].mask;
    for (int64_t channel = 0; channel < column->channels; channel += STRIP_LANES)
        sweep_strip(&state, column, min_i64(channel, column->channels - STRIP_LANES), shape);
    return shape.keep != KEEP_MAXIMUM || !isnan(vec_total(state.probe));
}

SPECIALIZED bool sweep_column(const strip_column *column, const window_axis *along, keeping keep) {
    if (along->stride == 2)
        return sweep_column_as(column, (sweep_shape){keep, 3, 2});
    if (along->kernel == 3)
        return sweep_column_as(column, (sweep_shape){keep, 3, 1});
    return sweep_column_as(column, (sweep_shape){keep, MAX_WINDOW, 1});
}

/* Functions of their own keep the loops in registers. */
static __attribute__((noinline)) bool sweep_sums(const strip_column *column,
                                                 const window_axis *along) {
    return sweep_column(column, along, KEEP_SUM);
}

static __attribute__((noinline)) bool sweep_maxima(const strip_column *column,
                                                   const window_axis *along) {
    return sweep_column(column, along, KEEP_MAXIMUM);
}

static __attribute__((noinline)) bool sweep_exactly(const strip_column *column,
                                                    const window_axis *along) {
    return sweep_column(column, along, KEEP_EXACT);
}

/* Those under some outputs of one axis. `index` is that of the axis's first position. */
static void list_taps(tap *taps, const pooling_problem *problem, int axis, range outputs,
                      int64_t index) {
    const window_axis *along = &problem->axis[axis];
    const int64_t index_step = axis == AXIS_W ? 1 : problem->axis[AXIS_W].in;
    for (int64_t at = window_position(along, outputs.begin, 0);
         at < window_position(along, outputs.end - 1, along->kernel); at++) {
        const int64_t nearest = clamp_i64(at, 0, along->in - 1);
        *taps++ = (tap){.offset = nearest * problem->input.axis[axis],
                        .index = (lane_int)(index + nearest * index_step),
                        .mask = at == nearest ? -1 : 0};
    }
}

static void sweep_slice(const pooling_problem *problem, const pooling_operands *operands,
                        const image_box *box, image_point at) {
    const pooling_window depth = pooling_window_at(problem, AXIS_D, at.at[AXIS_D]);
    const window_axis *along = &problem->axis[AXIS_W];
    strip_column column = {.input =
                               (const real *)operands->input +
                               image_offset(&problem->input, at.item, 0, depth.inputs.first, 0, 0),
                           .channels = problem->channels,
                           .height = range_size(box->axis[AXIS_H]),
                           .row_step = problem->output.axis[AXIS_H]};
    list_taps(column.rows, problem, AXIS_H, box->axis[AXIS_H],
              pooling_index(problem, depth.inputs.first, 0, 0));
    for (int64_t y = 0; y < column.height && problem->pass == POOLING_AVERAGE; y++)
        column.row_divisors[y] =
            (real)(depth.divisor * pooling_window_at(problem, AXIS_H, at.at[AXIS_H] + y).divisor);
    for (int64_t x = at.at[AXIS_W]; x < box->axis[AXIS_W].end; at.at[AXIS_W] = ++x) {
        const int64_t written = pooling_written_offset(problem, &at);
        column.output = operands->output ? (real *)operands->output + written : NULL;
        column.indices = operands->indices ? operands->indices + written : NULL;
        list_taps(column.columns, problem, AXIS_W, (range){x, x + 1}, 0);
        if (problem->pass == POOLING_AVERAGE) {
            column.divisor = (real)pooling_window_at(problem, AXIS_W, x).divisor;
            sweep_sums(&column, along);
        } else if (column.indices || !sweep_maxima(&column, along)) {
            sweep_exactly(&column, along);
        }
    }
}

static __attribute__((nonnull)) void compute(const pooling_problem *problem,
                                             const pooling_operands *operands, const image_box *box,
                                             void *scratch) {
    (void)scratch;
    const image_box slices = box_of_first_channel(box);
    image_point at = box_first(&slices);
    do
        sweep_slice(problem, operands, box, at);
    while (box_next(&slices, &at, BY_SLICE));
}

static image_tiling tiling(const pooling_problem *problem) {
    image_tiling tiles = {.whole = pooling_written_box(problem), .channels = problem->channels};
    const range *whole = tiles.whole.axis;
    tiles.size[AXIS_H] =
        equal_piece(range_size(whole[AXIS_H]), MAX_ROWS / problem->axis[AXIS_H].stride);
    int64_t room =
        POOLING_TILE_WORK / (pooling_separable_work(problem) * tiles.channels * tiles.size[AXIS_H]);
    tiles.size[AXIS_W] = equal_piece(range_size(whole[AXIS_W]), room * WIDE_TILE_FACTOR);
    room /= tiles.size[AXIS_W];
    tiles.size[AXIS_D] = equal_piece(range_size(whole[AXIS_D]), room);
    tiles.items = equal_piece(problem->batch, room / tiles.size[AXIS_D]);
    return tiles;
}

static bool supports(const pooling_problem *problem) {
    const window_axis *along = &problem->axis[AXIS_W];
    const bool usual =
        along->kernel == 3 ? along->stride <= 2 : along->kernel == MAX_WINDOW && along->stride == 1;
    return FULLY_TUNED && pooling_channels_last(problem) && usual &&
           pooling_has_square_windows(problem) && problem->axis[AXIS_D].kernel == 1 &&
           problem->channels >= STRIP_LANES && problem->channels <= MAX_CHANNELS &&
           pooling_index(problem, problem->axis[AXIS_D].in, 0, 0) <= INT32_MAX;
}

/* Where `supports` is always false, the loops needn't be compiled. */
const pooling_kernel SIMD_NAME(pooling_sweep_channels) = {
    .supports = supports, .tiling = tiling, .compute = FULLY_TUNED ? compute : NULL};
