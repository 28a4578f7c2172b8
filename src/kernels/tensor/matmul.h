/* Batches of matrix products, in tiles around OpenBLAS. */
#ifndef CONVD_KERNELS_TENSOR_MATMUL_H
#define CONVD_KERNELS_TENSOR_MATMUL_H

#include "kernels/tensor/strides.h"

/* The strides of `matrices` count only on the result's leading axes. */
typedef struct {
    tensor_view matrices;
    int64_t row_stride; /* As stored. */
    bool transposed;
} matmul_factor;

/* alpha * a * b + beta * c, of shape [..., rows, columns]. As in BLAS, a factor of 0 keeps what it
 * scales from being read. */
typedef struct {
    dtype dtype;    /* DTYPE_F32 or DTYPE_F64. */
    bool reference; /* Plain loops that accumulate in float64. */
    int64_t depth;  /* May be 0. */
    double alpha, beta;
    matmul_factor a, b;
    tensor_view c;
} matmul_problem;

/* Writes one box of the result, densely. */
void matmul(team *crew, const matmul_problem *problem, const box *part, void *target);

#endif
