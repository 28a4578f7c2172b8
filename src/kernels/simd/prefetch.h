#ifndef CONVD_KERNELS_SIMD_PREFETCH_H
#define CONVD_KERNELS_SIMD_PREFETCH_H

#include <stdint.h>

/* For an address to prefetch, which may lie outside its tensor. */
static inline const void *bytes_after(const void *address, int64_t bytes) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return (const void *)((uintptr_t)address + (uintptr_t)bytes);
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
