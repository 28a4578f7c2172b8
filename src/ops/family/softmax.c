#include "kernels/reduce/softmax.h"

#include "ops/family/reduction.h"

static const param_def dim_param = {
    .name = "dim",
    .type = PARAM_INTEGER,
    .about = "The axis to normalise along, from the end if negative. As in PyTorch, the default is "
             "0 for a rank of 0, 1 or 3, and else 1.",
    .least = -MAX_POSITION};

static bool infer_softmax(step *self, error *err) {
    const shape *input = &self->inputs[0].shape;
    int *axis = self->state;
    *axis = input->rank == 2 || input->rank > 3;
    self->flops = (double)shape_count(input);
    return (!param_find(&self->params, &dim_param) ||
            axis_from_param(self, &dim_param, (int)max_i64(input->rank, 1), axis, err)) &&
           step_set_output(self, 0, input, err);
}

/* The layout pass gives the input and the output of a step that keeps order the same strides. */
static bool normalise(const step *self, const step_operands *operands, team *crew, bool logarithm) {
    const step_input *input = &self->inputs[0];
    softmax_run(crew, &(softmax_problem){
                          self->compute, logarithm, self->requested == ALGORITHM_REFERENCE,
                          lines_along(&input->shape, &input->strides, *(const int *)self->state),
                          operands->inputs[0], operands->outputs[0]});
    return true;
}

static bool run_softmax(const step *self, const step_operands *operands, const workspace *space,
                        error *err) {
    (void)err;
    return normalise(self, operands, space->team, false);
}

static bool run_log_softmax(const step *self, const step_operands *operands, const workspace *space,
                            error *err) {
    (void)err;
    return normalise(self, operands, space->team, true);
}

static void softmax_commands(const step *self, const step_operands *operands, device_work *work) {
    const int axis = *(const int *)self->state;
    work_lines(work, self->compute,
               (element_task){ELEMENT_SOFTMAX, .target.values = operands->outputs[0],
                              .source = {{.values = (void *)operands->inputs[0]}},
                              .line = {.logarithm = self->op->family->run == run_log_softmax}},
               &self->inputs[0].shape, axis, axis + 1);
}

static graph_value *sum_along(backprop *self, graph_value *value) {
    const shape sums =
        shape_reduced(grad_shape(value), 1U << *(const int *)self->step->state, true);
    return grad_sum_to(self, value, &sums);
}

static void softmax_gradient(backprop *self) {
    graph_value *output = self->outputs[0];
    graph_value *expected = sum_along(self, GRAD_OP(self, "mul", self->grad, output));
    grad_give(self, 0, GRAD_OP(self, "mul", GRAD_OP(self, "sub", self->grad, expected), output));
}

static void log_softmax_gradient(backprop *self) {
    graph_value *shares =
        GRAD_OP(self, "mul", GRAD_OP(self, "exp", self->outputs[0]), sum_along(self, self->grad));
    grad_give(self, 0, GRAD_OP(self, "sub", self->grad, shares));
}

#define SOFTMAX                                                                          \
    .inputs = {{"input", "Any tensor.", .layouts = LAYOUT_ANY_ORDER, .example = "2 3"}}, \
    .params = {&dim_param},                                                              \
    .outputs = {{"output", "Of the input's shape.", .layouts = LAYOUT_ANY_ORDER}},       \
    .example_params = "{\"dim\": 1}", .state_size = sizeof(int),                         \
    .traits = {.in_place = true, .keeps_order = true}, .infer = infer_softmax,           \
    .device_commands = softmax_commands

const op_family softmax_family = {.summary =
                                      "`exp(input)`, scaled so that it sums to 1 along an axis.",
                                  SOFTMAX,
                                  .run = run_softmax,
                                  .gradient = softmax_gradient};

const op_family log_softmax_family = {
    .summary = "The logarithm of softmax, which is accurate where softmax would underflow.",
    SOFTMAX,
    .run = run_log_softmax,
    .gradient = log_softmax_gradient};
