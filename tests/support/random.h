/* A small seeded generator (splitmix64), so that a failing case can be run again. */
#ifndef CONVD_TESTS_SUPPORT_RANDOM_H
#define CONVD_TESTS_SUPPORT_RANDOM_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

typedef struct {
    uint64_t state;
} rng;

static inline uint64_t random_bits(rng *random) {
    uint64_t bits = random->state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}

/* Both ends included. */
static inline int64_t random_between(rng *random, int64_t low, int64_t high) {
    return low + (int64_t)(random_bits(random) % (uint64_t)(high - low + 1));
}

static inline bool one_in(rng *random, int64_t n) {
    return random_between(random, 1, n) == 1;
}

/* In [0, 1). */
static inline double random_unit(rng *random) {
    return (double)(random_bits(random) >> 11) * 0x1p-53;
}

/* A count or seed that the environment may override, for longer or narrower runs. */
static inline int64_t setting(const char *variable, int64_t otherwise) {
    const char *text = getenv(variable);
    return text ? strtoll(text, NULL, 10) : otherwise;
}

#endif
