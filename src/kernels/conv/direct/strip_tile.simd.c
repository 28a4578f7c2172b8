#include "kernels/conv/direct/strip_tile.h"

#include "kernels/simd/shuffle.h"

typedef struct {
    vec at[FULL_WIDTH][MAX_STRIP_VECTORS];
} register_tile;

/* Keeps a load where it is written. GCC otherwise spills sums once a tile fills the registers. */
SPECIALIZED vec pinned(vec value) {
#if defined(USE_AVX2) || defined(USE_AVX512)
    __asm__ volatile("" : "+v"(value));
#endif
    return value;
}

/* The shorter side of the tile stays in registers while the longer goes by. */
SPECIALIZED void multiply_term(const real *values, const real *const weights[], int64_t term,
                               int columns, int vectors, register_tile *sums) {
    const bool wide = columns > vectors;
    const int few = wide ? vectors : columns, many = wide ? columns : vectors;
    vec shorter[MAX_STRIP_VECTORS];
    UNROLL
    for (int j = 0; j < few; j++)
        shorter[j] =
            pinned(wide ? vec_load(values + (int64_t)j * LANES) : vec_splat(weights[j][term]));
    UNROLL
    for (int i = 0; i < many; i++) {
        vec longer =
            pinned(wide ? vec_splat(weights[i][term]) : vec_load(values + (int64_t)i * LANES));
        UNROLL
        for (int j = 0; j < few; j++) {
            vec *sum = wide ? &sums->at[i][j] : &sums->at[j][i];
            *sum = fma_in_place(longer, shorter[j], *sum);
        }
    }
}

/* Terms count up to zero from the end of the chunk, which spares the loop a register. */
SPECIALIZED void multiply(const strip_job *job, const real *values, int columns, int vectors,
                          register_tile *sums) {
    const real *weights[FULL_WIDTH];
    UNROLL
    for (int column = 0; column < columns; column++)
        weights[column] = job->weights_end[column];
    __asm__("" : "+r"(values)); /* Or the compiler would add the strip's place in the loop. */
    UNROLL
    for (int i = 0; i < columns * vectors; i++)
        sums->at[i / vectors][i % vectors] = vec_splat(job->bias[i / vectors]);
    const int64_t *offsets = job->byte_offsets + job->terms;
    int64_t term = -job->terms;
    for (; term % STEPS_PER_FETCH != 0; term++)
        multiply_term(strip_term(values, offsets[term]), weights, term, columns, vectors, sums);
    lookahead *ahead = job->ahead;
    uintptr_t next_line = ahead->current.next;
    for (; term != 0; term += STEPS_PER_FETCH) {
        UNROLL
        for (int i = 0; i < STEPS_PER_FETCH; i++)
            multiply_term(strip_term(values, offsets[term + i]), weights, term + i, columns,
                          vectors, sums);
        next_line = lookahead_fetch(ahead, next_line);
    }
    ahead->current.next = next_line;
}

SPECIALIZED void prefetch_destination(const strip_job *job, int64_t offset, int columns,
                                      int vectors) {
    UNROLL
    for (int column = 0; column < columns; column++, offset += job->to_pitch) {
        UNROLL
        for (int i = 0; i < vectors * LANES; i += LINE_VALUES) {
            prefetch_to_write(job->to.values + offset + i);
            if (job->to.addend)
                __builtin_prefetch(job->to.addend + offset + i);
        }
    }
}

SPECIALIZED void add_rows(const real *rows, int64_t pitch, int columns, int vectors,
                          register_tile *sums) {
    UNROLL
    for (int column = 0; column < columns; column++, rows += pitch) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums->at[column][v] += vec_load(rows + (int64_t)v * LANES);
    }
}

SPECIALIZED void finish(const strip_job *job, int64_t summed, int64_t pixel, int columns,
                        int vectors, register_tile *sums) {
    int64_t pitch = job->to_pitch;
    if (job->resume)
        add_rows(job->earlier + summed, job->earlier_pitch, columns, vectors, sums);
    if (job->to.addend)
        add_rows(job->to.addend + pixel, pitch, columns, vectors, sums);
    if (job->to.relu) {
        vec zero = vec_splat(job->zero);
        UNROLL
        for (int i = 0; i < columns * vectors; i++)
            sums->at[i / vectors][i % vectors] = vec_max(zero, sums->at[i / vectors][i % vectors]);
    }
    real *rows = job->to.values + pixel;
    UNROLL
    for (int column = 0; column < columns; column++, rows += pitch) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            vec_store(rows + (int64_t)v * LANES, sums->at[column][v]);
    }
}

/* Keeps GCC from loading a job's fields ahead of their use. They would push the pointers to the
 * weights out of the registers. */
SPECIALIZED const strip_job *opaque(const strip_job *job) {
    __asm__ volatile("" : "+r"(job));
    return job;
}

SPECIALIZED void run_strips(const strip_job *job, int columns, int vectors) {
    for (int64_t strip = 0; strip * vectors * LANES < job->strips_end; strip++) {
        int64_t summed = strip * vectors * LANES;
        job = opaque(job);
        if (job->later)
            prefetch_destination(job, job->later + min_i64(summed, job->last_start), columns,
                                 vectors);
        register_tile sums;
        multiply(job, job->values + min_i64(strip * job->strip_pitch, job->last_values), columns,
                 vectors, &sums);
        job = opaque(job);
        finish(job, summed, min_i64(summed, job->last_start), columns, vectors, &sums);
    }
}

void strip_tile_run(const strip_job *job, int64_t width) {
    if (width == 1)
        run_strips(job, 1, strip_vectors(1));
    else if (width == 2)
        run_strips(job, 2, strip_vectors(2));
    else if (width == 3)
        run_strips(job, 3, strip_vectors(3));
    else if (width == NARROW_WIDTH)
        run_strips(job, NARROW_WIDTH, strip_vectors(NARROW_WIDTH));
    else if (strip_tile_columns(width, job->columns) == NARROW_WIDTH)
        run_strips(job, NARROW_WIDTH, strip_vectors(FULL_WIDTH));
    else
        run_strips(job, FULL_WIDTH, strip_vectors(FULL_WIDTH));
}

/* The sum of each vector's lanes. Every round adds neighbours, and packs two vectors into one. */
SPECIALIZED void add_lanes(vec sums[FULL_WIDTH], real totals[FULL_WIDTH + LANES]) {
    int count = FULL_WIDTH;
    UNROLL
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        UNROLL
        for (int i = 0; i < count; i += 2) {
            vec first = sums[i], second = sums[i + 1 < count ? i + 1 : i];
            sums[i / 2] = vec_mix(vec_even_mixed(first, second) + vec_odd_mixed(first, second));
        }
        count = (count + 1) / 2;
    }
    UNROLL
    for (int i = 0; i < count; i++)
        vec_store(totals + (int64_t)i * LANES, sums[i]);
}

SPECIALIZED void multiply_terms(const strip_job *job, const real *values, int64_t first,
                                int64_t count, vec sums[FULL_WIDTH]) {
    vec across = vec_load_up_to(values + first, count);
    UNROLL
    for (int column = 0; column < FULL_WIDTH; column++)
        sums[column] = vec_fma(vec_load_up_to(job->weights_end[column] - job->terms + first, count),
                               across, sums[column]);
}

void strip_tile_run_loose(const strip_job *job, int64_t pixel, const real *values) {
    vec sums[FULL_WIDTH] = {0};
    int64_t term = 0;
    for (; term + LANES <= job->terms; term += LANES)
        multiply_terms(job, values, term, LANES, sums);
    if (term < job->terms)
        multiply_terms(job, values, term, job->terms % LANES, sums);
    real totals[FULL_WIDTH + LANES];
    add_lanes(sums, totals);
    destination to = job->to;
    for (int64_t column = 0; column < job->columns; column++) {
        real earlier = job->resume ? job->earlier[column * job->earlier_pitch + pixel] : 0;
        destination_put(&to, column * job->to_pitch + pixel,
                        totals[column] + job->bias[column] + earlier);
    }
}
