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

/* Evenly spaced runs of cache lines. A zeroed one fetches nothing. */
typedef struct {
    const char *next;
    int64_t runs, lines; /* That are left, and of the first of those. */
    int64_t run_lines, gap, burst_lines;
} prefetcher;

static inline prefetcher prefetcher_over(const void *start, int64_t runs, int64_t run_bytes,
                                         int64_t stride, int64_t bursts) {
    const bool aligned = ((uintptr_t)start | (uintptr_t)stride) % CACHE_LINE == 0;
    const int64_t lines = ceil_div(run_bytes, CACHE_LINE) + !aligned;
    return (prefetcher){
        start, runs, lines, lines, stride - lines * CACHE_LINE, ceil_div(runs * lines, bursts)};
}

static inline void prefetch_burst(prefetcher *ahead) {
    for (int64_t left = ahead->burst_lines; left > 0 && ahead->runs > 0;) {
        const int64_t count = min_i64(left, ahead->lines);
        const char *line = ahead->next;
        for (int64_t i = 0; i < count; i++, line = bytes_after(line, CACHE_LINE))
            __builtin_prefetch(line, 0, 2);
        const bool ends_run = count == ahead->lines;
        ahead->next = bytes_after(line, ends_run ? ahead->gap : 0);
        ahead->runs -= ends_run;
        ahead->lines = ends_run ? ahead->run_lines : ahead->lines - count;
        left -= count;
    }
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
