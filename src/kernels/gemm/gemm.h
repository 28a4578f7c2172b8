/* The GEMM core: a block of a matrix product whose operands are addressed through tables. Those let
 * one micro-kernel read a padded image, a packed panel or weights in any layout, and skip terms. */
#ifndef CONVD_KERNELS_GEMM_GEMM_H
#define CONVD_KERNELS_GEMM_GEMM_H

#include "kernels/gemm/tile.h"
#include "kernels/simd/epilogue.h"
#include "kernels/simd/prefetch.h"
#include "kernels/tuning.h"

enum {
    GEMM_ROWS = 6,
    GEMM_VECTORS = TILE_SUMS / GEMM_ROWS,
    GEMM_WIDTH = GEMM_VECTORS * LANES,
    /* A block's depth, which also bounds a running float32 sum. */
    GEMM_DEPTH = 512,
    /* Each prefetcher gets a burst this often. */
    BURST_STEPS = 16,
    GEMM_PREFETCHERS = 2
};

/* One term of the sums, by its offset in each operand. */
typedef struct {
    int64_t left, right;
} gemm_step;

/* to[to_rows[i] + j] gets the sum over the steps of left[left_rows[i] + step.left] times
 * right[step.right + j]. All offsets count values. */
typedef struct {
    const real *left, *right; /* `right` is read in whole vectors. */
    const int64_t *left_rows;
    const gemm_step *steps;
    int64_t rows, columns, depth; /* At most GEMM_WIDTH columns. */

    real *to;
    const int64_t *to_rows;
    int64_t to_ahead; /* From a tile's results to those that it prefetches, or 0. */
    bool resumes;     /* Adds to what `to` holds. */
    /* Its addend is laid out as `to`. Its bias has a value for each column, or else each row. */
    vec_epilogue after;
    bool bias_by_row;
    const real *read_later; /* Laid out as `to`, and only prefetched; or NULL. */

    prefetcher *ahead; /* GEMM_PREFETCHERS of them. */
} gemm_block;

#define gemm_multiply SIMD_NAME(gemm_multiply)
void gemm_multiply(const gemm_block *block);

/* The width of the fewest panels that cover these columns evenly. */
static inline int64_t gemm_panel_width(int64_t columns) {
    const int64_t vectors = ceil_div(columns, LANES);
    return ceil_div(vectors, ceil_div(vectors, GEMM_VECTORS)) * LANES;
}

/* The bursts that blocks of this size make, in all their panels. */
static inline int64_t gemm_bursts(int64_t rows, int64_t columns, int64_t depth) {
    return ceil_div(rows, GEMM_ROWS + 2) * ceil_div(columns, GEMM_WIDTH) *
           ceil_div(depth, BURST_STEPS);
}

/* Counts `count` products of this size, whose depth comes in `blocks` parts. */
#define gemm_count SIMD_NAME(gemm_count)
void gemm_count(work_count *work, double count, int64_t rows, int64_t columns, double depth,
                double blocks);

#endif
