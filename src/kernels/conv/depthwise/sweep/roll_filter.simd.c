/* The register tile of the passes that write an image. */
#include "kernels/conv/depthwise/sweep/roll.h"

/* A beat takes `step` sources and gives `spread` results. Its sums each wait for a long chain of
 * products, so a run of beats goes through the columns together. The run's sums share the registers
 * with the weights of a column, and seven beats fit images of 7 * 2^n. */
enum { MAX_BEATS = 7, MAX_SUMS = 2 * MAX_BEATS + MAX_TAPS };

SPECIALIZED int beats_in_run(sweep_shape shape) {
    int weights = shape.reading == READ_ALTERNATE ? 2 * shape.taps + 2 : shape.taps;
    int room = VEC_REGISTERS - weights - (shape.taps - 1) / shape.step - 1;
    return (int)clamp_i64(room / shape.spread, shape.spread == 2 ? 1 : shape.step * 2,
                          FULLY_TUNED ? MAX_BEATS : 4);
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

SPECIALIZED vec any_taps(const roll_task *task, int step, int spread, lane_reading reading) {
    return task->taps == 3 ? filter(task, (sweep_shape){3, step, spread, reading})
                           : filter(task, (sweep_shape){MAX_TAPS, step, spread, reading});
}

static REGISTER_TILE vec filter_dense(const roll_task *task) {
    return any_taps(task, 1, 1, READ_WHOLE);
}

static REGISTER_TILE vec filter_strided(const roll_task *task) {
    return any_taps(task, 2, 1, READ_WHOLE);
}

static REGISTER_TILE vec filter_alternate(const roll_task *task) {
    return any_taps(task, 2, 1, READ_ALTERNATE);
}

static REGISTER_TILE vec filter_spread(const roll_task *task) {
    return any_taps(task, 1, 2, READ_WHOLE);
}

static REGISTER_TILE vec filter_doubled(const roll_task *task) {
    return any_taps(task, 1, 2, READ_DOUBLED);
}

roll_function *roll_filter(sweep_shape shape) {
    if (shape.spread == 2)
        return shape.reading == READ_DOUBLED ? filter_doubled : filter_spread;
    if (shape.step == 2)
        return shape.reading == READ_ALTERNATE ? filter_alternate : filter_strided;
    return filter_dense;
}
