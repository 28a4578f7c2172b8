#include "kernels/tensor/blocks.h"

#include "kernels/tensor/row.h"

/* Of a block in which a source's rows are adjacent: each of its columns is then a cache line. */
enum { TRANSPOSED_ROWS = 16 };

/* Room for a leading axis of size 1, and for a trailing one. */
enum { MAX_LOOPS = MAX_RANK + 2 };

typedef struct {
    int64_t size, strides[MAX_BLOCK_TENSORS];
} loop;

typedef struct {
    const dtype *types;
    const tensor_view *tensors;
    int count;
    loop loops[MAX_LOOPS], rows, columns; /* Outermost first. */
    int outer_loops;
    int64_t block_rows, block_columns, row_blocks, column_blocks, blocks, blocks_in_tile;
    block_function *function;
    const void *context;
} walk;

static bool continues(const walk *self, const loop *outer, const loop *inner) {
    for (int i = 0; i < self->count; i++)
        if (outer->strides[i] != inner->strides[i] * inner->size)
            return false;
    return true;
}

/* As few as can be, which makes the longest rows. Gives their count, which is at least 2. */
static int list_loops(walk *self, const shape *over) {
    const axis_order order = order_of_strides(over, &self->tensors[0].strides);
    int count = 1;
    self->loops[0] = (loop){.size = 1};
    for (int place = 0; place < over->rank; place++) {
        loop next = {.size = over->dim[order.axis[place]]};
        if (next.size == 1)
            continue;
        for (int i = 0; i < self->count; i++)
            next.strides[i] = self->tensors[i].strides.of[order.axis[place]];
        if (count > 1 && continues(self, &self->loops[count - 1], &next))
            next.size *= self->loops[--count].size;
        self->loops[count++] = next;
    }
    if (self->loops[count - 1].strides[0] != 1)
        self->loops[count++] = (loop){.size = 1, .strides = {1}};
    return count;
}

/* The outer loop along which a source is contiguous, if it is not along the columns; else -1. */
static int find_transposed(const walk *self) {
    for (int i = 1; i < self->count; i++)
        for (int outer = 0; outer < self->outer_loops && self->columns.strides[i] > 1; outer++)
            if (self->loops[outer].strides[i] == 1)
                return outer;
    return -1;
}

static void cut_into_blocks(walk *self, const shape *over) {
    self->outer_loops = list_loops(self, over) - 1;
    self->columns = self->loops[self->outer_loops];
    int transposed = find_transposed(self);
    int rows = transposed < 0 ? self->outer_loops - 1 : transposed;
    self->rows = self->loops[rows];
    self->outer_loops--;
    for (int outer = rows; outer < self->outer_loops; outer++)
        self->loops[outer] = self->loops[outer + 1];

    int64_t least_rows = transposed < 0 ? 1 : min_i64(self->rows.size, TRANSPOSED_ROWS);
    self->block_columns = min_i64(self->columns.size, MAX_BLOCK_VALUES / least_rows);
    self->block_rows = min_i64(self->rows.size, MAX_BLOCK_VALUES / self->block_columns);
    self->row_blocks = ceil_div(self->rows.size, self->block_rows);
    self->column_blocks = ceil_div(self->columns.size, self->block_columns);
    self->blocks = shape_count(over) / (self->rows.size * self->columns.size) * self->row_blocks *
                   self->column_blocks;
}

static void run_block(const walk *self, int64_t index) {
    range columns =
        range_piece(index % self->column_blocks, self->block_columns, self->columns.size);
    index /= self->column_blocks;
    range rows = range_piece(index % self->row_blocks, self->block_rows, self->rows.size);
    index /= self->row_blocks;
    int64_t offsets[MAX_BLOCK_TENSORS] = {0};
    for (int outer = self->outer_loops - 1; index > 0; index /= self->loops[outer--].size)
        for (int i = 0; i < self->count; i++)
            offsets[i] += index % self->loops[outer].size * self->loops[outer].strides[i];

    tensor_block block = {.rows = range_size(rows), .columns = range_size(columns)};
    for (int i = 0; i < self->count; i++) {
        int64_t down = self->rows.strides[i], across = self->columns.strides[i];
        int64_t offset = offsets[i] + rows.begin * down + columns.begin * across;
        block.tensors[i] =
            (block_view){element_at(self->tensors[i].values, self->types[i], offset), down, across};
    }
    self->function(self->context, &block);
}

static void run_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const walk *self = context;
    range blocks = range_piece(tile, self->blocks_in_tile, self->blocks);
    for (int64_t index = blocks.begin; index < blocks.end; index++)
        run_block(self, index);
}

void blocks_walk_mixed(team *crew, const shape *over, const dtype *types,
                       const tensor_view *tensors, int count, block_function *function,
                       const void *context) {
    enum { TILE_VALUES = 1 << 15 };
    if (shape_count(over) == 0)
        return;
    walk self = {types, tensors, count, .function = function, .context = context};
    cut_into_blocks(&self, over);
    self.blocks_in_tile = TILE_VALUES / (self.block_rows * self.block_columns);
    team_run(crew, ceil_div(self.blocks, self.blocks_in_tile), run_tile, &self);
}

void blocks_walk(team *crew, const shape *over, dtype type, const tensor_view *tensors, int count,
                 block_function *function, const void *context) {
    dtype types[MAX_BLOCK_TENSORS];
    for (int i = 0; i < MAX_BLOCK_TENSORS; i++)
        types[i] = type;
    blocks_walk_mixed(crew, over, types, tensors, count, function, context);
}
