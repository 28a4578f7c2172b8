/* One bit for each point of a pair's two boxes. */
#ifndef CONVD_KERNELS_CONV_FFT_BITMAP_H
#define CONVD_KERNELS_CONV_FFT_BITMAP_H

#include "kernels/conv/fft/transform.h"

enum { WORD_BITS = 64, VECTOR_WORDS = VEC_BYTES / sizeof(uint64_t) };

typedef struct {
    uint64_t *words; /* With room after them, which shifts read as zeros. */
    int64_t count;
} bitmap;

static inline bitmap bitmap_take(arena *from, int64_t size) {
    const int64_t count = 2 * size / WORD_BITS;
    return (bitmap){arena_take(from, (size_t)(count + VECTOR_WORDS + 1) * sizeof(uint64_t)), count};
}

static inline void bitmap_clear(bitmap map) {
    memset(map.words, 0, (size_t)map.count * sizeof(uint64_t));
}

static inline void bitmap_copy(bitmap to, bitmap from) {
    memcpy(to.words, from.words, (size_t)from.count * sizeof(uint64_t));
}

static inline void bitmap_set_run(bitmap map, uint64_t first, uint64_t count) {
    const uint64_t last = first + count - 1;
    uint64_t bits = UINT64_MAX << first % WORD_BITS;
    for (uint64_t word = first / WORD_BITS; word < last / WORD_BITS; word++, bits = UINT64_MAX)
        map.words[word] |= bits;
    map.words[last / WORD_BITS] |= bits & UINT64_MAX >> (WORD_BITS - 1 - last % WORD_BITS);
}

static inline void bitmap_intersect(bitmap map, bitmap with) {
    for (int64_t i = 0; i < map.count; i++)
        map.words[i] &= with.words[i];
}

static inline void bitmap_subtract(bitmap map, bitmap less) {
    for (int64_t i = 0; i < map.count; i++)
        map.words[i] &= ~less.words[i];
}

static inline bool bitmap_covers(bitmap map, bitmap part) {
    uint64_t missing = 0;
    for (int64_t i = 0; i < map.count; i++)
        missing |= part.words[i] & ~map.words[i];
    return missing == 0;
}

static inline int64_t bitmap_population(bitmap map) {
    int64_t total = 0;
    for (int64_t i = 0; i < map.count; i++)
        total += __builtin_popcountll(map.words[i]);
    return total;
}

/* The first set bit at or after `from`, or -1. */
static inline int64_t bitmap_next(bitmap map, int64_t from) {
    uint64_t wanted = UINT64_MAX << from % WORD_BITS;
    for (int64_t word = from / WORD_BITS; word < map.count; word++, wanted = UINT64_MAX)
        if (map.words[word] & wanted)
            return word * WORD_BITS + __builtin_ctzll(map.words[word] & wanted);
    return -1;
}

SPECIALIZED void compare_magnitudes(bitmap map, fft_signal signal, real least, bool only_clears) {
    const vec bound = vec_splat(least);
    for (int half = 0; half < 2; half++) {
        const real *values = half ? signal.im : signal.re;
        uint64_t *words = map.words + half * map.count / 2;
        for (int64_t word = 0; word < map.count / 2; word++, values += WORD_BITS) {
            uint64_t bits = 0;
            UNROLL
            for (int i = 0; i < WORD_BITS; i += LANES)
                bits |= vec_at_least(vec_abs(vec_load(values + i)), bound) << i;
            words[word] = only_clears ? words[word] & bits : bits;
        }
    }
}

/* Sets the bits of the values whose magnitude is at least `least`, and clears the rest. */
static inline void bitmap_of_large(bitmap map, fft_signal signal, real least) {
    compare_magnitudes(map, signal, least, false);
}

/* Only clears the rest. */
static inline void bitmap_keep_large(bitmap map, fft_signal signal, real least) {
    compare_magnitudes(map, signal, least, true);
}

/* Each bit takes the one that is `distance` after it, alone or on top of its own. */
static inline void bitmap_pull(bitmap map, int64_t distance, bool keeps_own) {
    typedef uint64_t words __attribute__((vector_size(VEC_BYTES), aligned(sizeof(uint64_t))));
    const int64_t skipped = min_i64(distance / WORD_BITS, map.count), shift = distance % WORD_BITS;
    const uint64_t own = keeps_own ? UINT64_MAX : 0;
    memset(map.words + map.count, 0, (VECTOR_WORDS + 1) * sizeof(uint64_t));
    for (int64_t i = 0; i < map.count - skipped; i += VECTOR_WORDS) {
        const words low = *(words *)(map.words + i + skipped);
        const words high = *(words *)(map.words + i + skipped + 1);
        words *to = (words *)(map.words + i);
        *to = (*to & own) | low >> shift | high << 1 << (WORD_BITS - 1 - shift);
    }
    if (!keeps_own)
        memset(map.words + map.count - skipped, 0, (size_t)skipped * sizeof(uint64_t));
}

/* Each bit takes in those at `count` - 1 further steps, in passes that double their reach. */
static inline void bitmap_dilate(bitmap map, int64_t count, int64_t step) {
    for (int64_t reach = 1; reach < count; reach += min_i64(reach, count - reach))
        bitmap_pull(map, min_i64(reach, count - reach) * step, true);
}

#endif
