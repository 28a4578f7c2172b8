/* Group and layer normalisation, and what every norm that measures its input does alike. */
#include "ops/family/norm.h"

#include <inttypes.h>

#include "ops/family/batch_norm.h"
#include "ops/family/image.h"

const param_def eps_param = {.name = "eps",
                             .type = PARAM_NUMBER,
                             .about = "Added to the variance.",
                             .default_json = "1e-5",
                             .fallback = 1e-5};

static int weight_slot(const step *self) {
    return op_input_count(self->op) - 2;
}

static int64_t product_of(const shape *of, int first_axis, int end_axis) {
    int64_t product = 1;
    for (int axis = first_axis; axis < end_axis; axis++)
        product *= of->dim[axis];
    return product;
}

bool norm_read_planes(step *self, norm_problem *sizes, error *err) {
    const shape *input = &self->inputs[0].shape;
    if (input->rank < 2)
        return FAIL_SHAPE(err, self, 0,
                          "%s needs input with batch and channels, of rank 2 or more, but %s has "
                          "rank %d",
                          self->op->name, shape_text(input).text, input->rank);
    const bool last = step_is_channels_last(self);
    self->channel_axis = last ? -1 : 1 - input->rank;
    *sizes = (norm_problem){.items = input->dim[0],
                            .channels = input->dim[input->rank + self->channel_axis],
                            .pixels = product_of(input, 2 - last, input->rank - last),
                            .group_size = 1};
    return true;
}

bool norm_read_channels(step *self, error *err) {
    norm_problem *problem = self->state;
    if (!norm_read_planes(self, problem, err))
        return false;
    const bool last = step_is_channels_last(self);
    const shape *input = &self->inputs[0].shape, channels = {1, {problem->channels}};
    const shape other_reading = {1, {input->dim[last ? 1 : input->rank - 1]}};
    for (int slot = 1; slot < self->input_count; slot++) {
        if (check_input_shape(self, slot, &channels, "a value for each channel of input", err))
            continue;
        if (shape_equal(&self->inputs[slot].shape, &other_reading))
            hint_other_layout(&(image){.channels_last = last}, err);
        return false;
    }
    return true;
}

bool norm_set_outputs(step *self, error *err) {
    norm_problem *problem = self->state;
    problem->dtype = self->compute;
    problem->reference = self->requested == ALGORITHM_REFERENCE;
    problem->eps = param_number(&self->params, &eps_param);
    const shape *input = &self->inputs[0].shape, channels = {1, {problem->channels}};
    self->flops = (problem->statistics == STATISTICS_GIVEN ? 3 : 7) * (double)shape_count(input);
    self->traits.in_place = step_wants(self, NORM_OUTPUT);
    for (int slot = 0; slot < self->output_count; slot++)
        if (step_wants(self, slot) &&
            !step_set_output(self, slot, slot == NORM_OUTPUT ? input : &channels, err))
            return false;
    return true;
}

plane_strides norm_planes_of(const step *self, const norm_problem *sizes,
                             const tensor_strides *strides) {
    const shape *input = &self->inputs[0].shape;
    const bool channels_last = !sizes->weighs_pixels && sizes->channels > 1 &&
                               strides_follow(input, strides, step_channels_last(self, input));
    const int64_t item = sizes->channels * sizes->pixels;
    return channels_last ? (plane_strides){item, 1, sizes->channels}
                         : (plane_strides){item, sizes->pixels, 1};
}

bool plan_norm(step *self, error *err) {
    (void)err;
    norm_problem *problem = self->state;
    problem->input = problem->grad_output = problem->result =
        norm_planes_of(self, problem, &self->inputs[0].strides);
    if (step_wants(self, 0))
        problem->result = norm_planes_of(self, problem, &self->outputs[0].strides);
    self->scratch = norm_scratch(problem, !step_wants(self, 1) && !step_wants(self, 2));
    return true;
}

bool run_norm(const step *self, const step_operands *operands, const workspace *space, error *err) {
    (void)err;
    const void *const *inputs = operands->inputs;
    norm_operands given = {inputs[0], .weight = inputs[weight_slot(self)],
                           .bias = inputs[weight_slot(self) + 1],
                           .result = operands->outputs[NORM_OUTPUT]};
    if (self->output_count > NORM_NEW_MEAN) {
        given.running_mean = inputs[NORM_MEAN];
        given.running_var = inputs[NORM_VARIANCE];
        given.new_mean = operands->outputs[NORM_NEW_MEAN];
        given.new_var = operands->outputs[NORM_NEW_VARIANCE];
    }
    norm_run(self->state, &given, space);
    return true;
}

/* The backward step has the inputs of batch_norm, and then this. */
enum { BACKWARD_GRADIENT = NORM_INPUTS };
enum { GRAD_INPUT, GRAD_WEIGHT, GRAD_BIAS };

static bool infer_backward(step *self, error *err) {
    static const int sources[] = {NORM_INPUT, NORM_WEIGHT, NORM_BIAS};
    self->flops = 11 * (double)shape_count(&self->inputs[NORM_INPUT].shape);
    self->traits.in_place = step_wants(self, GRAD_INPUT);
    for (int slot = GRAD_INPUT; slot <= GRAD_BIAS; slot++)
        if (step_wants(self, slot) &&
            !step_set_output(self, slot, &self->inputs[sources[slot]].shape, err))
            return false;
    return true;
}

static bool plan_backward(step *self, error *err) {
    norm_problem *problem = self->state;
    const bool planned = plan_norm(self, err);
    problem->grad_output = norm_planes_of(self, problem, &self->inputs[BACKWARD_GRADIENT].strides);
    self->scratch =
        norm_scratch(problem, !step_wants(self, GRAD_WEIGHT) && !step_wants(self, GRAD_BIAS));
    return planned;
}

static bool run_backward(const step *self, const step_operands *operands, const workspace *space,
                         error *err) {
    (void)err;
    const void *const *inputs = operands->inputs;
    norm_run(self->state,
             &(norm_operands){inputs[NORM_INPUT], inputs[BACKWARD_GRADIENT], inputs[NORM_WEIGHT],
                              .running_mean = inputs[NORM_MEAN],
                              .running_var = inputs[NORM_VARIANCE],
                              .result = operands->outputs[GRAD_INPUT],
                              .grad_weight = operands->outputs[GRAD_WEIGHT],
                              .grad_bias = operands->outputs[GRAD_BIAS]},
             space);
    return true;
}

/* It measures the input again, in the pass that it needs anyway, so the forward step keeps nothing.
 */
static const op_family backward_family = {
    .inputs = {{"input", .layouts = LAYOUT_CHANNELS_LAST},
               {"running_mean", .optional = true},
               {"running_var", .optional = true},
               {"weight", .optional = true},
               {"bias", .optional = true},
               {"grad_output", .layouts = LAYOUT_CHANNELS_LAST}},
    .outputs = {{"grad_input", .layouts = LAYOUT_CHANNELS_LAST},
                {.name = "grad_weight"},
                {.name = "grad_bias"}},
    .state_size = sizeof(norm_problem),
    .traits.keeps_order = true,
    .infer = infer_backward,
    .plan = plan_backward,
    .run = run_backward};

static const op_def backward_op = {"norm_backward", &backward_family, 0};

void norm_gradient(backprop *self) {
    const norm_problem *problem = self->step->state;
    const bool given = problem->statistics == STATISTICS_GIVEN;
    const int slots[] = {0, weight_slot(self->step), weight_slot(self->step) + 1};
    grad_call call = {.unlisted = &backward_op,
                      .inputs = {self->inputs[0], given ? self->inputs[NORM_MEAN] : NULL,
                                 given ? self->inputs[NORM_VARIANCE] : NULL,
                                 self->inputs[slots[GRAD_WEIGHT]], self->inputs[slots[GRAD_BIAS]],
                                 self->grad}};
    for (int output = given ? GRAD_WEIGHT : GRAD_INPUT; output <= GRAD_BIAS; output++)
        call.wanted |= (unsigned)grad_wanted(self, slots[output]) << output;
    graph_value *const *made = call.wanted && self->grad ? grad_apply_all(self, &call) : NULL;
    for (int output = 0; made && output <= GRAD_BIAS; output++) {
        step *backward = call.wanted >> output & 1 ? grad_step_of(made[output]) : NULL;
        if (!backward)
            continue;
        *(norm_problem *)backward->state = *problem;
        backward->channel_axis = self->step->channel_axis;
        grad_give(self, slots[output], made[output]);
    }
}

#define NORM_FAMILY                                                                    \
    .state_size = sizeof(norm_problem), .traits.keeps_order = true, .plan = plan_norm, \
    .run = run_norm, .gradient = norm_gradient

static const param_def num_groups_param = {
    .name = "num_groups",
    .type = PARAM_INTEGER,
    .about = "How many groups the channels fall into. It must divide them.",
    .required = true,
    .least = 1};

static bool infer_group_norm(step *self, error *err) {
    norm_problem *problem = self->state;
    if (!norm_read_channels(self, err))
        return false;
    const int64_t groups = param_integer(&self->params, &num_groups_param);
    if (problem->channels % groups != 0)
        return FAIL_PARAM(err, &num_groups_param,
                          "num_groups must divide the %" PRId64 " channels of input %s, but is "
                          "%" PRId64,
                          problem->channels, shape_text(&self->inputs[0].shape).text, groups);
    problem->group_size = problem->channels / groups;
    return norm_set_outputs(self, err);
}

const op_family group_norm_family = {
    .summary = "Normalises each group of channels, in each item, by its own mean and variance.",
    .inputs = {{"input", "[batch, channels, any further axes].", .layouts = LAYOUT_CHANNELS_LAST,
                .example = "1 4 2"},
               CHANNEL_WEIGHT_PORTS("4")},
    .params = {&num_groups_param, &eps_param, &layout_param},
    .outputs = {{"output", "Of the input's shape.", .layouts = LAYOUT_CHANNELS_LAST}},
    .example_params = "{\"num_groups\": 2}",
    .infer = infer_group_norm,
    NORM_FAMILY};

static const param_def normalized_shape_param = {
    .name = "normalized_shape",
    .type = PARAM_PER_AXIS,
    .about = "The sizes of the input's last axes, over which it is normalised.",
    .required = true};

static bool infer_layer_norm(step *self, error *err) {
    const shape *input = &self->inputs[0].shape;
    param_value sizes = *param_find(&self->params, &normalized_shape_param);
    sizes.count = sizes.count == PARAM_SCALAR ? 1 : sizes.count;
    shape normalised;
    if (!shape_from_param(&sizes, &normalised, err))
        return false;
    const int first = input->rank - normalised.rank;
    bool fits = normalised.rank > 0 && first >= 0;
    for (int axis = 0; fits && axis < normalised.rank; axis++)
        fits = normalised.dim[axis] == input->dim[first + axis];
    if (!fits)
        return FAIL(err, ERR_INVALID_SHAPE, "params.normalized_shape",
                    "normalized_shape must be the sizes of one or more of the last axes of input "
                    "%s, but is %s",
                    shape_text(input).text, shape_text(&normalised).text);
    for (int slot = 1; slot < self->input_count; slot++)
        if (!check_input_shape(self, slot, &normalised, "which is normalized_shape", err))
            return false;
    *(norm_problem *)self->state = (norm_problem){.items = 1,
                                                  .channels = product_of(input, 0, first),
                                                  .pixels = shape_count(&normalised),
                                                  .group_size = 1,
                                                  .weighs_pixels = true};
    return norm_set_outputs(self, err);
}

static void layer_norm_commands(const step *self, const step_operands *operands,
                                device_work *work) {
    const norm_problem *problem = self->state;
    element_task task = {ELEMENT_LAYER_NORM, .target.values = operands->outputs[0],
                         .line = {.eps = problem->eps}};
    for (int slot = 0; slot < self->input_count; slot++)
        task.source[slot].values = (void *)operands->inputs[slot];
    work_lines(work, self->compute, task, &(shape){2, {problem->channels, problem->pixels}}, 1, 2);
}

const op_family layer_norm_family = {
    .summary = "Normalises the last axes, at each position of the others, by their own mean and "
               "variance.",
    .inputs = {{"input", "Any tensor.", .example = "2 3"},
               CHANNEL_PORT("weight", "Factors, of `normalized_shape`.", "3"),
               CHANNEL_PORT("bias", "Values to add, of `normalized_shape`.", "3")},
    .params = {&normalized_shape_param, &eps_param},
    .outputs = {{.name = "output", .about = "Of the input's shape."}},
    .example_params = "{\"normalized_shape\": [3]}",
    .infer = infer_layer_norm,
    .device_commands = layer_norm_commands,
    NORM_FAMILY};
