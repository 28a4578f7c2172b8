/* The register tile of the passes that write an image, at a stride of 1. */
#include "kernels/conv/depthwise/sweep/roll.h"

/* A beat takes one source and gives one result. Its sums each wait for a long chain of products, so
 * a run of beats goes through the columns together. The run's sums share the registers with the
 * weights of a column, and seven beats fit images of 7 * 2^n. */
enum { MAX_BEATS = FULLY_TUNED ? 7 : 4, MAX_SUMS = MAX_BEATS + MAX_TAPS };

SPECIALIZED int beats_in_run(sweep_shape shape) {
    return (int)min_i64(VEC_REGISTERS - 2 * shape.taps, MAX_BEATS);
}

typedef struct {
    vec sums[MAX_SUMS]; /* The first is of the next result. */
    vec probe;
    image_pair at; /* In the line. */
    const real *source;
    int64_t result; /* The offset of the next one that exists. */
    prefetch_cursor source_ahead, result_ahead;
} rolling;

SPECIALIZED void take_sources(rolling *state, const roll_task *task, sweep_shape shape, int beats) {
    UNROLL
    for (int column = 0; column < shape.taps; column++) {
        const real *source = state->source + task->columns[column];
        UNROLL
        for (int row = 0; row < beats; row++, source += task->source_step) {
            const vec values = vec_load(source);
            UNROLL
            for (int tap = shape.taps - 1; tap >= 0; tap--) {
                const int sum = row + shape.taps - 1 - tap;
                state->sums[sum] = vec_fma(task->live_weights[column * shape.taps + tap], values,
                                           state->sums[sum]);
            }
        }
    }
    state->source += beats * task->source_step;
    prefetch(&state->source_ahead, beats);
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
    prefetch(&state->result_ahead, beats);
    UNROLL
    for (int i = 0; i < beats; i++)
        state->probe += state->sums[i];
    if (__builtin_expect(max_i64(state->at.result + beats, 1) <= task->whole_results, true))
        give_whole_results(state, task, shape, beats);
    else
        give_some_results(state, task, beats);
    UNROLL
    for (int i = 0; i < shape_carried(shape); i++)
        state->sums[i] = state->sums[i + beats];
    state->at.source += beats;
    state->at.result += beats;
}

SPECIALIZED void start_sums(rolling *state, const roll_task *task, sweep_shape shape, int first,
                            int count) {
    UNROLL
    for (int i = first; i < first + count; i++)
        state->sums[i] = task->table[table_vectors(shape)];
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
    keep_live_weights(task->live_weights, task, shape);
    start_sums(&state, task, shape, 0, shape_carried(shape));
    while (state.at.result < line->results) {
        if (state.at.source >= 0 && state.at.source + beats <= line->sources) {
            start_sums(&state, task, shape, shape_carried(shape), beats);
            take_sources(&state, task, shape, beats);
            finish_beats(&state, task, shape, beats);
        } else {
            start_sums(&state, task, shape, shape_carried(shape), 1);
            if ((uint64_t)state.at.source < (uint64_t)line->sources)
                take_sources(&state, task, shape, 1);
            finish_beats(&state, task, shape, 1);
        }
    }
    return state.probe;
}

REGISTER_TILE vec roll_dense(const roll_task *task) {
    return task->taps == 3 ? filter(task, (sweep_shape){3, 1, 1, READ_WHOLE})
                           : filter(task, (sweep_shape){MAX_TAPS, 1, 1, READ_WHOLE});
}
