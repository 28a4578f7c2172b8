/* A patch holds the source values that a box of pixels meets through a box of taps, with the
 * padding written out as zeros. The value for a pixel, a tap and a channel then lies at the sum of
 * their offsets, which is what the GEMM core asks for. */
#ifndef CONVD_KERNELS_CONV_IGEMM_PATCH_H
#define CONVD_KERNELS_CONV_IGEMM_PATCH_H

#include "kernels/conv/igemm/view.h"
#include "kernels/gemm/gemm.h"

/* What the product's innermost loops run over. Where that suits them and there is no padding, the
 * source itself serves as the patch. */
typedef enum {
    PATCH_FOR_TERMS,  /* It keeps the source's layout. */
    PATCH_FOR_PIXELS, /* The same. */
    PATCH_FOR_VECTORS /* Channels first, with the pixels of each tap adjacent: im2col, but for the
                         outermost axis, whose taps share their rows. */
} patch_kind;

/* Lines that lie a multiple of a kibibyte apart crowd into a few sets of the cache. */
static inline bool crowds_cache(int64_t stride) {
    return stride * (int64_t)sizeof(real) % 1024 == 0;
}

/* Along one axis, a patch has `lines` of samples. Tap t is in line t % lines, and t / lines shifts
 * along it. */
typedef struct {
    int64_t lines, length;
    int64_t start, line_step, step; /* Positions in the source. */
    int64_t pixel_step, shift;      /* In samples. */
    int64_t line_pitch, pitch;      /* In values. */
} patch_axis;

/* Evenly spaced samples that lie inside the source. */
typedef struct {
    int64_t to, from, count;
} patch_run;

typedef struct {
    patch_axis axis[DIMS];
    int64_t channels, channel_pitch, samples;
    bool channels_last, padded, in_place;
    patch_run *runs;
    int64_t run_count, span; /* From the first sample to the last, in the source. */
    int64_t source_step, source_channel;
} patch;

/* For up to `channels` at a time. */
#define patch_lay_out SIMD_NAME(patch_lay_out)
patch patch_lay_out(const conv_view *phase, const dim_box *pixels, const dim_box *taps,
                    int64_t channels, patch_kind kind);

/* Enough for any patch with no more pixels, and with no more taps times channels. */
static inline int64_t patch_capacity(int64_t pixels, int64_t depth) {
    return (pixels + 2 * (int64_t)LINE_VALUES) * depth;
}

/* Lists its runs in `runs`, which has room for one for each pixel and tap, and clears its padding.
 */
#define patch_prepare SIMD_NAME(patch_prepare)
void patch_prepare(patch *self, const conv_view *phase, patch_run *runs, real *values);

/* Copies `channels` from `source` on, and returns where the patch is. */
#define patch_fill SIMD_NAME(patch_fill)
const real *patch_fill(const patch *self, const real *source, int64_t channels, real *values);

/* For what the next patch_fill from `source` will read. The processor foresees that itself
 * where channels are last. */
#define patch_prefetcher SIMD_NAME(patch_prefetcher)
prefetcher patch_prefetcher(const patch *self, const real *source, int64_t channels,
                            int64_t bursts);

#define patch_pixel_offsets SIMD_NAME(patch_pixel_offsets)
void patch_pixel_offsets(const patch *self, const dim_box *pixels, int64_t *offsets);

#define patch_tap_offsets SIMD_NAME(patch_tap_offsets)
void patch_tap_offsets(const patch *self, const dim_box *taps, int64_t *offsets);

/* Counts the filling of this many channels of it. */
#define patch_count SIMD_NAME(patch_count)
void patch_count(work_count *work, const patch *self, double channels);

#endif
