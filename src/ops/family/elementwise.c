/* The ops of kernels/elementwise/table.def, and relu_backward. */
#include "ops/family/elementwise.h"

#include <math.h>

#include "ops/family/ports.h"
#include "ops/gradient.h"

static bool infer_elementwise(step *self, error *err) {
    const op_family *family = self->op->family;
    self->call.function = family->elementwise.function;
    for (int i = 0; i < FUNCTION_PARAMS; i++)
        self->call.params[i] = family->params[i] ? param_number(&self->params, family->params[i])
                                                 : family->elementwise.constants[i];
    shape result = self->inputs[0].shape;
    for (int slot = 1; slot < self->input_count; slot++) {
        const shape before = result, *other = &self->inputs[slot].shape;
        if (!shape_broadcast(&before, other, &result))
            return FAIL_SHAPE(err, self, slot,
                              "%s %s and %s %s don't broadcast: from the last axis back, their "
                              "sizes must be equal or 1",
                              family->inputs[0].name, shape_text(&before).text,
                              family->inputs[slot].name, shape_text(other).text);
    }
    self->flops = (double)shape_count(&result);
    return step_set_output(self, 0, &result, err);
}

static void run_elementwise(const step *self, const slab_task *task) {
    const step_output *output = &self->outputs[0];
    elementwise_chain chain = {1, self->input_count, {{.call = self->call}}};
    elementwise_problem problem = {self->compute,
                                   self->requested == ALGORITHM_REFERENCE,
                                   box_shape(&task->slab.box),
                                   &chain,
                                   {{task->target, output->strides}}};
    for (int slot = 0; slot < self->input_count; slot++) {
        chain.links[0].arguments[slot] = 1 + slot;
        tensor_view whole = step_input_view(self, task->operands, slot, output->shape.rank);
        problem.tensors[1 + slot] = view_of_box(whole, self->compute, &task->slab.box);
    }
    elementwise_run(task->space->team, &problem);
}

static void elementwise_commands(const step *self, const step_operands *operands,
                                 device_work *work) {
    element_task task = {ELEMENT_FUNCTION, .grid = self->outputs[0].shape, .call = self->call};
    task.target = (tensor_view){operands->outputs[0], self->outputs[0].strides};
    for (int slot = 0; slot < self->input_count; slot++)
        task.source[slot] = step_input_view(self, operands, slot, task.grid.rank);
    work_compute(work, self->compute, task);
}

#define PORT(port_name, about_text, shape) \
    { port_name, about_text, .layouts = LAYOUT_ANY, .example = (shape) }

#define ELEMENTWISE(name)                                                    \
    .traits = {.in_place = true, .keeps_order = true, .any_slabs = true},    \
    .elementwise.function = FUNCTION_##name, .run_slab = run_elementwise,    \
    .device_commands = elementwise_commands

#define UNARY(name, value, saved, derivative, ...)                                    \
    const op_family name##_family = {                                                 \
        ELEMENTWISE(name), .infer = infer_elementwise, .gradient = elementwise_gradient, \
        .inputs = {PORT("input", "Any tensor.", "2 3")},                              \
        .outputs = {PORT("output", "Of the input's shape.", NULL)}, __VA_ARGS__};

#define BINARY(name, value, by_x, by_other, ...)                                      \
    const op_family name##_family = {                                                 \
        ELEMENTWISE(name), .infer = infer_elementwise, .gradient = elementwise_gradient, \
        .inputs = {PORT("input", "Any tensor.", "2 3"),                               \
                   PORT("other", "Any tensor that broadcasts with it.", "3")},        \
        .outputs = {PORT("output", "Of the shape that both broadcast to.", NULL)}, __VA_ARGS__};

#include "kernels/elementwise/table.def"

static bool infer_backward(step *self, error *err) {
    return check_input_shape(self, 0, &self->inputs[1].shape, "as input has", err) &&
           infer_elementwise(self, err);
}

static void relu_backward_gradient(backprop *self) {
    grad_give(self, 0, GRAD_OP(self, "relu_backward", self->grad, self->inputs[1]));
}

const op_family relu_backward_family = {
    ELEMENTWISE(relu_backward), .infer = infer_backward, .gradient = relu_backward_gradient,
    .summary = "The gradient of relu: 0 where `input` is at most 0, and `grad_output` elsewhere.",
    .inputs = {PORT("grad_output", ABOUT_GRAD_OUTPUT, "2 3"),
               PORT("input", "The forward op's input, or its output.", "2 3")},
    .outputs = {PORT("grad_input", ABOUT_GRAD_INPUT, NULL)}};

#define DERIVATIVE(...)                                                                  \
    {                                                                                    \
        ELEMENTWISE(NONE), .infer = infer_elementwise, .outputs = {PORT("", "", NULL)},  \
        .inputs = {PORT("grad_output", "", NULL), PORT("input", "", NULL), __VA_ARGS__}  \
    }

const op_family derivative_families[2] = {DERIVATIVE(), DERIVATIVE(PORT("other", "", NULL))};
