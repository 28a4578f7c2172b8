/* A patch holds the source values that a box of pixels meets through a chunk, with the padding
 * written out as zeros. The value for a pixel and a term then lies at the sum of their offsets. */
#ifndef CONVD_KERNELS_CONV_DIRECT_PATCH_H
#define CONVD_KERNELS_CONV_DIRECT_PATCH_H

#include "kernels/conv/direct/chunk.h"
#include "kernels/conv/direct/cycles.h"
#include "kernels/conv/direct/panel.h"

#define patch_layout_for SIMD_NAME(direct_patch_layout_for)
#define patch_tap_offsets SIMD_NAME(direct_patch_tap_offsets)
#define patch_term_offsets SIMD_NAME(direct_patch_term_offsets)
#define patch_stage SIMD_NAME(direct_patch_stage)
#define patch_cycles SIMD_NAME(direct_patch_cycles)

/* Whether values this far apart fall in a quarter of the cache's sets, or fewer. */
static inline bool crowds_cache(int64_t stride) {
    return stride % (4 * (int64_t)LINE_VALUES) == 0;
}

/* An odd number of cache lines, so that values this far apart spread over all cache sets. */
static inline int64_t odd_lines(int64_t elements) {
    return (ceil_div(elements, LINE_VALUES) | 1) * LINE_VALUES;
}

/* Channels last, a chunk of fewer channels would use a sliver of each cache line that it reads. So
 * it has half a line of them, or all if a pixel has less. */
static inline int64_t min_chunk_channels(const conv_view *view) {
    if (!is_channels_last(&view->source))
        return 1;
    if (view->groups == 1 && view->channels < LINE_VALUES / 2)
        return view->channels;
    return view->channels >= 2 * LINE_VALUES ? LINE_VALUES / 2 : 1;
}

/* Along each axis a patch has `planes` runs of `length` values, `gap` apart in the source. Run p
 * starts at the first pixel's tap p, and serves the taps p, p + planes, p + 2 * planes, ..., each
 * `tap_shift` values further on. So no stride or dilation makes it larger than pixels times taps.
 */
typedef struct {
    int64_t planes, length, gap, pixel_shift, tap_shift;
    int64_t plane_pitch, pitch; /* In elements, between runs and between values. */
} patch_axis;

typedef enum {
    PATCH_IN_PLACE, /* The source itself, which needs no padding. */
    PATCH_LIKE_SOURCE,
    PATCH_PIXEL_RUNS, /* Channels first, with the pixels of a row side by side at any stride. */
    PATCH_DENSE_ROWS  /* The same, with a plane for each tap along a row, so that rows have no gaps.
                       */
} patch_kind;

typedef struct {
    patch_kind kind;
    patch_axis dim[DIMS];
    int64_t pixel_pitch[DIMS], channel_pitch;
    int64_t elements; /* Even in place, as a measure of the cache that it takes. */
} patch_layout;

/* One layout, made for the largest box and chunk, serves them all. */
patch_layout patch_layout_for(const conv_view *phase, const int64_t pixels[DIMS],
                              const chunk_size *size, patch_kind kind);

/* Whether the planes along a row are staged together, by transposing each pixel's taps. */
static inline bool patch_transposes_taps(const patch_axis *row, const conv_view *phase) {
    return row->gap > 2 && row->planes > max_i64(LANES / 4, 2) && phase->dim[DIM_W].dilation == 1 &&
           phase->source.dim[DIM_W] == 1;
}

/* The elements from the first pixel of a box to its last. */
static inline int64_t patch_span(const patch_layout *layout, const int64_t pixels[DIMS]) {
    int64_t span = 1;
    for (int dim = 0; dim < DIMS; dim++)
        span += (pixels[dim] - 1) * layout->pixel_pitch[dim];
    return span;
}

void patch_tap_offsets(const patch_layout *layout, const box *taps, int64_t *offsets);
void patch_term_offsets(const patch_layout *layout, const chunk *part, int64_t *offsets);

/* Returns the patch, which is `buffer` unless it lies in place. */
const real *patch_stage(const patch_layout *layout, const conv_view *phase, const real *source,
                        const box *pixels, const chunk *part, real *buffer);

/* An estimate of the time to stage one channel. */
double patch_cycles(const patch_layout *layout, const conv_view *phase);

#endif
