/* Channels-first pooling of the usual small square windows, read in place. A strip is one vector of
 * outputs wide, and is swept down the tile: each row of the input is reduced along the width once,
 * and kept in registers while windows overlap it. That order is also the one that settles ties. */
#ifndef CONVD_KERNELS_POOL_SWEEP_H
#define CONVD_KERNELS_POOL_SWEEP_H

#include "kernels/pool/kernel.h"
#include "kernels/pool/maximum.h"
#include "kernels/simd/shuffle.h"

/* The widest window, and the most values that a strip loads from a row. */
enum { MAX_WINDOW = 5, ROW_REACH = 2 * LANES + MAX_WINDOW };

/* At stride 2 its lanes are mixed, as in vec_mix. */
typedef struct {
    /* For each tap: a mask that clears padding from a sum, or a bound that lowers it to -Infinity.
     */
    vec limits[MAX_WINDOW];
    vec divisors;
    vec_int columns; /* Of the first tap. */
    int64_t input, written;
} strip;

typedef struct {
    const pooling_problem *problem;
    const pooling_operands *operands;
    strip *strips;
    int64_t strip_count, lanes;
    int64_t first_row, rows; /* The first is of the input, and may be padding. */
    /* The rows whose new inputs aren't padding, and that may be stored with their spare lanes: in
     * a slice's last plane, and in the others. */
    range plain_rows[2];
    real *row_divisors;
    lane_maximum *slices; /* What the slices so far gave, for each row. */
    int64_t input_size;
    int64_t input_ahead, output_ahead;
    int64_t input_share; /* The bytes of a row that one strip prefetches. */
} sweep_tile;

/* One slice of outputs, in each of some planes. */
typedef struct {
    pooling_window depth;
    int64_t plane, written, planes;
} sweep_slice;

#define pooling_sweep_slice SIMD_NAME(pooling_sweep_slice)
void pooling_sweep_slice(const sweep_tile *tile, const sweep_slice *slice);

#endif
