/* With few tiles, weights are used as fast as memory supplies them. So the next block of them is
 * fetched in small bursts between the products of the present one. */
#ifndef CONVD_KERNELS_CONV_WINOGRAD_PREFETCH_H
#define CONVD_KERNELS_CONV_WINOGRAD_PREFETCH_H

#include "base/arena.h"

/* Evenly spaced runs of bytes. A zeroed one fetches nothing. */
typedef struct {
    const char *start;
    int64_t runs, run_bytes, stride;
    int64_t burst_lines;
    int64_t run, offset; /* How far it has come. */
} prefetcher;

static inline prefetcher prefetcher_over(const void *start, int64_t runs, int64_t run_bytes,
                                         int64_t stride, int64_t bursts) {
    int64_t lines = runs * (ceil_div(run_bytes, CACHE_LINE) + 1);
    return (prefetcher){start, runs, run_bytes, stride, .burst_lines = ceil_div(lines, bursts)};
}

/* A run that is not aligned ends in one line more. */
static inline void prefetch_burst(prefetcher *ahead) {
    int64_t run = ahead->run, offset = ahead->offset;
    for (int64_t left = ahead->burst_lines; left > 0 && run < ahead->runs; left--) {
        bool last = offset >= ahead->run_bytes;
        __builtin_prefetch(
            ahead->start + run * ahead->stride + (last ? ahead->run_bytes - 1 : offset), 0, 2);
        run += last;
        offset = last ? 0 : offset + CACHE_LINE;
    }
    ahead->run = run;
    ahead->offset = offset;
}

#endif
