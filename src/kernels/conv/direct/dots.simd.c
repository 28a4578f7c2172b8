#include "kernels/conv/direct/dots.h"

#include "kernels/simd/shuffle.h"

enum { TILE_SUMS = DOT_PIXELS * DOT_COLUMNS };

/* The ends of the whole vectors of terms, from which those count up to zero. */
typedef struct {
    const real *weights[DOT_COLUMNS], *values[DOT_PIXELS];
} tile_runs;

SPECIALIZED tile_runs runs_of(const dot_panel *job, int64_t first_pixel, int pixels) {
    const int64_t whole = job->terms - job->terms % LANES;
    tile_runs runs;
    UNROLL
    for (int i = 0; i < DOT_COLUMNS; i++) /* Where columns run out, the last stands for the rest. */
        runs.weights[i] = job->weights + min_i64(i, job->columns - 1) * job->weight_pitch + whole;
    UNROLL
    for (int i = 0; i < pixels; i++)
        runs.values[i] = job->values + (first_pixel + i) * job->value_pitch + whole;
    return runs;
}

SPECIALIZED void multiply_vector(const tile_runs *runs, int64_t term, int pixels, vec *sums) {
    vec weights[DOT_COLUMNS];
    UNROLL
    for (int column = 0; column < DOT_COLUMNS; column++)
        weights[column] = vec_pinned(vec_load(runs->weights[column] + term));
    UNROLL
    for (int pixel = 0; pixel < pixels; pixel++) {
        vec value = vec_pinned(vec_load(runs->values[pixel] + term));
        UNROLL
        for (int column = 0; column < DOT_COLUMNS; column++, sums++)
            *sums = fma_in_place(weights[column], value, *sums);
    }
}

SPECIALIZED void multiply(const dot_panel *job, const tile_runs *runs, int pixels, int lines,
                          vec *sums) {
    UNROLL
    for (int i = 0; i < pixels * DOT_COLUMNS; i++)
        sums[i] = vec_zero();
    lookahead *ahead = job->ahead;
    uintptr_t next_line = ahead->current.next;
    /* Unrolled, this would spill with 16 registers. */
    for (int64_t term = job->terms % LANES - job->terms; term != 0; term += LANES) {
        multiply_vector(runs, term, pixels, sums);
        if (LINE_VECTORS == 1 || term % LINE_VALUES == 0)
            next_line = lookahead_fetch(ahead, next_line, lines);
    }
    ahead->current.next = next_line;
}

SPECIALIZED void add_last_terms(const tile_runs *runs, int64_t count, int pixels, vec *sums) {
    UNROLL
    for (int i = 0; i < pixels * DOT_COLUMNS; i++)
        sums[i] += vec_load_first(runs->weights[i % DOT_COLUMNS], count) *
                   vec_load_first(runs->values[i / DOT_COLUMNS], count);
}

SPECIALIZED void run_tile(const dot_panel *job, int64_t first_pixel, int pixels, int lines) {
    const tile_runs runs = runs_of(job, first_pixel, pixels);
    vec sums[TILE_SUMS];
    real totals[TILE_SUMS + LANES];
    multiply(job, &runs, pixels, lines, sums);
    if (job->terms % LANES)
        add_last_terms(&runs, job->terms % LANES, pixels, sums);
    vec_totals(sums, pixels * DOT_COLUMNS, totals);
    UNROLL
    for (int pixel = 0; pixel < pixels; pixel++) {
        real *to = job->sums + (first_pixel + pixel) * job->sums_pitch;
        for (int column = 0; column < DOT_COLUMNS; column++)
            to[column] += totals[pixel * DOT_COLUMNS + column];
    }
}

/* With a tile for each column, a line at each step fetches all the next weights. */
void dots_add(const dot_panel *job) {
    enum { HALF_TILE = DOT_PIXELS / 2 };
    const bool has_time = job->pixels >= DOT_PIXELS * DOT_COLUMNS;
    int64_t pixel = 0;
    for (; has_time && pixel + DOT_PIXELS <= job->pixels; pixel += DOT_PIXELS)
        run_tile(job, pixel, DOT_PIXELS, 1);
    for (; pixel + DOT_PIXELS <= job->pixels; pixel += DOT_PIXELS)
        run_tile(job, pixel, DOT_PIXELS, 2);
    for (; pixel + HALF_TILE <= job->pixels; pixel += HALF_TILE)
        run_tile(job, pixel, HALF_TILE, 2);
    for (; pixel < job->pixels; pixel++)
        run_tile(job, pixel, 1, 2);
}
