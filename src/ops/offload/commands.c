#include "ops/offload/commands.h"

#include "ops/family/pooling.h"

static const void *input_of(const step_call *call, int slot) {
    return call->operands->inputs[slot];
}

static void pooling_commands(device_work *work, const step_call *call) {
    const pooling_step *plan = call->step->state;
    pooling_problem problem = plan->problem;
    void *first = (void *)input_of(call, 0), *result = call->outputs[0];
    bool backward = problem.pass == POOLING_MAX_GRAD || problem.pass == POOLING_AVERAGE_GRAD;
    pooling_operands operands = {.input = backward ? result : first,
                                 .output = backward ? first : result,
                                 .indices = problem.pass == POOLING_MAX
                                                ? call->outputs[1]
                                                : (void *)input_of(call, POOLING_INDICES),
                                 .selector = input_of(call, POOLING_FORWARD_INPUT)};
    work_pool(work, &problem, &operands);
}

static void pad_commands(device_work *work, const step_call *call) {
    work_pad(work, call->step->state, input_of(call, 0), call->outputs[0]);
}

static void fold_commands(device_work *work, const step_call *call) {
    work_fold(work, call->step->state, input_of(call, 0), call->outputs[0]);
}

static void gemm_commands(device_work *work, const step_call *call) {
    const step *self = call->step;
    const shape *result = &self->outputs[0].shape;
    matmul_problem problem = *(const matmul_problem *)self->state;
    problem.a.matrices = broadcast_of(input_of(call, 0), &self->inputs[0].shape, result->rank);
    problem.b.matrices = broadcast_of(input_of(call, 1), &self->inputs[1].shape, result->rank);
    problem.c = broadcast_of(input_of(call, 2), &self->inputs[2].shape, result->rank);
    work_matmul(work, &problem, result, call->outputs[0]);
}

/* Runs a task over the output, with the inputs as its sources. */
static void elementwise(device_work *work, const step_call *call, element_task task) {
    const step *self = call->step;
    task.grid = self->outputs[0].shape;
    task.target = view_dense(call->outputs[0], &task.grid);
    for (int slot = 0; slot < ELEMENT_SOURCES && self->inputs[slot].given; slot++)
        task.source[slot] =
            view_broadcast(input_of(call, slot), &self->inputs[slot].shape, task.grid.rank);
    work_compute(work, self->compute, task);
}

static void relu_commands(device_work *work, const step_call *call) {
    elementwise(work, call, (element_task){ELEMENT_SUM, .sum = {.scale = {1}, .relu = true}});
}

static void relu_backward_commands(device_work *work, const step_call *call) {
    elementwise(work, call, (element_task){.op = ELEMENT_GATE});
}

static void add_commands(device_work *work, const step_call *call) {
    double alpha = param_number(&call->step->params, op_param(call->step->op, "alpha", NULL));
    elementwise(work, call, (element_task){ELEMENT_SUM, .sum = {.scale = {1, alpha}}});
}

static void reshape_commands(device_work *work, const step_call *call) {
    const shape *grid = &call->step->outputs[0].shape;
    work_copy(work, call->step->compute, grid, view_dense(call->outputs[0], grid),
              view_dense(input_of(call, 0), grid));
}

command_writer *commands_of(const op_def *op) {
    extern const op_family pad_family, pad_backward_family, gemm_family, relu_family,
        relu_backward_family, add_family, reshape_family;
    static const struct {
        const op_family *family;
        command_writer *write;
    } table[] = {
        {&pad_family, pad_commands},
        {&pad_backward_family, fold_commands},
        {&gemm_family, gemm_commands},
        {&relu_family, relu_commands},
        {&relu_backward_family, relu_backward_commands},
        {&add_family, add_commands},
        {&reshape_family, reshape_commands},
    };
    if (op->family->convolves)
        return convolution_commands;
    if (op->family->compute == compute_pooling)
        return pooling_commands;
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (table[i].family == op->family)
            return table[i].write;
    return NULL;
}
