#include "kernels/tensor/matmul.h"

#include "base/arena.h"
#include "kernels/blas.h"
#include "kernels/parallel.h"
#include "kernels/tensor/row.h"
#include "sched/long_tile.h"

enum {
    BLOCK = 256,             /* The most rows, and columns, in one call. */
    TILE_PRODUCTS = 1 << 25, /* Multiply-adds in a tile. */
    MAX_DEPTH = 1 << 14,     /* In one tile. */
    MAX_BLOCKS_IN_TILE = 1024,
    FEW_BLOCKS = 4,        /* With fewer than this, workers would stand idle. */
    SMALLEST_BLOCK = 64,   /* Below this, packing outweighs the gain in workers. */
    PIECE_DEPTH = 1024,    /* A float32 sum of this many like terms stays well within the bound. */
    MAX_PIECE_AREA = 4096, /* Of a block that is summed in pieces. */
    TINY_PRODUCTS = 128    /* Up to this, a call to OpenBLAS costs more than plain loops. */
};

typedef struct {
    team *crew;
    const matmul_problem *problem;
    const box *part;
    void *target;
    range depths;
    /* For OpenBLAS. */
    int64_t block_height, block_width, row_blocks, column_blocks, blocks, blocks_in_tile;
} matmul_work;

/* Where a factor's element is, by its row and column once transposed. */
static int64_t factor_offset(const matmul_factor *factor, const int64_t *at, int leading_axes,
                             int64_t row_index, int64_t column) {
    int64_t within = factor->transposed ? column * factor->row_stride + row_index
                                        : row_index * factor->row_stride + column;
    return strided_offset(at, factor->matrices.strides.of, leading_axes) + within;
}

/* Writes beta * c, plus the product over `depths`. */
static void plain_run(const void *context, const box_run *run) {
    const matmul_work *work = context;
    const matmul_problem *problem = work->problem;
    int rank = work->part->rank, leading = rank - 2;
    double sums[MAX_RUN];
    row_fill(sums, DTYPE_F64, 0, run->count);
    for (int64_t k = work->depths.begin; k < work->depths.end; k++) {
        row a = {problem->a.matrices.values, problem->dtype,
                 factor_offset(&problem->a, run->at, leading, run->at[rank - 2], k), 0};
        row b = {problem->b.matrices.values, problem->dtype,
                 factor_offset(&problem->b, run->at, leading, k, run->at[rank - 1]),
                 problem->b.transposed ? problem->b.row_stride : 1};
        row_accumulate(sums, b, row_value(a, 0), run->count);
        if ((k + 1) % MAX_DEPTH == 0 && !team_still_wanted(work->crew))
            return;
    }
    for (int64_t i = 0; i < run->count && range_size(work->depths) > 0; i++)
        sums[i] *= problem->alpha;
    if (problem->beta != 0) {
        row c = {problem->c.values, problem->dtype,
                 strided_offset(run->at, problem->c.strides.of, rank),
                 problem->c.strides.of[rank - 1]};
        row_accumulate(sums, c, problem->beta, run->count);
    }
    row_store(element_at(work->target, problem->dtype, run->offset), problem->dtype, sums,
              run->count);
}

static blas_matrix blas_factor(const matmul_factor *factor, dtype type, int64_t offset) {
    return (blas_matrix){element_at(factor->matrices.values, type, offset), factor->row_stride,
                         factor->transposed};
}

static int64_t blas_offset(const blas_matrix *of, int64_t row_index, int64_t column) {
    return of->transposed ? column * of->row_stride + row_index
                          : row_index * of->row_stride + column;
}

static double blas_value(const blas_matrix *of, dtype type, int64_t row_index, int64_t column) {
    return scalar_load(of->data, type, blas_offset(of, row_index, column));
}

/* As blas_multiply, with a `beta` of 0 or 1. */
static void multiply_tiny(const blas_product *product) {
    dtype type = product->dtype;
    for (int64_t i = 0; i < product->rows; i++) {
        for (int64_t j = 0; j < product->columns; j++) {
            double sum = 0;
            for (int64_t k = 0; k < product->depth; k++)
                sum += blas_value(&product->a, type, i, k) * blas_value(&product->b, type, k, j);
            int64_t at = i * product->c_row_stride + j;
            double held = product->beta != 0 ? scalar_load(product->c, type, at) : 0;
            scalar_store(product->c, type, at, held + product->alpha * sum);
        }
    }
}

static void multiply_at_once(const blas_product *product) {
    if (product->rows * product->columns * product->depth <= TINY_PRODUCTS)
        multiply_tiny(product);
    else if (product->rows == 1 && product->dtype == DTYPE_F32)
        blas_multiply_row(product);
    else
        blas_multiply(product);
}

/* For a small block, OpenBLAS may keep one running float32 sum through the whole depth. */
static void multiply_in_pieces(const blas_product *whole) {
    _Alignas(CACHE_LINE) float partial[MAX_PIECE_AREA] = {0};
    double sums[MAX_PIECE_AREA];
    int64_t area = whole->rows * whole->columns;
    row_fill(sums, DTYPE_F64, 0, area);
    blas_product piece = *whole;
    piece.beta = 0;
    piece.c = partial;
    piece.c_row_stride = whole->columns;
    for (int64_t k = 0; k < whole->depth; k += PIECE_DEPTH) {
        piece.depth = min_i64(PIECE_DEPTH, whole->depth - k);
        piece.a.data = element_at(whole->a.data, DTYPE_F32, blas_offset(&whole->a, 0, k));
        piece.b.data = element_at(whole->b.data, DTYPE_F32, blas_offset(&whole->b, k, 0));
        multiply_at_once(&piece);
        row_accumulate(sums, (row){partial, DTYPE_F32, 0, 1}, 1, area);
    }
    for (int64_t i = 0; i < whole->rows; i++) {
        void *target = element_at(whole->c, DTYPE_F32, i * whole->c_row_stride);
        double *own = sums + i * whole->columns;
        if (whole->beta != 0)
            row_accumulate(own, (row){target, DTYPE_F32, 0, 1}, 1, whole->columns);
        row_store(target, DTYPE_F32, own, whole->columns);
    }
}

static void multiply_block(const matmul_work *work, int64_t block) {
    const matmul_problem *problem = work->problem;
    int leading = work->part->rank - 2;
    int64_t height = range_size(work->part->axis[leading]);
    int64_t width = range_size(work->part->axis[leading + 1]);
    range columns = range_piece(block % work->column_blocks, work->block_width, width);
    range rows =
        range_piece(block / work->column_blocks % work->row_blocks, work->block_height, height);
    int64_t matrix = block / work->column_blocks / work->row_blocks;
    int64_t offset = (matrix * height + rows.begin) * width + columns.begin;
    int64_t at[MAX_RANK], k = work->depths.begin;
    box_locate(work->part, offset, at);

    dtype type = problem->dtype;
    blas_product product = {
        .dtype = type,
        .rows = range_size(rows),
        .columns = range_size(columns),
        .depth = range_size(work->depths),
        .alpha = problem->alpha,
        .beta = k > 0 || problem->beta != 0,
        .a =
            blas_factor(&problem->a, type, factor_offset(&problem->a, at, leading, at[leading], k)),
        .b = blas_factor(&problem->b, type,
                         factor_offset(&problem->b, at, leading, k, at[leading + 1])),
        .c = element_at(work->target, type, offset),
        .c_row_stride = width};
    if (type == DTYPE_F32 && product.depth > PIECE_DEPTH &&
        product.rows * product.columns <= MAX_PIECE_AREA)
        multiply_in_pieces(&product);
    else
        multiply_at_once(&product);
}

static void multiply_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const matmul_work *work = context;
    range blocks = range_piece(tile, work->blocks_in_tile, work->blocks);
    for (int64_t block = blocks.begin; block < blocks.end; block++)
        multiply_block(work, block);
}

/* In whole cache lines, so that workers seldom write to the same one. */
static int64_t even_block(int64_t size, int64_t most) {
    int64_t even = ceil_div(size, ceil_div(size, most));
    return min_i64(ceil_div(even, 16) * 16, size);
}

/* Cuts each matrix evenly, and more finely if the product has few blocks. */
static void cut_into_blocks(matmul_work *work) {
    const box *part = work->part;
    int64_t height = range_size(part->axis[part->rank - 2]);
    int64_t width = range_size(part->axis[part->rank - 1]);
    for (int64_t side = BLOCK; side >= SMALLEST_BLOCK && work->blocks < FEW_BLOCKS; side /= 2) {
        work->block_height = even_block(height, side);
        work->block_width = even_block(width, side);
        work->row_blocks = ceil_div(height, work->block_height);
        work->column_blocks = ceil_div(width, work->block_width);
        work->blocks = box_count(part) / (height * width) * work->row_blocks * work->column_blocks;
    }
}

/* Adds the product to beta * c, one stretch of the depth at a time. */
static void multiply_with_blas(matmul_work *work) {
    const float_mode before = flush_subnormals(work->problem->dtype);
    cut_into_blocks(work);
    int64_t area = work->block_height * work->block_width, depth = work->problem->depth;
    int64_t stretch = min_i64(min_i64(TILE_PRODUCTS / area, MAX_DEPTH), depth);
    /* Thin blocks are bound by memory, so fewer go in a tile than their products would allow. */
    work->blocks_in_tile = clamp_i64(TILE_PRODUCTS / 64 / (area * stretch), 1, MAX_BLOCKS_IN_TILE);
    for (int64_t index = 0; index < ceil_div(depth, stretch); index++) {
        work->depths = range_piece(index, stretch, depth);
        parallel_for(work->crew, ceil_div(work->blocks, work->blocks_in_tile), multiply_tile, work);
    }
    float_mode_restore(before);
}

void matmul(team *crew, const matmul_problem *problem, const box *part, void *target) {
    matmul_work work = {.crew = crew, .problem = problem, .part = part, .target = target};
    int64_t depth = problem->alpha == 0 ? 0 : problem->depth;
    int64_t widest = max_i64(max_i64(problem->a.row_stride, problem->b.row_stride),
                             range_size(part->axis[part->rank - 1]));
    bool plain = problem->reference || depth == 0 || widest > INT32_MAX;
    if (plain)
        work.depths.end = depth;
    if (plain || problem->beta != 0)
        box_walk(crew, part, work.depths.end, plain_run, &work);
    if (!plain)
        multiply_with_blas(&work);
}
