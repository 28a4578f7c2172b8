/* Channels-first pooling of wide rows, where each lane is an output. The rows under a window are
 * first reduced to one, which is staged in L1 with its padding, and that is then reduced along the
 * width. A single row without padding is read in place. */
#ifndef CONVD_KERNELS_POOL_ACROSS_OUTPUTS_H
#define CONVD_KERNELS_POOL_ACROSS_OUTPUTS_H

#include "kernels/pool/kernel.h"
#include "kernels/pool/maximum.h"

/* Values past a window's last tap that may be loaded with it. */
enum { OVERSHOOT = LANES };

typedef struct {
    int64_t offset;
    lane_int index; /* Of its first column. */
} input_row;

/* Some adjacent outputs of one row, and the same of later rows or planes. */
typedef struct {
    const real *input; /* At the first column under them that isn't padding. */
    const input_row *rows, *rows_end;
    lane_int column;         /* That one. */
    int64_t before, columns; /* How many are padding ahead of it, and how many aren't. */
    int64_t span;            /* All of them. */
    bool in_place;

    int64_t outputs, kernel, stride, dilation;
    real *output;     /* NULL if only indices are wanted. */
    int64_t *indices; /* Or NULL. */
    const real *divisors;
    real row_divisor;

    int64_t repeats, input_step, output_step;
    lane_int index_step;

    real *staged;
    real *staged_tags;  /* The bits of each staged maximum's index, or -1 for padding. */
    int64_t read_ahead; /* Bytes from what is read to what is prefetched. */
} output_run;

#define pooling_average_run SIMD_NAME(pooling_average_run)
void pooling_average_run(const output_run *run);

#define pooling_maximum_run SIMD_NAME(pooling_maximum_run)
void pooling_maximum_run(const output_run *run);

#endif
