#include <inttypes.h>

#include "kernels/tensor/matmul.h"
#include "ops/op.h"

static const param_def trans_a_param = {.name = "trans_a",
                                        .type = PARAM_BOOLEAN,
                                        .about = "Swaps the last two axes of `a`.",
                                        .default_json = "false"};

static const param_def trans_b_param = {.name = "trans_b",
                                        .type = PARAM_BOOLEAN,
                                        .about = "Swaps the last two axes of `b`.",
                                        .default_json = "false"};

static const param_def alpha_param = {.name = "alpha",
                                      .type = PARAM_NUMBER,
                                      .about = "Scales the product.",
                                      .default_json = "1",
                                      .fallback = 1};

static const param_def beta_param = {.name = "beta",
                                     .type = PARAM_NUMBER,
                                     .about = "Scales `c`. With 0, `c` is not read.",
                                     .default_json = "1",
                                     .fallback = 1};

enum { INPUT_A, INPUT_B, INPUT_C };

typedef struct {
    shape leading;
    int64_t rows, columns; /* Once transposed. */
} factor_shape;

static bool read_factor(const step *self, int input, bool transposed, factor_shape *out,
                        error *err) {
    const shape *given = &self->inputs[input].shape;
    if (given->rank < 2)
        return FAIL_SHAPE(err, self, input,
                          "%s must be a matrix or a batch of them, of rank 2 or more, but %s has "
                          "rank %d",
                          self->op->family->inputs[input].name, shape_text(given).text,
                          given->rank);
    *out = (factor_shape){*given, given->dim[given->rank - 2 + transposed],
                          given->dim[given->rank - 1 - transposed]};
    out->leading.rank -= 2;
    return true;
}

static bool product_shape(const step *self, const factor_shape *a, const factor_shape *b,
                          shape *product, error *err) {
    const shape *given_a = &self->inputs[INPUT_A].shape, *given_b = &self->inputs[INPUT_B].shape;
    if (a->columns != b->rows) {
        (void)FAIL_SHAPE(err, self, INPUT_B,
                         "a %s, as multiplied, has %" PRId64
                         " columns, so b needs as many rows, but "
                         "b %s has %" PRId64,
                         shape_text(given_a).text, a->columns, shape_text(given_b).text, b->rows);
        if (a->columns == b->columns || a->rows == b->rows)
            error_append(err, "; it would fit with %s changed",
                         a->columns == b->columns ? "trans_b" : "trans_a");
        return false;
    }
    if (!shape_broadcast(&a->leading, &b->leading, product))
        return FAIL_SHAPE(err, self, INPUT_B, "the leading axes of a %s and b %s don't broadcast",
                          shape_text(given_a).text, shape_text(given_b).text);
    product->dim[product->rank++] = a->rows;
    product->dim[product->rank++] = b->columns;

    const step_input *c = &self->inputs[INPUT_C];
    shape sum;
    if (c->given && !(shape_broadcast(product, &c->shape, &sum) && shape_equal(product, &sum)))
        return FAIL_SHAPE(err, self, INPUT_C,
                          "c must broadcast to the product's shape, %s, but has %s",
                          shape_text(product).text, shape_text(&c->shape).text);
    return true;
}

static bool plan_gemm(step *self, error *err) {
    matmul_problem *problem = self->state;
    const param_set *params = &self->params;
    *problem = (matmul_problem){
        .dtype = self->compute,
        .reference = self->requested == ALGORITHM_REFERENCE,
        .alpha = param_number(params, &alpha_param),
        .beta = self->inputs[INPUT_C].given ? param_number(params, &beta_param) : 0,
        .a.transposed = param_flag(params, &trans_a_param),
        .b.transposed = param_flag(params, &trans_b_param)};
    factor_shape a, b;
    shape product;
    if (!read_factor(self, INPUT_A, problem->a.transposed, &a, err) ||
        !read_factor(self, INPUT_B, problem->b.transposed, &b, err) ||
        !product_shape(self, &a, &b, &product, err))
        return false;
    problem->depth = a.columns;
    problem->a.row_stride = problem->a.transposed ? a.rows : a.columns;
    problem->b.row_stride = problem->b.transposed ? b.rows : b.columns;
    self->flops = 2 * (double)shape_count(&product) * (double)problem->depth;
    if (!problem->reference)
        self->algorithm = "gemm";
    return step_set_output(self, 0, &product, err);
}

static void compute_gemm(const step *self, const slab_task *task) {
    matmul_problem problem = *(const matmul_problem *)self->state;
    broadcast *const views[] = {&problem.a.matrices, &problem.b.matrices, &problem.c};
    for (size_t input = 0; input < COUNT_OF(views); input++)
        *views[input] = broadcast_of(task->operands->inputs[input], &self->inputs[input].shape,
                                     task->slab.box.rank);
    matmul(task->space->team, &problem, &task->slab.box, task->target);
}

const op_family gemm_family = {
    .summary = "The matrix product `alpha * a @ b + beta * c`.",
    .inputs = {{"a", "[..., rows, depth]. Leading axes broadcast with `b`'s.", .example = "2 3"},
               {"b", "[..., depth, columns].", .example = "3 2"},
               {"c", "Broadcast to the product's shape.", .optional = true, .example = "2"}},
    .params = {&trans_a_param, &trans_b_param, &alpha_param, &beta_param},
    .outputs = {{.name = "output", .about = "[..., rows, columns]."}},
    .example_params = "{\"alpha\": 2}",
    .state_size = sizeof(matmul_problem),
    .plan = plan_gemm,
    .compute = compute_gemm};
