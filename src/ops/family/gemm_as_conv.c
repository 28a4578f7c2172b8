#include "kernels/tensor/row.h"
#include "ops/family/gemm.h"

/* Of matrices that are multiplied one after another, each by the whole team. */
#define LEAST_PRODUCTS_EACH 4e6

/* With fewer, a register tile is mostly empty and OpenBLAS is faster. */
enum { LEAST_COLUMNS = 5 };

/* Whether the rows of all of `a`'s matrices are those of one. */
static bool stacks_rows(const gemm_step *plan) {
    return plan->one_filter && !plan->problem.a.transposed;
}

bool gemm_suits_convolution(const step *self) {
    const gemm_step *plan = self->state;
    const shape *product = &self->outputs[0].shape;
    if (self->requested != ALGORITHM_AUTO || self->flops == 0 || plan->problem.alpha == 0)
        return false;
    const int64_t columns = product->dim[product->rank - 1],
                  all_rows = shape_count(product) / columns;
    const int64_t rows = stacks_rows(plan) ? all_rows : product->dim[product->rank - 2];
    const double products = (double)rows * (double)columns * (double)plan->problem.depth;
    return columns >= LEAST_COLUMNS && (rows == all_rows || products >= LEAST_PRODUCTS_EACH);
}

/* A slab is whole matrices, or a part of one. */
static int64_t rows_in_part(const step *self, const slab *of) {
    const range *last = &of->box.axis[of->box.rank - 1];
    return stacks_rows(self->state) ? of->count / range_size(*last) : range_size(last[-1]);
}

static int64_t part_count(const step *self, const slab *of) {
    return of->count / range_size(of->box.axis[of->box.rank - 1]) / rows_in_part(self, of);
}

static int64_t matrix_offset(const step *self, int input, const int64_t *at, int rank) {
    const tensor_view matrices = view_broadcast(NULL, &self->inputs[input].shape, rank);
    return strided_offset(at, matrices.strides.of, rank - 2);
}

static conv_part part_at(const step *self, const slab *of, int64_t index) {
    const matmul_problem *problem = &((const gemm_step *)self->state)->problem;
    const int rank = of->box.rank;
    const int64_t rows = rows_in_part(self, of), columns = range_size(of->box.axis[rank - 1]);
    const int64_t width = self->outputs[0].shape.dim[rank - 1];
    const matmul_factor *a = &problem->a, *b = &problem->b;
    conv_part part = {{PASS_FORWARD, self->compute, 1, 1, problem->depth, columns,
                       .axis = {UNIT_AXIS, UNIT_AXIS, UNIT_AXIS},
                       .input = image_strides_dense(
                           problem->depth, (int64_t[]){1, 1, a->transposed ? a->row_stride : rows},
                           !a->transposed),
                       .output = image_strides_dense(width, (int64_t[]){1, 1, rows}, true),
                       .weight = {b->transposed ? b->row_stride : 1,
                                  b->transposed ? 1 : b->row_stride,
                                  {1, 1, 1}}},
                      .output = of->offset + index * rows * columns};
    part.problem.hints = stacks_rows(self->state) ? self->hints : 0;
    part.problem.axis[AXIS_W].in = part.problem.axis[AXIS_W].out = rows;
    int64_t at[MAX_RANK];
    box_locate(&of->box, index * rows * columns, at);
    part.input =
        matrix_offset(self, INPUT_A, at, rank) + at[rank - 2] * part.problem.input.axis[AXIS_W];
    part.weight =
        matrix_offset(self, INPUT_B, at, rank) + at[rank - 1] * part.problem.weight.out_channel;
    part.bias = at[rank - 1];
    return part;
}

bool gemm_plan_convolution(step *self, error *err) {
    gemm_step *plan = self->state;
    const slab_cut *slabs = &self->outputs[0].slabs;
    plan->parts.algorithm = ALGORITHM_DIRECT;
    /* Every slab has the size of the first or of the last. */
    const int64_t ends[] = {0, slabs->count - 1};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        const slab end = slab_at(slabs, ends[i]);
        const conv_part part = part_at(self, &end, 0);
        if (!conv_plans_add(&plan->parts, self->memory, &part, 1, err))
            return false;
    }
    conv_plans_report(&plan->parts, self->flops, self);
    self->scratch = plan->parts.scratch;
    if (plan->one_filter)
        self->packing = conv_plans_packing(&plan->parts, INPUT_B);
    return true;
}

/* What the epilogue can't do. */
static void scale_and_add(const step *self, const matmul_problem *problem, const slab_task *task) {
    enum { ALPHA = 1, C };
    union {
        float narrow;
        double wide;
    } alpha;
    scalar_store(&alpha, self->compute, 0, problem->alpha);
    const int links = problem->beta != 0 ? 2 : 1;
    const elementwise_chain chain = {links,
                                     links,
                                     {{{FUNCTION_mul, {0}}, {CHAIN_TARGET, ALPHA}},
                                      {{FUNCTION_add, {problem->beta}}, {CHAIN_TARGET, C}}}};
    elementwise_problem sum = {
        .dtype = self->compute,
        .shape = box_shape(&task->slab.box),
        .chain = &chain,
        .tensors = {{task->target, self->outputs[0].strides}, [ALPHA] = {.values = &alpha}}};
    if (problem->beta != 0)
        sum.tensors[C] = view_of_box(problem->c, self->compute, &task->slab.box);
    elementwise_run(task->space->team, &sum);
}

void gemm_run_convolution(const step *self, const matmul_problem *problem, const slab_task *task) {
    const gemm_step *plan = self->state;
    elementwise_epilogue chain;
    const conv_operands whole = {problem->a.matrices.values, problem->b.matrices.values,
                                 .epilogue = step_bind_epilogue(self, task->operands, &chain)};
    const int64_t parts = part_count(self, &task->slab);
    for (int64_t index = 0; index < parts && !team_stopped(task->space->team); index++) {
        const conv_part part = part_at(self, &task->slab, index);
        conv_operands operands = conv_part_operands(&part, &whole);
        operands.output = element_at(task->target, self->compute, part.output - task->slab.offset);
        operands.packed = task->operands->packed;
        conv_plans_run(&plan->parts, &part, operands, task->space);
    }
    if (problem->alpha != 1 || problem->beta != 0)
        scale_and_add(self, problem, task);
}
