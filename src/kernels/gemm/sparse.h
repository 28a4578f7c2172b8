/* The GEMM core for a left operand with many zeros, as a ReLU leaves. A tile of two rows skips the
 * steps at which both are zero. With a finite right operand, its sums are the dense kernel's, but
 * for the sign of a zero, which adding a bias evens out. */
#ifndef CONVD_KERNELS_GEMM_SPARSE_H
#define CONVD_KERNELS_GEMM_SPARSE_H

#include "kernels/gemm/gemm.h"

enum {
    SPARSE_ROWS = 2,
    SPARSE_WIDTH = 2 * GEMM_WIDTH,
    /* Fewer sums than a tile of this width has would wait on the multipliers' latency. */
    LEAST_SPARSE_WIDTH = 4 * LANES,
    MASK_BITS = 64
};

typedef struct {
    /* The steps come in runs of this many, along which `left` moves by 1. */
    int64_t run, right_step;
    int64_t panel_step; /* In `right`, from one panel of GEMM_WIDTH columns to the next. */
    bool prefetches;    /* `right` is too large to be in L2 already. */
    uint64_t *masks;    /* gemm_mask_count of them. */
    real *partial;      /* SPARSE_WIDTH for each row, and for one more. */
} gemm_sparsity;

/* For runs of at least LANES steps. */
static inline int64_t gemm_mask_count(int64_t rows, int64_t depth) {
    return ceil_div(rows, SPARSE_ROWS) * ceil_div(depth, LANES);
}

/* Fills in the masks, unless there are too few zeros to pay. It reads only the left operand. */
#define gemm_find_zeros SIMD_NAME(gemm_find_zeros)
bool gemm_find_zeros(const gemm_block *block, const gemm_sparsity *zeros);

/* As gemm_multiply, for SPARSE_WIDTH or LEAST_SPARSE_WIDTH columns. It has no use for `ahead`. */
#define gemm_multiply_sparse SIMD_NAME(gemm_multiply_sparse)
void gemm_multiply_sparse(const gemm_block *block, const gemm_sparsity *zeros);

#endif
