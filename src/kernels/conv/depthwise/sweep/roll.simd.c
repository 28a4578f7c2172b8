#include "kernels/conv/depthwise/sweep/roll.h"

#include "kernels/simd/shuffle.h"

/* Enough lines for this many vectors. */
SPECIALIZED void prefetch(prefetch_cursor *ahead, int vectors) {
    UNROLL
    for (int bytes = 0; bytes < vectors * VEC_BYTES; bytes += CACHE_LINE) {
        __builtin_prefetch((const void *)ahead->address, 0, 2); // NOLINT(performance-no-int-to-ptr)
        ahead->address += (uintptr_t)ahead->step;
    }
}

/* Alternate values come mixed, and two neighbouring columns share their loads. */
SPECIALIZED vec load_column(const real *row, const int64_t columns[], int column,
                            lane_reading reading) {
    if (reading == READ_WHOLE)
        return vec_load(row + columns[column]);
    if (reading == READ_DOUBLED)
        return vec_load_doubled(row + columns[column]);
    const real *pair = row + columns[column & ~1];
    vec low = vec_load(pair), high = vec_load(pair + LANES);
    return column % 2 ? vec_odd_mixed(low, high) : vec_even_mixed(low, high);
}

SPECIALIZED vec mixed_as(vec value, lane_reading reading) {
    return reading == READ_ALTERNATE ? vec_mix(value) : value;
}

SPECIALIZED vec only_lanes(vec value, vec_int lanes) {
    return (vec)((vec_int)value & lanes);
}

/* A beat takes `step` sources and gives `spread` results. Its sums each wait for a long chain of
 * products, so a run of beats goes through the columns together. The run's sums share the registers
 * with the weights of a column, and seven beats fit images of 7 * 2^n. */
enum { MAX_BEATS = 7, MAX_SUMS = 2 * MAX_BEATS + MAX_TAPS };

SPECIALIZED int beats_in_run(sweep_shape shape) {
    int weights = shape.reading == READ_ALTERNATE ? 2 * shape.taps + 2 : shape.taps;
    int free = VEC_REGISTERS - weights - (shape.taps - 1) / shape.step - 1;
    return (int)clamp_i64(free / shape.spread, shape.spread == 2 ? 1 : shape.step * 2, MAX_BEATS);
}

/* The sums that a beat leaves unfinished. */
SPECIALIZED int shape_carried(sweep_shape shape) {
    return (shape.taps - 1) / shape.step + 1 - shape.spread;
}

typedef struct {
    vec sums[MAX_SUMS]; /* The first is of the next result. */
    vec probe;
    image_pair at; /* In the line. */
    const real *source;
    int64_t result; /* The offset of the next one that exists. */
    prefetch_cursor source_ahead, result_ahead;
} rolling;

/* Adds some columns of a run's source number `row` to all the sums that it reaches. */
SPECIALIZED void take_source(rolling *state, const roll_task *task, sweep_shape shape, int row,
                             const real *source, range columns) {
    vec *sums = state->sums + row / shape.step * shape.spread;
    UNROLL
    for (int column = (int)columns.begin; column < columns.end; column++) {
        vec values = load_column(source, task->columns, column, shape.reading);
        UNROLL
        for (int tap = shape.taps - shape.step + row % shape.step; tap >= 0; tap -= shape.step) {
            int sum = (shape.taps - 1 - tap) / shape.step;
            sums[sum] = vec_fma(task->live_weights[column * shape.taps + tap], values, sums[sum]);
        }
    }
}

SPECIALIZED void take_run(rolling *state, const roll_task *task, sweep_shape shape, int beats) {
    const int together = shape.reading == READ_ALTERNATE ? 2 : 1, columns = shape_columns(shape);
    const int rows = beats * shape.step;
    UNROLL
    for (int column = 0; column < columns; column += together) {
        const real *source = state->source;
        UNROLL
        for (int row = 0; row < rows; row++, source += task->source_step)
            take_source(state, task, shape, row, source,
                        (range){column, min_i64(column + together, columns)});
    }
    state->source += rows * task->source_step;
    prefetch(&state->source_ahead, rows * shape.step);
    prefetch(&state->result_ahead, beats * shape.spread);
}

/* One beat, some of whose sources may be padding. */
SPECIALIZED void take_edge(rolling *state, const roll_task *task, sweep_shape shape) {
    UNROLL
    for (int row = 0; row < shape.step; row++) {
        if ((uint64_t)(state->at.source + row) >= (uint64_t)task->line->sources)
            continue;
        take_source(state, task, shape, row, state->source, (range){0, shape_columns(shape)});
        state->source += task->source_step;
        prefetch(&state->source_ahead, shape.step);
    }
    prefetch(&state->result_ahead, 1);
}

/* Results from before the line's start go where its first one will overwrite them. */
SPECIALIZED void give_whole_results(rolling *state, const roll_task *task, sweep_shape shape,
                                    int count) {
    int64_t offsets[MAX_SUMS];
    UNROLL
    for (int i = 0; i < count; i++) {
        offsets[i] = state->result;
        bool exists = i > shape_carried(shape) || state->at.result + i >= 0;
        state->result += exists ? task->result_step : 0;
    }
    if (task->addend) {
        UNROLL
        for (int i = 0; i < count; i++)
            state->sums[i] += vec_load(task->addend + offsets[i]);
    }
    if (task->relu) {
        UNROLL
        for (int i = 0; i < count; i++)
            state->sums[i] = vec_relu(state->sums[i]);
    }
    UNROLL
    for (int i = 0; i < count; i++)
        vec_store(task->results + offsets[i], state->sums[i]);
}

SPECIALIZED void give_some_results(rolling *state, const roll_task *task, int count) {
    vec sums[MAX_SUMS];
    UNROLL
    for (int i = 0; i < count; i++)
        sums[i] = state->sums[i];
    const int64_t first = state->at.result, end = min_i64(first + count, task->line->results);
    for (int64_t i = max_i64(first, 0); i < end; i++, state->result += task->result_step) {
        vec sum = sums[i - first];
        if (task->addend)
            sum += vec_load_up_to(task->addend + state->result, task->lanes);
        vec_store_up_to(task->results + state->result, task->relu ? vec_relu(sum) : sum,
                        task->lanes);
    }
}

/* Gives the beats' results, and moves the unfinished sums to the front. */
SPECIALIZED void finish_beats(rolling *state, const roll_task *task, sweep_shape shape, int beats) {
    const int finished = beats * shape.spread;
    UNROLL
    for (int i = 0; i < finished; i++) {
        state->sums[i] = mixed_as(state->sums[i], shape.reading);
        state->probe += state->sums[i];
    }
    if (__builtin_expect(max_i64(state->at.result + finished, 1) <= task->whole_results, true))
        give_whole_results(state, task, shape, finished);
    else
        give_some_results(state, task, finished);
    UNROLL
    for (int i = 0; i < shape_carried(shape); i++)
        state->sums[i] = state->sums[i + finished];
    state->at.source += beats * shape.step;
    state->at.result += finished;
}

SPECIALIZED void start_sums(rolling *state, const roll_task *task, sweep_shape shape, int first,
                            int count) {
    UNROLL
    for (int i = first; i < first + count; i++)
        state->sums[i] = task->table[table_vectors(shape)];
}

SPECIALIZED void keep_live_weights(const roll_task *task, sweep_shape shape) {
    const vec *table = task->table + task->strip->first_column * shape.taps;
    vec *weights = task->live_weights;
    UNROLL
    for (int column = 0; column < shape_columns(shape); column++) {
        vec_int live = (vec_int)mixed_as((vec)task->strip->live[column], shape.reading);
        UNROLL
        for (int tap = 0; tap < shape.taps; tap++)
            *weights++ = only_lanes(table[column * shape.spread * shape.taps + tap], live);
    }
}

SPECIALIZED vec filter(const roll_task *task, sweep_shape shape) {
    const sweep_line *line = task->line;
    const int beats = beats_in_run(shape);
    rolling state;
    state.probe = vec_zero();
    state.at = (image_pair){line->first_source, line->first_result};
    state.source = task->source;
    state.result = 0;
    state.source_ahead = task->source_ahead;
    state.result_ahead = task->result_ahead;
    keep_live_weights(task, shape);
    start_sums(&state, task, shape, 0, shape_carried(shape));
    while (state.at.result < line->results) {
        if (state.at.source >= 0 && state.at.source + beats * shape.step <= line->sources) {
            start_sums(&state, task, shape, shape_carried(shape), beats * shape.spread);
            take_run(&state, task, shape, beats);
            finish_beats(&state, task, shape, beats);
        } else {
            start_sums(&state, task, shape, shape_carried(shape), shape.spread);
            take_edge(&state, task, shape);
            finish_beats(&state, task, shape, 1);
        }
    }
    return state.probe;
}

/* The gradients of some rows of the filter, `step` apart, which therefore meet the same sources.
 * Row i of them pairs a source with the result i before `result`. */
typedef struct {
    vec sums[MAX_TAPS][MAX_TAPS];
    int64_t result;
    const real *source;
    prefetch_cursor source_ahead, result_ahead;
} correlation;

SPECIALIZED void correlate_source(correlation *state, const roll_task *task, sweep_shape shape,
                                  int rows, bool edge) {
    vec values[MAX_TAPS];
    UNROLL
    for (int column = 0; column < shape.taps; column++)
        values[column] = load_column(state->source, task->columns, column, shape.reading);
    UNROLL
    for (int row = 0; row < rows; row++) {
        if (edge && (uint64_t)(state->result - row) >= (uint64_t)task->line->results)
            continue;
        vec result = mixed_as(vec_load(task->results + (state->result - row) * task->result_step),
                              shape.reading);
        UNROLL
        for (int column = 0; column < shape.taps; column++)
            state->sums[row][column] = vec_fma(result, values[column], state->sums[row][column]);
    }
    state->source += shape.step * task->source_step;
    state->result++;
}

/* Lanes that met no source are dropped at the end, so whatever they read does no harm. */
SPECIALIZED void correlate_rows(const roll_task *task, sweep_shape shape, int first_tap, int rows) {
    const sweep_line *line = task->line;
    const int64_t origin = line->origin + first_tap;
    const int source_vectors = shape.step * shape.step;
    range met = steps_inside(origin, shape.step, line->results + rows - 1, line->sources);
    if (range_size(met) == 0)
        return;
    correlation state = {.result = met.begin,
                         .source =
                             task->source + (origin + met.begin * shape.step) * task->source_step,
                         .source_ahead = task->source_ahead,
                         .result_ahead = task->result_ahead};
    for (const int64_t end = min_i64(met.end, line->results); state.result < met.end;) {
        if (state.result < rows - 1 || state.result >= end)
            correlate_source(&state, task, shape, rows, true);
        while (state.result >= rows - 1 && state.result < end) {
            correlate_source(&state, task, shape, rows, false);
            if (first_tap == 0 && state.result % (CACHE_LINE / VEC_BYTES) == 0) {
                prefetch(&state.result_ahead, 1);
                prefetch(&state.source_ahead, source_vectors * (CACHE_LINE / VEC_BYTES));
            }
        }
    }
    UNROLL
    for (int row = 0; row < rows; row++) {
        UNROLL
        for (int column = 0; column < shape.taps; column++)
            task->table[column * shape.taps + first_tap + row * shape.step] += only_lanes(
                mixed_as(state.sums[row][column], shape.reading), task->strip->live[column]);
    }
}

/* As many rows at once as leave registers for one row of the source. */
SPECIALIZED vec correlate(const roll_task *task, sweep_shape shape) {
    const int most = (VEC_REGISTERS - 1) / shape.taps - 1;
    UNROLL
    for (int phase = 0; phase < shape.step; phase++) {
        const int rows = (shape.taps - 1 - phase) / shape.step + 1;
        for (int row = 0; row < rows / most * most; row += most)
            correlate_rows(task, shape, phase + row * shape.step, most);
        if (rows % most != 0)
            correlate_rows(task, shape, phase + rows / most * most * shape.step, rows % most);
    }
    return vec_zero();
}

SPECIALIZED vec with_taps(const roll_task *task, bool weight_grad, sweep_shape shape, int taps) {
    shape.taps = taps;
    return weight_grad ? correlate(task, shape) : filter(task, shape);
}

SPECIALIZED vec any_taps(const roll_task *task, bool weight_grad, sweep_shape shape) {
    if (task->taps == 3)
        return with_taps(task, weight_grad, shape, 3);
    return with_taps(task, weight_grad, shape, MAX_TAPS);
}

static vec filter_dense(const roll_task *task) {
    return any_taps(task, false, (sweep_shape){.step = 1, .spread = 1});
}

static vec filter_strided(const roll_task *task) {
    return any_taps(task, false, (sweep_shape){.step = 2, .spread = 1});
}

static vec filter_alternate(const roll_task *task) {
    return any_taps(task, false, (sweep_shape){.step = 2, .spread = 1, .reading = READ_ALTERNATE});
}

static vec filter_spread(const roll_task *task) {
    return any_taps(task, false, (sweep_shape){.step = 1, .spread = 2});
}

static vec filter_doubled(const roll_task *task) {
    return any_taps(task, false, (sweep_shape){.step = 1, .spread = 2, .reading = READ_DOUBLED});
}

static vec correlate_dense(const roll_task *task) {
    return any_taps(task, true, (sweep_shape){.step = 1, .spread = 1});
}

static vec correlate_strided(const roll_task *task) {
    return any_taps(task, true, (sweep_shape){.step = 2, .spread = 1});
}

static vec correlate_alternate(const roll_task *task) {
    return any_taps(task, true, (sweep_shape){.step = 2, .spread = 1, .reading = READ_ALTERNATE});
}

roll_function *roll_choose(sweep_shape shape, bool weight_grad) {
    if (shape.spread == 2)
        return shape.reading == READ_DOUBLED ? filter_doubled : filter_spread;
    if (shape.reading == READ_ALTERNATE)
        return weight_grad ? correlate_alternate : filter_alternate;
    if (shape.step == 2)
        return weight_grad ? correlate_strided : filter_strided;
    return weight_grad ? correlate_dense : filter_dense;
}
