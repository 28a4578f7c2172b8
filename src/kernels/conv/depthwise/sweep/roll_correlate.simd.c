/* The register tile of the weight gradient. */
#include "kernels/conv/depthwise/sweep/roll.h"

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
    load_columns(values, state->source, task->columns, shape);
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
            if (first_tap == 0 && state.result % LINE_VECTORS == 0) {
                prefetch(&state.result_ahead, LINE_VECTORS);
                prefetch(&state.source_ahead, source_vectors * LINE_VECTORS);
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

SPECIALIZED vec any_taps(const roll_task *task, int step, lane_reading reading) {
    return task->taps == 3 ? correlate(task, (sweep_shape){3, step, 1, reading})
                           : correlate(task, (sweep_shape){MAX_TAPS, step, 1, reading});
}

static vec correlate_dense(const roll_task *task) {
    return any_taps(task, 1, READ_WHOLE);
}

static vec correlate_strided(const roll_task *task) {
    return any_taps(task, 2, READ_WHOLE);
}

static vec correlate_alternate(const roll_task *task) {
    return any_taps(task, 2, READ_ALTERNATE);
}

roll_function *roll_correlator(sweep_shape shape) {
    if (shape.step == 2)
        return shape.reading == READ_ALTERNATE ? correlate_alternate : correlate_strided;
    return correlate_dense;
}
