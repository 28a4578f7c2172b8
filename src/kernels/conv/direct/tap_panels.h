/* Packing a chunk of the weights as one panel for each tap. */
#ifndef CONVD_KERNELS_CONV_DIRECT_TAP_PANELS_H
#define CONVD_KERNELS_CONV_DIRECT_TAP_PANELS_H

#include "kernels/conv/direct/lookahead.h"
#include "kernels/simd/vec.h"

#define tap_panels_pack SIMD_NAME(direct_tap_panels_pack)
#define tap_panels_expect SIMD_NAME(direct_tap_panels_expect)

/* The taps of each channel and column are adjacent. So are the channels, or else the columns. */
typedef struct {
    const real *first;
    int64_t taps, channels, columns;
    int64_t channel_stride, column_stride;
} weight_chunk;

/* A panel has a row of `width` for each channel, and they start `pitch` apart. The rest of a row's
 * last vector is zero. */
void tap_panels_pack(const weight_chunk *chunk, int64_t width, int64_t pitch, real *panels);

void tap_panels_expect(const weight_chunk *chunk, lookahead *ahead);

#endif
