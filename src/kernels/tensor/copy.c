#include "kernels/tensor/copy.h"

#include <string.h>

#include "kernels/tensor/halves.h"
#include "kernels/tensor/row.h"

/* With a constant size, each memcpy is one move. With a constant stride too, the loop vectorises.
 */
static inline void gather(char *restrict target, const char *restrict source, int64_t stride,
                          int64_t count, int64_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(target + i * size, source + i * stride * size, (size_t)size);
}

/* As a channel shuffle does. Rows this short cost far more than their values. */
static void interleave(uint32_t *restrict target, const uint32_t *first, const uint32_t *second,
                       int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        target[2 * i] = first[i];
        target[2 * i + 1] = second[i];
    }
}

void copy_block(int64_t rows, int64_t columns, dtype type, block_view target, block_view source) {
    const size_t size = dtype_size(type);
    if (columns == 2 && size == sizeof(float) && source.row_stride == 1 && target.row_stride == 2) {
        interleave(target.values, source.values,
                   (const uint32_t *)source.values + source.column_stride, rows);
        return;
    }
    for (int64_t i = 0; i < rows; i++) {
        char *to = element_at(target.values, type, i * target.row_stride);
        const char *from = element_at(source.values, type, i * source.row_stride);
        if (source.column_stride == 1)
            memcpy(to, from, (size_t)columns * size);
        else if (size == sizeof(float) && source.column_stride == 0)
            gather(to, from, 0, columns, sizeof(float));
        else if (size == sizeof(float) && source.column_stride == -1)
            gather(to, from, -1, columns, sizeof(float));
        else if (size == sizeof(float))
            gather(to, from, source.column_stride, columns, sizeof(float));
        else if (size == sizeof(double))
            gather(to, from, source.column_stride, columns, sizeof(double));
        else
            gather(to, from, source.column_stride, columns, (int64_t)size);
    }
}

static void copy_in_walk(const void *type, const tensor_block *block) {
    copy_block(block->rows, block->columns, *(const dtype *)type, block->tensors[0],
               block->tensors[1]);
}

void copy_on_team(team *crew, const shape *of, dtype type, tensor_view target, tensor_view source) {
    blocks_walk(crew, of, type, (tensor_view[]){target, source}, 2, copy_in_walk, &type);
}

static void round_block(const void *context, const tensor_block *block) {
    const dtype through = *(const dtype *)context;
    uint16_t narrow[MAX_BLOCK_VALUES];
    for (int64_t i = 0; i < block->rows; i++) {
        float *values = (float *)block->tensors[0].values + i * block->tensors[0].row_stride;
        halves_narrow(narrow, through, values, block->columns);
        halves_widen(values, narrow, through, block->columns);
    }
}

void round_on_team(team *crew, const shape *of, tensor_view values, dtype through) {
    blocks_walk(crew, of, DTYPE_F32, &values, 1, round_block, &through);
}

typedef struct {
    void *target;
    dtype target_type;
    const void *source;
    dtype source_type;
} flat_work;

static void walk_flat(team *crew, int64_t count, run_function *function, const flat_work *work) {
    if (count > 0)
        box_walk(crew, &(box){.rank = 1, .axis = {{0, count}}}, 1, function, work);
}

static void convert_run(const void *context, const box_run *run) {
    const flat_work *work = context;
    dtype to = work->target_type, from = work->source_type;
    void *target = element_at(work->target, to, run->offset);
    const void *source = element_at(work->source, from, run->offset);
    if (to == DTYPE_F32)
        halves_widen(target, source, from, run->count);
    else
        halves_narrow(target, to, source, run->count);
}

void convert_on_team(team *crew, void *target, dtype target_type, const void *source,
                     dtype source_type, int64_t count) {
    walk_flat(crew, count, convert_run, &(flat_work){target, target_type, source, source_type});
}

static void zero_run(const void *context, const box_run *run) {
    const flat_work *work = context;
    dtype type = work->target_type;
    row_fill(element_at(work->target, type, run->offset), type, 0, run->count);
}

void zero_on_team(team *crew, void *target, dtype type, int64_t count) {
    walk_flat(crew, count, zero_run, &(flat_work){.target = target, .target_type = type});
}
