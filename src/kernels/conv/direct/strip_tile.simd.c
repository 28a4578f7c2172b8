/* When a core runs two threads, these loops are bound by their number of instructions. */
#include "kernels/conv/direct/strip_tile.h"

#include "kernels/simd/tuning.h"

typedef struct {
    vec at[FULL_WIDTH][MAX_STRIP_VECTORS];
} register_tile;

typedef struct {
    int columns, vectors;
    bool packed;
} tile_shape;

/* The shorter side of the tile stays in registers while the longer goes by. */
SPECIALIZED void multiply_term(const real *values, const real *const weights[], int64_t term,
                               int columns, int vectors, register_tile *sums) {
    const bool wide = columns > vectors;
    const int few = wide ? vectors : columns, many = wide ? columns : vectors;
    vec shorter[MAX_STRIP_VECTORS];
    UNROLL
    for (int j = 0; j < few; j++)
        shorter[j] =
            vec_pinned(wide ? vec_load(values + (int64_t)j * LANES) : vec_splat(weights[j][term]));
    UNROLL
    for (int i = 0; i < many; i++) {
        vec longer =
            vec_pinned(wide ? vec_splat(weights[i][term]) : vec_load(values + (int64_t)i * LANES));
        UNROLL
        for (int j = 0; j < few; j++) {
            vec *sum = wide ? &sums->at[i][j] : &sums->at[j][i];
            *sum = fma_in_place(longer, shorter[j], *sum);
        }
    }
}

/* Packed strips need no table of offsets. */
SPECIALIZED void multiply_run(const real **values, const int64_t *offsets,
                              const real *const weights[], int64_t first, int count,
                              tile_shape shape, register_tile *sums) {
    UNROLL
    for (int i = 0; i < count; i++) {
        const real *term =
            shape.packed ? *values + i * PACKED_STRIP : strip_term(*values, offsets[first + i]);
        multiply_term(term, weights, first + i, shape.columns, shape.vectors, sums);
    }
    *values += shape.packed ? count * PACKED_STRIP : 0;
}

/* Terms count up to zero from the end of the chunk, which spares the loop a register. */
SPECIALIZED void multiply(const strip_job *job, const real *values, tile_shape shape,
                          register_tile *sums) {
    const real *weights[FULL_WIDTH];
    UNROLL
    for (int column = 0; column < shape.columns; column++) {
        weights[column] = job->weights_end[column];
        UNROLL
        for (int v = 0; v < shape.vectors; v++)
            sums->at[column][v] = vec_splat(job->bias[column]);
    }
    __asm__("" : "+r"(values)); /* Or the compiler would add the strip's place in the loop. */
    const int64_t *offsets = job->byte_offsets + job->terms;
    const int lines = shape.packed ? 2 : 1, steps = lines * STEPS_PER_FETCH;
    int64_t term = -job->terms;
    for (; term % steps != 0; term++)
        multiply_run(&values, offsets, weights, term, 1, shape, sums);
    lookahead *ahead = job->ahead;
    uintptr_t next_line = ahead->current.next;
    for (; term != 0; term += steps) {
        multiply_run(&values, offsets, weights, term, steps, shape, sums);
        next_line = lookahead_fetch(ahead, next_line, lines);
    }
    ahead->current.next = next_line;
}

/* `later` leads from each row to one that is prefetched. */
SPECIALIZED void add_rows(const real *rows, int64_t pitch, int64_t later, int columns, int vectors,
                          register_tile *sums) {
    UNROLL
    for (int column = 0; column < columns; column++, rows += pitch) {
        UNROLL
        for (int v = 0; v < vectors; v++) {
            if (later && v % LINE_VECTORS == 0)
                __builtin_prefetch(rows + later + (int64_t)v * LANES);
            sums->at[column][v] += vec_load(rows + (int64_t)v * LANES);
        }
    }
}

SPECIALIZED void finish(const strip_job *job, int64_t summed, int columns, int vectors,
                        register_tile *sums) {
    int64_t pitch = job->to_pitch, later = job->later, pixel = min_i64(summed, job->last_start);
    if (job->resume)
        add_rows(job->earlier + summed, job->earlier_pitch, 0, columns, vectors, sums);
    if (job->to.addend)
        add_rows(job->to.addend + pixel, pitch, later, columns, vectors, sums);
    if (job->to.relu) {
        vec zero = vec_splat(job->zero);
        UNROLL
        for (int i = 0; i < columns * vectors; i++)
            sums->at[i / vectors][i % vectors] = vec_max(zero, sums->at[i / vectors][i % vectors]);
    }
    real *rows = job->to.values + pixel;
    UNROLL
    for (int column = 0; column < columns; column++, rows += pitch) {
        __asm__("" : "+r"(rows)); /* Or each row would get two pointers of its own. */
        UNROLL
        for (int v = 0; v < vectors; v++) {
            if (v % LINE_VECTORS == 0)
                prefetch_to_write(rows + later + (int64_t)v * LANES);
            vec_store(rows + (int64_t)v * LANES, sums->at[column][v]);
        }
    }
}

/* Keeps GCC from loading a job's fields ahead of their use. They would push the pointers to the
 * weights out of the registers. */
SPECIALIZED const strip_job *opaque(const strip_job *job) {
    __asm__ volatile("" : "+r"(job));
    return job;
}

SPECIALIZED void run_strips(const strip_job *job, int columns, int vectors, bool packed) {
    int64_t place = 0;
    for (int64_t summed = 0; summed < job->strips_end; summed += (int64_t)vectors * LANES) {
        job = opaque(job);
        register_tile sums;
        multiply(job, job->values + (packed ? place : min_i64(place, job->last_values)),
                 (tile_shape){columns, vectors, packed}, &sums);
        job = opaque(job);
        finish(job, summed, columns, vectors, &sums);
        place += job->strip_pitch;
    }
}

void strip_tile_run(const strip_job *job, int64_t width) {
    if (width == 1)
        run_strips(job, 1, strip_vectors(1), false);
    else if (width == 2)
        run_strips(job, 2, strip_vectors(2), false);
    else if (width == 3)
        run_strips(job, 3, strip_vectors(3), false);
    else if (width == NARROW_WIDTH)
        run_strips(job, NARROW_WIDTH, strip_vectors(NARROW_WIDTH), false);
    else if (strip_tile_columns(width, job->columns) == NARROW_WIDTH)
        run_strips(job, NARROW_WIDTH, strip_vectors(FULL_WIDTH), false);
    else if (FULLY_TUNED && job->packed)
        run_strips(job, FULL_WIDTH, strip_vectors(FULL_WIDTH), true);
    else
        run_strips(job, FULL_WIDTH, strip_vectors(FULL_WIDTH), false);
}
