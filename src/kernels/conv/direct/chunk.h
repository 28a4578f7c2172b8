/* A filter's channels and taps, cut into chunks whose weights fit the L1 cache. A chunk is summed
 * in registers and then added to the rest, which also keeps long sums accurate. */
#ifndef CONVD_KERNELS_CONV_DIRECT_CHUNK_H
#define CONVD_KERNELS_CONV_DIRECT_CHUNK_H

#include "kernels/conv/direct/view.h"

enum { MAX_CHUNK_TERMS = 512 };

typedef struct {
    int64_t channels, taps[DIMS];
} chunk_size;

/* Its terms are pairs of a channel and a tap. */
typedef struct {
    range channels;
    box taps;
    int64_t terms, terms_before;
    bool channels_inner; /* The order of the terms, which follows the weights in memory. */
} chunk;

/* Taps are cut where they would leave room for fewer than `min_channels`. */
chunk_size chunk_size_for(const conv_view *phase, int64_t max_terms, int64_t min_channels);

static inline int64_t chunk_size_terms(const chunk_size *size) {
    return size->channels * dims_volume(size->taps);
}

/* Whether, in the filter, the terms of every chunk follow one another. */
bool chunks_are_runs(const conv_view *phase, const chunk_size *size);

int64_t chunk_count(const conv_view *phase, const chunk_size *size);
chunk chunk_at(const conv_view *phase, const chunk_size *size, int64_t index);

static inline bool chunk_same_shape(const chunk *a, const chunk *b) {
    return a->terms == b->terms && dims_equal(a->taps.size, b->taps.size);
}

/* Writes each term's offset from the first, given that of each tap. */
void chunk_offsets(const chunk *part, const int64_t *tap_offsets, int64_t channel_stride,
                   int64_t *offsets);

static inline int64_t chunk_filter_start(const chunk *part, const filter_view *filter) {
    return filter->start + part->channels.begin * filter->channel +
           dims_dot(part->taps.begin, filter->dim);
}

/* Writes each term's offset in the filter from the first, and returns that of the first. */
int64_t chunk_filter_offsets(const chunk *part, const filter_view *filter, int64_t *offsets);

#endif
