#include <inttypes.h>
#include <string.h>

#include "kernels/resample/deform.h"
#include "ops/family/ports.h"
#include "ops/family/window.h"
#include "ops/gradient.h"

/* The forward op's inputs, and the backward op's outputs. Its inputs follow `grad_output`. */
enum { INPUT, OFFSET, WEIGHT, BIAS, MASK, TENSORS };

typedef struct {
    deform_problem problem;
    image images[TENSORS], output;
    int first; /* The slot of `input`. */
} deform_step;

static bool is_image(int tensor) {
    return tensor != WEIGHT && tensor != BIAS;
}

static bool read_weight(step *self, const named_shape *input, error *err) {
    deform_step *plan = self->state;
    const int slot = plan->first + WEIGHT;
    const shape *weight = &self->inputs[slot].shape;
    const int64_t channels = plan->images[INPUT].channels;
    if (weight->rank != 4 || shape_count(weight) == 0)
        return FAIL_SHAPE(
            err, self, slot,
            "weight must be [out_channels, in_channels / groups, height, width], with "
            "no empty axis, but is %s",
            shape_text(weight).text);
    const int64_t groups = channels / weight->dim[1];
    if (channels % weight->dim[1] != 0 || weight->dim[0] % groups != 0) {
        (void)FAIL_SHAPE(err, self, slot,
                         "the second axis of weight %s must divide the %" PRId64 " channels of "
                         "input %s into groups, whose count divides its first axis",
                         shape_text(weight).text, channels, shape_text(&input->shape).text);
        if (image_reread(&plan->images[INPUT]).channels == weight->dim[1])
            hint_other_layout(&plan->images[INPUT], err);
        return false;
    }
    plan->problem = (deform_problem){self->compute,
                                     self->requested == ALGORITHM_REFERENCE,
                                     plan->images[INPUT].batch,
                                     channels,
                                     weight->dim[0],
                                     .groups = groups};
    window made;
    if (!window_read(self, 2, (int64_t[]){1, weight->dim[2], weight->dim[3]}, &made, err) ||
        !window_slide(self, &made, &plan->images[INPUT], input, err))
        return false;
    memcpy(plan->problem.axis, made.axis, sizeof made.axis);
    return check_input_shape(self, plan->first + BIAS, &(shape){1, {weight->dim[0]}},
                             "a value for each output channel", err);
}

static bool check_offsets(step *self, error *err) {
    deform_step *plan = self->state;
    deform_problem *problem = &plan->problem;
    const named_shape given = shape_of_input(self, plan->first + OFFSET);
    const int64_t taps = problem->axis[AXIS_H].kernel * problem->axis[AXIS_W].kernel;
    image *offset = &plan->images[OFFSET], *mask = &plan->images[MASK];
    if (!image_read(self, &given, 2, offset, err))
        return false;
    problem->offset_groups = offset->channels / (2 * taps);
    if (offset->channels % (2 * taps) != 0 || problem->in_channels % problem->offset_groups != 0)
        return FAIL_NAMED(
            err, &given,
            "offset needs 2 channels for each of the %" PRId64 " taps, in a number of "
            "groups that divides the input's %" PRId64 " channels, but %s has %" PRId64,
            taps, problem->in_channels, shape_text(&given.shape).text, offset->channels);
    *offset = *mask = plan->output;
    mask->channels = problem->offset_groups * taps;
    offset->channels = 2 * mask->channels;
    const shape offsets = image_shape(offset), masks = image_shape(mask);
    return check_input_shape(self, plan->first + OFFSET, &offsets,
                             "with the output's batch, height and width", err) &&
           check_input_shape(self, plan->first + MASK, &masks,
                             "with one value for each pair in offset", err);
}

static bool read_problem(step *self, int first, error *err) {
    deform_step *plan = self->state;
    const named_shape input = shape_of_input(self, plan->first = first);
    if (!image_read(self, &input, 2, &plan->images[INPUT], err) || !read_weight(self, &input, err))
        return false;
    plan->output = plan->images[INPUT];
    plan->output.has_channels = true;
    plan->output.channels = plan->problem.out_channels;
    for (int axis = 0; axis < AXES; axis++)
        plan->output.size[axis] = plan->problem.axis[axis].out;
    if (!check_offsets(self, err))
        return false;
    const deform_problem *of = &plan->problem;
    const double samples = (double)of->batch * (double)of->axis[AXIS_H].out *
                           (double)of->axis[AXIS_W].out * (double)of->in_channels *
                           (double)(of->axis[AXIS_H].kernel * of->axis[AXIS_W].kernel);
    const int64_t fan_out = of->out_channels / of->groups;
    self->flops = 2 * samples * (double)(fan_out + 4);
    self->channel_axis = image_channel_axis(&plan->output);
    self->scratch = deform_scratch(of, first > 0);
    return true;
}

static void bind(deform_tensors *into, const deform_step *plan, int tensor, const void *values,
                 const tensor_strides *strides) {
    image_view *const views[] = {
        [INPUT] = &into->input, [OFFSET] = &into->offset, [MASK] = &into->mask};
    if (!is_image(tensor))
        *(tensor == WEIGHT ? &into->weight : &into->bias) = (void *)values;
    else if (values)
        *views[tensor] =
            (image_view){(void *)values, image_strides_of(plan->images[tensor], strides)};
}

static deform_tensors bind_inputs(const step *self, const step_operands *operands) {
    const deform_step *plan = self->state;
    deform_tensors given = {0};
    for (int tensor = 0, slot = plan->first; tensor < TENSORS; tensor++, slot++)
        bind(&given, plan, tensor, operands->inputs[slot], &self->inputs[slot].strides);
    return given;
}

static bool infer_forward(step *self, error *err) {
    if (!read_problem(self, 0, err))
        return false;
    const shape output = image_shape(&((const deform_step *)self->state)->output);
    return step_set_output(self, 0, &output, err);
}

static bool run_forward(const step *self, const step_operands *operands, const workspace *space,
                        error *err) {
    (void)err;
    const deform_step *plan = self->state;
    const deform_tensors given = bind_inputs(self, operands);
    const image_view output = {operands->outputs[0],
                               image_strides_of(plan->output, &self->outputs[0].strides)};
    deform_run(&plan->problem, &given, output, space);
    return true;
}

static bool infer_backward(step *self, error *err) {
    const deform_step *plan = self->state;
    if (!read_problem(self, 1, err))
        return false;
    const shape output = image_shape(&plan->output), bias = {1, {plan->output.channels}};
    if (!self->outputs_named)
        self->outputs[MASK].wanted = step_has_input(self, 1 + MASK);
    if (step_wants(self, MASK) && !step_has_input(self, 1 + MASK))
        return FAIL(err, ERR_INVALID_INPUT, "inputs.mask",
                    "grad_mask needs the input \"mask\", which is missing");
    self->flops *= step_wants(self, WEIGHT) +
                   (step_wants(self, INPUT) || step_wants(self, OFFSET) || step_wants(self, MASK));
    return check_input_shape(self, 0, &output, "which the forward op gives", err) &&
           step_set_gradients(self, err) &&
           (!step_wants(self, BIAS) || step_set_output(self, BIAS, &bias, err));
}

static bool run_backward(const step *self, const step_operands *operands, const workspace *space,
                         error *err) {
    (void)err;
    const deform_step *plan = self->state;
    const deform_tensors given = bind_inputs(self, operands);
    deform_tensors gradients = {0};
    for (int tensor = 0; tensor < TENSORS; tensor++)
        bind(&gradients, plan, tensor, operands->outputs[tensor], &self->outputs[tensor].strides);
    const image_view grad_output = {(void *)operands->inputs[0],
                                    image_strides_of(plan->output, &self->inputs[0].strides)};
    deform_backward_run(&plan->problem, &given, grad_output, &gradients, space);
    return true;
}

#define DEFORM_INPUTS                                                                             \
    DENSE_IMAGE("input", "[batch, channels, height, width].", "1 1 3 3"),                         \
        DENSE_IMAGE("offset",                                                                     \
                    "[batch, offset_groups * taps * 2, the output's height and width]: how far "  \
                    "each tap moves down, and then to the right.",                                \
                    "1 8 2 2"),                                                                   \
        {"weight", "[out_channels, in_channels / groups, height, width].", .example = "1 1 2 2"}, \
        {"bias", "A value for each output channel.", .optional = true, .example = "1"}, {         \
        "mask", "As `offset`, with one channel for each tap: what its sample is multiplied by.",  \
            .optional = true, .layouts = LAYOUT_CHANNELS_LAST                                     \
    }
#define DEFORM_FAMILY                                                          \
    .params = {&stride_param, &padding_param, &dilation_param, &layout_param}, \
    .state_size = sizeof(deform_step)

const op_family deform_conv2d_family = {
    .summary = "A convolution whose taps move, at each output pixel, by learned offsets, as in "
               "`torchvision.ops`. The shapes give the groups.",
    .inputs = {DEFORM_INPUTS},
    .outputs = {DENSE_IMAGE("output", "In the input's layout.", NULL)},
    .infer = infer_forward,
    .run = run_forward,
    .gradient = gradient_by_backward_op,
    DEFORM_FAMILY};

const op_family deform_conv2d_backward_family = {
    .summary = "The gradients of `deform_conv2d`.",
    .inputs = {DENSE_IMAGE("grad_output", ABOUT_GRAD_OUTPUT, "1 1 2 2"), DEFORM_INPUTS},
    .outputs = {DENSE_IMAGE("grad_input", ABOUT_GRAD_INPUT, NULL),
                DENSE_IMAGE("grad_offset", "The gradient of `offset`.", NULL),
                {.name = "grad_weight", .about = "The gradient of `weight`."},
                {.name = "grad_bias", .about = "The gradient of `bias`."},
                {"grad_mask", "The gradient of `mask`, which comes by default if that is given.",
                 .optional = true, .layouts = LAYOUT_CHANNELS_LAST}},
    .traits.keeps_order = true,
    .infer = infer_backward,
    .run = run_backward,
    DEFORM_FAMILY};
