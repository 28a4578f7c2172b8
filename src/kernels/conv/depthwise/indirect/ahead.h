/* What the blocks of one place prefetch. They read many pixels side by side, which the processor's
 * own prefetcher can't follow. Each run of taps asks for a little of each image: in larger bursts
 * the requests would wait for each other, and then leave memory idle. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_INDIRECT_AHEAD_H
#define CONVD_KERNELS_CONV_DEPTHWISE_INDIRECT_AHEAD_H

#include "kernels/conv/depthwise/indirect/lists.h"

/* One request. */
enum { AHEAD_BYTES = 2 * CACHE_LINE };

/* Memory that will be needed soon, as evenly spaced spans. All are in bytes. */
typedef struct {
    uintptr_t address, span_end; /* Not pointers, since they may lie outside the tensor. */
    int64_t span, span_step;
    int64_t step; /* From one request to the next. */
} memory_ahead;

typedef struct {
    memory_ahead source, result;
    int64_t extra; /* The requests that a block makes besides those of its runs. */
} place_ahead;

/* A place in one of the two images. */
typedef struct {
    const real *tensor;
    const image_strides *strides;
    range box[AXES];
    int64_t start; /* Of the box, in the tile's first channel. */
} place_side;

/* Channels last: the pixels that follow, in this many channels. */
#define ahead_in_rows SIMD_NAME(ahead_in_rows)
place_ahead ahead_in_rows(const indirect_plan *plan, const place_lists *lists,
                          const place_side *source, const place_side *result, int64_t channels);

/* Channels first: the same place in the tile's second unit. */
#define ahead_in_planes SIMD_NAME(ahead_in_planes)
place_ahead ahead_in_planes(const place_lists *lists, const place_side *source,
                            const place_side *result);

static inline memory_ahead ahead_moved(memory_ahead ahead, int64_t values) {
    ahead.address += (uintptr_t)values * sizeof(real);
    ahead.span_end += (uintptr_t)values * sizeof(real);
    return ahead;
}

/* Asks only for this memory, which is in the cache already. */
static inline memory_ahead ahead_at_rest(const void *cached) {
    return (memory_ahead){.address = (uintptr_t)cached, .span_end = UINTPTR_MAX};
}

#endif
