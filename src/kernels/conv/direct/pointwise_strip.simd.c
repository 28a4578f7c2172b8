#include "kernels/conv/direct/pointwise_strip.h"

#include "kernels/conv/direct/grid.h"
#include "kernels/simd/tuning.h"

enum { UNROLLED_TERMS = FULLY_TUNED ? 8 : 2 };

typedef struct {
    vec at[PANEL_COLUMNS][STRIP_VECTORS];
} register_tile;

/* The last vector of a strip ends at its last pixel, and so may overlap the one before. */
typedef struct {
    int count;
    int64_t last_start;
} strip_vectors;

SPECIALIZED int64_t vector_start(strip_vectors vectors, int index) {
    return index == vectors.count - 1 ? vectors.last_start : (int64_t)index * LANES;
}

/* Where a panel's next term is. */
typedef struct {
    const real *weights[PANEL_COLUMNS];
    const real *source;
    real *copy;
    int64_t source_pitch;
} term_cursor;

SPECIALIZED void load_term(term_cursor *at, strip_vectors vectors, bool copies, vec values[]) {
    UNROLL
    for (int v = 0; v < vectors.count; v++, at->copy += LANES) {
        values[v] = vec_pinned(vec_load(copies ? at->source + vector_start(vectors, v) : at->copy));
        if (copies)
            vec_store(at->copy, values[v]);
    }
    if (copies) {
        at->source += at->source_pitch;
        __asm__("" : "+r"(at->source)); /* Or each unrolled term would get a pointer of its own. */
    }
}

SPECIALIZED void multiply_terms(term_cursor *at, int terms, strip_vectors vectors, bool copies,
                                register_tile *sums) {
    UNROLL
    for (int term = 0; term < terms; term++) {
        vec values[STRIP_VECTORS];
        load_term(at, vectors, copies, values);
        UNROLL
        for (int column = 0; column < PANEL_COLUMNS; column++) {
            vec weight = vec_pinned(vec_splat(*at->weights[column]++));
            UNROLL
            for (int v = 0; v < vectors.count; v++)
                sums->at[column][v] = fma_in_place(weight, values[v], sums->at[column][v]);
        }
    }
}

/* One panel's part of a chunk. Each panel also prefetches a share of the upcoming runs. */
typedef struct {
    int64_t first_column;
    range channels, prefetched;
} panel_step;

SPECIALIZED const real *prefetch_run(const real *values, int64_t pitch) {
    UNROLL
    for (int pixel = 0; pixel < STRIP_PIXELS; pixel += LINE_VALUES)
        __builtin_prefetch(values + pixel, 0, 2);
    return values + pitch;
}

SPECIALIZED void multiply(const pointwise_strip *strip, panel_step step, strip_vectors vectors,
                          bool copies, register_tile *sums) {
    const int64_t pitch = strip->source_pitch;
    term_cursor at = {.source = strip->source + step.channels.begin * pitch,
                      .copy = strip->copy,
                      .source_pitch = pitch};
    UNROLL
    for (int column = 0; column < PANEL_COLUMNS; column++) {
        at.weights[column] = strip->weights + (step.first_column + column) * strip->weight_pitch +
                             step.channels.begin;
        __asm__("" : "+r"(at.weights[column]));
        UNROLL
        for (int v = 0; v < vectors.count; v++)
            sums->at[column][v] = vec_zero();
    }
    const int64_t later_pitch = strip->upcoming.pitch;
    const real *later = strip->upcoming.first + step.prefetched.begin * later_pitch;
    int64_t terms = range_size(step.channels),
            fetches = step.prefetched.end - step.prefetched.begin;
    for (; fetches * UNROLLED_TERMS > terms; fetches--)
        later = prefetch_run(later, later_pitch);
    for (; terms % UNROLLED_TERMS != 0; terms--)
        multiply_terms(&at, 1, vectors, copies, sums);
    for (; terms > 0; terms -= UNROLLED_TERMS) {
        multiply_terms(&at, UNROLLED_TERMS, vectors, copies, sums);
        if (fetches-- > 0)
            later = prefetch_run(later, later_pitch);
    }
}

/* `ahead` leads from each row to one that is prefetched. */
SPECIALIZED void add_rows(const real *row, int64_t pitch, int64_t ahead, strip_vectors vectors,
                          register_tile *sums) {
    UNROLL
    for (int column = 0; column < PANEL_COLUMNS; column++, row += pitch) {
        prefetch_run(row + ahead + LINE_VALUES / 2, 0);
        UNROLL
        for (int v = 0; v < vectors.count; v++)
            sums->at[column][v] += vec_load(row + vector_start(vectors, v));
    }
}

SPECIALIZED void write_results(const pointwise_strip *strip, int64_t first_column,
                               strip_vectors vectors, register_tile *sums) {
    const int64_t pitch = strip->to_pitch, ahead = strip->next_to;
    const destination to = destination_at(&strip->to, first_column * pitch, first_column);
    if (to.bias && strip->bias_by_pixel) {
        add_rows(strip->to.bias, 0, 0, vectors, sums);
    } else if (to.bias) {
        UNROLL
        for (int i = 0; i < PANEL_COLUMNS * vectors.count; i++)
            sums->at[i / vectors.count][i % vectors.count] += to.bias[i / vectors.count];
    }
    if (to.addend)
        add_rows(to.addend, pitch, ahead, vectors, sums);
    if (to.relu) {
        UNROLL
        for (int i = 0; i < PANEL_COLUMNS * vectors.count; i++) {
            vec *sum = &sums->at[i / vectors.count][i % vectors.count];
            *sum = vec_relu(*sum);
        }
    }
    real *row = to.values;
    UNROLL
    for (int column = 0; column < PANEL_COLUMNS; column++, row += pitch) {
        __asm__("" : "+r"(row)); /* Or each row would get two pointers of its own. */
        UNROLL
        for (int pixel = 0; pixel < STRIP_PIXELS; pixel += LINE_VALUES)
            prefetch_to_write(row + ahead + pixel + LINE_VALUES / 2);
        UNROLL
        for (int v = 0; v < vectors.count; v++)
            vec_store(row + vector_start(vectors, v), sums->at[column][v]);
    }
}

/* Between chunks, a panel's sums wait at `place` in the strip's. */
SPECIALIZED void finish(const pointwise_strip *strip, panel_step step, int64_t place,
                        strip_vectors vectors, register_tile *sums) {
    if (step.channels.begin > 0) {
        UNROLL
        for (int i = 0; i < PANEL_COLUMNS * vectors.count; i++)
            sums->at[i / vectors.count][i % vectors.count] +=
                vec_load(strip->sums + place + (int64_t)i * LANES);
    }
    if (step.channels.end == strip->channels) {
        write_results(strip, step.first_column, vectors, sums);
        return;
    }
    UNROLL
    for (int i = 0; i < PANEL_COLUMNS * vectors.count; i++)
        vec_store(strip->sums + place + (int64_t)i * LANES,
                  sums->at[i / vectors.count][i % vectors.count]);
}

/* Keeps GCC from loading the fields ahead of their use, which would spill the loop's pointers. */
SPECIALIZED const pointwise_strip *opaque(const pointwise_strip *strip) {
    __asm__ volatile("" : "+r"(strip));
    return strip;
}

/* The last panel overlaps the one before. */
SPECIALIZED void run_chunk(const pointwise_strip *strip, range channels, range runs,
                           int vector_count) {
    const strip_vectors vectors = {vector_count, strip->pixels - LANES};
    const int64_t share = ceil_div(range_size(runs), ceil_div(strip->columns, PANEL_COLUMNS));
    panel_step step = {.channels = channels, .prefetched.end = runs.begin};
    for (int64_t column = 0; column < strip->columns; column += PANEL_COLUMNS) {
        step.first_column = min_i64(column, strip->columns - PANEL_COLUMNS);
        step.prefetched =
            (range){step.prefetched.end, min_i64(step.prefetched.end + share, runs.end)};
        register_tile sums;
        if (column == 0)
            multiply(opaque(strip), step, vectors, true, &sums);
        else
            multiply(opaque(strip), step, vectors, false, &sums);
        finish(opaque(strip), step, column * STRIP_PIXELS, vectors, &sums);
    }
}

void pointwise_strip_run(const pointwise_strip *strip) {
    const int64_t terms = even_piece(strip->channels, MAX_STRIP_TERMS, UNROLLED_TERMS);
    const int64_t all_runs = strip->upcoming.runs;
    range runs = {0};
    for (int64_t first = 0; first < strip->channels; first += terms) {
        range channels = {first, min_i64(first + terms, strip->channels)};
        runs = (range){runs.end, channels.end == strip->channels
                                     ? all_runs
                                     : all_runs * channels.end / strip->channels};
        if (strip->pixels > STRIP_PIXELS - LANES)
            run_chunk(strip, channels, runs, STRIP_VECTORS);
        else
            run_chunk(strip, channels, runs, STRIP_VECTORS - 1);
    }
}
