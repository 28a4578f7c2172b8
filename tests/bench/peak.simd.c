/* The loops that measure the machine's peaks, for peak_main.c. */
#include "bench/peak.h"
#include "kernels/simd/vec.h"

/* Enough independent sums to keep every FMA unit busy. */
enum { CHAINS = 12 };

static double multiply_add(int64_t rounds, volatile double *sink) {
    vec sums[CHAINS], factor = vec_splat((real)*sink);
    UNROLL
    for (int i = 0; i < CHAINS; i++)
        sums[i] = vec_splat((real)i);
    for (int64_t round = 0; round < rounds; round++) {
        UNROLL
        for (int i = 0; i < CHAINS; i++)
            sums[i] = vec_fma(sums[i], factor, factor);
    }
    UNROLL
    for (int i = 0; i < CHAINS; i++)
        *sink += vec_sum(sums[i]);
    int64_t multiply_adds = rounds * CHAINS * LANES;
    return 2.0 * (double)multiply_adds;
}

static void copy(char *to, const char *from, size_t bytes) {
    for (size_t i = 0; i < bytes / sizeof(real); i += LANES)
        vec_store((real *)to + i, vec_load((const real *)from + i) + 1);
}

const peak_loops SIMD_NAME(peak_loops) = {multiply_add, copy};
