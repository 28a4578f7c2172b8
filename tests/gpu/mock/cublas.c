#include <cblas.h>
#include <cublas_v2.h>
#include <stdlib.h>

#include "gpu/mock/mock.h"

struct cublasContext {
    cudaStream_t stream;
    cublasMath_t math;
};

const char *cublasGetStatusString(cublasStatus_t status) {
    (void)status;
    return "a mock error";
}

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    *handle = calloc(1, sizeof **handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
    handle->stream = streamId;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    handle->math = mode;
    return CUBLAS_STATUS_SUCCESS;
}

typedef struct {
    const void *values;
    int leading;
    long long stride;
    cublasOperation_t op;
} matrices;

typedef struct {
    size_t size; /* Of one value. */
    int m, n, k, count;
    double alpha, beta;
    matrices a, b, c;
} product;

static void *matrix(const product *of, const matrices *all, int index) {
    return (char *)mock_reach(all->values, 0) + (size_t)(index * all->stride) * of->size;
}

static void run_product(void *arguments) {
    const product *p = arguments;
    if (p->k == 1001 && mock_fault("slow"))
        mock_wait_for_copy();
    CBLAS_TRANSPOSE a_op = p->a.op == CUBLAS_OP_T ? CblasTrans : CblasNoTrans;
    CBLAS_TRANSPOSE b_op = p->b.op == CUBLAS_OP_T ? CblasTrans : CblasNoTrans;
    for (int i = 0; i < p->count; i++) {
        void *a = matrix(p, &p->a, i), *b = matrix(p, &p->b, i), *c = matrix(p, &p->c, i);
        if (p->size == sizeof(double))
            cblas_dgemm(CblasColMajor, a_op, b_op, p->m, p->n, p->k, p->alpha, a, p->a.leading, b,
                        p->b.leading, p->beta, c, p->c.leading);
        else
            cblas_sgemm(CblasColMajor, a_op, b_op, p->m, p->n, p->k, (float)p->alpha, a,
                        p->a.leading, b, p->b.leading, (float)p->beta, c, p->c.leading);
    }
}

static cublasStatus_t multiply(cublasHandle_t handle, product asked) {
    assert(handle->math == CUBLAS_PEDANTIC_MATH && asked.k <= mock_longest_sum(asked.size));
    assert(asked.a.leading >= (asked.a.op == CUBLAS_OP_N ? asked.m : asked.k));
    assert(asked.b.leading >= (asked.b.op == CUBLAS_OP_N ? asked.k : asked.n));
    /* Sizes that no other test has, for a job that fails on a daemon that has started. */
    if (asked.k == 1001 && mock_fault("refuse"))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    if (asked.k == 1001 && mock_fault("crash"))
        mock_lose_context();
    if (mock_fault("imprecise"))
        asked.alpha *= 1.001;
    mock_enqueue(handle->stream, run_product, &asked, sizeof asked);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSgemmStridedBatched(cublasHandle_t handle, cublasOperation_t transa,
                                         cublasOperation_t transb, int m, int n, int k,
                                         const float *alpha, const float *A, int lda,
                                         long long strideA, const float *B, int ldb,
                                         long long strideB, const float *beta, float *C, int ldc,
                                         long long strideC, int batchCount) {
    return multiply(handle,
                    (product){sizeof *C, m, n, k, batchCount, *alpha, *beta,
                              .a = {A, lda, strideA, transa}, .b = {B, ldb, strideB, transb},
                              .c = {C, ldc, strideC, CUBLAS_OP_N}});
}

cublasStatus_t cublasDgemmStridedBatched(cublasHandle_t handle, cublasOperation_t transa,
                                         cublasOperation_t transb, int m, int n, int k,
                                         const double *alpha, const double *A, int lda,
                                         long long strideA, const double *B, int ldb,
                                         long long strideB, const double *beta, double *C, int ldc,
                                         long long strideC, int batchCount) {
    return multiply(handle,
                    (product){sizeof *C, m, n, k, batchCount, *alpha, *beta,
                              .a = {A, lda, strideA, transa}, .b = {B, ldb, strideB, transb},
                              .c = {C, ldc, strideC, CUBLAS_OP_N}});
}
