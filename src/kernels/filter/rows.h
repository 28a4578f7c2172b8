/* The vector loops of the filters, each over a row. All else is compiled once. */
#ifndef CONVD_KERNELS_FILTER_ROWS_H
#define CONVD_KERNELS_FILTER_ROWS_H

#include <stdint.h>

#include "tensor/dtype.h"

enum {
    ROW_BLOCK = 512, /* The loops over lines work in whole blocks of up to this many bytes. */
    ROWS_AT_ONCE = 6,
    MAX_NETWORK_TAPS = 49 /* The most that a sorting network takes. */
};

/* Row `i` of a reduction starts at lines[i]. `to` is aligned to a cache line, and may be one of
 * them. All have room for a further block. */
typedef struct {
    const char **lines;
    int64_t count;
} line_list;

/* In elements. */
typedef struct {
    int64_t pixel, channel;
} pixel_steps;

/* A key is an unsigned integer of a value's size. The keys are in the values' order, or with
 * `descending` in the reverse, and either way NaN has the greatest. */
typedef struct {
    dtype type;
    bool descending;
} key_order;

typedef struct row_kernels row_kernels;
typedef struct rank_block rank_block;
typedef struct polyphase_run polyphase_run;

/* `real` is the type that the set was compiled for. */
struct row_kernels {
    int vector_bytes;

    /* From samples, float or real, to real; and back, which gives the number that were saturated.
     * These touch no more values than they are given. */
    void (*widen)(void *to, const void *from, dtype type, int64_t count);
    int64_t (*narrow)(void *to, dtype type, const void *from, int64_t count);
    void (*copy_pixels)(void *to, pixel_steps to_steps, const void *from, pixel_steps from_steps,
                        int64_t size, int64_t channels, int64_t pixels);

    /* In place. The first says whether there was a NaN. */
    bool (*to_keys)(void *row, key_order order, int64_t count);
    void (*from_keys)(void *row, key_order order, int64_t count);

    /* Of reals. */
    void (*weighted_sum)(void *to, line_list from, const void *weights, int64_t bytes);
    /* That of each of ROWS_AT_ONCE windows, a line apart, with the same bytes but fewer loads. It
     * has at least that many weights. */
    void (*sliding_sums)(void *to, int64_t pitch, line_list from, const void *weights,
                         int64_t bytes);
    void (*sum)(void *to, line_list from, int64_t bytes);
    void (*divide)(void *row, const void *divisors, double factor, int64_t bytes);

    /* Of keys. A median has 9, 25 or MAX_NETWORK_TAPS lines. */
    void (*maximum)(void *to, line_list from, int64_t size, int64_t bytes);
    void (*median)(void *to, line_list from, int64_t size, int64_t bytes);

    void (*select_ranks)(const rank_block *block);
    bool (*polyphase)(const polyphase_run *run); /* False if a result may not be finite. */
};

#endif
