#include "kernels/elementwise/elementwise.h"

#include "kernels/elementwise/scalar.h"
#include "kernels/kernel_set.h"
#include "kernels/tensor/copy.h"
#include "kernels/tensor/row.h"

int elementwise_arity(elementwise_function function) {
    static const int arities[FUNCTION_COUNT] = {
#define FUNCTION(name, arity, ...) [FUNCTION_##name] = (arity),
#include "kernels/elementwise/functions.def"
    };
    return arities[function];
}

static void run_links(const elementwise_chain *chain, dtype type, const tensor_block *block) {
    elementwise_kernel *const *kernels = kernels_for(type)->elementwise;
    const block_view *tensors = block->tensors;
    for (const chain_link *link = chain->links; link < chain->links + chain->link_count; link++) {
        const int *from = link->arguments;
        const elementwise_block part = {block->rows,
                                        block->columns,
                                        &tensors[CHAIN_TARGET],
                                        {&tensors[from[0]], &tensors[from[1]], &tensors[from[2]]}};
        kernels[link->call.function](&part, link->call.params);
    }
}

static void run_block(const void *context, const tensor_block *given) {
    const elementwise_problem *problem = context;
    _Alignas(CACHE_LINE) double gathered[MAX_CHAIN_OPERANDS][MAX_BLOCK_VALUES];
    tensor_block block = *given;
    for (int i = 1; i <= problem->chain->operand_count; i++) {
        if (given->tensors[i].column_stride == 0 || given->tensors[i].column_stride == 1)
            continue;
        block.tensors[i] = (block_view){gathered[i - 1], block.columns, 1};
        copy_block(block.rows, block.columns, problem->dtype, block.tensors[i], given->tensors[i]);
    }
    run_links(problem->chain, problem->dtype, &block);
}

static void run_plainly_at(const elementwise_problem *problem, const tensor_block *block,
                           int64_t down, int64_t across) {
    const elementwise_chain *chain = problem->chain;
    double values[MAX_BLOCK_TENSORS] = {0};
    for (int i = 0; i <= chain->operand_count; i++) {
        const block_view *view = &block->tensors[i];
        values[i] = scalar_load(view->values, problem->dtype,
                                down * view->row_stride + across * view->column_stride);
    }
    for (const chain_link *link = chain->links; link < chain->links + chain->link_count; link++) {
        const int *from = link->arguments;
        values[CHAIN_TARGET] = elementwise_value(
            &link->call, (double[]){values[from[0]], values[from[1]], values[from[2]]});
    }
    const block_view *target = &block->tensors[CHAIN_TARGET];
    scalar_store(target->values, problem->dtype, down * target->row_stride + across,
                 values[CHAIN_TARGET]);
}

static void run_plainly(const void *problem, const tensor_block *block) {
    for (int64_t down = 0; down < block->rows; down++)
        for (int64_t across = 0; across < block->columns; across++)
            run_plainly_at(problem, block, down, across);
}

void elementwise_run(team *crew, const elementwise_problem *problem) {
    blocks_walk(crew, &problem->shape, problem->dtype, problem->tensors,
                1 + problem->chain->operand_count, problem->reference ? run_plainly : run_block,
                problem);
}

static void run_on_pixels(const epilogue_chain *base, void *values, const pixel_rows *rows) {
    const elementwise_epilogue *self = (const elementwise_epilogue *)base;
    tensor_block block; /* Not zeroed, since that would take as long as a short row. */
    block.rows = rows->pixels;
    block.columns = rows->channels;
    block.tensors[CHAIN_TARGET] = (block_view){values, rows->pixel_stride, 1};
    for (int i = 0; i < self->chain->operand_count; i++) {
        const operand_kind kind = self->kinds[i];
        const bool is_image = kind == OPERAND_SAME_LAYOUT;
        const int64_t start = is_image ? rows->offset : kind == OPERAND_SCALAR ? 0 : rows->channel;
        block.tensors[1 + i] =
            (block_view){element_at(self->operands[i], self->dtype, start),
                         is_image ? rows->pixel_stride : 0, kind != OPERAND_SCALAR};
    }
    run_links(self->chain, self->dtype, &block);
}

const epilogue_chain *elementwise_as_epilogue(elementwise_epilogue *self) {
    self->base.apply = run_on_pixels;
    return &self->base;
}
