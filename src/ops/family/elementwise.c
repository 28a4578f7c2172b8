/* The ops of kernels/elementwise/table.def, and a few more that run its functions. */
#include "ops/family/elementwise.h"

#include <math.h>

#include "kernels/elementwise/integers.h"
#include "ops/family/image.h"
#include "ops/family/ports.h"
#include "ops/gradient.h"
#include "tensor/convert.h"

static const param_def approximate_param = {
    .name = "approximate",
    .type = PARAM_WORD,
    .about = "With `tanh`, the cumulative function is the usual approximation by tanh.",
    .default_json = "\"none\"",
    .words = (const param_word[]){{"none", 0}, {"tanh", 1}, {0}}};

static const param_def rounding_mode_param = {
    .name = "rounding_mode",
    .type = PARAM_WORD,
    .about =
        "Rounds the quotient to a whole number, towards 0 or down. By default it is not rounded.",
    .words = (const param_word[]){{"trunc", ROUNDING_TRUNC}, {"floor", ROUNDING_FLOOR}, {0}}};

/* JSON has no number for its default. */
#define BOUND_PARAM(param_name, value, about_text) \
    (&(const param_def){(param_name), PARAM_NUMBER, (about_text), .fallback = (value)})

static double param_of_call(const step *self, int place) {
    const op_family *family = self->op->family;
    const param_def *def = family->params[place];
    if (!def)
        return family->elementwise.constants[place];
    if (def->words)
        return def == &layout_param ? 0 : param_choice(&self->params, def);
    double number = param_number(&self->params, def), rounded;
    if (!family->elementwise.clamps || !dtype_is_float(self->dtype))
        return number;
    /* A gradient finds the values that were clamped by comparing them with the bounds. */
    convert_values(&rounded, self->dtype, &number, DTYPE_F64, 1);
    return value_at(&rounded, self->dtype, 0);
}

shape elementwise_input_shape(const step *self, int slot) {
    shape aligned = self->inputs[slot].shape;
    if (slot != 1 || self->channel_axis == 0)
        return aligned;
    if (self->inputs[0].shape.rank == 0)
        return (shape){0};
    while (aligned.rank < -self->channel_axis)
        aligned.dim[aligned.rank++] = 1;
    return aligned;
}

/* A weight of rank 1 lies along the channels. */
static bool find_channels(step *self, error *err) {
    const shape *input = &self->inputs[0].shape, *weight = &self->inputs[1].shape;
    if (weight->rank != 1 || (weight->dim[0] == 1 && input->rank > 0))
        return true;
    self->channel_axis = input->rank < 2 || step_is_channels_last(self) ? -1 : 1 - input->rank;
    const int64_t channels = input->rank > 0 ? input->dim[input->rank + self->channel_axis] : 1;
    return check_input_shape(self, 1, &(shape){1, {channels}},
                             "a value for each channel of input, or [1]", err);
}

static bool infer_elementwise(step *self, error *err) {
    const op_family *family = self->op->family;
    self->call.function = family->elementwise.function;
    for (int i = 0; i < FUNCTION_PARAMS; i++)
        self->call.params[i] = param_of_call(self, i);
    if (!dtype_is_float(self->dtype) && !integers_take(&self->call))
        return refuse_integers(self, err);
    if (self->call.function == FUNCTION_prelu && !find_channels(self, err))
        return false;
    shape result = self->inputs[0].shape;
    for (int slot = 1; slot < self->input_count; slot++) {
        const shape before = result, other = elementwise_input_shape(self, slot);
        if (!shape_broadcast(&before, &other, &result))
            return FAIL_SHAPE(err, self, slot,
                              "%s %s and %s %s don't broadcast: from the last axis back, their "
                              "sizes must be equal or 1",
                              slot == 1 ? family->inputs[0].name : "the others' shape",
                              shape_text(&before).text, family->inputs[slot].name,
                              shape_text(&other).text);
    }
    self->flops = (double)shape_count(&result);
    return step_set_output(self, 0, &result, err);
}

static bool infer_predicate(step *self, error *err) {
    if (!infer_elementwise(self, err))
        return false;
    self->outputs[0].dtype = DTYPE_BOOL;
    step_cut_output(self, 0, &self->outputs[0].shape, false);
    return true;
}

bool elementwise_is_uniform(const step *self) {
    bool uniform = dtype_is_float(self->outputs[0].dtype);
    for (int slot = 0; slot < self->input_count; slot++)
        uniform &= self->inputs[slot].dtype == self->dtype;
    return uniform;
}

static tensor_view input_view(const step *self, const step_operands *operands, int slot) {
    const shape aligned = elementwise_input_shape(self, slot);
    return (tensor_view){
        (void *)operands->inputs[slot],
        strides_broadcast(&aligned, &self->inputs[slot].strides, self->outputs[0].shape.rank)};
}

static void run_elementwise(const step *self, const slab_task *task) {
    const step_output *output = &self->outputs[0];
    elementwise_chain chain = {1, self->input_count, {{.call = self->call}}};
    elementwise_problem problem = {
        self->compute, self->requested == ALGORITHM_REFERENCE, box_shape(&task->slab.box),
        &chain,        {{task->target, output->strides}},      {dtype_held(output->dtype)}};
    for (int slot = 0; slot < self->input_count; slot++) {
        const dtype type = problem.types[1 + slot] = dtype_held(self->inputs[slot].dtype);
        chain.links[0].arguments[slot] = 1 + slot;
        problem.tensors[1 + slot] =
            view_of_box(input_view(self, task->operands, slot), type, &task->slab.box);
    }
    elementwise_run(task->space->team, &problem);
}

static void elementwise_commands(const step *self, const step_operands *operands,
                                 device_work *work) {
    element_task task = {ELEMENT_FUNCTION, .grid = self->outputs[0].shape, .call = self->call};
    task.target = (tensor_view){operands->outputs[0], self->outputs[0].strides};
    for (int slot = 0; slot < self->input_count; slot++)
        task.source[slot] = input_view(self, operands, slot);
    work->unsupported |= !elementwise_is_uniform(self);
    work_compute(work, self->compute, task);
}

#define PORT(port_name, about_text, shape) \
    { port_name, about_text, .converts = true, .layouts = LAYOUT_ANY, .example = (shape) }

#define ELEMENTWISE(name)                                                 \
    .traits = {.in_place = true, .keeps_order = true, .any_slabs = true}, \
    .elementwise.function = FUNCTION_##name, .run_slab = run_elementwise, \
    .device_commands = elementwise_commands

#define UNARY(name, value, saved, derivative, ...)                                               \
    const op_family name##_family = {ELEMENTWISE(name),                                          \
                                     .infer = infer_elementwise,                                 \
                                     .gradient = elementwise_gradient,                           \
                                     .inputs = {PORT("input", "Any tensor.", "2 3")},            \
                                     .outputs = {PORT("output", "Of the input's shape.", NULL)}, \
                                     __VA_ARGS__};

#define TWO_INPUTS(other)                           \
    .inputs = {PORT("input", "Any tensor.", "2 3"), \
               PORT(#other, "Any tensor that broadcasts with it.", "+3")}

#define BINARY(name, other, value, by_x, by_other, ...)                            \
    const op_family name##_family = {                                              \
        ELEMENTWISE(name),                                                         \
        .infer = infer_elementwise,                                                \
        .gradient = elementwise_gradient,                                          \
        TWO_INPUTS(other),                                                         \
        .outputs = {PORT("output", "Of the shape that both broadcast to.", NULL)}, \
        __VA_ARGS__};

#define COMPARISON(name, condition, ...)                                                 \
    const op_family name##_family = {                                                    \
        ELEMENTWISE(name), .infer = infer_predicate, TWO_INPUTS(other),                  \
        .outputs = {PORT("output", "Bool, of the shape that both broadcast to.", NULL)}, \
        __VA_ARGS__};

#include "kernels/elementwise/table.def"

const op_family logical_not_family = {
    ELEMENTWISE(logical_not), .infer = infer_predicate, .summary = "Whether `input` is 0 or false.",
    .inputs = {PORT("input", "Any tensor.", "2 4")},
    .outputs = {PORT("output", "Bool, of the input's shape.", NULL)}};

static void where_gradient(backprop *self) {
    graph_value *condition = self->inputs[0], *zero = grad_number(self, 0);
    grad_give(self, 1, GRAD_OP(self, "where", condition, self->grad, zero));
    grad_give(self, 2, GRAD_OP(self, "where", condition, zero, self->grad));
}

const op_family where_family = {
    ELEMENTWISE(where),
    .infer = infer_elementwise,
    .gradient = where_gradient,
    .summary = "`input` where `condition` holds, and `other` elsewhere, broadcast as in NumPy.",
    .inputs = {PORT("condition", "Bool, or any tensor that is 0 where it doesn't hold.", "2 4"),
               PORT("input", "Any tensor.", "2 4"), PORT("other", "Any tensor.", "4")},
    .outputs = {PORT("output", "Of the shape that all three broadcast to.", NULL)}};

static bool infer_backward(step *self, error *err) {
    return check_input_shape(self, 0, &self->inputs[1].shape, "as input has", err) &&
           infer_elementwise(self, err);
}

static void relu_backward_gradient(backprop *self) {
    grad_give(self, 0, GRAD_OP(self, "relu_backward", self->grad, self->inputs[1]));
}

const op_family relu_backward_family = {
    ELEMENTWISE(relu_backward),
    .infer = infer_backward,
    .gradient = relu_backward_gradient,
    .summary = "The gradient of relu: 0 where `input` is at most 0, and `grad_output` elsewhere.",
    .inputs = {PORT("grad_output", ABOUT_GRAD_OUTPUT, "2 3"),
               PORT("input", "The forward op's input, or its output.", "2 3")},
    .outputs = {PORT("grad_input", ABOUT_GRAD_INPUT, NULL)}};

#define DERIVATIVE(...)                                                                 \
    {                                                                                   \
        ELEMENTWISE(NONE), .infer = infer_elementwise, .outputs = {PORT("", "", NULL)}, \
                           .inputs = {                                                  \
                               PORT("grad_output", "", NULL),                           \
                               PORT("input", "", NULL),                                 \
                               __VA_ARGS__                                              \
                           }                                                            \
    }

const op_family derivative_families[2] = {DERIVATIVE(), DERIVATIVE(PORT("other", "", NULL))};
