#include "ops/family/gemm.h"

#include <inttypes.h>

#include "ops/gradient.h"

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

typedef struct {
    shape leading;
    int64_t rows, columns; /* Once transposed. */
} factor_shape;

extern const op_family matmul_family;

/* To matmul, a vector is a row on the left and a column on the right. */
static bool is_vector(const step *self, int input) {
    return self->op->family == &matmul_family && input <= INPUT_B &&
           self->inputs[input].shape.rank == 1;
}

static shape as_matrices(const step *self, int input) {
    const shape *given = &self->inputs[input].shape;
    if (!is_vector(self, input))
        return *given;
    return input == INPUT_A ? (shape){2, {1, given->dim[0]}} : (shape){2, {given->dim[0], 1}};
}

static bool read_factor(const step *self, int input, bool transposed, factor_shape *out,
                        error *err) {
    const shape matrices = as_matrices(self, input), *given = &matrices;
    if (given->rank < 2)
        return FAIL_SHAPE(err, self, input, "%s must be %s or more, but %s has rank %d",
                          self->op->family->inputs[input].name,
                          self->op->family == &matmul_family
                              ? "of rank 1"
                              : "a matrix or a batch of them, of rank 2",
                          shape_text(given).text, given->rank);
    *out = (factor_shape){*given, given->dim[given->rank - 2 + transposed],
                          given->dim[given->rank - 1 - transposed]};
    out->leading.rank -= 2;
    return true;
}

static bool product_shape(const step *self, const factor_shape *a, const factor_shape *b,
                          shape *product, error *err) {
    const shape *given_a = &self->inputs[INPUT_A].shape, *given_b = &self->inputs[INPUT_B].shape;
    const char *name_a = self->op->family->inputs[INPUT_A].name;
    const char *name_b = self->op->family->inputs[INPUT_B].name;
    if (a->columns != b->rows) {
        (void)FAIL_SHAPE(err, self, INPUT_B,
                         "%s %s, as multiplied, has %" PRId64
                         " columns, so %s needs as many rows, but %s %s has %" PRId64,
                         name_a, shape_text(given_a).text, a->columns, name_b, name_b,
                         shape_text(given_b).text, b->rows);
        if (self->op->family != &matmul_family && (a->columns == b->columns || a->rows == b->rows))
            error_append(err, "; it would fit with %s changed",
                         a->columns == b->columns ? "trans_b" : "trans_a");
        return false;
    }
    if (!shape_broadcast(&a->leading, &b->leading, product))
        return FAIL_SHAPE(err, self, INPUT_B, "the leading axes of %s %s and %s %s don't broadcast",
                          name_a, shape_text(given_a).text, name_b, shape_text(given_b).text);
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

/* The epilogue adds `c` if it can, and takes more work only if it leaves none undone. */
static void choose_epilogue(step *self) {
    gemm_step *plan = self->state;
    const shape *product = &plan->product, *c = &self->inputs[INPUT_C].shape;
    const bool adds_plainly =
        plan->convolves && plan->problem.alpha == 1 && plan->problem.beta == 1;
    const bool per_column = c->rank > 0 && c->dim[c->rank - 1] == shape_count(c) &&
                            shape_count(c) == product->dim[product->rank - 1];
    if (adds_plainly && (per_column || shape_count(c) == shape_count(product))) {
        *(per_column ? &self->epilogue->bias : &self->epilogue->addend) = INPUT_C;
        plan->problem.beta = 0;
    }
    self->traits.has_epilogue =
        plan->convolves && plan->problem.alpha == 1 && plan->problem.beta == 0;
    self->channel_axis = -1;
    if (self->traits.has_epilogue && self->inputs[INPUT_B].shape.rank == 2) {
        self->epilogue->weight = INPUT_B;
        self->epilogue->weight_axis = !plan->problem.b.transposed;
    }
}

static bool infer_gemm(step *self, error *err) {
    gemm_step *plan = self->state;
    matmul_problem *problem = &plan->problem;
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
    shape result = product;
    result.rank -= is_vector(self, INPUT_A) + is_vector(self, INPUT_B);
    if (is_vector(self, INPUT_A))
        result.dim[product.rank - 2] = b.columns;
    if (!step_set_output(self, 0, &result, err))
        return false;
    step_cut_output(self, 0, &product, false);
    plan->product = product;
    plan->one_filter = shape_count(&b.leading) == 1;
    plan->convolves = result.rank == product.rank && gemm_suits_convolution(self);
    choose_epilogue(self);
    return true;
}

static matmul_problem gemm_problem(const step *self, const step_operands *operands) {
    const gemm_step *plan = self->state;
    matmul_problem problem = plan->problem;
    tensor_view *const views[] = {&problem.a.matrices, &problem.b.matrices, &problem.c};
    for (int input = INPUT_A; input <= INPUT_C; input++) {
        const shape matrices = as_matrices(self, input);
        *views[input] = view_broadcast(operands->inputs[input], &matrices, plan->product.rank);
    }
    return problem;
}

static bool plan_gemm(step *self, error *err) {
    const gemm_step *plan = self->state;
    if (plan->convolves)
        return gemm_plan_convolution(self, err);
    if (!plan->problem.reference) {
        self->algorithm = conv_algorithm_names[ALGORITHM_GEMM];
        self->kernel = "openblas";
    }
    return true;
}

static void pack_gemm(const step *self, const void *b, void *packed, const workspace *space) {
    conv_plans_pack(&((const gemm_step *)self->state)->parts, b, packed, space);
}

static void run_gemm(const step *self, const slab_task *task) {
    const matmul_problem problem = gemm_problem(self, task->operands);
    if (((const gemm_step *)self->state)->convolves)
        gemm_run_convolution(self, &problem, task);
    else
        matmul(task->space->team, &problem, &task->slab.box, task->target);
}

static void gemm_commands(const step *self, const step_operands *operands, device_work *work) {
    const matmul_problem problem = gemm_problem(self, operands);
    work_matmul(work, &problem, &((const gemm_step *)self->state)->product, operands->outputs[0]);
}

typedef struct {
    graph_value *value;
    bool transposed;
} factor;

static factor transpose(factor of) {
    return (factor){of.value, !of.transposed};
}

/* Gives an input the gradient `left @ right`, or its transpose if that is how it was given. */
static void give_product(backprop *self, int slot, bool transposed, factor left, factor right) {
    const factor a = transposed ? transpose(right) : left, b = transposed ? transpose(left) : right;
    if (!grad_wanted(self, slot))
        return;
    const grad_call product = {
        "gemm",
        {a.value, b.value},
        {{"trans_a", .number = a.transposed}, {"trans_b", .number = b.transposed}},
        .inherits = true};
    const shape matrices = as_matrices(self->step, slot);
    grad_give(self, slot, grad_sum_to(self, grad_apply(self, &product), &matrices));
}

/* All the matrices as one, so that a product sums over them. */
static factor stack_rows(backprop *self, factor of) {
    shape stacked = *grad_shape(of.value);
    const int64_t columns = stacked.dim[--stacked.rank];
    return (factor){grad_reshape(self, of.value, &(shape){2, {shape_count(&stacked), columns}}),
                    of.transposed};
}

static void gemm_gradient(backprop *self) {
    const gemm_step *plan = self->step->state;
    const shape shape_a = as_matrices(self->step, INPUT_A),
                shape_b = as_matrices(self->step, INPUT_B);
    const factor a = {grad_reshape(self, self->inputs[INPUT_A], &shape_a),
                      plan->problem.a.transposed};
    const factor b = {grad_reshape(self, self->inputs[INPUT_B], &shape_b),
                      plan->problem.b.transposed};
    const factor g = {grad_reshape(self, self->grad, &plan->product), false};
    const double beta = param_number(&self->step->params, &beta_param);
    if (self->step->epilogue->bias >= op_input_count(self->step->op))
        grad_give(self, self->step->epilogue->bias, g.value);
    if (self->step->op->family != &matmul_family && beta != 0 && grad_wanted(self, INPUT_C))
        grad_give(self, INPUT_C,
                  beta == 1 ? g.value : GRAD_OP(self, "mul", g.value, grad_number(self, beta)));
    const bool stacks = plan->one_filter && !a.transposed;
    give_product(self, INPUT_B, b.transposed, transpose(stacks ? stack_rows(self, a) : a),
                 stacks ? stack_rows(self, g) : g);
    give_product(self, INPUT_A, a.transposed, g, transpose(b));
}

#define MULTIPLIES                                                               \
    .state_size = sizeof(gemm_step), .algorithms = 1U << ALGORITHM_GEMM,         \
    .traits.has_epilogue = true, .infer = infer_gemm, .gradient = gemm_gradient, \
    .plan = plan_gemm, .pack = pack_gemm, .run_slab = run_gemm, .device_commands = gemm_commands

const op_family gemm_family = {
    .summary = "The matrix product `alpha * a @ b + beta * c`.",
    .inputs = {{"a", "[..., rows, depth]. Leading axes broadcast with `b`'s.", .example = "2 3"},
               {"b", "[..., depth, columns].", .example = "3 2"},
               {"c", "Broadcast to the product's shape.", .optional = true, .example = "2"}},
    .params = {&trans_a_param, &trans_b_param, &alpha_param, &beta_param},
    .outputs = {{.name = "output", .about = "[..., rows, columns]."}},
    .example_params = "{\"alpha\": 2}",
    MULTIPLIES};

const op_family matmul_family = {
    .summary =
        "The matrix product, in which a vector is a row on the left and a column on the right.",
    .inputs = {{"input", "[..., rows, depth], or a vector. Leading axes broadcast.",
                .example = "2 3"},
               {"other", "[..., depth, columns], or a vector.", .example = "3 2"}},
    .outputs = {{.name = "output", .about = "[..., rows, columns], less a vector's axis."}},
    MULTIPLIES};
