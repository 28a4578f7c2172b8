#include "kernels/conv/depthwise/indirect/blocks.h"

#include "kernels/simd/prefetch.h"

/* One unit in one block. */
typedef struct {
    const listed_row *row;
    const listed_block *block;
    vec *table;
    int64_t channel;
} block_unit;

typedef struct {
    int64_t pixel;
    vec *table;
} run_cursor;

SPECIALIZED void look_ahead(memory_ahead *ahead, bool writing) {
    for (ahead->owed += ahead->share; ahead->owed > 0; ahead->owed -= AHEAD_BYTES) {
        const char *lines = (const char *)ahead->address; // NOLINT(performance-no-int-to-ptr)
        UNROLL
        for (int i = 0; i < AHEAD_BYTES; i += CACHE_LINE) {
            if (writing)
                prefetch_to_write(lines + i);
            else
                __builtin_prefetch(lines + i, 0, 2);
        }
        ahead->address += AHEAD_BYTES;
        if (ahead->address >= ahead->run_end) {
            ahead->run_end += (uintptr_t)ahead->run_step;
            ahead->address = ahead->run_end - (uintptr_t)ahead->run;
        }
    }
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
                values[tap + i] = vec_load(pixels[tap + i] + channel);
            sums[i] = vec_fma(weight, values[tap + i], sums[i]);
        }
    }
}

/* The mirror of filter_run. Its sums start afresh, so that no block waits for the one before. */
SPECIALIZED void correlate_run(const vec results[], const real *const *pixels, int64_t channel,
                               vec *totals, int width, int length) {
    vec sums[MAX_RUN];
    UNROLL
    for (int i = 0; i < width + length - 1; i++) {
        vec values = vec_load(pixels[i] + channel);
        UNROLL
        for (int tap = 0; tap < length; tap++) {
            if (i == tap)
                sums[tap] = results[0] * values;
            else if (i > tap && i - tap < width)
                sums[tap] = vec_fma(results[i - tap], values, sums[tap]);
        }
        if (i >= width - 1)
            totals[i - width + 1] += sums[i - width + 1];
    }
}

/* Takes the runs of one length, in every row of the filter, and moves `at` past them. */
SPECIALIZED void take_runs(vec block[], const block_unit *unit, run_cursor *at, int64_t runs,
                           bool correlate, int width, int length) {
    for (; runs > 0; runs--, at->pixel += width + length - 1, at->table += length) {
        for (const row_meeting *row = unit->row->meetings; row < unit->row->end; row++) {
            const real *const *pixels = row->pixels + at->pixel;
            vec *table = at->table + row->first_term;
            /* Keeps GCC from working out each offset beforehand, which takes a register for each.
             */
            __asm__("" : "+r"(pixels), "+r"(table));
            if (correlate)
                correlate_run(block, pixels, unit->channel, table, width, length);
            else
                filter_run(block, pixels, unit->channel, table, width, length);
        }
    }
}

SPECIALIZED void take_all_runs(vec block[], const block_unit *unit, bool correlate, int width,
                               int length) {
    const phase_runs *runs = &unit->block->runs;
    run_cursor at = {unit->block->pixels, unit->table + runs->first_term};
    take_runs(block, unit, &at, runs->long_runs, correlate, width, length);
    if (length > 1)
        take_runs(block, unit, &at, runs->short_runs, correlate, width, length - 1);
}

/* Spare sums go where the first result then overwrites them. */
SPECIALIZED void filter_block(const block_task *task, const block_unit *unit, int width,
                              int length) {
    const int64_t start = unit->row->result + unit->channel, *results = unit->block->results;
    vec sums[PLAIN_BLOCK];
    UNROLL
    for (int i = 0; i < width; i++)
        sums[i] = unit->table[task->plan->stencil.terms];
    take_all_runs(sums, unit, false, width, length);
    if (task->addend) {
        UNROLL
        for (int i = 0; i < width; i++)
            sums[i] += vec_load(task->addend + start + results[i]);
    }
    if (task->relu) {
        UNROLL
        for (int i = 0; i < width; i++)
            sums[i] = vec_relu(sums[i]);
    }
    real *row = task->results + start;
    UNROLL
    for (int i = width - 1; i >= 0; i--)
        vec_store(row + results[i], sums[i]);
}

SPECIALIZED void correlate_block(const block_task *task, const block_unit *unit, int width,
                                 int length) {
    const real *row = task->results + unit->row->result + unit->channel;
    vec results[PLAIN_BLOCK];
    UNROLL
    for (int i = 0; i < width; i++)
        results[i] = vec_load(row + unit->block->results[i]);
    if (unit->block->count < width) {
        UNROLL
        for (int i = 1; i < width; i++)
            results[i] = (vec)((vec_int)results[i] & ((vec_int){0} + i < unit->block->count));
    }
    take_all_runs(results, unit, true, width, length);
}

/* One block at a time, which compiles in a third of the time that a copy of the loops would. */
SPECIALIZED void take_any_block(const block_task *task, const block_unit *unit, bool correlate) {
    const int64_t shape = task->plan->block.width * MAX_RUN + task->plan->block.length;
    UNROLL
    for (int width = SHORT_BLOCK; width <= PLAIN_BLOCK; width++) {
        UNROLL
        for (int length = 1; length <= MAX_RUN; length++) {
            if (shape == width * MAX_RUN + length && correlate)
                correlate_block(task, unit, width, length);
            else if (shape == width * MAX_RUN + length)
                filter_block(task, unit, width, length);
        }
    }
}

static REGISTER_TILE void filter_any_block(const block_task *task, const block_unit *unit) {
    take_any_block(task, unit, false);
}

static REGISTER_TILE void correlate_any_block(const block_task *task, const block_unit *unit) {
    take_any_block(task, unit, true);
}

SPECIALIZED void take_place(const block_task *task, bool correlate) {
    const place_lists *lists = task->lists;
    memory_ahead source_ahead = task->source_ahead, result_ahead = task->result_ahead;
    block_unit unit;
    for (unit.row = lists->rows; unit.row < lists->rows + lists->row_count; unit.row++) {
        for (unit.block = lists->blocks; unit.block < lists->blocks + lists->block_count;
             unit.block++) {
            unit.table = task->tables;
            for (int64_t channel = 0; channel < task->channels; channel += LANES) {
                unit.channel = min_i64(channel, task->channels - LANES);
                look_ahead(&source_ahead, false);
                look_ahead(&result_ahead, !correlate);
                (correlate ? correlate_any_block : filter_any_block)(task, &unit);
                unit.table += task->plan->stencil.terms + 1;
            }
        }
    }
}

void blocks_filter(const block_task *task) {
    take_place(task, false);
}

void blocks_correlate(const block_task *task) {
    take_place(task, true);
}
