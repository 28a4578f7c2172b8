#include "ops/family/conv.h"

#include <inttypes.h>

#include "ops/family/pad.h"
#include "ops/family/ports.h"
#include "ops/family/window.h"

static const param_def padding_mode_param = {.name = "padding_mode",
                                             .type = PARAM_WORD,
                                             .about = "What the padding holds.",
                                             .default_json = "\"zeros\"",
                                             .words = pad_mode_words};

static const param_def flip_param = {
    .name = "flip",
    .type = PARAM_BOOLEAN,
    .about = "Reverses the filter, for a true convolution instead of a cross-correlation.",
    .default_json = "false"};

static const param_def weight_shape_param = {
    .name = "weight_shape",
    .type = PARAM_INTEGERS,
    .about = "The weight's shape, in place of `weight` when its values aren't needed."};

/* Moves padding that isn't zeros out of the window, and into a padded copy of the input. */
static bool read_padding_mode(const step *self, conv_step *plan, const window *made, error *err) {
    pad_mode mode = (pad_mode)param_choice(&self->params, &padding_mode_param);
    for (int axis = 0; axis < AXES; axis++)
        plan->padding[axis].size = plan->problem.axis[axis].in;
    if (mode == PAD_CONSTANT)
        return true;
    for (int axis = 0; axis < AXES; axis++) {
        window_axis *along = &plan->problem.axis[axis];
        plan->padding[axis] = (pad_axis){along->in, along->pad, made->pad_after[axis]};
        if (!check_pad_axis(&plan->padding[axis], mode, &padding_param, err))
            return false;
        if (along->pad > 0 || made->pad_after[axis] > 0)
            plan->mode = mode;
        along->in += along->pad + made->pad_after[axis];
        along->pad = 0;
    }
    pad_problem padding = conv_padding(plan);
    shape padded = pad_padded_shape(&padding);
    return check_indexable("the padded input", &padded, err);
}

static void set_channels(conv_step *plan) {
    const filter *weight = &plan->filter;
    conv_problem *problem = &plan->problem;
    problem->batch = plan->input.batch;
    problem->groups = weight->bare ? plan->input.channels : weight->groups;
    problem->in_channels = weight->size[FILTER_IN];
    problem->out_channels = weight->size[FILTER_OUT] / weight->groups;
    plan->weight_start = filter_whole_strides(weight, plan->flip, &problem->weight);
}

static bool read_geometry(step *self, const named_shape *input, const named_shape *weight,
                          bool transposed, error *err) {
    conv_step *plan = self->state;
    image read;
    window made;
    if (!image_read(self, input, self->op->axes, &read, err) ||
        !filter_read(self, weight, transposed, &plan->filter, err) ||
        !filter_check_input(self, &plan->filter, weight, &read, input, err) ||
        !window_read(self, self->op->axes, plan->filter.size, &made, err))
        return false;
    if (transposed && !window_spread(self, &made, &read, err))
        return false;
    if (!transposed && !window_slide(self, &made, &read, input, err)) {
        hint_weight_order(self, &plan->filter, weight, read.channels, err);
        return false;
    }

    plan->input = plan->output = read;
    if (!plan->filter.bare) {
        conv_result(plan)->has_channels = true;
        conv_result(plan)->channels = filter_output_channels(&plan->filter);
    }
    for (int axis = 0; axis < AXES; axis++) {
        plan->problem.axis[axis] = made.axis[axis];
        plan->input.size[axis] = made.axis[axis].in;
        plan->output.size[axis] = made.axis[axis].out;
    }
    plan->problem.dtype = self->compute;
    plan->flip = param_flag(&self->params, &flip_param);
    set_channels(plan);
    const int64_t *taps = plan->filter.size;
    shape copies = {4, {plan->problem.groups, taps[AXIS_D], taps[AXIS_H], taps[AXIS_W]}};
    return check_indexable("the filter of each channel", &copies, err) &&
           read_padding_mode(self, plan, &made, err);
}

static shape bias_shape(conv_step *plan) {
    return (shape){1, {plan->filter.bare ? 1 : conv_result(plan)->channels}};
}

static bool check_bias(step *self, int input, error *err) {
    conv_step *plan = self->state;
    shape expected = bias_shape(plan);
    if (plan->filter.bare && self->inputs[input].shape.rank == 0)
        return true;
    return check_input_shape(self, input, &expected,
                             plan->filter.bare ? "one value for the one filter"
                                               : "a value for each output channel",
                             err);
}

/* Refuses a named transform that can't do one of the step's passes. */
static bool check_algorithm(const step *self, error *err) {
    const conv_step *plan = self->state;
    bool transforms = self->requested == ALGORITHM_WINOGRAD || self->requested == ALGORITHM_FFT;
    for (int slot = 0; slot < GRAD_BIAS && transforms; slot++) {
        conv_problem problem = plan->problem;
        problem.pass = plan->outputs[slot].pass;
        problem.batch = max_i64(problem.batch, 1);
        conv_plan whole;
        if (step_wants(self, slot) && !conv_plan_make(&whole, &problem, self->requested))
            return FAIL_PARAM(
                err, &algorithm_param,
                "the algorithm %s can't compute %s of %s with these shapes and params; "
                "auto, direct, gemm and reference can",
                conv_algorithm_names[self->requested], self->op->family->outputs[slot].name,
                self->op->name);
    }
    return true;
}

/* The weight's axis that runs over the op's output channels, or -1 if no one axis does. */
static int output_channel_axis(const step *self, const filter *weight) {
    bool depthwise = weight->size[FILTER_OUT] == weight->groups && weight->size[FILTER_IN] == 1;
    if (weight->bare || (weight->transposed && weight->groups > 1 && !depthwise))
        return -1;
    int wanted = weight->transposed && !depthwise ? FILTER_IN : FILTER_OUT, place = 0;
    while (weight->order[place] != wanted)
        place++;
    return place - (AXES - self->op->axes);
}

static void describe_for_passes(step *self) {
    conv_step *plan = self->state;
    self->channel_axis = image_channel_axis(conv_result(plan));
    if (plan->mode != PAD_CONSTANT) /* The padded copy is made from a whole tensor. */
        self->inputs[FORWARD_INPUT].layouts = LAYOUT_CHANNELS_LAST;
    if (self->inputs[FORWARD_BIAS].given)
        self->epilogue->bias = FORWARD_BIAS;
    self->traits.takes_samples = conv_takes_samples(plan);
    self->epilogue->weight_axis = output_channel_axis(self, &plan->filter);
    self->epilogue->weight = self->epilogue->weight_axis < 0 ? -1 : FORWARD_WEIGHT;
}

static bool infer_forward(step *self, bool transposed, error *err) {
    conv_step *plan = self->state;
    named_shape input = shape_of_input(self, FORWARD_INPUT);
    named_shape weight = shape_of_input(self, FORWARD_WEIGHT);
    if (!read_geometry(self, &input, &weight, transposed, err) ||
        !check_bias(self, FORWARD_BIAS, err))
        return false;
    plan->outputs[0].pass = transposed ? PASS_INPUT_GRAD : PASS_FORWARD;
    self->flops = conv_flops(&plan->problem);
    shape output = image_shape(conv_result(plan));
    conv_set_whole_strides(plan);
    describe_for_passes(self);
    return step_set_output(self, 0, &output, err) && check_algorithm(self, err);
}

/* Each of these two gradients needs one tensor's values and the other's shape. */
static bool want_if_possible(step *self, int output, int values, const named_shape *other,
                             error *err) {
    const op_family *family = self->op->family;
    if (!self->outputs[output].wanted || (self->inputs[values].given && other->given))
        return true;
    self->outputs[output].wanted = false;
    if (!self->outputs_named)
        return true;
    const char *gradient = family->outputs[output].name;
    if (other->given || !self->inputs[values].given) {
        error_set(err, ERR_INVALID_INPUT, NULL, "%s needs the input \"%s\", which is missing",
                  gradient, family->inputs[values].name);
        error_set_field(err, "inputs.%s", family->inputs[values].name);
        return false;
    }
    return FAIL_PARAM(err, output == GRAD_INPUT ? &input_shape_param : &weight_shape_param,
                      "%s needs \"%s\", or its shape as the param \"%s_shape\", but has neither",
                      gradient, other->name, other->name);
}

/* Without both shapes there is only the bias gradient. What was given is still checked. */
static bool read_bias_alone(step *self, const named_shape *input, const named_shape *weight,
                            bool transposed, error *err) {
    conv_step *plan = self->state;
    named_shape gradient = shape_of_input(self, BACKWARD_GRADIENT);
    image read, other;
    window unused;
    if (!image_read(self, &gradient, self->op->axes, &read, err) ||
        !window_read(self, self->op->axes, NULL, &unused, err) ||
        (input->given && !image_read(self, input, self->op->axes, &other, err)) ||
        (weight->given && !filter_read(self, weight, transposed, &plan->filter, err)))
        return false;
    if (input->given) {
        read.has_batch = other.has_batch;
        read.batch = other.batch;
    }
    if (weight->given && !plan->filter.bare) {
        read.has_channels = true;
        read.channels = filter_output_channels(&plan->filter);
    }
    plan->input = plan->output = read;
    return true;
}

/* A step with one gradient, as a gradient rule makes, is as free as the forward op: it takes other
 * layouts, and the input's gradient takes an epilogue. */
static void describe_backward_for_passes(step *self) {
    conv_step *plan = self->state;
    const bool input = step_wants(self, GRAD_INPUT), plain = plan->mode == PAD_CONSTANT;
    self->traits.has_epilogue = false;
    if (step_wants(self, GRAD_BIAS) || input == step_wants(self, GRAD_WEIGHT) ||
        conv_source(plan)->has_channels != conv_result(plan)->has_channels)
        return;
    self->channel_axis = image_channel_axis(conv_source(plan));
    self->traits.has_epilogue = input && plain;
    self->inputs[BACKWARD_GRADIENT].layouts = LAYOUT_IMAGE;
    *(input ? &self->outputs[GRAD_INPUT].layouts : &self->inputs[BACKWARD_INPUT].layouts) =
        plain ? LAYOUT_IMAGE : LAYOUT_CHANNELS_LAST;
}

static bool infer_backward(step *self, bool transposed, error *err) {
    conv_step *plan = self->state;
    plan->backward = true;
    plan->outputs[GRAD_INPUT].pass = transposed ? PASS_FORWARD : PASS_INPUT_GRAD;
    plan->outputs[GRAD_WEIGHT].pass = PASS_WEIGHT_GRAD;
    named_shape input, weight;
    if (!shape_or_stand_in(self, BACKWARD_INPUT, &input_shape_param, &input, err) ||
        !shape_or_stand_in(self, BACKWARD_WEIGHT, &weight_shape_param, &weight, err) ||
        !want_if_possible(self, GRAD_INPUT, BACKWARD_WEIGHT, &input, err) ||
        !want_if_possible(self, GRAD_WEIGHT, BACKWARD_INPUT, &weight, err))
        return false;
    if (!(input.given && weight.given ? read_geometry : read_bias_alone)(self, &input, &weight,
                                                                         transposed, err))
        return false;

    shape gradient = image_shape(conv_result(plan));
    if (!check_input_shape(self, BACKWARD_GRADIENT, &gradient, "which the forward op gives", err) ||
        !check_bias(self, BACKWARD_BIAS, err))
        return false;
    const shape shapes[] = {input.shape, weight.shape, bias_shape(plan)};
    for (int slot = 0; slot <= GRAD_BIAS; slot++) {
        if (!self->outputs[slot].wanted)
            continue;
        if (!step_set_output(self, slot, &shapes[slot], err))
            return false;
        self->flops += slot == GRAD_BIAS ? 0 : conv_flops(&plan->problem);
    }
    if (self->flops == 0)
        self->flops = (double)shape_count(&gradient);
    conv_set_whole_strides(plan);
    describe_backward_for_passes(self);
    return check_algorithm(self, err);
}

static bool infer_conv(step *self, error *err) {
    return infer_forward(self, false, err);
}

static bool infer_conv_backward(step *self, error *err) {
    return infer_backward(self, false, err);
}

static bool infer_transposed(step *self, error *err) {
    return infer_forward(self, true, err);
}

static bool infer_transposed_backward(step *self, error *err) {
    return infer_backward(self, true, err);
}

#define CONV_PARAMS                                                                     \
    &stride_param, &padding_param, &dilation_param, &groups_param, &padding_mode_param, \
        &flip_param, &layout_param, &weight_layout_param
#define TRANSPOSED_PARAMS                                                             \
    &stride_param, &transposed_padding_param, &output_padding_param, &dilation_param, \
        &groups_param, &layout_param, &transposed_weight_layout_param
#define CONV_FAMILY                                                                           \
    .convolves = true, .state_size = sizeof(conv_step), .plan = plan_conv, .pack = pack_conv, \
    .run_slab = run_conv, .device_commands = conv_commands
#define BIAS_INPUT \
    { "bias", "A value for each output channel.", .optional = true, .example = "2" }
#define BACKWARD_INPUTS(gradient, input, weight)                                             \
    {                                                                                        \
        GRAD_OUTPUT_INPUT(gradient), FORWARD_INPUT_AGAIN(input),                             \
            {"weight", "The forward op's weight.", .optional = true, .example = (weight)}, { \
            "bias", "The forward op's bias, which is only checked.", .optional = true        \
        }                                                                                    \
    }
#define BACKWARD_OUTPUTS                                                                          \
    {                                                                                             \
        {.name = "grad_input", .about = "Needs `weight`, and `input` or `input_shape`."},         \
            {.name = "grad_weight", .about = "Needs `input`, and `weight` or `weight_shape`."}, { \
            .name = "grad_bias", .about = "Needs only `grad_output`."                             \
        }                                                                                         \
    }

const op_family conv_family = {
    .summary = "Convolution, as cross-correlation.",
    .inputs = {IMAGE_INPUT("1 1 3*"),
               {"weight",
                "[output channels, input channels / groups, spatial...], or only the spatial axes "
                "of one filter for every channel.",
                .example = "2 1 2*"},
               BIAS_INPUT},
    .params = {CONV_PARAMS},
    .outputs = {IMAGE_OUTPUT},
    .example_params = "{\"stride\": 1, \"padding\": 0}",
    .traits.has_epilogue = true,
    .infer = infer_conv,
    .gradient = conv_gradient,
    CONV_FAMILY};

const op_family conv_backward_family = {
    .summary = "The gradients of a convolution: by default, all that the inputs allow.",
    .inputs = BACKWARD_INPUTS("1 2 2*", "1 1 3*", "2 1 2*"),
    .params = {CONV_PARAMS, &input_shape_param, &weight_shape_param},
    .outputs = BACKWARD_OUTPUTS,
    .example_params = "{\"stride\": 1, \"padding\": 0}",
    .traits.has_epilogue = true,
    .infer = infer_conv_backward,
    .gradient = conv_backward_gradient,
    CONV_FAMILY};

const op_family conv_transpose_family = {
    .summary = "Transposed convolution: the adjoint of a convolution with the same params.",
    .inputs = {IMAGE_INPUT("1 1 2*"),
               {"weight",
                "[input channels, output channels / groups, spatial...], or only the spatial axes "
                "of one filter for every channel.",
                .example = "1 2 2*"},
               BIAS_INPUT},
    .params = {TRANSPOSED_PARAMS},
    .outputs = {IMAGE_OUTPUT},
    .example_params = "{\"stride\": 2}",
    .traits.has_epilogue = true,
    .infer = infer_transposed,
    .gradient = conv_gradient,
    CONV_FAMILY};

const op_family conv_transpose_backward_family = {
    .summary = "The gradients of a transposed convolution: by default, all that the inputs allow.",
    .inputs = BACKWARD_INPUTS("1 2 3*", "1 1 2*", "1 2 2*"),
    .params = {TRANSPOSED_PARAMS, &input_shape_param, &weight_shape_param},
    .outputs = BACKWARD_OUTPUTS,
    .example_params = "{\"stride\": 1}",
    .traits.has_epilogue = true,
    .infer = infer_transposed_backward,
    .gradient = conv_backward_gradient,
    CONV_FAMILY};
