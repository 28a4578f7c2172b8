#include "kernels/conv/direct/loose.h"

#include "kernels/simd/shuffle.h"

typedef vec register_tile[LOOSE_PIXELS][LOOSE_COLUMNS];

SPECIALIZED void multiply_terms(const real *const values[], const real *const weights[],
                                int64_t first, int64_t count, int pixels, register_tile sums) {
    vec across[LOOSE_PIXELS];
    UNROLL
    for (int pixel = 0; pixel < pixels; pixel++)
        across[pixel] = vec_load_up_to(values[pixel] + first, count);
    UNROLL
    for (int column = 0; column < LOOSE_COLUMNS; column++) {
        vec weight = vec_pinned(vec_load_up_to(weights[column] + first, count));
        UNROLL
        for (int pixel = 0; pixel < pixels; pixel++)
            sums[pixel][column] = fma_in_place(weight, across[pixel], sums[pixel][column]);
    }
}

SPECIALIZED void multiply(const loose_pixels *job, const real *const weights[], int64_t first_pixel,
                          int pixels, register_tile sums) {
    const real *values[LOOSE_PIXELS];
    UNROLL
    for (int pixel = 0; pixel < pixels; pixel++) {
        values[pixel] = job->values + (first_pixel + pixel) * job->value_pitch;
        UNROLL
        for (int column = 0; column < LOOSE_COLUMNS; column++)
            sums[pixel][column] = vec_zero();
    }
    const int64_t whole = job->terms - job->terms % LANES;
    for (int64_t term = 0; term < whole; term += LANES)
        multiply_terms(values, weights, term, LANES, pixels, sums);
    if (whole < job->terms)
        multiply_terms(values, weights, whole, job->terms % LANES, pixels, sums);
}

SPECIALIZED void write_pixel(const loose_pixels *job, range columns, int64_t pixel,
                             const real *totals) {
    const destination to = job->to;
    for (int64_t column = columns.begin; column < columns.end; column++) {
        real sum = *totals++ + (to.bias ? to.bias[column] : 0);
        if (job->earlier)
            sum += job->earlier[column * job->earlier_pitch + pixel];
        destination_put(&to, column * job->to_pitch + pixel, sum);
    }
}

SPECIALIZED void run_tile(const loose_pixels *job, const real *const weights[], range columns,
                          int64_t first_pixel, int pixels) {
    register_tile sums;
    multiply(job, weights, first_pixel, pixels, sums);
    real totals[LOOSE_PIXELS][LOOSE_COLUMNS + LANES];
    UNROLL
    for (int pixel = 0; pixel < pixels; pixel++)
        vec_totals(sums[pixel], LOOSE_COLUMNS, totals[pixel]);
    for (int pixel = 0; pixel < pixels; pixel++)
        write_pixel(job, columns, first_pixel + pixel, totals[pixel]);
}

void loose_pixels_run(const loose_pixels *job) {
    for (int64_t first = 0; first < job->columns; first += LOOSE_COLUMNS) {
        range columns = {first, min_i64(first + LOOSE_COLUMNS, job->columns)};
        /* Where the columns run out, the last stands for the rest. */
        const real *weights[LOOSE_COLUMNS];
        UNROLL
        for (int i = 0; i < LOOSE_COLUMNS; i++)
            weights[i] = job->weights + min_i64(first + i, columns.end - 1) * job->weight_pitch;
        int64_t pixel = 0;
        for (; pixel + LOOSE_PIXELS <= job->pixels; pixel += LOOSE_PIXELS)
            run_tile(job, weights, columns, pixel, LOOSE_PIXELS);
        if (pixel < job->pixels)
            run_tile(job, weights, columns, pixel, 1);
    }
}
