#include "kernels/conv/direct/loose.h"

#include "kernels/simd/shuffle.h"

/* The sum of each vector's lanes. Every round adds neighbours, and packs two vectors into one. */
SPECIALIZED void add_lanes(vec sums[LOOSE_COLUMNS], real totals[LOOSE_COLUMNS + LANES]) {
    int count = LOOSE_COLUMNS;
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

SPECIALIZED void multiply_terms(const real *values, const real *const weights[], int64_t first,
                                int64_t count, vec sums[LOOSE_COLUMNS]) {
    vec across = vec_load_up_to(values + first, count);
    UNROLL
    for (int column = 0; column < LOOSE_COLUMNS; column++)
        sums[column] =
            vec_fma(vec_load_up_to(weights[column] + first, count), across, sums[column]);
}

/* Where the columns run out, the last stands for the rest. */
SPECIALIZED void sum_columns(const loose_pixel *pixel, range columns, real *totals) {
    const real *weights[LOOSE_COLUMNS];
    UNROLL
    for (int i = 0; i < LOOSE_COLUMNS; i++)
        weights[i] =
            pixel->weights + min_i64(columns.begin + i, columns.end - 1) * pixel->weight_pitch;
    vec sums[LOOSE_COLUMNS] = {0};
    int64_t term = 0;
    for (; term + LANES <= pixel->terms; term += LANES)
        multiply_terms(pixel->values, weights, term, LANES, sums);
    if (term < pixel->terms)
        multiply_terms(pixel->values, weights, term, pixel->terms % LANES, sums);
    add_lanes(sums, totals);
}

void loose_pixel_run(const loose_pixel *pixel) {
    const destination to = pixel->to;
    for (int64_t first = 0; first < pixel->columns; first += LOOSE_COLUMNS) {
        range columns = {first, min_i64(first + LOOSE_COLUMNS, pixel->columns)};
        real totals[LOOSE_COLUMNS + LANES];
        sum_columns(pixel, columns, totals);
        for (int64_t column = first; column < columns.end; column++) {
            real sum = totals[column - first] + (to.bias ? to.bias[column] : 0);
            if (pixel->earlier)
                sum += pixel->earlier[column * pixel->earlier_pitch];
            destination_put(&to, column * pixel->to_pitch, sum);
        }
    }
}
