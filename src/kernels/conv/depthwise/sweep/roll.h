/* The register tiles, each of which sweeps one line of one strip. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_SWEEP_ROLL_H
#define CONVD_KERNELS_CONV_DEPTHWISE_SWEEP_ROLL_H

#include "kernels/conv/depthwise/sweep/place.h"
#include "kernels/simd/shuffle.h"

/* Cache lines that a later sweep will need. This one asks for a line for each that it reads or
 * writes, so memory stays busy while it computes. */
typedef struct {
    uintptr_t address; /* Not a pointer, since it may lie outside the tensor. */
    int64_t step;      /* In bytes, for each vector. */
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
    vec *live_weights; /* Room for keep_live_weights. */
    const real *addend;
    bool relu;
    int64_t whole_results; /* These first ones may be stored with their spare lanes. */
} roll_task;

/* Returns a sum of the results that it wrote, which shows whether they are finite. */
typedef vec roll_function(const roll_task *task);

#define roll_dense SIMD_NAME(roll_dense)
roll_function roll_dense;
#define roll_strided SIMD_NAME(roll_strided)
roll_function *roll_strided(sweep_shape shape);

static inline roll_function *roll_filter(sweep_shape shape) {
    return shape.step * shape.spread == 1 ? roll_dense : roll_strided(shape);
}

/* For the weight gradient. It writes no results. */
#define roll_correlator SIMD_NAME(roll_correlator)
roll_function *roll_correlator(sweep_shape shape);

/* Enough lines for this many vectors. Half a line is asked for as a whole one. */
SPECIALIZED void prefetch(prefetch_cursor *ahead, int vectors) {
    UNROLL
    for (int left = vectors; left > 0; left -= LINE_VECTORS) {
        __builtin_prefetch((const void *)ahead->address, 0, 2); // NOLINT(performance-no-int-to-ptr)
        ahead->address += (uintptr_t)(ahead->step * min_i64(left, LINE_VECTORS));
    }
}

/* GCC would load it again for each instruction that uses it. */
SPECIALIZED vec load_once(const real *from) {
    vec value = vec_load(from);
#if defined(USE_AVX2) || defined(USE_AVX512)
    __asm__("" : "+v"(value));
#endif
    return value;
}

/* A row of the source, under each column of the filter. Alternate values come mixed, and two
 * neighbouring columns share their loads. */
SPECIALIZED void load_columns(vec values[], const real *row, const int64_t columns[],
                              sweep_shape shape) {
    vec low = vec_zero(), high = low;
    UNROLL
    for (int column = 0; column < shape_columns(shape); column++) {
        if (shape.reading == READ_WHOLE) {
            values[column] = vec_load(row + columns[column]);
        } else if (shape.reading == READ_DOUBLED) {
            values[column] = vec_load_doubled(row + columns[column]);
        } else if (column % 2 == 0) {
            low = load_once(row + columns[column]);
            high = load_once(row + columns[column] + LANES);
            values[column] = vec_even_mixed(low, high);
        } else {
            values[column] = vec_odd_mixed(low, high);
        }
    }
}

SPECIALIZED vec mixed_as(vec value, lane_reading reading) {
    return reading == READ_ALTERNATE ? vec_mix(value) : value;
}

SPECIALIZED vec only_lanes(vec value, vec_int lanes) {
    return (vec)((vec_int)value & lanes);
}

/* The sums that are unfinished between two beats. */
SPECIALIZED int shape_carried(sweep_shape shape) {
    return (shape.taps - 1) / shape.step + 1 - shape.spread;
}

/* The strip's weights as [column][row], with the lanes of padding made zero. */
SPECIALIZED void keep_live_weights(vec *weights, const roll_task *task, sweep_shape shape) {
    const vec *table = task->table + task->strip->first_column * shape.taps;
    UNROLL
    for (int column = 0; column < shape_columns(shape); column++) {
        vec_int live = (vec_int)mixed_as((vec)task->strip->live[column], shape.reading);
        UNROLL
        for (int tap = 0; tap < shape.taps; tap++)
            *weights++ = only_lanes(table[column * shape.spread * shape.taps + tap], live);
    }
}

#endif
