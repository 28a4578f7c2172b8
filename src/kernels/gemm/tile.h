/* The register tile of every matrix product: a few rows by a few vectors of sums, to which each
 * step adds the outer product of one value for each row and one row of vectors. It is a template,
 * whose shape must be a constant where it is used. */
#ifndef CONVD_KERNELS_GEMM_TILE_H
#define CONVD_KERNELS_GEMM_TILE_H

#include "kernels/simd/vec.h"

/* The sums take three quarters of the registers. */
enum { TILE_SUMS = VEC_REGISTERS * 3 / 4, MAX_TILE_ROWS = 12, MAX_TILE_VECTORS = 8 };

typedef struct {
    int rows, vectors;
} tile_shape;

typedef struct {
    vec at[MAX_TILE_ROWS][MAX_TILE_VECTORS];
} register_tile;

SPECIALIZED void tile_clear(register_tile *tile, tile_shape shape) {
    UNROLL
    for (int row = 0; row < shape.rows; row++) {
        UNROLL
        for (int v = 0; v < shape.vectors; v++)
            tile->at[row][v] = vec_zero();
    }
}

/* Row i's value is `left[i][offset]`. */
SPECIALIZED void tile_add_product(register_tile *tile, tile_shape shape, const real *const left[],
                                  int64_t offset, const vec right[]) {
    UNROLL
    for (int row = 0; row < shape.rows; row++) {
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it loses track of `shape`.
        const vec value = vec_splat(left[row][offset]);
        UNROLL
        for (int v = 0; v < shape.vectors; v++)
            tile->at[row][v] = fma_in_place(value, right[v], tile->at[row][v]);
    }
}

/* The same with vectors that lie `right_step` values apart. */
SPECIALIZED void tile_step(register_tile *tile, tile_shape shape, const real *const left[],
                           int64_t offset, const real *right, int64_t right_step) {
    vec across[MAX_TILE_VECTORS];
    UNROLL
    for (int v = 0; v < shape.vectors; v++)
        across[v] = vec_load(right + v * right_step);
    tile_add_product(tile, shape, left, offset, across);
}

#endif
