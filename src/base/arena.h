/* Lays out several regions in one buffer. Run the same layout code twice: on an arena with no
 * base to learn the size, then on the buffer to get the pointers. */
#ifndef CONVD_BASE_ARENA_H
#define CONVD_BASE_ARENA_H

#include "base/arith.h"

enum { CACHE_LINE = 64 };

typedef struct {
    char *base;  /* Aligned to CACHE_LINE, or NULL to measure. */
    size_t used; /* Saturates. */
} arena;

static inline void *arena_take(arena *from, size_t bytes) {
    void *region = from->base ? from->base + from->used : NULL;
    from->used = size_add(from->used, size_round_up(bytes, CACHE_LINE));
    return region;
}

#endif
