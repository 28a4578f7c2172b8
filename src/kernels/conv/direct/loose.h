/* A loose pixel is one that is left over after whole strips. Its vectors run along the terms. */
#ifndef CONVD_KERNELS_CONV_DIRECT_LOOSE_H
#define CONVD_KERNELS_CONV_DIRECT_LOOSE_H

#include "kernels/conv/direct/cycles.h"
#include "kernels/conv/direct/panel.h"

#define loose_pixel_run SIMD_NAME(direct_loose_pixel_run)

/* Summed at once. */
enum { LOOSE_COLUMNS = VEC_REGISTERS > 16 ? 8 : 6 };

typedef struct {
    const real *values;  /* A run of terms. */
    const real *weights; /* The same for each column. */
    int64_t terms, columns;
    const real *earlier; /* The sums so far, or NULL. */
    destination to;
    int64_t weight_pitch, earlier_pitch, to_pitch; /* Between columns. */
} loose_pixel;

void loose_pixel_run(const loose_pixel *pixel);

/* An estimate of the time for LOOSE_COLUMNS. */
static inline double loose_pixel_cycles(int64_t terms) {
    return (double)ceil_div(terms, LANES) * LOOSE_COLUMNS * CYCLES_LOOSE_PRODUCT +
           CYCLES_LOOSE_SUMS;
}

#endif
