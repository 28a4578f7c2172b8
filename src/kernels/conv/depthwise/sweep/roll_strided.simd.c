/* The register tile of the passes that write an image, at a stride of 2. A beat takes `step`
 * sources and gives `spread` results. It has products enough to go alone, with its weights in
 * registers. */
#include "kernels/conv/depthwise/sweep/roll.h"

#include <math.h>

/* Has copies of what a beat needs from the task, which each store might otherwise have changed. */
typedef struct {
    vec sums[MAX_TAPS]; /* The first is of the next result. */
    vec probe;
    vec least;            /* Zero for a relu. */
    image_pair at, steps; /* In the line. */
    const real *source;
    real *result;              /* The next one that exists. */
    int64_t columns[MAX_TAPS]; /* Adjacent in the tensor, and a vector apart in a copy. */
    prefetch_cursor source_ahead, result_ahead;
    const vec *bias;
    vec weights[MAX_TAPS * MAX_TAPS];
} rolling;

/* Adds a beat's source number `row` to all the sums that it reaches. The second source starts its
 * own chains of products, which would otherwise wait for those of the first. */
SPECIALIZED void take_source(rolling *state, sweep_shape shape, int row) {
    vec values[MAX_TAPS], chains[MAX_TAPS];
    const int last = shape_columns(shape) - 1;
    load_columns(values, state->source, state->columns, shape);
    UNROLL
    for (int column = 0; column <= last; column++) {
        UNROLL
        for (int tap = shape.taps - shape.step + row; tap >= 0; tap -= shape.step) {
            const int sum = (shape.taps - 1 - tap) / shape.step;
            const vec weight = state->weights[column * shape.taps + tap];
            if (row == 0 || tap == 0) {
                state->sums[sum] = vec_fma(weight, values[column], state->sums[sum]);
                continue;
            }
            chains[sum] =
                column == 0 ? weight * values[0] : vec_fma(weight, values[column], chains[sum]);
            if (column == last)
                state->sums[sum] += chains[sum];
        }
    }
    state->source += state->steps.source;
    prefetch(&state->source_ahead, shape.step);
}

SPECIALIZED void give_result(rolling *state, const roll_task *task, vec sum, bool edge) {
    if (edge && (uint64_t)state->at.result >= (uint64_t)task->line->results)
        return;
    const int64_t lanes = edge && state->at.result >= task->whole_results ? task->lanes : LANES;
    state->probe += sum;
    if (edge && task->addend)
        sum += vec_load_up_to(task->addend + (state->result - task->results), lanes);
    vec_store_up_to(state->result, vec_max(state->least, sum), lanes);
    state->result += state->steps.result;
}

/* Only at an edge may a source be padding, or a result lack lanes or have an addend. */
SPECIALIZED void take_beat(rolling *state, const roll_task *task, sweep_shape shape, bool edge) {
    UNROLL
    for (int i = 0; i < shape.spread; i++)
        state->sums[shape_carried(shape) + i] = *state->bias;
    UNROLL
    for (int row = 0; row < shape.step; row++, state->at.source++)
        if (!edge || (uint64_t)state->at.source < (uint64_t)task->line->sources)
            take_source(state, shape, row);
    prefetch(&state->result_ahead, shape.spread);
    UNROLL
    for (int i = 0; i < shape.spread; i++, state->at.result++)
        give_result(state, task, mixed_as(state->sums[i], shape.reading), edge);
    UNROLL
    for (int i = 0; i < shape_carried(shape); i++)
        state->sums[i] = state->sums[i + shape.spread];
}

/* How many beats follow before an edge. */
SPECIALIZED int64_t plain_beats(const rolling *state, const roll_task *task, sweep_shape shape) {
    if (state->at.source < 0 || state->at.result < 0 || task->addend)
        return 0;
    return min_i64((task->line->sources - state->at.source) / shape.step,
                   (task->whole_results - state->at.result) / shape.spread);
}

SPECIALIZED void take_plain_beats(rolling *state, const roll_task *task, sweep_shape shape,
                                  int64_t beats) {
    const image_pair end =
        pair_sum(state->at, (image_pair){beats * shape.step, beats * shape.spread});
#pragma GCC unroll 1
    for (; beats > 0; beats--)
        take_beat(state, task, shape, false);
    state->at = end;
}

SPECIALIZED void start_line(rolling *state, const roll_task *task, sweep_shape shape) {
    state->probe = vec_zero();
    state->least = vec_splat(task->relu ? 0 : -INFINITY);
    state->at = (image_pair){task->line->first_source, task->line->first_result};
    state->steps = (image_pair){task->source_step, task->result_step};
    state->source = task->source + task->columns[0];
    state->result = task->results;
    state->source_ahead = task->source_ahead;
    state->result_ahead = task->result_ahead;
    state->bias = task->table + table_vectors(shape);
    UNROLL
    for (int i = 0; i < shape_carried(shape); i++)
        state->sums[i] = *state->bias;
    UNROLL
    for (int column = 0; column < shape_columns(shape); column++)
        state->columns[column] = shape.reading == READ_WHOLE ? column * LANES : column;
    keep_live_weights(state->weights, task, shape);
}

SPECIALIZED vec filter(const roll_task *task, sweep_shape shape) {
    rolling state;
    start_line(&state, task, shape);
#pragma GCC unroll 1
    while (state.at.result < task->line->results) {
        const int64_t beats = plain_beats(&state, task, shape);
        if (beats > 0)
            take_plain_beats(&state, task, shape, beats);
        else
            take_beat(&state, task, shape, true);
    }
    return state.probe;
}

SPECIALIZED vec any_taps(const roll_task *task, int step, int spread, lane_reading reading) {
    return task->taps == 3 ? filter(task, (sweep_shape){3, step, spread, reading})
                           : filter(task, (sweep_shape){MAX_TAPS, step, spread, reading});
}

static vec filter_strided(const roll_task *task) {
    return any_taps(task, 2, 1, READ_WHOLE);
}

static vec filter_alternate(const roll_task *task) {
    return any_taps(task, 2, 1, READ_ALTERNATE);
}

static vec filter_spread(const roll_task *task) {
    return any_taps(task, 1, 2, READ_WHOLE);
}

static vec filter_doubled(const roll_task *task) {
    return any_taps(task, 1, 2, READ_DOUBLED);
}

roll_function *roll_strided(sweep_shape shape) {
    if (shape.spread == 2)
        return shape.reading == READ_DOUBLED ? filter_doubled : filter_spread;
    return shape.reading == READ_ALTERNATE ? filter_alternate : filter_strided;
}
