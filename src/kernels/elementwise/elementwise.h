/* Runs the table's functions, one after another while the values are in L1: over whole tensors, or
 * in the epilogue of a convolution. */
#ifndef CONVD_KERNELS_ELEMENTWISE_ELEMENTWISE_H
#define CONVD_KERNELS_ELEMENTWISE_ELEMENTWISE_H

#include "kernels/elementwise/function.h"
#include "kernels/epilogue.h"
#include "kernels/tensor/blocks.h"

enum { MAX_CHAIN_LINKS = 8, MAX_CHAIN_OPERANDS = MAX_BLOCK_TENSORS - 1 };

/* An argument is what the target holds so far, or an operand. These count from 1. */
enum { CHAIN_TARGET };

typedef struct {
    elementwise_call call;
    int arguments[MAX_ARITY];
} chain_link;

typedef struct {
    int link_count, operand_count;
    chain_link links[MAX_CHAIN_LINKS];
} elementwise_chain;

int elementwise_arity(elementwise_function function);

typedef struct {
    dtype dtype;    /* Float32, float64, or for a chain of one link an integer type or bool. */
    bool reference; /* Plain loops in float64. */
    shape shape;
    const elementwise_chain *chain;
    /* The target, and then the operands. One that only the first link reads may be the target. */
    tensor_view tensors[MAX_BLOCK_TENSORS];
    /* Of those that aren't in `dtype`. They are converted on the way. */
    dtype types[MAX_BLOCK_TENSORS];
} elementwise_problem;

void elementwise_run(team *crew, const elementwise_problem *problem);

typedef enum {
    OPERAND_SCALAR,
    OPERAND_PER_CHANNEL,
    OPERAND_SAME_LAYOUT /* With the strides of the image, and apart from it. */
} operand_kind;

typedef struct {
    epilogue_chain base;
    dtype dtype;
    const elementwise_chain *chain;
    operand_kind kinds[MAX_CHAIN_OPERANDS];
    const void *operands[MAX_CHAIN_OPERANDS];
} elementwise_epilogue;

/* Completes one whose other fields are set. */
const epilogue_chain *elementwise_as_epilogue(elementwise_epilogue *self);

#endif
