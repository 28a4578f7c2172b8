/* The two steps of a run of outputs: down its windows' rows, and along the row that that gives. */
#include "kernels/pool/across_outputs.h"
#include "kernels/pool/strided.h"
#include "kernels/simd/prefetch.h"
#include "kernels/simd/tuning.h"

/* Adjacent vectors reduced together, which hides the latency of each one's chain. */
enum { GROUP = 4, WRITE_AHEAD = 1024 };

enum { ANY_STRIDE = 0 };

/* What the step along a row is compiled for. */
typedef struct {
    keeping keep;
    int stride, vectors;
} along_shape;

SPECIALIZED void prefetch_input(const real *from, int64_t ahead, int64_t values) {
#pragma GCC unroll 4
    for (int64_t bytes = 0; bytes < values * (int64_t)sizeof(real); bytes += CACHE_LINE)
        __builtin_prefetch(bytes_after(from, ahead + bytes), 0, 2);
}

SPECIALIZED void stage(const output_run *run, int64_t at, lane_maximum reduced, keeping keep) {
    vec_store(run->staged + at, reduced.value);
    if (keep == KEEP_EXACT)
        vec_store(run->staged_tags + at, (vec)reduced.tag);
}

/* Returns a probe that shows any NaN, and any -0: its tie with 0 would be settled by columns. */
SPECIALIZED vec stage_columns(const output_run *run, int64_t x, int vectors, keeping keep) {
    lane_maximum reduced[GROUP];
    vec probe = vec_zero();
    UNROLL
    for (int i = 0; i < vectors; i++)
        reduced[i] = nothing_kept(keep);
    for (const input_row *row = run->rows; row < run->rows_end; row++) {
        const real *from = run->input + x + row->offset;
        if (vectors == GROUP)
            prefetch_input(from, run->read_ahead, (int64_t)GROUP * LANES);
        vec values[GROUP];
        UNROLL
        for (int i = 0; i < vectors; i++) {
            values[i] = vectors == GROUP ? vec_load(from + (int64_t)i * LANES)
                                         : vec_load_up_to(from, run->columns - x);
            reduced[i] =
                combined(reduced[i], (lane_maximum){values[i], (vec_int){0} + row->index}, keep);
        }
        probe +=
            vectors == GROUP ? vec_fma(values[0], values[1], values[2] * values[3]) : values[0];
    }
    UNROLL
    for (int i = 0; i < vectors; i++) {
        reduced[i].tag += vec_lane_numbers() + (run->column + (lane_int)x + i * LANES);
        stage(run, run->before + x + (int64_t)i * LANES, reduced[i], keep);
        probe = (vec)((vec_int)probe | ((vec_int)reduced[i].value == (vec_int)vec_splat(-(real)0)));
    }
    return probe;
}

/* The last group of a row steps back over the one before, to be whole. */
SPECIALIZED vec stage_row(const output_run *run, keeping keep) {
    const int64_t columns = run->rows < run->rows_end ? run->columns : 0;
    const int64_t last = columns - (int64_t)GROUP * LANES;
    vec probe = vec_zero();
    for (int64_t x = 0; x < run->before; x += LANES)
        stage(run, x, nothing_kept(keep), keep);
    if (last >= 0)
        for (int64_t x = 0; x < columns; x += (int64_t)GROUP * LANES)
            probe += stage_columns(run, min_i64(x, last), GROUP, keep);
    else
        for (int64_t x = 0; x < columns; x += LANES)
            probe += stage_columns(run, x, 1, keep);
    for (int64_t x = run->before + columns; x < run->span; x += LANES)
        stage(run, x, nothing_kept(keep), keep);
    return probe;
}

/* The first maximum or the last NaN of two columns, whose rows may be in either order. */
SPECIALIZED lane_maximum first_maximum(lane_maximum a, lane_maximum b) {
    const vec_int sign = (vec_int)vec_splat(-(real)0);
    const vec_int b_first = (b.tag ^ sign) < (a.tag ^ sign); /* Padding's -1 comes last. */
    const vec_int ties = (vec_int)(b.value == a.value);
    return later_if((vec_int)(b.value > a.value) | (ties & b_first) |
                        (is_nan(b.value) & ~(is_nan(a.value) & b_first)),
                    a, b);
}

SPECIALIZED int64_t stride_of(const output_run *run, along_shape shape) {
    return shape.stride == ANY_STRIDE ? run->stride : shape.stride;
}

SPECIALIZED int taps_at_once(along_shape shape) {
    return shape.stride == ANY_STRIDE || shape.stride > PIECE_VALUES ? PIECE_VALUES : shape.stride;
}

/* At stride 2 the lanes come mixed, as in vec_mix. */
SPECIALIZED void load_taps(vec taps[PIECE_VALUES], const output_run *run, const real *from,
                           along_shape shape) {
    if (shape.stride == 1) {
        taps[0] = vec_load(from);
    } else if (shape.stride == 2) {
        taps[0] = vec_even_mixed(vec_load(from), vec_load(from + LANES));
        taps[1] = vec_odd_mixed(vec_load(from), vec_load(from + LANES));
    } else {
        load_strided(taps, from, stride_of(run, shape));
    }
}

/* Takes in up to `count` adjacent taps, from column `x` on, and returns their sum. */
SPECIALIZED vec take_taps(lane_maximum *reduced, const output_run *run, const real *row, int64_t x,
                          int64_t count, along_shape shape) {
    vec values[PIECE_VALUES], tags[PIECE_VALUES] = {0};
    load_taps(values, run, row + x, shape);
    if (shape.keep == KEEP_EXACT)
        load_taps(tags, run, run->staged_tags + x, shape);
    vec sum = values[0];
    UNROLL
    for (int i = 0; i < taps_at_once(shape); i++) {
        if (i > 0 && i >= count)
            break;
        const lane_maximum tap = {values[i], (vec_int)tags[i]};
        *reduced = shape.keep == KEEP_EXACT ? first_maximum(*reduced, tap)
                                            : combined(*reduced, tap, shape.keep);
        if (i > 0)
            sum += values[i];
    }
    return sum;
}

SPECIALIZED void write_vector(const output_run *run, int64_t x, lane_maximum reduced,
                              along_shape shape) {
    const int64_t lanes = shape.vectors > 1 ? LANES : min_i64(run->outputs, LANES);
    if (shape.stride == 2)
        reduced = (lane_maximum){vec_mix(reduced.value), (vec_int)vec_mix((vec)reduced.tag)};
    if (shape.keep == KEEP_SUM)
        reduced.value /= vec_load(run->divisors + x) * run->row_divisor;
    if (shape.keep != KEEP_EXACT || run->output)
        vec_store_up_to(run->output + x, reduced.value, lanes);
    if (shape.keep == KEEP_EXACT && run->indices)
        store_indices(run->indices + x, reduced.tag, lanes);
}

/* Returns a probe that shows any NaN. */
SPECIALIZED vec write_vectors(const output_run *run, const real *row, int64_t x,
                              along_shape shape) {
    const int64_t stride = stride_of(run, shape);
    const int64_t together = run->dilation == 1 ? taps_at_once(shape) : 1;
    lane_maximum reduced[GROUP];
    vec probe = vec_zero();
    UNROLL
    for (int i = 0; i < shape.vectors; i++)
        reduced[i] = nothing_kept(shape.keep);
    for (int64_t left = run->kernel, column = x * stride; left > 0;
         left -= together, column += together * run->dilation) {
        vec seen[GROUP];
        UNROLL
        for (int i = 0; i < shape.vectors; i++)
            seen[i] = take_taps(&reduced[i], run, row, column + i * stride * LANES,
                                min_i64(left, together), shape);
        probe += shape.vectors == GROUP ? vec_fma(seen[0], seen[1], seen[2] * seen[3]) : seen[0];
    }
    UNROLL
    for (int i = 0; i < shape.vectors; i++)
        write_vector(run, x + (int64_t)i * LANES, reduced[i], shape);
    return probe;
}

SPECIALIZED vec write_row(const output_run *run, const real *row, along_shape shape) {
    const int64_t width = (int64_t)shape.vectors * LANES, last = max_i64(run->outputs - width, 0);
    const int64_t stride = stride_of(run, shape);
    vec probe = vec_zero();
    for (int64_t x = 0; x < run->outputs; x += width) {
        if (run->in_place)
            prefetch_input(row + x * stride, run->read_ahead, width * stride);
        for (int64_t i = 0; i < width && shape.keep != KEEP_EXACT; i += LINE_VALUES)
            prefetch_to_write(bytes_after(run->output + x + i, WRITE_AHEAD));
        probe += write_vectors(run, row, min_i64(x, last), shape);
    }
    return probe;
}

/* Functions of their own keep the loops in registers. */
static __attribute__((noinline)) vec stage_sums(const output_run *run) {
    return stage_row(run, KEEP_SUM);
}

static __attribute__((noinline)) vec stage_maxima(const output_run *run) {
    return stage_row(run, KEEP_MAXIMUM);
}

static __attribute__((noinline)) vec stage_exactly(const output_run *run) {
    return stage_row(run, KEEP_EXACT);
}

/* False if a maximum must be found again. */
SPECIALIZED bool pool_as(const output_run *first, along_shape shape) {
    output_run run = *first;
    run.in_place &= shape.keep != KEEP_EXACT;
    vec probe = vec_zero();
    for (int64_t left = first->repeats;; left--) {
        if (!run.in_place)
            probe += shape.keep == KEEP_SUM       ? stage_sums(&run)
                     : shape.keep == KEEP_MAXIMUM ? stage_maxima(&run)
                                                  : stage_exactly(&run);
        const output_run fixed = run; /* A copy that the stores can't change. */
        const vec met =
            write_row(&fixed, run.in_place ? run.input + run.rows->offset : run.staged, shape);
        probe += run.in_place ? met : vec_zero();
        if (left == 1)
            return shape.keep != KEEP_MAXIMUM || !isnan(vec_total(probe));
        run.input += run.input_step;
        run.column += run.index_step;
        run.output = run.output ? run.output + run.output_step : NULL;
        run.indices = run.indices ? run.indices + run.output_step : NULL;
    }
}

SPECIALIZED bool pool_run(const output_run *run, keeping keep) {
    const bool wide = FULLY_TUNED && keep != KEEP_EXACT && run->outputs >= (int64_t)GROUP * LANES;
    if (run->stride == 1)
        return wide ? pool_as(run, (along_shape){keep, 1, GROUP})
                    : pool_as(run, (along_shape){keep, 1, 1});
    if (run->stride == 2)
        return wide ? pool_as(run, (along_shape){keep, 2, GROUP})
                    : pool_as(run, (along_shape){keep, 2, 1});
    if (wide && run->stride == 3)
        return pool_as(run, (along_shape){keep, 3, GROUP});
    if (wide && run->stride == 4)
        return pool_as(run, (along_shape){keep, 4, GROUP});
    return pool_as(run, (along_shape){keep, ANY_STRIDE, 1});
}

void pooling_average_run(const output_run *run) {
    pool_run(run, KEEP_SUM);
}

static __attribute__((noinline)) void pool_exactly(const output_run *run) {
    pool_run(run, KEEP_EXACT);
}

void pooling_maximum_run(const output_run *run) {
    if (run->indices || !pool_run(run, KEEP_MAXIMUM))
        pool_exactly(run);
}
