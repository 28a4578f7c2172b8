/* One of the table's functions on one block, for one instruction set and float type. */
#ifndef CONVD_KERNELS_ELEMENTWISE_KERNEL_H
#define CONVD_KERNELS_ELEMENTWISE_KERNEL_H

#include "kernels/elementwise/function.h"
#include "kernels/tensor/block_view.h"

/* An argument's columns are adjacent, or all the same value. The target may be an argument.
 * Those that the function lacks point to any view. */
typedef struct {
    int64_t rows, columns;
    const block_view *target, *arguments[MAX_ARITY];
} elementwise_block;

typedef void elementwise_kernel(const elementwise_block *block, const double *params);

#endif
