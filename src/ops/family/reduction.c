/* Sums, means, extremes and norms over any axes. */
#include <inttypes.h>
#include <math.h>

#include "kernels/reduce/reduce.h"
#include "ops/family/reduction.h"

static const param_def dims_param = {
    .name = "dim",
    .type = PARAM_AXES,
    .about = "The axes to reduce, from the end if negative. By default, all of them.",
    .least = -MAX_POSITION,
    .may_be_empty = true};

const param_def keepdim_param = {.name = "keepdim",
                                 .type = PARAM_BOOLEAN,
                                 .about = "Keeps each reduced axis, with size 1.",
                                 .default_json = "false"};

static const param_def order_param = {.name = "p",
                                      .type = PARAM_NUMBER,
                                      .about = "The order: any positive number, or `Infinity`.",
                                      .default_json = "2",
                                      .fallback = 2};

/* As in PyTorch, a scalar may be reduced over axis 0. */
static bool read_axes(const step *self, unsigned *axes, error *err) {
    const param_value *given = param_find(&self->params, &dims_param);
    const int rank = (int)max_i64(self->inputs[0].shape.rank, 1);
    const int count = !given ? 0 : given->count == PARAM_SCALAR ? 1 : given->count;
    *axes = count == 0 ? (1U << rank) - 1 : 0;
    for (int i = 0; i < count; i++) {
        int axis;
        if (!axis_from_number(&dims_param, given->items[i], rank, &axis, err))
            return false;
        if (*axes >> axis & 1)
            return FAIL_PARAM(err, &dims_param, "dim names axis %d twice", axis);
        *axes |= 1U << axis;
    }
    return true;
}

shape shape_reduced(const shape *of, unsigned axes, bool keeps) {
    shape reduced = {0};
    for (int axis = 0; axis < of->rank; axis++)
        if (keeps || !(axes >> axis & 1))
            reduced.dim[reduced.rank++] = axes >> axis & 1 ? 1 : of->dim[axis];
    return reduced;
}

static bool infer_reduction(step *self, reduction_kind kind, error *err) {
    reduction_problem *problem = self->state;
    *problem = (reduction_problem){kind,          self->compute,
                                   self->compute, self->requested == ALGORITHM_REFERENCE,
                                   .divisor = 1,  .shape = self->inputs[0].shape};
    if (!read_axes(self, &problem->axes, err))
        return false;
    const shape result =
        shape_reduced(&problem->shape, problem->axes, param_flag(&self->params, &keepdim_param));
    self->traits.keeps_order = result.rank == problem->shape.rank;
    self->flops = (double)shape_count(&problem->shape);
    return step_set_output(self, 0, &result, err);
}

static bool infer_sum(step *self, error *err) {
    if (!infer_reduction(self, REDUCTION_SUM, err))
        return false;
    if (self->dtype == DTYPE_BOOL) {
        self->outputs[0].dtype = ((reduction_problem *)self->state)->result_dtype = DTYPE_I64;
        step_cut_output(self, 0, &self->outputs[0].shape, false);
    }
    return true;
}

static bool infer_mean(step *self, error *err) {
    reduction_problem *problem = self->state;
    if (self->dtype == DTYPE_BOOL)
        return refuse_integers(self, err);
    if (!infer_reduction(self, REDUCTION_SUM, err))
        return false;
    const shape terms = shape_reduced(&problem->shape, ~problem->axes, false);
    problem->divisor = (double)shape_count(&terms);
    return true;
}

static bool infer_amax(step *self, error *err) {
    return infer_reduction(self, REDUCTION_MAX, err);
}

static bool infer_amin(step *self, error *err) {
    return infer_reduction(self, REDUCTION_MIN, err);
}

static bool infer_norm(step *self, error *err) {
    const double order = param_number(&self->params, &order_param);
    if (!(order > 0))
        return FAIL_PARAM(err, &order_param, "p must be positive, but is %g", order);
    if (!infer_reduction(self, order == 2 ? REDUCTION_SQUARES : REDUCTION_POWERS, err))
        return false;
    ((reduction_problem *)self->state)->order = order;
    return true;
}

static bool plan_reduction(step *self, error *err) {
    (void)err;
    reduction_problem *problem = self->state;
    const step_output *output = &self->outputs[0];
    problem->input = self->inputs[0].strides;
    for (int axis = 0, own = 0; axis < problem->shape.rank; axis++)
        if (output->shape.rank == problem->shape.rank || !(problem->axes >> axis & 1))
            problem->output.of[axis] = output->strides.of[own++];
    self->scratch = reduction_scratch(problem);
    return true;
}

static bool run_reduction(const step *self, const step_operands *operands, const workspace *space,
                          error *err) {
    (void)err;
    reduction_run(self->state, operands->inputs[0], operands->outputs[0], space);
    return true;
}

/* Only sums over adjacent axes. */
static void reduction_commands(const step *self, const step_operands *operands, device_work *work) {
    const reduction_problem *problem = self->state;
    const int first = __builtin_ctz(problem->axes), end = first + __builtin_popcount(problem->axes);
    work->unsupported |= problem->kind != REDUCTION_SUM || problem->axes >> end != 0;
    work_lines(work, self->compute,
               (element_task){ELEMENT_LINE_SUM, .target.values = operands->outputs[0],
                              .source = {{.values = (void *)operands->inputs[0]}},
                              .line = {.divisor = problem->divisor}},
               &problem->shape, first, end);
}

/* A value of the output's shape, with the reduced axes back so that it broadcasts to the input. */
static graph_value *with_axes(backprop *self, graph_value *value) {
    const reduction_problem *problem = self->step->state;
    const shape kept = shape_reduced(&problem->shape, problem->axes, true);
    return grad_reshape(self, value, &kept);
}

graph_value *grad_scaled(backprop *self, graph_value *value, double factor) {
    if (factor == 1)
        return value;
    return grad_apply(self, &(grad_call){"add",
                                         {grad_number(self, 0), value},
                                         .params = {{"alpha", .number = factor}}});
}

static void sum_gradient(backprop *self) {
    const reduction_problem *problem = self->step->state;
    graph_value *share = grad_scaled(self, with_axes(self, self->grad), 1 / problem->divisor);
    grad_give(self, 0,
              grad_apply(self, &(grad_call){"expand",
                                            {share},
                                            .params = {GRAD_SHAPE("size", &problem->shape)}}));
}

/* The values that equal the result share its gradient. */
static graph_value *share_among_extremes(backprop *self, graph_value *values) {
    graph_value *gradient = with_axes(self, self->grad);
    graph_value *chosen = GRAD_OP(self, "eq", values, with_axes(self, self->outputs[0]));
    graph_value *count = grad_sum_to(self, chosen, grad_shape(gradient));
    return GRAD_OP(self, "mul", GRAD_OP(self, "div", gradient, count), chosen);
}

static void extreme_gradient(backprop *self) {
    grad_give(self, 0, share_among_extremes(self, self->inputs[0]));
}

/* Where the input is 0 so is the gradient, though the formula may divide by 0. */
static void norm_gradient(backprop *self) {
    const double order = ((const reduction_problem *)self->step->state)->order;
    graph_value *input = self->inputs[0], *zero = grad_number(self, 0), *gradient;
    graph_value *norm = with_axes(self, self->outputs[0]), *weight = with_axes(self, self->grad);
    if (order == 2) {
        gradient = GRAD_OP(self, "mul", input, GRAD_OP(self, "div", weight, norm));
    } else {
        graph_value *size = GRAD_OP(self, "abs", input);
        graph_value *share = isinf(order)
                                 ? share_among_extremes(self, size)
                                 : GRAD_OP(self, "mul", weight,
                                           GRAD_OP(self, "pow", GRAD_OP(self, "div", size, norm),
                                                   grad_number(self, order - 1)));
        gradient = GRAD_OP(self, "where", GRAD_OP(self, "lt", input, zero),
                           GRAD_OP(self, "neg", share), share);
    }
    grad_give(self, 0, GRAD_OP(self, "where", GRAD_OP(self, "eq", input, zero), zero, gradient));
}

#define REDUCTION(infer_rule, gradient_rule, takes_integers, ...)                \
    .inputs = {{"input", "Any tensor.", .any_dtype = (takes_integers),           \
                .layouts = LAYOUT_ANY_ORDER, .example = "2 3"}},                 \
    .params = {__VA_ARGS__},                                                     \
    .outputs = {{"output", "Without the reduced axes.", .layouts = LAYOUT_ANY}}, \
    .example_params = "{\"dim\": 1}", .state_size = sizeof(reduction_problem),   \
    .infer = (infer_rule), .plan = plan_reduction, .run = run_reduction,         \
    .gradient = (gradient_rule), .device_commands = reduction_commands

const op_family sum_family = {
    .summary = "The sum over some axes.",
    REDUCTION(infer_sum, sum_gradient, true, &dims_param, &keepdim_param)};

const op_family mean_family = {
    .summary = "The mean over some axes.",
    REDUCTION(infer_mean, sum_gradient, true, &dims_param, &keepdim_param)};

const op_family amax_family = {
    .summary = "The largest value over some axes: NaN if any is, and -Infinity if there are none.",
    REDUCTION(infer_amax, extreme_gradient, true, &dims_param, &keepdim_param)};

const op_family amin_family = {
    .summary = "The smallest value over some axes: NaN if any is, and Infinity if there are none.",
    REDUCTION(infer_amin, extreme_gradient, true, &dims_param, &keepdim_param)};

const op_family norm_family = {
    .summary = "The vector norm over some axes: `sum(abs(input) ** p) ** (1 / p)`.",
    REDUCTION(infer_norm, norm_gradient, false, &order_param, &dims_param, &keepdim_param)};
