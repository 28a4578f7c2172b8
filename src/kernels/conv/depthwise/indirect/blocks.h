/* The register tiles, each applied to all the blocks of a place. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_INDIRECT_BLOCKS_H
#define CONVD_KERNELS_CONV_DEPTHWISE_INDIRECT_BLOCKS_H

#include "kernels/conv/depthwise/indirect/lists.h"

/* Cache lines are asked for this many bytes at a time. */
enum { AHEAD_BYTES = 4 * CACHE_LINE };

/* Memory that will be needed soon, as evenly spaced runs. Each block of each unit asks for its
 * share, so that memory stays busy while it computes. All are in bytes. */
typedef struct {
    uintptr_t address, run_end; /* Not pointers, since they may lie outside the tensor. */
    int64_t run, run_step;
    int64_t share, owed;
} memory_ahead;

typedef struct {
    const indirect_plan *plan;
    const place_lists *lists;
    int64_t channels; /* The last unit steps back over the one before, to be whole. */
    vec *tables;      /* For each unit, its terms and then its bias. */
    real *results;
    const real *addend;
    bool relu;
    memory_ahead source_ahead, result_ahead;
} block_task;

/* Writes the source, filtered by the tables, to the results. */
#define blocks_filter SIMD_NAME(blocks_filter)
void blocks_filter(const block_task *task);

/* Adds the products of the results and the source to each term of the tables. */
#define blocks_correlate SIMD_NAME(blocks_correlate)
void blocks_correlate(const block_task *task);

#endif
