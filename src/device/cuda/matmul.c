/* Matrix products on cuBLAS. */
#include "device/cuda/lane.h"

/* cuBLAS is column-major, so it sees each matrix transposed, and is asked for b times a. */
void multiply_with_cublas(lane *queue, const library_matmul *product) {
    if (!lane_ready(queue))
        return;
    cublasOperation_t a_op = product->a_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    cublasOperation_t b_op = product->b_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    int rows = product->rows, columns = product->columns, depth = product->depth;
    int a_row = product->a_row, b_row = product->b_row;
    double alpha = product->alpha, beta = product->accumulates;
    int64_t c_stride = (int64_t)rows * columns;
    cublasStatus_t status =
        product->dtype == DTYPE_F64
            ? cublasDgemmStridedBatched(queue->cublas, b_op, a_op, columns, rows, depth, &alpha,
                                        product->b, b_row, product->b_stride, product->a, a_row,
                                        product->a_stride, &beta, product->c, columns, c_stride,
                                        product->batch)
            : cublasSgemmStridedBatched(
                  queue->cublas, b_op, a_op, columns, rows, depth, &(float){(float)alpha},
                  product->b, b_row, product->b_stride, product->a, a_row, product->a_stride,
                  &(float){(float)beta}, product->c, columns, c_stride, product->batch);
    cublas_did(queue, "multiply matrices", status);
}
