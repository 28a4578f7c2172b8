/* Cache lines that will be needed soon. Tiles read and write short runs of many channels, which the
 * processor's own prefetcher follows badly, so the multiplying loops fetch one of these every few
 * steps. Memory then works while they do. */
#ifndef CONVD_KERNELS_CONV_DIRECT_LOOKAHEAD_H
#define CONVD_KERNELS_CONV_DIRECT_LOOKAHEAD_H

#include "kernels/conv/direct/view.h"

/* Half of the L2 cache. What doesn't fit isn't prefetched. */
enum { LOOKAHEAD_LINES = 4096 };

/* A stack, so what is added last is fetched first. */
typedef struct {
    const void **top;
    const void *lines[1 + LOOKAHEAD_LINES]; /* The first is never removed. */
} lookahead;

static inline void lookahead_clear(lookahead *ahead) {
    ahead->lines[0] = ahead;
    ahead->top = ahead->lines;
}

/* Takes and returns a copy of `top`, which can stay in a register. */
static inline const void **lookahead_fetch(const lookahead *ahead, const void **top) {
    __builtin_prefetch(*top, 0, 2);
    return top - (top != ahead->lines);
}

/* Part of a tensor. Strides are in elements, and may be negative. */
typedef struct {
    const void *first;
    int64_t element_bytes;
    struct {
        int64_t count, stride;
    } side[DIMS + 1];
} region;

void lookahead_add_bytes(lookahead *ahead, const void *first, int64_t bytes);
void lookahead_add(lookahead *ahead, region part);

/* `first` is the box's first pixel. */
void lookahead_add_image(lookahead *ahead, const void *first, int64_t element_bytes,
                         const image_view *image, const int64_t size[DIMS], int64_t channels);

/* What a box of pixels meets in the source through these taps and channels. */
void lookahead_add_source(lookahead *ahead, const void *source, int64_t element_bytes,
                          const conv_view *phase, const box *pixels, const box *taps,
                          range channels);

#endif
