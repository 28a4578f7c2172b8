#ifndef CONVD_KERNELS_SIMD_PREFETCH_H
#define CONVD_KERNELS_SIMD_PREFETCH_H

#include "base/arena.h"

/* For an address to prefetch, which may lie outside its tensor. */
static inline const void *bytes_after(const void *address, int64_t bytes) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return (const void *)((uintptr_t)address + (uintptr_t)bytes);
}

/* The prefetch queue, for data that is used as fast as memory supplies it. What comes next is
 * fetched into L2 in small bursts, between the products of what is in hand. */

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
            bytes_after(ahead->start, run * ahead->stride + (last ? ahead->run_bytes - 1 : offset)),
            0, 2);
        run += last;
        offset = last ? 0 : offset + CACHE_LINE;
    }
    ahead->run = run;
    ahead->offset = offset;
}

/* Also takes the line from any core that has read it, which after a plain prefetch the store would
 * still wait for. Processors with AVX2 that lack the instruction ignore it. */
static inline void prefetch_to_write(const void *address) {
#if defined(SIMD_AVX2) || (defined(SIMD_AVX512) && !defined(SIMD_EMULATED))
    __asm__ volatile("prefetchw %0" : : "m"(*(const char *)address));
#else
    __builtin_prefetch(address, 1);
#endif
}

#endif
