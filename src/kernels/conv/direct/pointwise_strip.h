/* One strip of pixels through all columns of a 1x1 layer. The first panel of columns copies the
 * strip as it multiplies, and the others find it in the L1 cache while their weights stream by. */
#ifndef CONVD_KERNELS_CONV_DIRECT_POINTWISE_STRIP_H
#define CONVD_KERNELS_CONV_DIRECT_POINTWISE_STRIP_H

#include "kernels/conv/direct/plan.h"

#define pointwise_strip_run SIMD_NAME(direct_pointwise_strip_run)

/* The register tile. Its sums, a term of the strip and a weight take 16 registers, or 28 of 32. */
enum { PANEL_COLUMNS = VEC_REGISTERS / 4, STRIP_VECTORS = 3, STRIP_PIXELS = STRIP_VECTORS * LANES };

/* The copy of a chunk takes about half of the L1 cache. */
enum { MAX_STRIP_TERMS = (18 << 10) / (STRIP_VECTORS * VEC_BYTES) };

/* A tile has little to set up, so there are many, and seats finish together. */
enum { WANTED_POINTWISE_TILES = 64, MIN_POINTWISE_WORK = MIN_TILE_WORK / 2 };

/* For a seat that has gathered nothing yet. */
enum { NO_GROUP = -1 };

/* Values that are prefetched while a strip is multiplied. A run has the cache lines of a strip. */
enum { PREFETCHED_RUN = (STRIP_PIXELS + LINE_VALUES - 1) / LINE_VALUES * LINE_VALUES };

typedef struct {
    const real *first;
    int64_t runs, pitch;
} upcoming_values;

/* A strip mostly shares its first line with the strip before. */
static inline upcoming_values pointwise_upcoming_strip(const real *first, int64_t channels,
                                                       int64_t pitch) {
    return (upcoming_values){first + LINE_VALUES / 2, channels, pitch};
}

/* The strip that starts at `first`. A last one of a single vector would wait on its multiply-adds,
 * so it takes another from the strip before. */
static inline range pointwise_strip_from(int64_t first, int64_t pixels) {
    int64_t left = pixels - first;
    int64_t count = left <= STRIP_PIXELS           ? left
                    : left <= STRIP_PIXELS + LANES ? STRIP_PIXELS - LANES
                                                   : STRIP_PIXELS;
    return (range){first, first + count};
}

typedef struct {
    const real *source;  /* The first pixel of the first channel. */
    const real *weights; /* A run of channels for each column. */
    destination to;
    int64_t source_pitch, weight_pitch, to_pitch;
    bool bias_by_pixel; /* And not by column. */
    upcoming_values upcoming;
    int64_t next_to; /* From `to`, where the next strip's results go. They are prefetched too. */

    int64_t pixels;   /* More than LANES, and at most STRIP_PIXELS. */
    int64_t columns;  /* At least PANEL_COLUMNS. */
    int64_t channels; /* Summed in even chunks of at most MAX_STRIP_TERMS. */

    real *copy; /* Room for a chunk of the strip. */
    real *sums; /* Room for the strip in whole panels of columns, if there are several chunks. */
} pointwise_strip;

void pointwise_strip_run(const pointwise_strip *strip);

/* An estimate of the time for strips of these many vectors in all. */
static inline double pointwise_cycles(double vectors, int64_t channels, int64_t columns) {
    double per_sum = (double)channels * CYCLES_POINTWISE_PRODUCT +
                     (double)ceil_div(channels, MAX_STRIP_TERMS) * CYCLES_POINTWISE_SUM;
    return vectors * ((double)round_up(columns, PANEL_COLUMNS) * per_sum +
                      CYCLES_POINTWISE_STRIP / STRIP_VECTORS);
}

#endif
