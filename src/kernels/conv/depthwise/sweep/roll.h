/* The register tiles, each of which sweeps one line of one strip. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_SWEEP_ROLL_H
#define CONVD_KERNELS_CONV_DEPTHWISE_SWEEP_ROLL_H

#include "kernels/conv/depthwise/sweep/place.h"
#include "kernels/simd/shuffle.h"

/* Cache lines that a later sweep will need. This one asks for a line for each that it reads or
 * writes, so memory stays busy while it computes. */
typedef struct {
    uintptr_t address; /* Not a pointer, since it may lie outside the tensor. */
    int64_t step;      /* In bytes. */
} prefetch_cursor;

typedef struct {
    int taps;
    const sweep_strip *strip;
    const sweep_line *line;
    vec *table; /* The weights and then the bias, or the sums of the weights' gradient. */
    const real *source;
    const int64_t *columns; /* Where each is in a row of the source. */
    real *results;
    int64_t source_step, result_step;
    int64_t lanes;
    prefetch_cursor source_ahead, result_ahead;

    /* For the passes that write an image. */
    vec *live_weights; /* Room for the table with the lanes of padding made zero. */
    const real *addend;
    bool relu;
    int64_t whole_results; /* These first ones may be stored with their spare lanes. */
} roll_task;

/* Returns a sum of the results that it wrote, which shows whether they are finite. */
typedef vec roll_function(const roll_task *task);

#define roll_filter SIMD_NAME(roll_filter)
roll_function *roll_filter(sweep_shape shape);

/* For the weight gradient. It writes no results. */
#define roll_correlator SIMD_NAME(roll_correlator)
roll_function *roll_correlator(sweep_shape shape);

/* Enough lines for this many vectors. */
SPECIALIZED void prefetch(prefetch_cursor *ahead, int vectors) {
    UNROLL
    for (int bytes = 0; bytes < vectors * VEC_BYTES; bytes += CACHE_LINE) {
        __builtin_prefetch((const void *)ahead->address, 0, 2); // NOLINT(performance-no-int-to-ptr)
        ahead->address += (uintptr_t)ahead->step;
    }
}

/* Alternate values come mixed, and two neighbouring columns share their loads. */
SPECIALIZED vec load_column(const real *row, const int64_t columns[], int column,
                            lane_reading reading) {
    if (reading == READ_WHOLE)
        return vec_load(row + columns[column]);
    if (reading == READ_DOUBLED)
        return vec_load_doubled(row + columns[column]);
    const real *pair = row + columns[column & ~1];
    vec low = vec_load(pair), high = vec_load(pair + LANES);
    return column % 2 ? vec_odd_mixed(low, high) : vec_even_mixed(low, high);
}

SPECIALIZED vec mixed_as(vec value, lane_reading reading) {
    return reading == READ_ALTERNATE ? vec_mix(value) : value;
}

SPECIALIZED vec only_lanes(vec value, vec_int lanes) {
    return (vec)((vec_int)value & lanes);
}

#endif
