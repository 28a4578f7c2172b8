/* OpenBLAS, for use inside one tile. */
#ifndef CONVD_KERNELS_BLAS_H
#define CONVD_KERNELS_BLAS_H

#include <stdint.h>

#include "tensor/dtype.h"

/* Row-major, as stored: `transposed` applies after `row_stride`. */
typedef struct {
    const void *data;
    int64_t row_stride;
    bool transposed;
} blas_matrix;

/* c[rows, columns] = alpha * a[rows, depth] * b[depth, columns] + beta * c. With `beta` 0, c is not
 * read. OpenBLAS takes 32-bit integers, so every size and stride must be below 2^31. Its last bits
 * change with the sizes, so those must follow from the job's shapes alone. */
typedef struct {
    dtype dtype;
    int64_t rows, columns, depth;
    double alpha, beta;
    blas_matrix a, b;
    void *c;
    int64_t c_row_stride;
} blas_product;

void blas_multiply(const blas_product *product);

/* The same for one row of float32, which is faster without packing `b`. Not for float64, where the
 * last bits on OpenBLAS's fallback core change with the operands' alignment. */
void blas_multiply_row(const blas_product *product);

void blas_init(void);

#endif
