/* Moving pixels, each one vector of channels, between a tensor in any layout and scratch. */
#ifndef CONVD_KERNELS_CONV_WINOGRAD_PIXELS_H
#define CONVD_KERNELS_CONV_WINOGRAD_PIXELS_H

#include "kernels/simd/epilogue.h"

/* Where pixels are adjacent and channels are not, they are transposed a few at a time. On x86 that
 * is four: rows are often short, and loads and stores then do the moves between quarters. */
#if (defined(USE_AVX2) || defined(USE_AVX512)) && !defined(SIMD_F64)
#define PIXELS_PER_TRANSPOSE 4
#else
#define PIXELS_PER_TRANSPOSE LANES
#endif

/* `rows` runs of `count` pixels. Strides in the tensor are in elements, and in scratch in vectors.
 */
typedef struct {
    int64_t rows, count;
    /* Channels that exist. Loading fills the other lanes with harmless values. Adjacent channels
     * may also be LINE_VALUES, whose vectors are then staged `staged_vector` apart. */
    int64_t lanes;
    int64_t row, pixel, lane;
    int64_t staged_row, staged_pixel, staged_vector;
} pixel_block;

/* What happens to pixels on their way out, in this order. */
typedef struct {
    vec bias[LINE_VECTORS];
    vec_epilogue after; /* Its addend is laid out as the destination. */
} pixel_finish;

#define winograd_load_pixels SIMD_NAME(winograd_load_pixels)
void winograd_load_pixels(const pixel_block *block, const real *from, vec *staged);

#define winograd_store_pixels SIMD_NAME(winograd_store_pixels)
void winograd_store_pixels(const pixel_block *block, const vec *staged, real *to,
                           const pixel_finish *finish);

#endif
