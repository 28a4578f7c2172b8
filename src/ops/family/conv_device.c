/* A convolution op as commands for the GPU. */
#include "kernels/tensor/row.h"
#include "ops/family/conv.h"

static void *take_padded_input(device_work *work, const pad_problem *padding) {
    shape padded = pad_padded_shape(padding);
    return work_take(work, padding->dtype, &padded).values;
}

/* A padding mode makes the padded input in scratch, or folds its gradient back from there. */
static void run_padded(device_work *work, const conv_step *plan, const conv_problem *problem,
                       conv_operands operands) {
    operands.weight = element_at(operands.weight, problem->dtype, plan->weight_start);
    if (plan->mode == PAD_CONSTANT) {
        work_convolve(work, problem, &operands);
        return;
    }
    pad_problem padding = conv_padding(plan);
    void *input = operands.input;
    operands.input = take_padded_input(work, &padding);
    if (problem->pass != PASS_INPUT_GRAD)
        work_pad(work, &padding, input, operands.input);
    work_convolve(work, problem, &operands);
    if (problem->pass == PASS_INPUT_GRAD)
        work_fold(work, &padding, operands.input, input);
}

/* Every channel reads the one filter, and the filter's gradient sums those of the channels. */
static void run_bare(device_work *work, const conv_step *plan, conv_problem problem,
                     conv_operands operands) {
    int64_t taps = conv_taps(&problem);
    if (problem.pass != PASS_WEIGHT_GRAD) {
        problem.weight.out_channel = 0;
        run_padded(work, plan, &problem, operands);
        return;
    }
    void *sum = operands.weight;
    problem.weight.out_channel = taps;
    operands.weight = work_take(work, problem.dtype, &(shape){2, {problem.groups, taps}}).values;
    run_padded(work, plan, &problem, operands);
    work_channel_sum(work, &(channel_sum_problem){problem.dtype, problem.groups, taps, 1},
                     operands.weight, sum);
}

static void run_pass(device_work *work, const step *self, const step_operands *given, int slot) {
    const conv_step *plan = self->state;
    conv_problem problem = plan->problem;
    problem.pass = plan->outputs[slot].pass;
    conv_operands operands = conv_read_operands(plan, given);
    *(problem.pass == PASS_FORWARD      ? &operands.output
      : problem.pass == PASS_INPUT_GRAD ? &operands.input
                                        : &operands.weight) = given->outputs[slot];
    if (conv_repeats_filter(plan))
        run_bare(work, plan, problem, operands);
    else
        run_padded(work, plan, &problem, operands);
}

void conv_commands(const step *self, const step_operands *operands, device_work *work) {
    for (int slot = 0; slot < GRAD_BIAS; slot++)
        if (step_wants(self, slot))
            run_pass(work, self, operands, slot);
    if (step_wants(self, GRAD_BIAS)) {
        channel_sum_problem sum = conv_bias_sum(self);
        work_channel_sum(work, &sum, operands->inputs[BACKWARD_GRADIENT],
                         operands->outputs[GRAD_BIAS]);
    }
}
