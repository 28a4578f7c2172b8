#include "kernels/blas.h"

#include <cblas.h>
#include <semaphore.h>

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
    sem_init(&free_callers, 0, MAX_CALLERS);
}

const char *kernels_blas_core(void) {
    return openblas_get_corename();
}

static CBLAS_TRANSPOSE transposition(const blas_matrix *matrix) {
    return matrix->transposed ? CblasTrans : CblasNoTrans;
}

void blas_multiply(const blas_product *product) {
    const blas_matrix *a = &product->a, *b = &product->b;
    int rows = (int)product->rows, columns = (int)product->columns, depth = (int)product->depth;
    while (sem_wait(&free_callers) != 0) {
    }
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
