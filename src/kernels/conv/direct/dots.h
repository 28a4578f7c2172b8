/* Dot products of a few filters with a few pixels, each of which has its terms in one run. Vectors
 * run along the terms, so weights are read as they lie and no lane waits for a pixel. */
#ifndef CONVD_KERNELS_CONV_DIRECT_DOTS_H
#define CONVD_KERNELS_CONV_DIRECT_DOTS_H

#include "kernels/conv/direct/lookahead.h"
#include "kernels/simd/vec.h"

#define dots_add SIMD_NAME(direct_dots_add)

/* The register tile. Its sums and operands take all 16 registers, or 29 of 32. */
enum { DOT_COLUMNS = VEC_REGISTERS > 16 ? 4 : 3, DOT_PIXELS = VEC_REGISTERS > 16 ? 6 : 4 };

typedef struct {
    const real *values;  /* A run of terms for each pixel. */
    const real *weights; /* The same for each column. */
    real *sums;          /* DOT_COLUMNS for each pixel, even if there are fewer columns. */
    int64_t pixels, terms, columns;
    int64_t value_pitch, weight_pitch, sums_pitch;
    lookahead *ahead; /* It is given time to fetch as many weights again. */
} dot_panel;

void dots_add(const dot_panel *job);

#endif
