/* The register tile of a sweep. */
#include "kernels/pool/sweep.h"
#include "kernels/simd/tuning.h"

/* What a sweep is compiled for. */
typedef struct {
    keeping keep;
    int window, stride;
} sweep_shape;

/* One strip, on its way down one slice of the input. */
typedef struct {
    strip along;
    lane_maximum rows[MAX_WINDOW];
    vec_int indices;
    vec probe;
    const real *input;
    int64_t offset, width;
    int64_t written, written_step;
    uintptr_t input_ahead, output_ahead;
    bool first, last; /* Of the slices under a window. */
} sweep;

SPECIALIZED lane_maximum without_padding(vec value, vec_int indices, vec limit, keeping keep) {
    if (keep == KEEP_SUM)
        return (lane_maximum){.value = (vec)((vec_int)value & (vec_int)limit)};
    vec_int padding = (vec_int)(limit < 0);
    if (keep == KEEP_EXACT)
        return (lane_maximum){vec_select(padding, limit, value), indices | padding};
    return (lane_maximum){vec_min(value, limit), indices};
}

/* Asks for enough lines to cover a step of up to `vectors`. */
SPECIALIZED void prefetch(uintptr_t *address, int64_t step, int vectors) {
    UNROLL
    for (uintptr_t byte = 0; byte < (uintptr_t)vectors * VEC_BYTES; byte += CACHE_LINE)
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        __builtin_prefetch((const void *)(*address + byte), 0, 2);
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
        return nothing_kept(shape.keep);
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
    prefetch(&state->input_ahead, tile->input_share, shape.stride);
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
        prefetch(&state->output_ahead, VEC_BYTES, 1);
    write_row(tile, state->written, edge ? tile->lanes : LANES, reduced, shape);
    state->written += state->written_step;
}

static inline uintptr_t address_of(const void *tensor, int64_t offset, int64_t bytes) {
    return (uintptr_t)tensor + (uintptr_t)offset * sizeof(real) + (uintptr_t)bytes;
}

/* Strips share out the memory ahead in its own order, which streams best. */
SPECIALIZED void start_strip(sweep *state, const sweep_tile *tile, const sweep_slice *slice,
                             int64_t index) {
    const pooling_problem *problem = tile->problem;
    state->along = tile->strips[index];
    state->along.divisors *= (real)slice->depth.divisor;
    state->input = tile->operands->input;
    state->width = problem->axis[AXIS_W].in;
    state->written_step = problem->output.axis[AXIS_H];
    state->output_ahead = address_of(tile->operands->output, slice->written + tile->output_ahead,
                                     index * slice->planes * tile->rows * VEC_BYTES);
}

SPECIALIZED void sweep_plane(sweep *state, const sweep_tile *tile, range plain, sweep_shape shape) {
    const int64_t end =
        state->offset + ((tile->rows - 1) * shape.stride + shape.window) * state->width;
    const bool has_plain_loop = FULLY_TUNED && shape.keep != KEEP_EXACT;
    if (state->offset < 0 || end + ROW_REACH > tile->input_size)
        plain.end = 0;
    UNROLL
    for (int i = 0; i < shape.window - shape.stride; i++)
        take_row(state, tile, 0, i, true, shape);
    for (int64_t row = 0; row < tile->rows; row++) {
        if (has_plain_loop && row == plain.begin)
            for (; row < plain.end; row++)
                sweep_row(state, tile, row, false, shape);
        if (row < tile->rows)
            sweep_row(state, tile, row, true, shape);
    }
}

/* One strip, at one tap in depth. */
SPECIALIZED void sweep_planes(sweep *state, const sweep_tile *tile, const sweep_slice *slice,
                              int64_t index, int64_t tap, sweep_shape shape) {
    const pooling_problem *problem = tile->problem;
    const int64_t start =
        pooling_index(problem, progression_at(slice->depth.inputs, tap), tile->first_row, 0);
    const int64_t rows = slice->planes * ((tile->rows - 1) * shape.stride + shape.window);
    state->first = tap == 0;
    state->last = tap == slice->depth.inputs.count - 1;
    state->input_ahead = address_of(state->input, slice->plane + start + tile->input_ahead,
                                    index * rows * tile->input_share);
    for (int64_t plane = 0; plane < slice->planes; plane++) {
        state->offset = slice->plane + plane * problem->input.channel + start + state->along.input;
        state->written = slice->written + plane * problem->output.channel + state->along.written;
        state->indices = state->along.columns + (lane_int)start;
        sweep_plane(state, tile, tile->plain_rows[plane + 1 < slice->planes], shape);
    }
}

/* False if some maximum must be found again. */
SPECIALIZED bool sweep_slice_as(const sweep_tile *tile, const sweep_slice *slice,
                                sweep_shape shape) {
    sweep state;
    state.probe = vec_zero();
    for (int64_t index = 0; index < tile->strip_count; index++) {
        start_strip(&state, tile, slice, index);
        for (int64_t tap = 0; tap < slice->depth.inputs.count; tap++)
            sweep_planes(&state, tile, slice, index, tap, shape);
    }
    return shape.keep == KEEP_SUM || isfinite(vec_total(state.probe));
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

static __attribute__((noinline)) bool sweep_sums(const sweep_tile *tile, const sweep_slice *slice) {
    return any_window(tile, slice, KEEP_SUM);
}

static __attribute__((noinline)) bool sweep_maxima(const sweep_tile *tile,
                                                   const sweep_slice *slice) {
    return any_window(tile, slice, KEEP_MAXIMUM);
}

static __attribute__((noinline)) bool sweep_indices(const sweep_tile *tile,
                                                    const sweep_slice *slice) {
    return any_window(tile, slice, KEEP_INDEX);
}

static __attribute__((noinline)) bool sweep_exactly(const sweep_tile *tile,
                                                    const sweep_slice *slice) {
    return any_window(tile, slice, KEEP_EXACT);
}

void pooling_sweep_slice(const sweep_tile *tile, const sweep_slice *slice) {
    if (tile->problem->pass == POOLING_AVERAGE)
        sweep_sums(tile, slice);
    else if (!(tile->operands->indices ? FULLY_TUNED && sweep_indices(tile, slice)
                                       : sweep_maxima(tile, slice)))
        sweep_exactly(tile, slice);
}
