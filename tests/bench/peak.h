#ifndef CONVD_TESTS_BENCH_PEAK_H
#define CONVD_TESTS_BENCH_PEAK_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    /* Returns the operations that it did. `sink` keeps the compiler from dropping them. */
    double (*multiply_add)(int64_t rounds, volatile double *sink);
    void (*copy)(char *to, const char *from, size_t bytes);
} peak_loops;

#endif
