#include "kernels/gemm/gemm.h"

#include "kernels/gemm/finish.h"

/* A narrower tile takes more rows, as far as there are registers for their addresses. */
enum { NARROW_ROWS = 8, LEAST_ROWS = 4, BUSY_SUMS = 8 };

SPECIALIZED int most_rows(int64_t vectors) {
    return vectors * NARROW_ROWS <= TILE_SUMS ? NARROW_ROWS : GEMM_ROWS;
}

SPECIALIZED void take_step(register_tile *tile, tile_shape shape, const real *const left[],
                           const real *right, const gemm_step *step) {
    right += step->right;
    __asm__("" : "+r"(right));
    tile_step(tile, shape, left, step->left, right, LANES);
}

SPECIALIZED void multiply(const gemm_block *block, const int64_t row[], tile_shape shape,
                          register_tile *tile) {
    const real *left[NARROW_ROWS], *right = block->right;
    UNROLL
    for (int i = 0; i < shape.rows; i++) {
        left[i] = block->left + block->left_rows[row[i]];
        __asm__("" : "+r"(left[i])); /* Or the loop would add the matrix to each offset. */
    }
    tile_clear(tile, shape);
    const gemm_step *step = block->steps, *const end = step + block->depth;
    if (block->depth % 2) {
        take_step(tile, shape, left, right, step++);
    }
    while (step != end) {
        UNROLL
        for (int i = 0; i < GEMM_PREFETCHERS; i++)
            if (block->ahead[i].runs > 0)
                prefetch_burst(&block->ahead[i]);
        for (const gemm_step *pause = step + min_i64(end - step, BURST_STEPS); step != pause;
             step += 2) {
            take_step(tile, shape, left, right, step);
            take_step(tile, shape, left, right, step + 1);
        }
    }
}

/* The micro-kernel. Where the rows run out, it computes and stores the last more than once. */
SPECIALIZED void run_tile(const gemm_block *block, int64_t first, tile_shape shape) {
    int64_t row[NARROW_ROWS], offsets[NARROW_ROWS];
    UNROLL
    for (int i = 0; i < shape.rows; i++) {
        row[i] = min_i64(first + i, block->rows - 1);
        offsets[i] = block->to_rows[row[i]];
    }
    prefetch_results(block, offsets, shape);
    register_tile tile;
    multiply(block, row, shape, &tile);
    tile_finish(block, row, offsets, shape, &tile);
}

/* Of the tile that starts with `left` rows to go. The sizes add up to almost any count. */
SPECIALIZED int tile_rows(int64_t left, int64_t vectors) {
    const int most = most_rows(vectors), middle = (most + LEAST_ROWS) / 2;
    if (left > 3 * (int64_t)most)
        return most;
    if (left <= 2 && vectors == GEMM_VECTORS)
        return 2;
    const int64_t tiles = ceil_div(left, most);
    return left > tiles * middle ? most : left > tiles * LEAST_ROWS ? middle : LEAST_ROWS;
}

SPECIALIZED void run_rows(const gemm_block *block, int vectors) {
    const int most = most_rows(vectors), middle = (most + LEAST_ROWS) / 2;
    for (int64_t first = 0, rows; first < block->rows; first += rows) {
        rows = tile_rows(block->rows - first, vectors);
        if (rows == most)
            run_tile(block, first, (tile_shape){most, vectors});
        else if (rows == middle)
            run_tile(block, first, (tile_shape){middle, vectors});
        else if (rows == LEAST_ROWS)
            run_tile(block, first, (tile_shape){LEAST_ROWS, vectors});
        else if (vectors == GEMM_VECTORS)
            run_tile(block, first, (tile_shape){2, vectors});
    }
}

void gemm_multiply(const gemm_block *block) {
    const int64_t vectors = ceil_div(block->columns, LANES);
    if (vectors == GEMM_VECTORS)
        run_rows(block, GEMM_VECTORS);
    else if (vectors == 1)
        run_rows(block, 1);
    else if (GEMM_VECTORS > 2 && vectors == 2)
        run_rows(block, 2);
    else if (GEMM_VECTORS > 3)
        run_rows(block, 3);
}

void gemm_count(work_count *work, double count, int64_t rows, int64_t columns, double depth,
                double blocks) {
    const int64_t vectors = ceil_div(columns, LANES), wide = gemm_panel_width(columns) / LANES;
    const double panels = (double)ceil_div(vectors, wide),
                 tiles = (double)ceil_div(rows, most_rows(wide));
    const double tall = rows < LEAST_ROWS ? tile_rows(rows, wide) : (double)rows;
    const double sums = fmax(tall * (double)vectors, tiles * panels * BUSY_SUMS);
    work->amount[WORK_GEMM_PRODUCT] += count * depth * sums;
    work->amount[WORK_GEMM_OPERAND] += count * depth * (tall * panels + tiles * (double)vectors);
    work->amount[WORK_GEMM_SUM] += count * blocks * sums;
    work->amount[WORK_GEMM_TILE] += count * blocks * tiles * panels;
}
