/* The register tiles, each applied to all the blocks of a place. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_INDIRECT_BLOCKS_H
#define CONVD_KERNELS_CONV_DEPTHWISE_INDIRECT_BLOCKS_H

#include "kernels/conv/depthwise/indirect/ahead.h"

typedef struct {
    const indirect_plan *plan;
    const place_lists *lists;
    int64_t channels; /* The last unit steps back over the one before, to be whole. */
    vec *tables;      /* For each unit, its terms and then its bias. */
    real *results;
    const real *addend;
    bool relu;
    /* To write past the caches, room for a cache line of each result of a block. Else NULL. */
    vec *held;
    place_ahead ahead; /* Is left where it got to. */
} block_task;

/* Writes the source, filtered by the tables, to the results. */
#define blocks_filter SIMD_NAME(blocks_filter)
void blocks_filter(block_task *task);

/* Adds the products of the results and the source to each term of the tables. */
#define blocks_correlate SIMD_NAME(blocks_correlate)
void blocks_correlate(block_task *task);

#endif
