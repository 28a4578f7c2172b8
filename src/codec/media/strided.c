#include "codec/media/strided.h"

#include <string.h>

static inline __attribute__((always_inline)) void copy_items(char *target, int64_t target_step,
                                                             const char *source,
                                                             int64_t source_step, size_t size,
                                                             int64_t count) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        memcpy(target + i * target_step, source + i * source_step, size);
}

void copy_strided(void *target, int64_t target_step, const void *source, int64_t source_step,
                  int64_t size, int64_t count) {
    if (target_step == size && source_step == size) {
        memcpy(target, source, (size_t)(size * count));
        return;
    }
    /* With a constant size, each copy is a move or two. */
#define COPY_CASE(constant)                                                    \
    case constant:                                                             \
        copy_items(target, target_step, source, source_step, constant, count); \
        break
    switch (size) {
        COPY_CASE(1);
        COPY_CASE(2);
        COPY_CASE(3);
        COPY_CASE(4);
        COPY_CASE(6);
        COPY_CASE(8);
    default:
        copy_items(target, target_step, source, source_step, (size_t)size, count);
    }
}
