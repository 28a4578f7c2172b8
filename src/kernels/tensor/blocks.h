/* A walk over several tensors of one shape and any strides, in matrices that fit in L1. */
#ifndef CONVD_KERNELS_TENSOR_BLOCKS_H
#define CONVD_KERNELS_TENSOR_BLOCKS_H

#include "kernels/tensor/block_view.h"
#include "kernels/tensor/strides.h"

enum { MAX_BLOCK_VALUES = 1024, MAX_BLOCK_TENSORS = 5 };

typedef struct {
    int64_t rows, columns;
    block_view tensors[MAX_BLOCK_TENSORS];
} tensor_block;

typedef void block_function(const void *context, const tensor_block *block);

/* The first tensor is the one that is written. The blocks follow its order in memory, and its
 * columns are adjacent. */
void blocks_walk(team *crew, const shape *over, dtype type, const tensor_view *tensors, int count,
                 block_function *function, const void *context);

/* The same with a type for each tensor. */
void blocks_walk_mixed(team *crew, const shape *over, const dtype *types,
                       const tensor_view *tensors, int count, block_function *function,
                       const void *context);

#endif
