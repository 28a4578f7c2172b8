#include "kernels/elementwise/elementwise.h"

#include "kernels/elementwise/integers.h"
#include "kernels/elementwise/scalar.h"
#include "kernels/kernel_set.h"
#include "kernels/tensor/copy.h"
#include "kernels/tensor/row.h"
#include "tensor/cast.h"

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

static void compute(const elementwise_problem *problem, const tensor_block *block) {
    if (!dtype_is_float(problem->dtype)) {
        integers_compute(&problem->chain->links[0].call, problem->dtype, block);
    } else if (!problem->reference) {
        run_links(problem->chain, problem->dtype, block);
    } else {
        for (int64_t down = 0; down < block->rows; down++)
            for (int64_t across = 0; across < block->columns; across++)
                run_plainly_at(problem, block, down, across);
    }
}

/* Gives an operand the type `to`, and columns that are adjacent or all the same. */
static block_view stage(const tensor_block *block, block_view operand, dtype from, dtype to,
                        void *room) {
    const block_view staged = {room, block->columns, 1};
    if (from == to && (operand.column_stride == 0 || operand.column_stride == 1))
        return operand;
    _Alignas(CACHE_LINE) double gathered[MAX_BLOCK_VALUES];
    const int64_t count = block->rows * block->columns;
    copy_block(block->rows, block->columns, from,
               (block_view){from == to ? room : gathered, block->columns, 1}, operand);
    if (from != to)
        cast_values(room, to, gathered, from, (size_t)count);
    return staged;
}

static void run_block(const void *context, const tensor_block *given) {
    const elementwise_problem *problem = context;
    const dtype *types = problem->types;
    const dtype working = dtype_is_float(problem->dtype) ? problem->dtype : DTYPE_I64;
    _Alignas(CACHE_LINE) double staged[MAX_BLOCK_TENSORS][MAX_BLOCK_VALUES];
    tensor_block block = *given;
    for (int i = 1; i <= problem->chain->operand_count; i++)
        block.tensors[i] = stage(given, given->tensors[i], types[i], working, staged[i]);
    const bool narrows = types[CHAIN_TARGET] != working;
    if (narrows)
        block.tensors[CHAIN_TARGET] = (block_view){staged[CHAIN_TARGET], block.columns, 1};
    compute(problem, &block);
    const block_view *target = &given->tensors[CHAIN_TARGET];
    for (int64_t i = 0; narrows && i < block.rows; i++)
        cast_values(element_at(target->values, types[CHAIN_TARGET], i * target->row_stride),
                    types[CHAIN_TARGET],
                    element_at(staged[CHAIN_TARGET], working, i * block.columns), working,
                    (size_t)block.columns);
}

void elementwise_run(team *crew, const elementwise_problem *problem) {
    elementwise_problem typed = *problem;
    for (int i = 0; i < MAX_BLOCK_TENSORS; i++)
        if (typed.types[i] == DTYPE_NONE)
            typed.types[i] = problem->dtype;
    blocks_walk_mixed(crew, &typed.shape, typed.types, typed.tensors,
                      1 + typed.chain->operand_count, run_block, &typed);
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
    self->base = (epilogue_chain){.apply = run_on_pixels};
    for (int i = 0; i < self->chain->operand_count; i++)
        if (self->kinds[i] == OPERAND_SAME_LAYOUT)
            self->base.image = self->operands[i];
    return &self->base;
}
