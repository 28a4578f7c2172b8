#include "ops/family/batch_norm.h"

#include <math.h>

#include "kernels/tensor/row.h"
#include "ops/family/image.h"
#include "ops/gradient.h"

static const param_def training_param = {
    .name = "training",
    .type = PARAM_BOOLEAN,
    .about = "Must be false: the running statistics are used, and not the batch's own.",
    .default_json = "false"};

const param_def eps_param = {.name = "eps",
                             .type = PARAM_NUMBER,
                             .about = "Added to the variance.",
                             .default_json = "1e-5",
                             .fallback = 1e-5};

static bool infer_batch_norm(step *self, error *err) {
    const shape *input = &self->inputs[NORM_INPUT].shape;
    if (param_flag(&self->params, &training_param))
        return FAIL_PARAM(err, &training_param,
                          "training must be false: batch_norm uses running_mean and running_var");
    if (input->rank < 2)
        return FAIL_SHAPE(err, self, NORM_INPUT,
                          "batch_norm needs input with batch and channels, of rank 2 or more, but "
                          "%s has rank %d",
                          shape_text(input).text, input->rank);
    self->channel_axis = step_is_channels_last(self) ? -1 : 1 - input->rank;
    const shape channels = {1, {input->dim[input->rank + self->channel_axis]}};
    for (int slot = NORM_MEAN; slot < NORM_INPUTS; slot++)
        if (!check_input_shape(self, slot, &channels, "a value for each channel of input", err))
            return false;
    self->flops = 3 * (double)shape_count(input);
    self->scratch.shared = shape_bytes(&channels, self->compute);
    return step_set_output(self, 0, input, err);
}

typedef struct {
    const step *step;
    const step_operands *operands;
    void *scales;
} scaling;

static void find_scales(const void *context, const box_run *run) {
    const scaling *task = context;
    const dtype type = task->step->compute;
    const double eps = param_number(&task->step->params, &eps_param);
    const void *variance = task->operands->inputs[NORM_VARIANCE];
    const void *weight = task->operands->inputs[NORM_WEIGHT];
    for (int64_t channel = run->at[0]; channel < run->at[0] + run->count; channel++)
        scalar_store(task->scales, type, channel,
                     (weight ? scalar_load(weight, type, channel) : 1) /
                         sqrt(scalar_load(variance, type, channel) + eps));
}

/* The mean is taken away first, so that a large one costs no precision. */
static void run_batch_norm(const step *self, const slab_task *task) {
    enum { INPUT = 1, MEAN, SCALE, BIAS };
    const void *const *inputs = task->operands->inputs;
    const box *part = &task->slab.box;
    const int axis = part->rank + self->channel_axis;
    box_walk(task->space->team, &(box){1, {part->axis[axis]}}, 8, find_scales,
             &(scaling){self, task->operands, task->space->shared});

    const bool shifts = inputs[NORM_BIAS] != NULL;
    const elementwise_chain chain = {2 + shifts,
                                     SCALE + shifts,
                                     {{{FUNCTION_add, {-1}}, {INPUT, MEAN}},
                                      {{FUNCTION_mul, {0}}, {CHAIN_TARGET, SCALE}},
                                      {{FUNCTION_add, {1}}, {CHAIN_TARGET, BIAS}}}};
    tensor_strides along_channels = {0};
    along_channels.of[axis] = 1;
    elementwise_problem problem = {
        self->compute,
        self->requested == ALGORITHM_REFERENCE,
        box_shape(part),
        &chain,
        {{task->target, self->outputs[0].strides},
         [INPUT] = step_input_view(self, task->operands, NORM_INPUT, part->rank),
         [MEAN] = {(void *)inputs[NORM_MEAN], along_channels},
         [SCALE] = {task->space->shared, along_channels},
         [BIAS] = {(void *)inputs[NORM_BIAS], along_channels}}};
    for (int i = INPUT; i <= chain.operand_count; i++)
        problem.tensors[i] = view_of_box(problem.tensors[i], self->compute, part);
    elementwise_run(task->space->team, &problem);
}

static graph_value *normalise(backprop *self, graph_value *input, graph_value *mean,
                              graph_value *weight) {
    return grad_apply(self, &(grad_call){"batch_norm",
                                         {input, mean, self->inputs[NORM_VARIANCE], weight},
                                         .inherits = true});
}

static void batch_norm_gradient(backprop *self) {
    const shape *statistics = &self->step->inputs[NORM_MEAN].shape;
    shape channels = {-self->step->channel_axis, {statistics->dim[0]}};
    for (int axis = 1; axis < channels.rank; axis++)
        channels.dim[axis] = 1;
    if (grad_wanted(self, NORM_BIAS))
        grad_give(self, NORM_BIAS, grad_sum_to(self, self->grad, &channels));
    if (grad_wanted(self, NORM_WEIGHT)) {
        graph_value *unit =
            normalise(self, self->inputs[NORM_INPUT], self->inputs[NORM_MEAN], NULL);
        grad_give(self, NORM_WEIGHT,
                  grad_sum_to(self, GRAD_OP(self, "mul", self->grad, unit), &channels));
    }
    grad_give(
        self, NORM_INPUT,
        normalise(self, self->grad, grad_fill(self, statistics, 0), self->inputs[NORM_WEIGHT]));
}

const op_family batch_norm_family = {
    .summary = "Normalises each channel, for inference: "
               "`(input - running_mean) / sqrt(running_var + eps) * weight + bias`.",
    .inputs = {{"input", "[batch, channels, any further axes].", .layouts = LAYOUT_ANY,
                .example = "1 2 3"},
               {"running_mean", "A value for each channel.", .no_gradient = true, .example = "2"},
               {"running_var", "A value for each channel.", .no_gradient = true, .example = "+2"},
               {"weight", "A value for each channel.", .optional = true, .example = "2"},
               {"bias", "A value for each channel.", .optional = true, .example = "2"}},
    .params = {&training_param, NUMBER_PARAM("momentum", 0.1, "Has no effect without `training`."),
               &eps_param, &layout_param},
    .outputs = {{"output", "Of the input's shape.", .layouts = LAYOUT_ANY}},
    .traits = {.in_place = true, .keeps_order = true, .any_slabs = true},
    .infer = infer_batch_norm,
    .gradient = batch_norm_gradient,
    .run_slab = run_batch_norm};
