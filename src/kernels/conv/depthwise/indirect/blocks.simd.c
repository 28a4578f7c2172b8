#include "kernels/conv/depthwise/indirect/blocks.h"

#include "kernels/simd/prefetch.h"
#include "kernels/simd/stream.h"

/* GCC would take all that it can out of the inner loops, into registers that it doesn't have. */
#if defined(__clang__)
#define BLOCK_LOOPS
#else
#define BLOCK_LOOPS                                                                                \
    __attribute__((optimize("no-tree-coalesce-vars", "no-move-loop-invariants", "no-tree-loop-im", \
                            "no-tree-pre")))
#endif

/* One unit in one block. */
typedef struct {
    listed_row row;
    const listed_block *block;
    vec *table;
    int64_t channel;                      /* In bytes, so that a load adds it for free. */
    uintptr_t source_ahead, result_ahead; /* The addresses of the task's, in registers. */
} block_unit;

typedef struct {
    int64_t pixel;
    vec *table;
} run_cursor;

SPECIALIZED void ask(uintptr_t *address, int64_t step, bool writing) {
    const char *lines = (const char *)*address; // NOLINT(performance-no-int-to-ptr)
    UNROLL
    for (int i = 0; i < AHEAD_BYTES; i += CACHE_LINE) {
        if (writing)
            prefetch_to_write(lines + i);
        else
            __builtin_prefetch(lines + i, 0, 2);
    }
    *address += (uintptr_t)step;
}

SPECIALIZED void leave_finished_span(uintptr_t *address, memory_ahead *ahead) {
    if (__builtin_expect(*address >= ahead->span_end, false)) {
        ahead->span_end += (uintptr_t)ahead->span_step;
        *address = ahead->span_end - (uintptr_t)ahead->span;
    }
}

SPECIALIZED void look_ahead(block_task *task, block_unit *unit, bool correlate) {
    ask(&unit->source_ahead, task->ahead.source.step, false);
    ask(&unit->result_ahead, task->ahead.result.step, !correlate);
}

SPECIALIZED real *in_channel(const real *pixel, int64_t bytes) {
    return (real *)((const char *)pixel + bytes);
}

/* Each tap goes through all the sums in turn, so none waits for its last product. The source slides
 * through the registers: a tap loads one pixel, and is the last to use another. */
SPECIALIZED void filter_run(vec sums[], const real *const *pixels, int64_t channel,
                            const vec *weights, int width, int length) {
    vec values[PLAIN_BLOCK + MAX_RUN];
    UNROLL
    for (int tap = 0; tap < length; tap++) {
        vec weight = weights[tap];
        UNROLL
        for (int i = 0; i < width; i++) {
            if (tap == 0 || i == width - 1)
                values[tap + i] = vec_load(in_channel(pixels[tap + i], channel));
            sums[i] = fma_in_place(weight, values[tap + i], sums[i]);
        }
    }
}

/* The mirror of filter_run. */
SPECIALIZED void correlate_run(const vec results[], const real *const *pixels, int64_t channel,
                               vec *totals, int width, int length) {
    vec sums[MAX_RUN];
    UNROLL
    for (int i = 0; i < width + length - 1; i++) {
        vec values = vec_load(in_channel(pixels[i], channel));
        UNROLL
        for (int tap = 0; tap < length; tap++) {
            if (i == tap)
                sums[tap] = totals[tap];
            if (i >= tap && i - tap < width)
                sums[tap] = fma_in_place(results[i - tap], values, sums[tap]);
        }
        if (i >= width - 1)
            totals[i - width + 1] = sums[i - width + 1];
    }
}

/* Takes the runs of one length, in every row of the filter, and moves `at` past them. */
SPECIALIZED void take_runs(block_task *task, vec block[], block_unit *unit, run_cursor *at,
                           int64_t runs, bool correlate, int width, int length) {
    for (; runs > 0; runs--) {
        for (const row_meeting *row = unit->row.meetings; row < unit->row.end; row++) {
            const real *const *pixels = row->pixels + at->pixel;
            vec *table = (vec *)((char *)at->table + row->table);
            /* Keeps GCC from working out each offset beforehand, which takes a register for each.
             */
            __asm__("" : "+r"(pixels), "+r"(table));
            look_ahead(task, unit, correlate);
            if (correlate)
                correlate_run(block, pixels, unit->channel, table, width, length);
            else
                filter_run(block, pixels, unit->channel, table, width, length);
        }
        at->pixel += width + length - 1;
        at->table += length;
    }
}

SPECIALIZED void take_all_runs(block_task *task, vec block[], block_unit *unit, bool correlate,
                               int width, int length) {
    const phase_runs *runs = &unit->block->runs;
    run_cursor at = {unit->block->pixels, unit->table + runs->first_term};
    take_runs(task, block, unit, &at, runs->long_runs, correlate, width, length);
    if (length > 1 && __builtin_expect(runs->short_runs > 0, false))
        take_runs(task, block, unit, &at, runs->short_runs, correlate, width, length - 1);
    for (int64_t left = task->ahead.extra; __builtin_expect(left > 0, false); left--)
        look_ahead(task, unit, correlate);
    leave_finished_span(&unit->source_ahead, &task->ahead.source);
    leave_finished_span(&unit->result_ahead, &task->ahead.result);
}

/* Holds the sums back until they make whole cache lines: a part of one streams very slowly. */
SPECIALIZED void stream_block(const block_task *task, const block_unit *unit, const vec sums[],
                              real *row, int width) {
    const int64_t part = (int64_t)((size_t)unit->channel % CACHE_LINE / VEC_BYTES);
    UNROLL
    for (int64_t i = 0; i < width; i++)
        task->held[i * LINE_VECTORS + part] = sums[i];
    for (int64_t i = 0; part == LINE_VECTORS - 1 && i < unit->block->count; i++) {
        real *line = row + LANES - LINE_VALUES + unit->block->results[i];
        UNROLL
        for (int64_t j = 0; j < LINE_VECTORS; j++)
            vec_stream(line + j * LANES, task->held[i * LINE_VECTORS + j]);
    }
}

/* Spare sums go where the first result then overwrites them. */
SPECIALIZED void filter_block(block_task *task, block_unit *unit, int64_t terms, int width,
                              int length) {
    vec sums[PLAIN_BLOCK];
    UNROLL
    for (int i = 0; i < width; i++)
        sums[i] = unit->table[terms];
    take_all_runs(task, sums, unit, false, width, length);
    const int64_t *results = unit->block->results;
    if (__builtin_expect(task->addend != NULL, false)) {
        const real *row = in_channel(task->addend + unit->row.result, unit->channel);
        UNROLL
        for (int i = 0; i < width; i++)
            sums[i] += vec_load(row + results[i]);
    }
    if (__builtin_expect(task->relu, false)) {
        UNROLL
        for (int i = 0; i < width; i++)
            sums[i] = vec_relu(sums[i]);
    }
    real *row = in_channel(task->results + unit->row.result, unit->channel);
    if (task->held) {
        stream_block(task, unit, sums, row, width);
        return;
    }
    __asm__("" : "+r"(row), "+r"(results));
    UNROLL
    for (int i = width - 1; i >= 0; i--)
        vec_store(row + results[i], sums[i]);
}

SPECIALIZED void correlate_block(block_task *task, block_unit *unit, int width, int length) {
    const real *row = in_channel(task->results + unit->row.result, unit->channel);
    vec results[PLAIN_BLOCK];
    UNROLL
    for (int i = 0; i < width; i++)
        results[i] = vec_load(row + unit->block->results[i]);
    if (__builtin_expect(unit->block->count < width, false)) {
        UNROLL
        for (int i = 1; i < width; i++)
            results[i] = (vec)((vec_int)results[i] & ((vec_int){0} + i < unit->block->count));
    }
    take_all_runs(task, results, unit, true, width, length);
}

SPECIALIZED void take_units(block_task *task, block_unit *unit, bool correlate, int width,
                            int length) {
    const int64_t last = (task->channels - LANES) * (int64_t)sizeof(real);
    const int64_t terms = task->plan->stencil.terms;
    unit->table = task->tables;
    for (unit->channel = 0;; unit->channel = min_i64(unit->channel + VEC_BYTES, last)) {
        if (correlate)
            correlate_block(task, unit, width, length);
        else
            filter_block(task, unit, terms, width, length);
        if (unit->channel == last)
            return;
        unit->table += terms + 1;
    }
}

SPECIALIZED void take_place(block_task *task, bool correlate, int width, int length) {
    const place_lists *lists = task->lists;
    block_unit unit = {.source_ahead = task->ahead.source.address,
                       .result_ahead = task->ahead.result.address};
    for (const listed_row *row = lists->rows; row < lists->rows + lists->row_count; row++) {
        unit.row = *row;
        for (unit.block = lists->blocks; unit.block < lists->blocks + lists->block_count;
             unit.block++)
            take_units(task, &unit, correlate, width, length);
    }
    task->ahead.source.address = unit.source_ahead;
    task->ahead.result.address = unit.result_ahead;
}

SPECIALIZED void take_any_place(block_task *task, bool correlate) {
    const int64_t shape = task->plan->block.width * MAX_RUN + task->plan->block.length;
    UNROLL
    for (int width = SHORT_BLOCK; width <= PLAIN_BLOCK; width++) {
        UNROLL
        for (int length = 1; length <= MAX_RUN; length++)
            if (shape == width * MAX_RUN + length)
                take_place(task, correlate, width, length);
    }
}

BLOCK_LOOPS void blocks_filter(block_task *task) {
    take_any_place(task, false);
}

BLOCK_LOOPS void blocks_correlate(block_task *task) {
    take_any_place(task, true);
}
