#include "kernels/conv/direct/product.h"

#include "kernels/conv/direct/patch.h"
#include "kernels/simd/tuning.h"

/* Four rows still hide the latency of a multiply-add, and with five and six they add up to any
 * count from eight on. */
enum { MIN_ROWS = 4 };

typedef struct {
    vec at[PRODUCT_ROWS][PRODUCT_VECTORS];
} register_tile;

SPECIALIZED void multiply_step(const real *const starts[], int64_t offset, const real *panel,
                               int rows, int vectors, register_tile *tile) {
    vec across[PRODUCT_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++)
        across[v] = vec_load(panel + (int64_t)v * LANES);
    UNROLL
    for (int i = 0; i < rows; i++) {
        vec value = vec_splat(starts[i][offset]);
        UNROLL
        for (int v = 0; v < vectors; v++)
            tile->at[i][v] = fma_in_place(value, across[v], tile->at[i][v]);
    }
}

SPECIALIZED void multiply(const product *job, const int64_t row[], int rows, int vectors,
                          register_tile *tile) {
    const real *starts[PRODUCT_ROWS];
    UNROLL
    for (int i = 0; i < rows; i++) {
        starts[i] = job->matrix + job->row_offsets[row[i]];
        /* Or the compiler would add the matrix to each offset in the loop instead. */
        __asm__("" : "+r"(starts[i]));
        UNROLL
        for (int v = 0; v < vectors; v++)
            tile->at[i][v] = vec_zero();
    }
    const real *panel = job->panel;
    const int64_t *offset = job->depth_offsets, *end = offset + job->depth;
    const int64_t width = vectors == PRODUCT_VECTORS ? (int64_t)vectors * LANES : job->width;
    /* Only the tile that does most of the work is worth a longer loop's time to compile. */
    const int lines = FULLY_TUNED && rows * vectors == PRODUCT_ROWS * PRODUCT_VECTORS ? 2 : 1;
    const int steps = lines * STEPS_PER_FETCH;
    for (int64_t odd = job->depth & (steps - 1); odd > 0; odd--, panel += width)
        multiply_step(starts, *offset++, panel, rows, vectors, tile);
    lookahead *ahead = job->ahead;
    uintptr_t next_line = ahead->current.next;
    while (offset < end) {
        UNROLL
        for (int step = 0; step < steps; step++, panel += width)
            multiply_step(starts, *offset++, panel, rows, vectors, tile);
        next_line = lookahead_fetch(ahead, next_line, lines);
    }
    ahead->current.next = next_line;
}

SPECIALIZED void prefetch_destination(const product *job, const int64_t row[], int rows,
                                      int vectors) {
    UNROLL
    for (int i = 0; i < rows; i++) {
        UNROLL
        for (int column = 0; column < vectors * LANES; column += LINE_VALUES) {
            int64_t offset = job->to_offsets[row[i]] + column;
            prefetch_to_write(job->to->values + offset);
            if (job->to->addend)
                __builtin_prefetch(job->to->addend + offset);
        }
    }
}

SPECIALIZED void add_row(const real *values, int vectors, vec sums[]) {
    UNROLL
    for (int v = 0; v < vectors; v++)
        sums[v] += vec_load(values + (int64_t)v * LANES);
}

SPECIALIZED void store_row(real *values, int vectors, const vec sums[]) {
    UNROLL
    for (int v = 0; v < vectors; v++)
        vec_store(values + (int64_t)v * LANES, sums[v]);
}

SPECIALIZED void finish_row(const destination *to, int64_t offset, int vectors, vec sums[]) {
    if (to->bias)
        add_row(to->bias, vectors, sums);
    if (to->addend)
        add_row(to->addend + offset, vectors, sums);
    if (to->relu) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v] = vec_relu(sums[v]);
    }
}

/* Where the rows run out, the last is computed and stored more than once. */
SPECIALIZED void run_tile(const product *job, int64_t first, int rows, int vectors) {
    int64_t row[PRODUCT_ROWS];
    UNROLL
    for (int i = 0; i < rows; i++)
        row[i] = rows == MIN_ROWS ? min_i64(first + i, job->rows - 1) : first + i;
    if (job->to)
        prefetch_destination(job, row, rows, vectors);

    register_tile tile;
    multiply(job, row, rows, vectors, &tile);

    real *sums = job->sums;
    int64_t pitch = job->sums_pitch;
    if (job->resume) {
        UNROLL
        for (int i = 0; i < rows; i++)
            add_row(sums + row[i] * pitch, vectors, tile.at[i]);
    }
    if (job->to) {
        destination to = *job->to;
        UNROLL
        for (int i = 0; i < rows; i++)
            finish_row(&to, job->to_offsets[row[i]], vectors, tile.at[i]);
        UNROLL
        for (int i = 0; i < rows; i++)
            store_row(to.values + job->to_offsets[row[i]], vectors, tile.at[i]);
    } else {
        UNROLL
        for (int i = 0; i < rows; i++)
            store_row(sums + row[i] * pitch, vectors, tile.at[i]);
    }
}

SPECIALIZED void run_rows(const product *job, int vectors) {
    int64_t tiles = ceil_div(job->rows, PRODUCT_ROWS);
    for (int64_t row = 0; tiles > 0; tiles--) {
        int64_t left = job->rows - row;
        if (left > tiles * (PRODUCT_ROWS - 1)) {
            run_tile(job, row, PRODUCT_ROWS, vectors);
            row += PRODUCT_ROWS;
        } else if (left > tiles * MIN_ROWS) {
            run_tile(job, row, PRODUCT_ROWS - 1, vectors);
            row += PRODUCT_ROWS - 1;
        } else {
            run_tile(job, row, MIN_ROWS, vectors);
            row += MIN_ROWS;
        }
    }
}

void product_run(const product *job) {
    int64_t vectors = ceil_div(job->columns, LANES);
    if (vectors == PRODUCT_VECTORS)
        run_rows(job, PRODUCT_VECTORS);
    else if (vectors == 1)
        run_rows(job, 1);
#if VEC_REGISTERS > 16
    else if (vectors == 2)
        run_rows(job, 2);
    else
        run_rows(job, 3);
#endif
}

double product_cycles(int64_t columns, double depth, double chunks) {
    int64_t vectors = ceil_div(columns, LANES), per_panel = product_width(columns) / LANES;
    bool has_lone_vector = per_panel == 1 || vectors % per_panel == 1;
    return (double)vectors * (depth * CYCLES_PRODUCT + chunks * CYCLES_SUM) +
           (has_lone_vector ? depth * CYCLES_LONE_VECTOR : 0);
}
