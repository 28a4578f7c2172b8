#include "kernels/conv/depthwise/slide.h"

/* A longer sum is made in pieces of this many runs, so that its rounding error stays small. */
enum { RUNS_IN_PIECE = 64 };

/* What the runs of a block read: source vectors `row` apart, and table entries `pitch` apart. */
typedef struct {
    const real *source;
    real *table;
    int64_t row, pitch;
} block_view;

SPECIALIZED void look_ahead(lookahead *ahead) {
    const int64_t *line = ahead->line, *end = line + min_i64(ahead->per_block, ahead->end - line);
    for (; line < end; line++)
        __builtin_prefetch((const void *)(ahead->tensor + (uintptr_t)*line), 0, 2); // NOLINT
    ahead->line = line;
}

SPECIALIZED void filter_run(vec sums[], block_view *view, int32_t offset, int rows, int length) {
    const real *source = view->source + offset;
    vec weights[MAX_RUN];
    UNROLL
    for (int i = 0; i < rows + length - 1; i++) {
        if (i < length) {
            weights[i] = vec_load(view->table);
            view->table += view->pitch;
        }
        vec values = vec_load(source);
        source += view->row;
        UNROLL
        for (int tap = length - 1; tap >= 0; tap--)
            if (i >= tap && i - tap < rows)
                sums[i - tap] = vec_fma(weights[tap], values, sums[i - tap]);
    }
}

/* Moves the sums into `carried` after each piece but the last. */
SPECIALIZED void filter_runs(vec sums[], volatile vec carried[], block_view *view,
                             const int32_t *run, const int32_t *end, int rows, int length) {
    while (run < end) {
        const int32_t *stop = run + min_i64(end - run, RUNS_IN_PIECE);
        do
            filter_run(sums, view, *run, rows, length);
        while (++run < stop);
        if (__builtin_expect(run < end, false)) {
            UNROLL
            for (int i = 0; i < rows; i++) {
                carried[i] += sums[i];
                sums[i] = vec_zero();
            }
        }
    }
}

SPECIALIZED void filter_block(const slide_task *task, const tap_phase *phase,
                              const box_block *block, int rows, int length) {
    const stencil_box *box = task->box;
    const int64_t pitch = task->plan->table_pitch;
    real *table = task->table + block->entry;
    block_view view = {box->source.staged + block->source, table + phase->first_term * pitch,
                       box->source_row, pitch};
    vec sums[TALL_BLOCK], bias = vec_load(table + task->plan->stencil.terms * pitch);
    volatile vec carried[TALL_BLOCK];
    bool in_pieces = phase->end - phase->long_runs > RUNS_IN_PIECE;
    UNROLL
    for (int i = 0; i < rows; i++)
        sums[i] = bias;
    for (int i = 0; in_pieces && i < rows; i++)
        carried[i] = vec_zero();

    filter_runs(sums, carried, &view, phase->long_runs, phase->short_runs, rows, length);
    if (length > 1)
        filter_runs(sums, carried, &view, phase->short_runs, phase->end, rows, length - 1);

    if (in_pieces) {
        UNROLL
        for (int i = 0; i < rows; i++)
            sums[i] += carried[i];
    }
    if (task->relu) {
        UNROLL
        for (int i = 0; i < rows; i++)
            sums[i] = vec_relu(sums[i]);
    }
    real *results = task->results + block->result;
    const int64_t result_row = box->result_row;
    UNROLL
    for (int i = 0; i < rows; i++)
        vec_store(results + i * result_row, sums[i]);
}

/* The mirror of filter_run. Its sums start afresh, so that no block waits for the one before. */
SPECIALIZED void correlate_run(const vec results[], block_view *view, int32_t offset, int rows,
                               int length) {
    const real *source = view->source + offset;
    vec sums[MAX_RUN];
    UNROLL
    for (int i = 0; i < rows + length - 1; i++) {
        vec values = vec_load(source);
        source += view->row;
        UNROLL
        for (int tap = 0; tap < length; tap++) {
            if (i == tap)
                sums[tap] = results[0] * values;
            else if (i > tap && i - tap < rows)
                sums[tap] = vec_fma(results[i - tap], values, sums[tap]);
        }
        if (i >= rows - 1) {
            vec_store(view->table, vec_load(view->table) + sums[i - rows + 1]);
            view->table += view->pitch;
        }
    }
}

SPECIALIZED void correlate_block(const slide_task *task, const tap_phase *phase,
                                 const box_block *block, int rows, int length) {
    const stencil_box *box = task->box;
    block_view view = {box->source.staged + block->source, task->table + block->entry,
                       box->source_row, task->plan->table_pitch};
    vec results[TALL_BLOCK];
    UNROLL
    for (int i = 0; i < rows; i++)
        results[i] = vec_load(task->results + block->result + i * box->result_row);
    const int32_t *run = phase->long_runs, *short_runs = phase->short_runs, *end = phase->end;
    for (; run < short_runs; run++)
        correlate_run(results, &view, *run, rows, length);
    for (; length > 1 && run < end; run++)
        correlate_run(results, &view, *run, rows, length - 1);
}

/* Returns the first block of the next phase. */
SPECIALIZED const box_block *slide_phase(slide_task *task, const box_block *block, bool correlate,
                                         int rows, int length) {
    const box_block *end = task->box->blocks + task->box->block_count;
    const int index = block->phase;
    const tap_phase *phase = &task->taps->phases[index];
    for (; block < end && block->phase == index; block++) {
        look_ahead(&task->ahead[0]);
        look_ahead(&task->ahead[1]);
        if (correlate)
            correlate_block(task, phase, block, rows, length);
        else
            filter_block(task, phase, block, rows, length);
    }
    return block;
}

SPECIALIZED const box_block *slide_any_phase(slide_task *task, const box_block *block,
                                             bool correlate, int rows) {
    switch (task->taps->phases[block->phase].length) {
    case 1:
        return slide_phase(task, block, correlate, rows, 1);
    case 2:
        return slide_phase(task, block, correlate, rows, 2);
    case 3:
        return slide_phase(task, block, correlate, rows, 3);
    case 4:
        return slide_phase(task, block, correlate, rows, 4);
    case 5:
        return slide_phase(task, block, correlate, rows, 5);
    case 6:
        return slide_phase(task, block, correlate, rows, 6);
    default:
        return slide_phase(task, block, correlate, rows, MAX_RUN);
    }
}

SPECIALIZED void slide(slide_task *task, bool correlate) {
    const box_block *block = task->box->blocks, *end = block + task->box->block_count;
    while (block < end) {
        if (task->plan->rows == SHORT_BLOCK)
            block = slide_any_phase(task, block, correlate, SHORT_BLOCK);
        else if (TALL_BLOCK != PLAIN_BLOCK && task->plan->rows == TALL_BLOCK)
            block = slide_any_phase(task, block, correlate, TALL_BLOCK);
        else
            block = slide_any_phase(task, block, correlate, PLAIN_BLOCK);
    }
}

void slide_filter(slide_task *task) {
    slide(task, false);
}

void slide_correlate(slide_task *task) {
    slide(task, true);
}
