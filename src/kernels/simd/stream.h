/* Writing past the caches. An ordinary store first reads its cache line, which for a result that
 * is too large to stay cached is a third or more of all the traffic. */
#ifndef CONVD_KERNELS_SIMD_STREAM_H
#define CONVD_KERNELS_SIMD_STREAM_H

#include "kernels/simd/vec.h"

/* A smaller result may still be in L3 when it is next read. */
static inline bool worth_streaming(int64_t values) {
    return values >= (int64_t)(6 * MIB / sizeof(real));
}

/* `to` is aligned to a vector. */
SPECIALIZED void vec_stream(real *to, vec value) {
#if defined(USE_AVX512)
    X86(_mm512_stream)(to, value);
#elif defined(USE_AVX2)
    X86(_mm256_stream)(to, value);
#else
    vec_store(to, value);
#endif
}

/* A tile that streamed ends with this, so that other threads see what it wrote. */
static inline void stream_finish(void) {
#if defined(USE_AVX512) || defined(USE_AVX2)
    _mm_sfence();
#endif
}

/* How many values from this one on come before a cache line starts. */
static inline int64_t values_before_line(const real *from) {
    return (int64_t)(-(uintptr_t)from % CACHE_LINE / sizeof(real));
}

SPECIALIZED void stream_line(real *to, const real *from) {
    UNROLL
    for (int64_t i = 0; i < LINE_VALUES; i += LANES)
        vec_stream(to + i, vec_load(from + i));
}

/* Streams the whole cache lines, and copies the ends. */
static inline void stream_copy(real *to, const real *from, int64_t count) {
    int64_t done = min_i64(values_before_line(to), count);
    if (done > 0)
        memcpy(to, from, (size_t)done * sizeof(real));
    for (; done + LINE_VALUES <= count; done += LINE_VALUES)
        stream_line(to + done, from + done);
    if (done < count)
        memcpy(to + done, from + done, (size_t)(count - done) * sizeof(real));
}

#endif
