#include "kernels/gemm/sparse.h"

#include "kernels/gemm/finish.h"

/* With more of its steps live than this, a block is quicker as a dense one. */
#define MOST_LIVE_SHARE 0.8
enum { SAMPLED_TILES = 4 };

/* Up to MASK_BITS steps of one run. */
typedef struct {
    int64_t first, count;
} mask_word;

static int64_t word_count(const gemm_block *block, const gemm_sparsity *zeros) {
    return block->depth / zeros->run * ceil_div(zeros->run, MASK_BITS);
}

static mask_word word_at(const gemm_sparsity *zeros, int64_t index) {
    const int64_t in_run = ceil_div(zeros->run, MASK_BITS), start = index % in_run * MASK_BITS;
    return (mask_word){index / in_run * zeros->run + start, min_i64(zeros->run - start, MASK_BITS)};
}

SPECIALIZED int64_t row_of(const gemm_block *block, int64_t tile, int i) {
    return min_i64(tile * SPARSE_ROWS + i, block->rows - 1);
}

SPECIALIZED uint64_t live_steps(const gemm_block *block, int64_t tile, const real *left,
                                int64_t count) {
    uint64_t zero = 0;
    UNROLL
    for (int64_t step = 0; step < MASK_BITS; step += LANES) {
        vec_int bits = {0};
        UNROLL
        for (int i = 0; i < SPARSE_ROWS; i++)
            if (step < count)
                bits |= (vec_int)vec_load_up_to(
                    left + block->left_rows[row_of(block, tile, i)] + step, count - step);
        zero |= vec_at_least(vec_zero(), vec_abs((vec)bits)) << step;
    }
    return ~zero;
}

/* For every `stride`th tile. Returns the share of the steps that are live. */
static double find_live_steps(const gemm_block *block, const gemm_sparsity *zeros, int64_t stride) {
    const int64_t tiles = ceil_div(block->rows, SPARSE_ROWS);
    int64_t live = 0;
    for (int64_t index = 0; index < word_count(block, zeros); index++) {
        const mask_word word = word_at(zeros, index);
        const real *left = block->left + block->steps[word.first].left;
        uint64_t *masks = zeros->masks + index * tiles;
        for (int64_t tile = 0; tile < tiles; tile += stride) {
            masks[tile] = word.count == MASK_BITS ? live_steps(block, tile, left, MASK_BITS)
                                                  : live_steps(block, tile, left, word.count);
            live += __builtin_popcountll(masks[tile]);
        }
    }
    return (double)live / (double)(block->depth * ceil_div(tiles, stride));
}

bool gemm_find_zeros(const gemm_block *block, const gemm_sparsity *zeros) {
    const int64_t stride = ceil_div(block->rows, (int64_t)SPARSE_ROWS * SAMPLED_TILES);
    return find_live_steps(block, zeros, stride) < (1 + MOST_LIVE_SHARE) / 2 &&
           find_live_steps(block, zeros, 1) < MOST_LIVE_SHARE;
}

/* The words whose part of the right operand fits L1, and stays there for all the rows. */
typedef struct {
    int64_t first, count;
    bool is_last;
    gemm_step starts[L1_BYTES / sizeof(real) / LEAST_SPARSE_WIDTH / MASK_BITS];
    prefetcher ahead[2]; /* For each panel's next. */
} word_group;

SPECIALIZED void add_live_steps(register_tile *tile, tile_shape shape, const real *const left[],
                                const real *right, const gemm_sparsity *zeros, uint64_t live) {
    const int64_t right_step = zeros->right_step, panel_step = zeros->panel_step;
    for (; live; live &= live - 1) {
        const int64_t step = __builtin_ctzll(live);
        const real *row = right + step * right_step;
        __asm__("" : "+r"(row));
        vec across[MAX_TILE_VECTORS];
        UNROLL
        for (int v = 0; v < shape.vectors; v++)
            across[v] =
                vec_load(row + v / GEMM_VECTORS * panel_step + (int64_t)(v % GEMM_VECTORS) * LANES);
        tile_add_product(tile, shape, left, step, across);
    }
}

/* Sums rest in `partial` between groups, so that each is one chain, as in the dense kernel. */
SPECIALIZED void run_tile(const gemm_block *block, const gemm_sparsity *zeros,
                          const word_group *group, int64_t index, tile_shape shape) {
    const int64_t tiles = ceil_div(block->rows, SPARSE_ROWS),
                  row[] = {row_of(block, index, 0), row_of(block, index, 1)};
    vec *partial = (vec *)zeros->partial + index * SPARSE_ROWS * shape.vectors;
    const int64_t offsets[] = {block->to_rows[row[0]], block->to_rows[row[1]]};
    if (group->is_last)
        prefetch_results(block, offsets, shape);
    register_tile tile;
    tile_clear(&tile, shape);
    if (group->first > 0) {
        UNROLL
        for (int i = 0; i < SPARSE_ROWS * shape.vectors; i++)
            tile.at[i / shape.vectors][i % shape.vectors] = partial[i];
    }
    for (int64_t word = 0; word < group->count; word++) {
        const real *first = block->left + group->starts[word].left;
        const real *const left[] = {first + block->left_rows[row[0]],
                                    first + block->left_rows[row[1]]};
        add_live_steps(&tile, shape, left, block->right + group->starts[word].right, zeros,
                       zeros->masks[(group->first + word) * tiles + index]);
    }
    if (group->is_last) {
        tile_finish(block, row, offsets, shape, &tile);
        return;
    }
    UNROLL
    for (int i = 0; i < SPARSE_ROWS * shape.vectors; i++)
        partial[i] = tile.at[i / shape.vectors][i % shape.vectors];
}

/* What follows the last group is mostly the start of the next two panels. */
static void aim_prefetchers(const gemm_block *block, const gemm_sparsity *zeros,
                            word_group *group) {
    const int64_t size = sizeof(real), panels = block->columns / GEMM_WIDTH;
    const mask_word next = word_at(zeros, group->is_last ? 0 : group->first + group->count);
    const int64_t first =
        block->steps[next.first].right + (group->is_last ? panels * zeros->panel_step : 0);
    const int64_t steps = next.count * (zeros->run > next.count ? group->count : 1);
    const bool adjacent = zeros->right_step == GEMM_WIDTH;
    for (int64_t panel = 0; panel < panels && zeros->prefetches; panel++)
        group->ahead[panel] =
            prefetcher_over(bytes_after(block->right, (first + panel * zeros->panel_step) * size),
                            adjacent ? 1 : steps, (adjacent ? steps : 1) * GEMM_WIDTH * size,
                            zeros->right_step * size, ceil_div(block->rows, SPARSE_ROWS));
}

SPECIALIZED void run_groups(const gemm_block *block, const gemm_sparsity *zeros, int vectors) {
    const int64_t words = word_count(block, zeros),
                  at_once = (int64_t)L1_BYTES / VEC_BYTES / MASK_BITS / vectors;
    for (int64_t first = 0; first < words; first += at_once) {
        word_group group = {first, min_i64(words - first, at_once),
                            .is_last = first + at_once >= words};
        for (int64_t word = 0; word < group.count; word++)
            group.starts[word] = block->steps[word_at(zeros, first + word).first];
        aim_prefetchers(block, zeros, &group);
        for (int64_t tile = 0; tile < ceil_div(block->rows, SPARSE_ROWS); tile++) {
            prefetch_burst(&group.ahead[0]);
            prefetch_burst(&group.ahead[1]);
            run_tile(block, zeros, &group, tile, (tile_shape){SPARSE_ROWS, vectors});
        }
    }
}

void gemm_multiply_sparse(const gemm_block *block, const gemm_sparsity *zeros) {
    if (block->columns == SPARSE_WIDTH)
        run_groups(block, zeros, SPARSE_WIDTH / LANES);
    else if (LEAST_SPARSE_WIDTH < SPARSE_WIDTH)
        run_groups(block, zeros, LEAST_SPARSE_WIDTH / LANES);
}
