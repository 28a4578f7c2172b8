/* Stands in for OpenBLAS, which a cross-compiler comes without. */
#include "kernels/blas.h"
#include "kernels/scalar.h"

void blas_init(void) {}

static double element(const blas_matrix *matrix, dtype type, int64_t row, int64_t column) {
    return scalar_load(matrix->data, type,
                       matrix->transposed ? column * matrix->row_stride + row
                                          : row * matrix->row_stride + column);
}

void blas_multiply(const blas_product *product) {
    dtype type = product->dtype;
    for (int64_t row = 0; row < product->rows; row++) {
        for (int64_t column = 0; column < product->columns; column++) {
            int64_t at = row * product->c_row_stride + column;
            double sum = 0;
            for (int64_t k = 0; k < product->depth; k++)
                sum += element(&product->a, type, row, k) * element(&product->b, type, k, column);
            double kept =
                product->beta == 0 ? 0 : product->beta * scalar_load(product->c, type, at);
            scalar_store(product->c, type, at, product->alpha * sum + kept);
        }
    }
}

void blas_multiply_row(const blas_product *product) {
    blas_multiply(product);
}
