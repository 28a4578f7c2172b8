#include "kernels/blas.h"

#include <cblas.h>
#include <semaphore.h>
#include <string.h>

#include "kernels/kernels.h"

/* OpenBLAS has a fixed table of buffers for its callers, and warns once it runs out. */
enum { MAX_CALLERS = 64 };
static sem_t free_callers;

/* In threaded builds of OpenBLAS, stops the threads that it started when it was loaded. */
extern int blas_thread_shutdown_(void) __attribute__((weak));

void blas_init(void) {
    openblas_set_num_threads(1);
    if (blas_thread_shutdown_)
        blas_thread_shutdown_();
    /* A build without threads has no locks around its buffers, so it takes one caller at a time. */
    sem_init(&free_callers, 0, openblas_get_parallel() == OPENBLAS_SEQUENTIAL ? 1 : MAX_CALLERS);
}

const char *kernels_blas_core(void) {
    return openblas_get_corename();
}

static CBLAS_TRANSPOSE transposition(const blas_matrix *matrix) {
    return matrix->transposed ? CblasTrans : CblasNoTrans;
}

static void wait_for_turn(void) {
    while (sem_wait(&free_callers) != 0) {
    }
}

void blas_multiply(const blas_product *product) {
    const blas_matrix *a = &product->a, *b = &product->b;
    int rows = (int)product->rows, columns = (int)product->columns, depth = (int)product->depth;
    wait_for_turn();
    if (product->dtype == DTYPE_F64)
        cblas_dgemm(CblasRowMajor, transposition(a), transposition(b), rows, columns, depth,
                    product->alpha, a->data, (int)a->row_stride, b->data, (int)b->row_stride,
                    product->beta, product->c, (int)product->c_row_stride);
    else
        cblas_sgemm(CblasRowMajor, transposition(a), transposition(b), rows, columns, depth,
                    (float)product->alpha, a->data, (int)a->row_stride, b->data, (int)b->row_stride,
                    (float)product->beta, product->c, (int)product->c_row_stride);
    sem_post(&free_callers);
}

void blas_multiply_row(const blas_product *product) {
    const blas_matrix *a = &product->a, *b = &product->b;
    CBLAS_TRANSPOSE flip = b->transposed ? CblasNoTrans : CblasTrans;
    int height = (int)(b->transposed ? product->columns : product->depth);
    int width = (int)(b->transposed ? product->depth : product->columns);
    int step = a->transposed ? (int)a->row_stride : 1;
    /* Some versions of gemv multiply by a `beta` of 0, which would keep a NaN. */
    if (product->beta == 0)
        memset(product->c, 0, (size_t)product->columns * sizeof(float));
    wait_for_turn();
    cblas_sgemv(CblasRowMajor, flip, height, width, (float)product->alpha, b->data,
                (int)b->row_stride, a->data, step, (float)product->beta, product->c, 1);
    sem_post(&free_callers);
}
