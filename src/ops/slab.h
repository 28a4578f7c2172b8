/* How an output is cut into slabs: boxes that follow one another in memory. The cut depends on
 * shapes alone, and wherever it could change a byte, is the same whether or not the job streams. */
#ifndef CONVD_OPS_SLAB_H
#define CONVD_OPS_SLAB_H

#include "kernels/tensor/box.h"

/* A slab has one position of each axis before `axis`, up to `piece` of that, and all of the rest.
 */
typedef struct {
    shape grid; /* The output as its op sees it, in memory order. */
    int axis;
    int64_t piece;
    int64_t count;   /* Of slabs; 0 for an empty output. */
    int64_t largest; /* Elements in the largest one. */
} slab_cut;

typedef struct {
    box box;
    int64_t offset, count; /* In elements. */
} slab;

/* Set `costly_items` where a piece of the first axis is slow to compute in parts. */
slab_cut slab_cut_make(const shape *grid, size_t element_size, bool costly_items);

/* No slab has more than `budget` elements. */
slab_cut slab_cut_within(const shape *grid, int64_t budget);

slab slab_at(const slab_cut *cut, int64_t index);

#endif
