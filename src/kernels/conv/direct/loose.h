/* Loose pixels are those left over after whole strips. Their vectors run along the terms. */
#ifndef CONVD_KERNELS_CONV_DIRECT_LOOSE_H
#define CONVD_KERNELS_CONV_DIRECT_LOOSE_H

#include "kernels/conv/direct/cycles.h"
#include "kernels/conv/direct/panel.h"

#define loose_pixels_run SIMD_NAME(direct_loose_pixels_run)

/* The register tile. Its sums and operands take 15 of 16 registers, or 19 of 32. */
enum { LOOSE_COLUMNS = VEC_REGISTERS > 16 ? 8 : 6, LOOSE_PIXELS = 2 };

typedef struct {
    const real *values;  /* A run of terms for each pixel. */
    const real *weights; /* The same for each column. */
    int64_t pixels, terms, columns;
    const real *earlier; /* The sums so far, or NULL. Here and in `to`, pixels are adjacent. */
    destination to;
    int64_t value_pitch;                           /* Between pixels. */
    int64_t weight_pitch, earlier_pitch, to_pitch; /* Between columns. */
} loose_pixels;

void loose_pixels_run(const loose_pixels *job);

/* An estimate of the time for one pixel of LOOSE_COLUMNS. */
static inline double loose_pixel_cycles(int64_t terms) {
    return (double)ceil_div(terms, LANES) * LOOSE_COLUMNS * CYCLES_LOOSE_PRODUCT +
           CYCLES_LOOSE_SUMS;
}

#endif
