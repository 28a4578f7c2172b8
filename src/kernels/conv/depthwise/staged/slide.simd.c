#include "kernels/conv/depthwise/staged/slide.h"

/* A longer sum is made in pieces of this many runs, so that its rounding error stays small. */
enum { RUNS_IN_PIECE = 96 };

/* What stays the same for the blocks of a phase, gathered so that it can stay in registers. */
typedef struct {
    const real *source;
    real *table, *results;
    int64_t source_row, result_row; /* From one row of a block to the next. */
    int64_t pitch, bias;            /* From a term's entries to the next's, and to the bias's. */
    tap_phase phase;
    bool relu;
} phase_view;

SPECIALIZED void look_ahead(lookahead *ahead) {
    for (int64_t i = 0; i < ahead->per_block && ahead->line < ahead->end; i += LINE_GROUP) {
        UNROLL
        for (int j = 0; j < LINE_GROUP; j++)
            /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            __builtin_prefetch((const void *)(ahead->tensor + (uintptr_t)ahead->line[j]), 0, 2);
        ahead->line += LINE_GROUP;
    }
}

/* Each tap goes through all the sums in turn, so none waits for its last product. The source slides
 * through the registers: a tap loads one vector, and is the last to use another. */
SPECIALIZED void filter_run(vec sums[], const phase_view *view, const real *source,
                            const real *table, int rows, int length) {
    vec values[PLAIN_BLOCK + MAX_RUN];
    UNROLL
    for (int tap = 0; tap < length; tap++) {
        vec weight = vec_load(table + tap * view->pitch);
        UNROLL
        for (int i = 0; i < rows; i++) {
            if (tap == 0 || i == rows - 1) {
                values[tap + i] = vec_load(source);
                source += view->source_row;
            }
            sums[i] = vec_fma(weight, values[tap + i], sums[i]);
        }
    }
}

/* Returns the table's next term. */
SPECIALIZED const real *filter_runs(vec sums[], const phase_view *view, const real *source,
                                    const real *table, const int32_t *run, const int32_t *end,
                                    int rows, int length) {
    for (; length > 0 && run < end; run++, table += length * view->pitch)
        filter_run(sums, view, source + *run, table, rows, length);
    return table;
}

SPECIALIZED void filter_block(const phase_view *view, const box_block *block, int rows,
                              int length) {
    const tap_phase *phase = &view->phase;
    const real *source = view->source + block->source, *table = view->table + block->entry;
    vec sums[PLAIN_BLOCK], bias = vec_load(table + view->bias);
    UNROLL
    for (int i = 0; i < rows; i++)
        sums[i] = bias;
    table =
        filter_runs(sums, view, source, table, phase->long_runs, phase->short_runs, rows, length);
    filter_runs(sums, view, source, table, phase->short_runs, phase->end, rows, length - 1);
    if (view->relu) {
        UNROLL
        for (int i = 0; i < rows; i++)
            sums[i] = vec_relu(sums[i]);
    }
    real *results = view->results + block->result;
    UNROLL
    for (int i = 0; i < rows; i++, results += view->result_row)
        vec_store(results, sums[i]);
}

/* The mirror of filter_run. Its sums start afresh, so that no block waits for the one before. */
SPECIALIZED void correlate_run(const vec results[], const phase_view *view, const real *source,
                               real *table, int rows, int length) {
    vec sums[MAX_RUN];
    UNROLL
    for (int i = 0; i < rows + length - 1; i++, source += view->source_row) {
        vec values = vec_load(source);
        UNROLL
        for (int tap = 0; tap < length; tap++) {
            if (i == tap)
                sums[tap] = results[0] * values;
            else if (i > tap && i - tap < rows)
                sums[tap] = vec_fma(results[i - tap], values, sums[tap]);
        }
        if (i >= rows - 1) {
            vec_store(table, vec_load(table) + sums[i - rows + 1]);
            table += view->pitch;
        }
    }
}

SPECIALIZED void correlate_block(const phase_view *view, const box_block *block, int rows,
                                 int length) {
    const real *source = view->source + block->source, *from = view->results + block->result;
    real *table = view->table + block->entry;
    vec results[PLAIN_BLOCK];
    UNROLL
    for (int i = 0; i < rows; i++, from += view->result_row)
        results[i] = vec_load(from);
    const int32_t *run = view->phase.long_runs;
    for (; run < view->phase.short_runs; run++, table += length * view->pitch)
        correlate_run(results, view, source + *run, table, rows, length);
    for (; length > 1 && run < view->phase.end; run++, table += (length - 1) * view->pitch)
        correlate_run(results, view, source + *run, table, rows, length - 1);
}

typedef struct {
    const box_block *begin, *end;
} block_range;

SPECIALIZED void slide_blocks(const phase_view *shared, block_range blocks, lookahead ahead[2],
                              bool correlate, int rows, int length) {
    const phase_view view = *shared;
    for (const box_block *block = blocks.begin; block < blocks.end; block++) {
        look_ahead(&ahead[0]);
        look_ahead(&ahead[1]);
        if (correlate)
            correlate_block(&view, block, rows, length);
        else
            filter_block(&view, block, rows, length);
    }
}

SPECIALIZED void slide_any_length(const phase_view *view, block_range blocks, lookahead ahead[2],
                                  bool correlate, int rows) {
    UNROLL
    for (int length = 1; length <= MAX_RUN; length++)
        if (view->phase.length == length)
            slide_blocks(view, blocks, ahead, correlate, rows, length);
}

SPECIALIZED void slide_any_block(const phase_view *view, block_range blocks, slide_task *task,
                                 bool correlate) {
    if (!FULLY_TUNED || task->plan->rows == SHORT_BLOCK)
        slide_any_length(view, blocks, task->ahead, correlate, SHORT_BLOCK);
    else
        slide_any_length(view, blocks, task->ahead, correlate, PLAIN_BLOCK);
}

static phase_view view_of(const slide_task *task, int64_t phase) {
    const int64_t pitch = task->plan->table_pitch, first = task->taps->phases[phase].first_term;
    return (phase_view){.source = task->box->source.staged,
                        .table = task->table + first * pitch,
                        .results = task->results,
                        .source_row = task->box->source_row,
                        .result_row = task->box->result_row,
                        .pitch = pitch,
                        .bias = (task->plan->stencil.terms - first) * pitch,
                        .phase = task->taps->phases[phase],
                        .relu = task->relu};
}

static REGISTER_TILE void filter_blocks(const phase_view *view, block_range blocks,
                                        slide_task *task) {
    slide_any_block(view, blocks, task, false);
}

/* The runs from `first` on, as a phase of their own. Only the first piece has the bias. */
static phase_view piece_of(const phase_view *whole, int64_t first) {
    const tap_phase *phase = &whole->phase;
    phase_view piece = *whole;
    int64_t long_runs = phase->short_runs - phase->long_runs;
    int64_t end = min_i64(first + RUNS_IN_PIECE, phase->end - phase->long_runs);
    int64_t skipped = (first * (phase->length - 1) + min_i64(first, long_runs)) * whole->pitch;
    piece.phase.long_runs = phase->long_runs + first;
    piece.phase.short_runs = phase->long_runs + clamp_i64(long_runs, first, end);
    piece.phase.end = phase->long_runs + end;
    piece.table += skipped;
    piece.bias += (first > 0 ? whole->pitch : 0) - skipped;
    return piece;
}

static void filter_block_in_pieces(const phase_view *view, const box_block *block,
                                   slide_task *task) {
    const int rows = task->plan->rows;
    vec sums[PLAIN_BLOCK] = {0}, part[PLAIN_BLOCK];
    box_block alone = *block;
    alone.result = 0;
    for (int64_t first = 0; first < view->phase.end - view->phase.long_runs;
         first += RUNS_IN_PIECE) {
        phase_view piece = piece_of(view, first);
        piece.results = (real *)part;
        piece.result_row = LANES;
        piece.relu = false;
        filter_blocks(&piece, (block_range){&alone, &alone + 1}, task);
        for (int i = 0; i < rows; i++)
            sums[i] += part[i];
    }
    for (int i = 0; i < rows; i++)
        vec_store(view->results + block->result + i * view->result_row,
                  view->relu ? vec_relu(sums[i]) : sums[i]);
}

void slide_filter(slide_task *task) {
    const staged_box *box = task->box;
    block_range blocks = {.end = box->blocks};
    for (int64_t phase = 0; phase < task->plan->stencil.phases; phase++) {
        phase_view view = view_of(task, phase);
        blocks = (block_range){blocks.end, box->blocks + box->phase_ends[phase]};
        if (view.phase.end - view.phase.long_runs <= RUNS_IN_PIECE)
            filter_blocks(&view, blocks, task);
        else
            for (const box_block *block = blocks.begin; block < blocks.end; block++)
                filter_block_in_pieces(&view, block, task);
    }
}

void slide_correlate(slide_task *task) {
    const staged_box *box = task->box;
    phase_view view = view_of(task, 0);
    slide_any_block(&view, (block_range){box->blocks, box->blocks + box->block_count}, task, true);
}
