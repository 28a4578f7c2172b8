/* A register tile's way out of the GEMM core, through the epilogue. */
#ifndef CONVD_KERNELS_GEMM_FINISH_H
#define CONVD_KERNELS_GEMM_FINISH_H

#include "kernels/gemm/gemm.h"

SPECIALIZED void prefetch_rows(const real *image, const int64_t offsets[], tile_shape shape,
                               int64_t ahead, bool to_write) {
    UNROLL
    for (int i = 0; i < shape.rows; i++) {
        const char *row = bytes_after(image, (offsets[i] + ahead) * (int64_t)sizeof(real));
        UNROLL
        for (int byte = 0; byte < shape.vectors * VEC_BYTES; byte += CACHE_LINE)
            if (to_write)
                prefetch_to_write(bytes_after(row, byte));
            else
                __builtin_prefetch(bytes_after(row, byte), 0, 2);
    }
}

/* Of a later tile, in each tensor that is laid out as the results are. */
SPECIALIZED void prefetch_results(const gemm_block *block, const int64_t offsets[],
                                  tile_shape shape) {
    if (block->to_ahead == 0)
        return;
    if (!block->resumes)
        prefetch_rows(block->to, offsets, shape, block->to_ahead, true);
    if (block->after.addend)
        prefetch_rows(block->after.addend, offsets, shape, block->to_ahead, false);
    if (block->read_later)
        prefetch_rows(block->read_later, offsets, shape, block->to_ahead, false);
}

SPECIALIZED void add_rows(register_tile *tile, tile_shape shape, const real *values,
                          const int64_t offsets[], int64_t last_lanes) {
    UNROLL
    for (int i = 0; i < shape.rows; i++) {
        UNROLL
        for (int v = 0; v < shape.vectors; v++) {
            const real *from = values + offsets[i] + (int64_t)v * LANES;
            tile->at[i][v] +=
                v + 1 < shape.vectors ? vec_load(from) : vec_load_first(from, last_lanes);
        }
    }
}

SPECIALIZED void add_bias(const gemm_block *block, const int64_t row[], tile_shape shape,
                          int64_t last_lanes, register_tile *tile) {
    if (!block->bias_by_row) {
        add_rows(tile, shape, block->after.bias, (const int64_t[MAX_TILE_ROWS]){0}, last_lanes);
        return;
    }
    UNROLL
    for (int i = 0; i < shape.rows; i++) {
        UNROLL
        for (int v = 0; v < shape.vectors; v++)
            tile->at[i][v] += block->after.bias[row[i]];
    }
}

SPECIALIZED void store_rows(const register_tile *tile, tile_shape shape, real *to,
                            const int64_t offsets[], int64_t last_lanes) {
    const int last = shape.vectors - 1;
    UNROLL
    for (int i = 0; i < shape.rows; i++) {
        UNROLL
        for (int v = 0; v < last; v++)
            vec_store(to + offsets[i] + (int64_t)v * LANES, tile->at[i][v]);
        vec_store_tail(to + offsets[i] + (int64_t)last * LANES, tile->at[i][last], last_lanes);
    }
}

/* The tile has these rows of the block, at these offsets in `to`. */
SPECIALIZED void tile_finish(const gemm_block *block, const int64_t row[], const int64_t offsets[],
                             tile_shape shape, register_tile *tile) {
    const int64_t last_lanes = block->columns - (int64_t)(shape.vectors - 1) * LANES;
    if (block->resumes)
        add_rows(tile, shape, block->to, offsets, last_lanes);
    if (block->after.bias)
        add_bias(block, row, shape, last_lanes, tile);
    if (block->after.addend)
        add_rows(tile, shape, block->after.addend, offsets, last_lanes);
    if (block->after.clamps) {
        UNROLL
        for (int i = 0; i < shape.rows * shape.vectors; i++) {
            vec *sum = &tile->at[i / shape.vectors][i % shape.vectors];
            *sum = epilogue_clamp(&block->after, *sum);
        }
    }
    store_rows(tile, shape, block->to, offsets, last_lanes);
}

#endif
