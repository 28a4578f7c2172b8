/* The losses. Each writes a term for every element of its input, and then sums them. */
#include <inttypes.h>
#include <math.h>

#include "kernels/reduce/class_weights.h"
#include "kernels/reduce/reduce.h"
#include "kernels/reduce/softmax.h"
#include "ops/family/reduction.h"
#include "tensor/convert.h"
#include "tensor/exact.h"

enum { INPUT, TARGET, WEIGHT, POS_WEIGHT, GRAD_OUTPUT = POS_WEIGHT };
enum { LOSS_MEAN, LOSS_SUM, LOSS_EACH };

static const param_def reduction_param = {
    .name = "reduction",
    .type = PARAM_WORD,
    .about = "How the items' losses are combined.",
    .default_json = "\"mean\"",
    .words =
        (const param_word[]){{"mean", LOSS_MEAN}, {"sum", LOSS_SUM}, {"none", LOSS_EACH}, {0}}};

static const param_def ignore_index_param = {
    .name = "ignore_index",
    .type = PARAM_INTEGER,
    .about = "An item with this target has no loss, and doesn't count in the mean.",
    .default_json = "-100",
    .fallback = -100,
    .least = -MAX_POSITION};

static const param_def smoothing_param = {
    .name = "label_smoothing",
    .type = PARAM_NUMBER,
    .about = "The share of each target, from 0 to 1, that is spread over all classes.",
    .default_json = "0"};

typedef struct {
    reduction_problem sum; /* Of the terms. */
    class_targets classes; /* Without its tensors. */
} loss_step;

static int reduction_of(const step *self) {
    return param_choice(&self->params, &reduction_param);
}

/* `item_axes` has a bit for each axis that one item's terms lie along. */
static bool set_result(step *self, unsigned item_axes, error *err) {
    const shape *input = &self->inputs[INPUT].shape;
    const shape items = shape_reduced(input, item_axes, true);
    const unsigned axes = reduction_of(self) == LOSS_EACH ? item_axes : ~0U;
    const shape kept = shape_reduced(input, axes, true), result = shape_reduced(input, axes, false);
    ((loss_step *)self->state)->sum =
        (reduction_problem){REDUCTION_SUM,
                            self->compute,
                            self->compute,
                            self->requested == ALGORITHM_REFERENCE,
                            reduction_of(self) == LOSS_MEAN ? (double)shape_count(&items) : 1,
                            .shape = *input,
                            .axes = axes,
                            .input = strides_dense(input, ROW_MAJOR),
                            .output = strides_dense(&kept, ROW_MAJOR)};
    self->flops = (double)shape_count(input);
    return step_set_output(self, 0, &result, err);
}

static size_t term_bytes(const step *self) {
    return size_round_up(shape_bytes(&self->inputs[INPUT].shape, self->compute), CACHE_LINE);
}

static void plan_scratch(step *self, size_t tensors) {
    self->scratch = reduction_scratch(&((const loss_step *)self->state)->sum);
    self->scratch.shared = size_add(self->scratch.shared, size_mul(tensors, term_bytes(self)));
}

/* The terms are the first tensor in the scratch. */
static elementwise_problem terms_of(const step *self, const elementwise_chain *chain,
                                    const workspace *space) {
    const reduction_problem *sum = &((const loss_step *)self->state)->sum;
    return (elementwise_problem){sum->dtype, sum->reference, sum->shape, chain,
                                 .tensors = {{space->shared, sum->input}}};
}

/* Unlike PyTorch, it refuses a target that would enlarge the input, such as [N] beside [N, 1]. */
static bool infer_pointwise(step *self, error *err) {
    const shape *input = &self->inputs[INPUT].shape;
    for (int slot = TARGET; slot < self->input_count; slot++) {
        shape both;
        const shape *other = &self->inputs[slot].shape;
        if (step_has_input(self, slot) &&
            !(shape_broadcast(input, other, &both) && shape_equal(input, &both)))
            return FAIL_SHAPE(err, self, slot,
                              "%s must have the shape of input, %s, or broadcast to it, but has %s",
                              op_input_name(self->op, slot).text, shape_text(input).text,
                              shape_text(other).text);
    }
    return set_result(self, 0, err);
}

static bool plan_pointwise(step *self, error *err) {
    (void)err;
    plan_scratch(self, 1);
    return true;
}

static bool run_pointwise(const step *self, const step_operands *operands, const workspace *space,
                          error *err) {
    (void)err;
    const reduction_problem *sum = &((const loss_step *)self->state)->sum;
    const elementwise_function function =
        self->input_count > WEIGHT ? FUNCTION_logistic_loss : FUNCTION_squared_error;
    const elementwise_chain chain = {1 + step_has_input(self, WEIGHT),
                                     self->input_count,
                                     {{{function, {0}}, {1 + INPUT, 1 + TARGET, self->input_count}},
                                      {{FUNCTION_mul, {0}}, {CHAIN_TARGET, 1 + WEIGHT}}}};
    elementwise_problem terms = terms_of(self, &chain, space);
    double one;
    convert_values(&one, self->compute, &(double){1}, DTYPE_F64, 1);
    for (int slot = 0; slot < self->input_count; slot++)
        terms.tensors[1 + slot] = step_has_input(self, slot)
                                      ? step_input_view(self, operands, slot, sum->shape.rank)
                                      : (tensor_view){.values = &one};
    elementwise_run(space->team, &terms);
    const workspace rest = workspace_after(space, term_bytes(self));
    reduction_run(sum, space->shared, operands->outputs[0], &rest);
    return true;
}

/* The gradient of each term, times a factor. */
static graph_value *term_gradient(backprop *self, double factor) {
    const reduction_problem *sum = &((const loss_step *)self->step->state)->sum;
    const shape kept = shape_reduced(&sum->shape, sum->axes, true);
    return grad_scaled(self, grad_reshape(self, self->grad, &kept), factor / sum->divisor);
}

static void mse_gradient(backprop *self) {
    graph_value *difference = GRAD_OP(self, "sub", self->inputs[INPUT], self->inputs[TARGET]);
    graph_value *gradient = GRAD_OP(self, "mul", difference, term_gradient(self, 2));
    grad_give(self, INPUT, gradient);
    grad_give(self, TARGET, GRAD_OP(self, "neg", gradient));
}

/* For a factor that may be absent. */
static graph_value *times(backprop *self, graph_value *value, graph_value *factor) {
    return factor ? GRAD_OP(self, "mul", value, factor) : value;
}

static graph_value *log1p_exp_of(backprop *self, graph_value *value) {
    return grad_apply(
        self, &(grad_call){"softplus", {value}, .params = {{"threshold", .number = INFINITY}}});
}

/* A term is (1 - target) * softplus(x) + pos_weight * target * softplus(-x). */
static void logistic_gradient(backprop *self) {
    graph_value *x = self->inputs[INPUT], *minus_x = GRAD_OP(self, "neg", x);
    graph_value *target = self->inputs[TARGET], *pos_weight = self->inputs[POS_WEIGHT];
    graph_value *scale = times(self, term_gradient(self, 1), self->inputs[WEIGHT]);
    graph_value *up = times(self, GRAD_OP(self, "sigmoid", x),
                            GRAD_OP(self, "sub", grad_number(self, 1), target));
    graph_value *down =
        times(self, GRAD_OP(self, "sigmoid", minus_x), times(self, target, pos_weight));
    grad_give(self, INPUT, times(self, GRAD_OP(self, "sub", up, down), scale));
    graph_value *if_positive = times(self, log1p_exp_of(self, minus_x), pos_weight);
    grad_give(self, TARGET,
              times(self, GRAD_OP(self, "sub", if_positive, log1p_exp_of(self, x)), scale));
}

static int class_axis(const step *self) {
    return self->inputs[INPUT].shape.rank > 1;
}

static bool check_target(const step *self, const class_targets *classes, error *err) {
    const step_input *input = &self->inputs[INPUT], *target = &self->inputs[TARGET];
    const shape items = shape_reduced(&input->shape, 1U << class_axis(self), false);
    if (!classes->are_probabilities && !shape_equal(&target->shape, &items))
        return FAIL_SHAPE(err, self, TARGET,
                          "for input %s, target must be class numbers of shape %s, or "
                          "probabilities of the input's shape, but has %s",
                          shape_text(&input->shape).text, shape_text(&items).text,
                          shape_text(&target->shape).text);
    if (!classes->are_probabilities && dtype_is_float(target->dtype) &&
        (classes->lines.length - 1) >> float_precision(target->dtype) > 0)
        return FAIL(err, ERR_INVALID_INPUT, "inputs.target",
                    "target is in %s, which would round the numbers of %" PRId64
                    " classes: send it as int64",
                    dtype_name(target->dtype), classes->lines.length);
    return true;
}

static bool read_classes(step *self, error *err) {
    const shape *input = &self->inputs[INPUT].shape;
    const int axis = class_axis(self);
    if (input->rank == 0 || input->dim[axis] == 0)
        return FAIL_SHAPE(err, self, INPUT,
                          "input must be [classes] or [batch, classes, ...], with at least one "
                          "class, but is %s",
                          shape_text(input).text);
    const shape inner = shape_reduced(input, (2U << axis) - 1, false);
    class_targets *classes = &((loss_step *)self->state)->classes;
    *classes = (class_targets){self->compute,
                               dtype_held(self->inputs[TARGET].dtype),
                               {axis ? input->dim[0] : 1, input->dim[axis], shape_count(&inner)},
                               shape_equal(input, &self->inputs[TARGET].shape),
                               param_integer(&self->params, &ignore_index_param),
                               .smoothing = param_number(&self->params, &smoothing_param)};
    if (!(classes->smoothing >= 0 && classes->smoothing <= 1))
        return FAIL_PARAM(err, &smoothing_param, "label_smoothing must be from 0 to 1, but is %g",
                          classes->smoothing);
    if (classes->are_probabilities && classes->ignore_index >= 0)
        return FAIL_PARAM(err, &ignore_index_param,
                          "ignore_index is for class numbers, but target holds probabilities");
    return check_target(self, classes, err) &&
           check_input_shape(self, WEIGHT, &(shape){1, {input->dim[axis]}},
                             "a value for each class", err);
}

static bool infer_cross_entropy(step *self, error *err) {
    return read_classes(self, err) && set_result(self, 1U << class_axis(self), err);
}

static bool plan_cross_entropy(step *self, error *err) {
    (void)err;
    plan_scratch(self, 2);
    return true;
}

/* Checks the targets, and gives what the sum of the losses is divided by. */
static bool bind_classes(const step *self, const step_operands *operands, team *crew,
                         class_targets *classes, double *divisor, error *err) {
    *classes = ((const loss_step *)self->state)->classes;
    classes->target = operands->inputs[TARGET];
    classes->weight = operands->inputs[WEIGHT];
    const int64_t stray = class_targets_weigh(crew, classes, divisor);
    if (reduction_of(self) != LOSS_MEAN)
        *divisor = 1;
    if (stray < 0)
        return true;
    const shape place = shape_index(&self->inputs[TARGET].shape, (size_t)stray);
    return FAIL(err, ERR_INVALID_INPUT, "inputs.target",
                "target%s is %.17g, but a class is a whole number from 0 to %" PRId64
                ", and ignore_index is %" PRId64,
                place.rank ? shape_text(&place).text : "",
                value_at(classes->target, classes->target_dtype, (size_t)stray),
                classes->lines.length - 1, classes->ignore_index);
}

static bool run_cross_entropy(const step *self, const step_operands *operands,
                              const workspace *space, error *err) {
    static const elementwise_chain chain = {1, 2, {{{FUNCTION_surprisal, {0}}, {1, 2}}}};
    reduction_problem sum = ((const loss_step *)self->state)->sum;
    class_targets classes;
    if (!bind_classes(self, operands, space->team, &classes, &sum.divisor, err))
        return false;
    char *logarithms = space->shared, *weights = logarithms + term_bytes(self);
    if (shape_count(&sum.shape) > 0) {
        softmax_run(space->team, &(softmax_problem){sum.dtype, true, sum.reference, classes.lines,
                                                    operands->inputs[INPUT], logarithms});
        class_weights_fill(space->team, &classes, &(item_scales){.factor = 1}, weights);
    }
    elementwise_problem terms = terms_of(self, &chain, space);
    terms.tensors[1] = terms.tensors[0];
    terms.tensors[2] = (tensor_view){weights, sum.input};
    elementwise_run(space->team, &terms);
    const workspace rest = workspace_after(space, 2 * term_bytes(self));
    reduction_run(&sum, space->shared, operands->outputs[0], &rest);
    return true;
}

static bool infer_pulls(step *self, error *err) {
    return read_classes(self, err) && step_set_output(self, 0, &self->inputs[INPUT].shape, err);
}

static bool run_pulls(const step *self, const step_operands *operands, const workspace *space,
                      error *err) {
    class_targets classes;
    double divisor;
    if (!bind_classes(self, operands, space->team, &classes, &divisor, err))
        return false;
    const item_scales scales = {1 / divisor, operands->inputs[GRAD_OUTPUT],
                                reduction_of(self) == LOSS_EACH};
    class_weights_fill(space->team, &classes, &scales, operands->outputs[0]);
    return true;
}

/* Minus the gradient of the log-probabilities. */
static const op_family pulls_family = {
    .inputs = {{.name = "input"},
               {"target", .converts = true},
               {"weight", .optional = true},
               {.name = "grad_output"}},
    .params = {&ignore_index_param, &reduction_param, &smoothing_param},
    .outputs = {{.name = "output"}},
    .state_size = sizeof(loss_step),
    .infer = infer_pulls,
    .run = run_pulls};

static graph_value *along_classes(backprop *self, const char *op) {
    return grad_apply(self, &(grad_call){op,
                                         {self->inputs[INPUT]},
                                         .params = {{"dim", .number = class_axis(self->step)}}});
}

static void target_gradient(backprop *self) {
    const class_targets *classes = &((const loss_step *)self->step->state)->classes;
    if (!classes->are_probabilities) {
        error_set(self->err, ERR_INVALID_INPUT, "inputs.target",
                  "target holds class numbers, which have no gradient");
        grad_refuse(self);
        return;
    }
    const shape by_class =
        shape_reduced(&self->step->inputs[INPUT].shape, ~(1U << class_axis(self->step)), true);
    graph_value *scale = times(self, term_gradient(self, classes->smoothing - 1),
                               grad_reshape(self, self->inputs[WEIGHT], &by_class));
    grad_give(self, TARGET, times(self, along_classes(self, "log_softmax"), scale));
}

static void cross_entropy_gradient(backprop *self) {
    static const op_def pulls_op = {"cross_entropy_backward", &pulls_family, 0};
    graph_value *const *given = self->inputs;
    graph_value *pulls = grad_apply(
        self, &(grad_call){.unlisted = &pulls_op,
                           .inputs = {given[INPUT], given[TARGET], given[WEIGHT], self->grad},
                           .inherits = true});
    const shape items = shape_reduced(grad_shape(pulls), 1U << class_axis(self->step), true);
    graph_value *pushes =
        times(self, along_classes(self, "softmax"), grad_sum_to(self, pulls, &items));
    grad_give(self, INPUT, GRAD_OP(self, "sub", pushes, pulls));
    if (grad_wanted(self, TARGET))
        target_gradient(self);
}

#define LOSS(about_each)                                                               \
    .outputs = {{.name = "output",                                                     \
                 .about = "A scalar, or with the reduction `none`, " about_each "."}}, \
    .state_size = sizeof(loss_step)

#define POINTWISE_LOSS                                                                    \
    LOSS("of the input's shape"), .params = {&reduction_param}, .infer = infer_pointwise, \
                                  .plan = plan_pointwise, .run = run_pointwise

const op_family mse_loss_family = {
    .summary = "The squared difference between `input` and `target`.",
    .inputs = {{"input", "Any tensor.", .example = "2 3"},
               {"target", "Broadcast to the input's shape.", .example = "2 3"}},
    POINTWISE_LOSS,
    .gradient = mse_gradient};

const op_family binary_cross_entropy_with_logits_family = {
    .summary = "The cross-entropy between `sigmoid(input)` and `target`, for each element.",
    .inputs = {{"input", "Logits, of any shape.", .example = "2 3"},
               {"target", "Probabilities. This and the weights broadcast to the input's shape.",
                .example = "1"},
               {"weight", "Scales each loss.", .optional = true, .no_gradient = true},
               {"pos_weight", "Scales the loss of the positive class.", .optional = true,
                .no_gradient = true}},
    POINTWISE_LOSS,
    .gradient = logistic_gradient};

const op_family cross_entropy_family = {
    .summary = "The cross-entropy between `softmax(input)` and `target`, for each item.",
    .inputs = {{"input", "Logits: [classes], or [batch, classes, ...].", .example = "2 3"},
               {"target",
                "Each item's class, in the input's shape without the classes; or probabilities, "
                "in the input's shape.",
                .converts = true, .may_be_index = true, .example = "+2 3"},
               {"weight", "[classes]. Scales each class's loss, and its count in the mean.",
                .optional = true, .no_gradient = true}},
    .params = {&ignore_index_param, &reduction_param, &smoothing_param},
    LOSS("a loss for each item"),
    .infer = infer_cross_entropy,
    .plan = plan_cross_entropy,
    .run = run_cross_entropy,
    .gradient = cross_entropy_gradient};
