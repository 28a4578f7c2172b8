#include "kernels/conv/depthwise/slide.h"

/* A longer sum is made in pieces of this many runs, so that its rounding error stays small. */
enum { RUNS_IN_PIECE = 64 };

/* What a run reads: source vectors `row` apart, and table entries `pitch` apart. */
typedef struct {
    const real *source;
    int64_t row, pitch;
} run_view;

SPECIALIZED void filter_run(vec sums[], run_view view, const real *table, int rows, int length) {
    vec weights[MAX_RUN];
    UNROLL
    for (int tap = 0; tap < length; tap++)
        weights[tap] = vec_load(table + tap * view.pitch);
    UNROLL
    for (int i = 0; i < rows + length - 1; i++) {
        vec values = vec_load(view.source);
        view.source += view.row;
        UNROLL
        for (int tap = 0; tap < length; tap++)
            if (i >= tap && i - tap < rows)
                sums[i - tap] = vec_fma(weights[tap], values, sums[i - tap]);
    }
}

SPECIALIZED void filter_any_run(vec sums[], run_view view, const real *table, int rows,
                                int length) {
    if (length == 3)
        filter_run(sums, view, table, rows, 3);
    else if (length == 1)
        filter_run(sums, view, table, rows, 1);
    else if (length == 2)
        filter_run(sums, view, table, rows, 2);
    else if (length == 4)
        filter_run(sums, view, table, rows, 4);
    else if (length == 5)
        filter_run(sums, view, table, rows, 5);
    else if (length == 6)
        filter_run(sums, view, table, rows, 6);
    else
        filter_run(sums, view, table, rows, MAX_RUN);
}

/* Returns the table's next term. */
SPECIALIZED const real *filter_runs(vec sums[], run_view block, const real *table,
                                    const tap_run *run, const tap_run *end, int rows) {
    for (; run < end; run++) {
        run_view view = {block.source + run->source, block.row, block.pitch};
        filter_any_run(sums, view, table, rows, run->length);
        table += run->length * block.pitch;
    }
    return table;
}

SPECIALIZED void filter_runs_in_pieces(vec sums[], run_view block, const real *table,
                                       const tap_run *run, const tap_run *end, int rows) {
    while (run < end) {
        const tap_run *stop = run + min_i64(end - run, RUNS_IN_PIECE);
        vec piece[TALL_BLOCK];
        UNROLL
        for (int i = 0; i < rows; i++)
            piece[i] = vec_zero();
        table = filter_runs(piece, block, table, run, stop, rows);
        UNROLL
        for (int i = 0; i < rows; i++)
            sums[i] += piece[i];
        run = stop;
    }
}

SPECIALIZED void filter_blocks(const stencil_plan *plan, const tap_list *taps,
                               const stencil_box *box, const real *table, real *results, bool relu,
                               int rows, bool in_pieces) {
    const int64_t pitch = plan->table_pitch, result_row = box->result_row;
    const real *bias = table + plan->stencil.terms * pitch;
    for (const box_block *block = box->blocks, *end = block + box->block_count; block < end;
         block++) {
        const phase_start *phase = taps->phases + block->phase;
        const tap_run *run = taps->runs + phase[0].run, *last = taps->runs + phase[1].run;
        const real *weights = table + phase->term * pitch + block->entry;
        run_view view = {box->source.staged + block->source, box->source_row, pitch};
        vec sums[TALL_BLOCK];
        UNROLL
        for (int i = 0; i < rows; i++)
            sums[i] = vec_load(bias + block->entry);
        if (in_pieces)
            filter_runs_in_pieces(sums, view, weights, run, last, rows);
        else
            filter_runs(sums, view, weights, run, last, rows);
        if (relu) {
            UNROLL
            for (int i = 0; i < rows; i++)
                sums[i] = vec_relu(sums[i]);
        }
        real *to = results + block->result;
        UNROLL
        for (int i = 0; i < rows; i++)
            vec_store(to + i * result_row, sums[i]);
    }
}

SPECIALIZED void filter_box(const stencil_plan *plan, const tap_list *taps, const stencil_box *box,
                            const real *table, real *results, bool relu, int rows) {
    if (plan->stencil.terms > RUNS_IN_PIECE * MAX_RUN)
        filter_blocks(plan, taps, box, table, results, relu, rows, true);
    else
        filter_blocks(plan, taps, box, table, results, relu, rows, false);
}

void slide_filter(const stencil_plan *plan, const tap_list *taps, const stencil_box *box,
                  const real *table, real *results, bool relu) {
    if (plan->rows == SHORT_BLOCK)
        filter_box(plan, taps, box, table, results, relu, SHORT_BLOCK);
    else if (TALL_BLOCK != PLAIN_BLOCK && plan->rows == TALL_BLOCK)
        filter_box(plan, taps, box, table, results, relu, TALL_BLOCK);
    else
        filter_box(plan, taps, box, table, results, relu, PLAIN_BLOCK);
}

/* The mirror of filter_run. Its sums start afresh, so that no block waits for the one before. */
SPECIALIZED void correlate_run(real *table, run_view view, const vec results[], int rows,
                               int length) {
    vec sums[MAX_RUN];
    UNROLL
    for (int i = 0; i < rows + length - 1; i++) {
        vec values = vec_load(view.source);
        view.source += view.row;
        UNROLL
        for (int tap = 0; tap < length; tap++) {
            if (i == tap)
                sums[tap] = results[0] * values;
            else if (i > tap && i - tap < rows)
                sums[tap] = vec_fma(results[i - tap], values, sums[tap]);
        }
    }
    UNROLL
    for (int tap = 0; tap < length; tap++)
        vec_store(table + tap * view.pitch, vec_load(table + tap * view.pitch) + sums[tap]);
}

SPECIALIZED void correlate_any_run(real *table, run_view view, const vec results[], int rows,
                                   int length) {
    if (length == 3)
        correlate_run(table, view, results, rows, 3);
    else if (length == 1)
        correlate_run(table, view, results, rows, 1);
    else if (length == 2)
        correlate_run(table, view, results, rows, 2);
    else if (length == 4)
        correlate_run(table, view, results, rows, 4);
    else if (length == 5)
        correlate_run(table, view, results, rows, 5);
    else if (length == 6)
        correlate_run(table, view, results, rows, 6);
    else
        correlate_run(table, view, results, rows, MAX_RUN);
}

SPECIALIZED void correlate_box(const stencil_plan *plan, const tap_list *taps,
                               const stencil_box *box, real *table, const real *results, int rows) {
    const int64_t pitch = plan->table_pitch, row = box->source_row;
    const tap_run *last = taps->runs + taps->phases[1].run;
    for (const box_block *block = box->blocks, *end = block + box->block_count; block < end;
         block++) {
        vec held[TALL_BLOCK];
        UNROLL
        for (int i = 0; i < rows; i++)
            held[i] = vec_load(results + block->result + i * box->result_row);
        const real *source = box->source.staged + block->source;
        real *sums = table + block->entry;
        for (const tap_run *run = taps->runs; run < last; run++) {
            correlate_any_run(sums, (run_view){source + run->source, row, pitch}, held, rows,
                              run->length);
            sums += run->length * pitch;
        }
    }
}

void slide_correlate(const stencil_plan *plan, const tap_list *taps, const stencil_box *box,
                     real *table, const real *results) {
    if (plan->rows == SHORT_BLOCK)
        correlate_box(plan, taps, box, table, results, SHORT_BLOCK);
    else if (TALL_BLOCK != PLAIN_BLOCK && plan->rows == TALL_BLOCK)
        correlate_box(plan, taps, box, table, results, TALL_BLOCK);
    else
        correlate_box(plan, taps, box, table, results, PLAIN_BLOCK);
}
