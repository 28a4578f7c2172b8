/* Cache lines that will be needed soon. Tiles read and write short runs of many channels, which the
 * processor's own prefetcher follows badly, so the multiplying loops fetch one of these every few
 * steps. Memory then works while they do. */
#ifndef CONVD_KERNELS_CONV_DIRECT_LOOKAHEAD_H
#define CONVD_KERNELS_CONV_DIRECT_LOOKAHEAD_H

#include "kernels/conv/direct/view.h"

/* Of one region, only as much is fetched as fills half of the L2 cache. */
enum { LOOKAHEAD_BYTES = 256 << 10, LOOKAHEAD_RUNS = 2048 };

typedef struct {
    uintptr_t next, end;
} address_run;

/* A stack, so what is added last is fetched first. */
typedef struct {
    address_run current;
    int64_t count;
    address_run runs[LOOKAHEAD_RUNS];
} lookahead;

static inline void lookahead_clear(lookahead *ahead) {
    ahead->current = (address_run){0};
    ahead->count = 0;
}

/* Takes and returns a copy of `current.next`, which can stay in a register. Of several `lines`, all
 * but the first may lie past the end of a run. */
static inline uintptr_t lookahead_fetch(lookahead *ahead, uintptr_t next, int lines) {
    if (next >= ahead->current.end) {
        if (ahead->count == 0)
            return next;
        address_run *run = &ahead->runs[--ahead->count];
        next = run->next;
        ahead->current.end = run->end;
    }
    for (int line = 0; line < lines; line++, next += CACHE_LINE)
        __builtin_prefetch((const void *)next, 0, 2); // NOLINT(performance-no-int-to-ptr)
    return next;
}

/* Part of a tensor. Strides are in elements, and may be negative. */
typedef struct {
    const void *first;
    int64_t element_bytes;
    struct {
        int64_t count, stride;
    } side[DIMS + 1];
} region;

/* `runs` runs of `bytes`, which start `stride` bytes apart. */
void lookahead_add_runs(lookahead *ahead, const void *first, int64_t bytes, int64_t runs,
                        int64_t stride);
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
