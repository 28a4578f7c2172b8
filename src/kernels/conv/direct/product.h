/* The product of a matrix read through two tables of offsets and a panel. With pixels for rows and
 * a filter's terms for the depth it convolves; with the two swapped it gives the weight gradient.
 */
#ifndef CONVD_KERNELS_CONV_DIRECT_PRODUCT_H
#define CONVD_KERNELS_CONV_DIRECT_PRODUCT_H

#include "kernels/conv/direct/lookahead.h"
#include "kernels/conv/direct/panel.h"

#define product_run SIMD_NAME(direct_product_run)
#define product_cycles SIMD_NAME(direct_product_cycles)

/* The register tile. Its sums, one row of the panel and a broadcast value take 15 of 16 registers
 * or 29 of 32, and six row pointers leave enough integer registers for the loop. */
enum { PRODUCT_ROWS = 6, PRODUCT_VECTORS = FULL_PANEL / LANES };

typedef struct {
    const real *matrix;
    const int64_t *row_offsets, *depth_offsets;
    int64_t rows, depth;

    const real *panel;
    int64_t width, columns; /* Of the panel, a multiple of LANES; and how many count. */
    lookahead *ahead;

    real *sums;
    int64_t sums_pitch;
    bool resume; /* Adds to what `sums` holds. */

    /* If set, rows go here instead of to `sums`. The columns must fill whole vectors. Its addend
     * may be its values. */
    const destination *to;
    const int64_t *to_offsets;
} product;

void product_run(const product *job);

/* The width of the fewest panels that cover these columns evenly. */
static inline int64_t product_width(int64_t columns) {
    int64_t vectors = ceil_div(columns, LANES);
    return ceil_div(vectors, ceil_div(vectors, PRODUCT_VECTORS)) * LANES;
}

/* An estimate of the time for one row of all panels. */
double product_cycles(int64_t columns, double depth, double chunks);

#endif
