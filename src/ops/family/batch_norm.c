/* Batch and instance normalisation, which may use running statistics in place of the input's. */
#include "ops/family/batch_norm.h"

#include <math.h>

#include "kernels/tensor/row.h"
#include "ops/family/image.h"

static const param_def training_param = {
    .name = "training",
    .type = PARAM_BOOLEAN,
    .about = "Uses the batch's own mean and variance, and not the running ones.",
    .default_json = "false"};

static const param_def use_input_stats_param = {
    .name = "use_input_stats",
    .type = PARAM_BOOLEAN,
    .about = "Uses each item's own mean and variance, and not the running ones.",
    .default_json = "true",
    .fallback = true};

static const param_def momentum_param = {
    .name = "momentum",
    .type = PARAM_NUMBER,
    .about = "The share that the input's statistics have in the new running ones.",
    .default_json = "0.1",
    .fallback = 0.1};

static bool check_running(const step *self, const param_def *measures, error *err) {
    const bool given = !param_flag(&self->params, measures);
    for (int output = NORM_NEW_MEAN; output <= NORM_NEW_VARIANCE; output++) {
        const int input = output == NORM_NEW_MEAN ? NORM_MEAN : NORM_VARIANCE;
        const slot_name name = op_input_name(self->op, input);
        if (given && step_wants(self, output))
            return FAIL_PARAM(err, measures, "%s changes only if %s is true", name.text,
                              measures->name);
        if (step_has_input(self, input) || !(given || step_wants(self, output)))
            continue;
        error_set(err, ERR_INVALID_INPUT, NULL, "%s needs the input \"%s\", which is missing",
                  self->op->name, name.text);
        if (given)
            error_append(err, "; with %s true it would use the input's own", measures->name);
        error_set_field(err, "inputs.%s", name.text);
        return false;
    }
    return true;
}

static bool infer_running_norm(step *self, const param_def *measures, norm_statistics own,
                               error *err) {
    norm_problem *problem = self->state;
    if (!check_running(self, measures, err) || !norm_read_channels(self, err))
        return false;
    problem->momentum = param_number(&self->params, &momentum_param);
    problem->statistics = param_flag(&self->params, measures) ? own : STATISTICS_GIVEN;
    if (problem->statistics == STATISTICS_GIVEN)
        return norm_set_outputs(self, err);
    if (problem->pixels * (own == STATISTICS_OF_BATCH ? problem->items : 1) == 1)
        return FAIL_SHAPE(
            err, self, NORM_INPUT,
            "with %s true, %s needs more than one value to find a channel's variance, "
            "but input is %s",
            measures->name, self->op->name, shape_text(&self->inputs[NORM_INPUT].shape).text);
    self->traits.no_slabs = true;
    self->inputs[NORM_INPUT].layouts = self->outputs[NORM_OUTPUT].layouts = LAYOUT_CHANNELS_LAST;
    return norm_set_outputs(self, err);
}

static bool infer_batch_norm(step *self, error *err) {
    return infer_running_norm(self, &training_param, STATISTICS_OF_BATCH, err);
}

static bool infer_instance_norm(step *self, error *err) {
    return infer_running_norm(self, &use_input_stats_param, STATISTICS_OF_GROUPS, err);
}

bool uses_running_statistics(const step *any) {
    return any->op->family == &batch_norm_family && !any->traits.no_slabs;
}

static bool plan(step *self, error *err) {
    if (self->traits.no_slabs)
        return plan_norm(self, err);
    self->scratch.shared = shape_bytes(&self->inputs[NORM_MEAN].shape, self->compute);
    return true;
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
static void run_slab(const step *self, const slab_task *task) {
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
        self->compute, self->requested == ALGORITHM_REFERENCE, box_shape(part), &chain,
        .tensors = {{task->target, self->outputs[0].strides},
                    [INPUT] = step_input_view(self, task->operands, NORM_INPUT, part->rank),
                    [MEAN] = {(void *)inputs[NORM_MEAN], along_channels},
                    [SCALE] = {task->space->shared, along_channels},
                    [BIAS] = {(void *)inputs[NORM_BIAS], along_channels}}};
    for (int i = INPUT; i <= chain.operand_count; i++)
        problem.tensors[i] = view_of_box(problem.tensors[i], self->compute, part);
    elementwise_run(task->space->team, &problem);
}

static bool run(const step *self, const step_operands *operands, const workspace *space,
                error *err) {
    if (self->traits.no_slabs)
        return run_norm(self, operands, space, err);
    const slab whole = {.box = box_whole(&self->outputs[NORM_OUTPUT].shape)};
    run_slab(self, &(slab_task){0, whole, operands->outputs[NORM_OUTPUT], operands, space});
    return true;
}

static void gradient(backprop *self) {
    norm_gradient(self);
    if (self->step->traits.no_slabs || !grad_wanted(self, NORM_INPUT))
        return;
    graph_value *no_mean = grad_fill(self, &self->step->inputs[NORM_MEAN].shape, 0);
    grad_give(self, NORM_INPUT,
              grad_apply(self, &(grad_call){self->step->op->name,
                                            {self->grad, no_mean, self->inputs[NORM_VARIANCE],
                                             self->inputs[NORM_WEIGHT]},
                                            .inherits = true}));
}

#define RUNNING_PORT(port_name, shape)                                                 \
    {                                                                                  \
        port_name, "A value for each channel.", .optional = true, .no_gradient = true, \
                                                .example = (shape)                     \
    }
#define UPDATED_PORT(port_name)                                                        \
    {                                                                                  \
        port_name, "The input of that name, moved towards the input's own statistic.", \
            .optional = true                                                           \
    }
#define RUNNING_NORM_FAMILY(input_example)                                                  \
    .inputs = {{"input", "[batch, channels, any further axes].", .layouts = LAYOUT_ANY,     \
                .example = (input_example)},                                                \
               RUNNING_PORT("running_mean", "2"),                                           \
               RUNNING_PORT("running_var", "+2"),                                           \
               CHANNEL_WEIGHT_PORTS("2")},                                                  \
    .outputs = {{"output", "Of the input's shape.", .layouts = LAYOUT_ANY},                 \
                UPDATED_PORT("running_mean"),                                               \
                UPDATED_PORT("running_var")},                                               \
    .state_size = sizeof(norm_problem), .traits = {.keeps_order = true, .any_slabs = true}, \
    .plan = plan, .run = run, .run_slab = run_slab, .gradient = gradient

const op_family batch_norm_family = {
    .summary =
        "Normalises each channel: `(input - mean) / sqrt(variance + eps) * weight + bias`. It "
        "needs `running_mean` and `running_var`, or else `training`.",
    .params = {&training_param, &momentum_param, &eps_param, &layout_param},
    .infer = infer_batch_norm,
    RUNNING_NORM_FAMILY("1 2 3")};

const op_family instance_norm_family = {
    .summary = "Normalises each channel of each item by its own mean and variance.",
    .params = {&use_input_stats_param, &momentum_param, &eps_param, &layout_param},
    .infer = infer_instance_norm,
    RUNNING_NORM_FAMILY("1 2 4")};
