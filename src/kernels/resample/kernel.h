/* The vector loops of resampling. */
#ifndef CONVD_KERNELS_RESAMPLE_KERNEL_H
#define CONVD_KERNELS_RESAMPLE_KERNEL_H

#include "kernels/tiling.h"
#include "kernels/workspace.h"

/* The adjacent positions of one axis that a result reads: a row of a banded matrix. */
typedef struct {
    int64_t first, count;
    double *weights;
} band;

/* A box of `target`, each of whose values is a weighted sum over one band of each axis. */
typedef struct {
    dtype dtype;
    const void *source; /* At the box's first item and channel. */
    void *target;
    image_strides from, to;
    int64_t items, channels, size[AXES];
    band *bands[AXES];
    int64_t most_taps[AXES];
    double outside; /* Where a band is empty. */
} banded_product;

/* The most values of a source row that `blend_rows` holds at once. A band must fit. */
enum { LONGEST_HELD_ROW = 4096 };

/* Value `i` of strand `k` is value `i * ways + k` of `woven`. */
typedef struct {
    void *woven, *strands[4];
    int ways; /* 2 or 4. */
    int64_t count;
} weave;

typedef struct {
    int64_t offset;
    double weight;
} sample_tap;

enum { MOST_BATCH_TAPS = 512 };

/* Points whose taps follow one another in a list. */
typedef struct {
    const void *image;
    void *samples;
    const sample_tap *taps;
    const int *ends; /* Of each point's taps. */
    int64_t points, channels;
    int64_t plane;                        /* The image's step between channels. */
    int64_t point_stride, channel_stride; /* Of the samples. */
} sample_batch;

typedef struct resample_kernel {
    int lanes;
    /* For adjacent channels: some pixels of one row. */
    void (*blend_pixels)(const banded_product *product, int64_t item, int64_t d, int64_t h,
                         range pixels);
    /* For rows that are contiguous, with `interleaved` channels in them: some pixels of up to
     * `lanes` rows, which are numbered through items, planes, depth and height. It has no use for
     * `outside`. */
    void (*blend_rows)(const banded_product *product, int64_t interleaved, range rows, range pixels,
                       int64_t held, void *scratch);
    void (*interleave)(const weave *values);
    void (*deinterleave)(const weave *values);
    void (*gather)(const sample_batch *batch);
    double (*dot)(const void *a, const void *b, int64_t count);
} resample_kernel;

#endif
