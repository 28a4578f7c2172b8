#include "ops/family/pooling.h"
#include "ops/family/ports.h"
#include "ops/gradient.h"

#define FIXED_PARAMS                                                                           \
    &window_size_param, &pool_stride_param, &padding_param, &dilation_param, &ceil_mode_param, \
        &return_indices_param, &pool_padding_mode_param, &layout_param
#define INDICES_PORT(about_text) \
    { .name = "indices", .about = (about_text), .optional = true, .is_index = true }
#define INDICES_OUTPUT \
    INDICES_PORT("Where each maximum is, as an offset in one channel's spatial block.")
#define INDICES_INPUT INDICES_PORT("The forward op's indices, followed in preference to `input`.")
#define READS_INDICES .check_values = check_pooling_values, .device_check = check_pooling_on_device

static bool is_adaptive(const backprop *self) {
    return ((const pooling_step *)self->step->state)->problem.adaptive;
}

/* The gradient of what is read at the maxima of `input`, or at `indices`. */
static void scatter(backprop *self, graph_value *input, graph_value *indices) {
    const pooling_step *plan = self->step->state;
    const grad_call call = {
        is_adaptive(self) ? "adaptive_max_pool%dd_backward" : "max_pool%dd_backward",
        {self->grad, indices ? NULL : input, indices, self->inputs[plan->footprint]},
        {GRAD_SHAPE("input_shape", &self->step->inputs[POOLING_FIRST].shape)},
        .inherits = true};
    grad_give(self, POOLING_FIRST, grad_apply(self, &call));
}

/* Finding the maxima again costs less than keeping their indices. */
static void forward_gradient(backprop *self) {
    scatter(self, self->inputs[POOLING_FIRST], NULL);
}

static void double_backward_gradient(backprop *self) {
    const pooling_step *plan = self->step->state;
    scatter(self, self->inputs[plan->forward_input], self->inputs[plan->indices]);
}

static const op_family adaptive_double_backward_family = {
    .inputs = {{.name = "grad_grad_input"}, FORWARD_INPUT_AGAIN(NULL), INDICES_INPUT},
    .params = {&output_size_param, &layout_param},
    .outputs = {{.name = "grad_grad_output"}},
    .infer = infer_max_pool_double_backward,
    POOLING_FAMILY,
    READS_INDICES};

static void backward_gradient(backprop *self) {
    static const op_def adaptive[AXES] = {
        {"adaptive_max_pool1d_double_backward", &adaptive_double_backward_family, 1},
        {"adaptive_max_pool2d_double_backward", &adaptive_double_backward_family, 2},
        {"adaptive_max_pool3d_double_backward", &adaptive_double_backward_family, 3}};
    const pooling_step *plan = self->step->state;
    const int axes = self->step->op->axes;
    grad_call gather = {.inputs = {self->grad, self->inputs[plan->forward_input],
                                   self->inputs[plan->indices], self->inputs[plan->footprint]},
                        .inherits = true};
    if (is_adaptive(self)) {
        gather.unlisted = &adaptive[axes - 1];
        gather.params[0] =
            (grad_param){"output_size", .items = plan->output.size + AXES - axes, .count = axes};
    } else {
        gather.op = "max_pool%dd_double_backward";
    }
    grad_give(self, POOLING_FIRST, grad_apply(self, &gather));
}

const op_family max_pool_family = {.summary = "The maximum of each window.",
                                   .inputs = {IMAGE_INPUT("1 1 4*"), FOOTPRINT_INPUT},
                                   .params = {FIXED_PARAMS},
                                   .outputs = {IMAGE_OUTPUT, INDICES_OUTPUT},
                                   .example_params = "{\"kernel_size\": 2}",
                                   .infer = infer_max_pool,
                                   .gradient = forward_gradient,
                                   .traits.keeps_order = true,
                                   .check_values = check_pooling_values,
                                   POOLING_FAMILY,
                                   .run = run_pooling};

const op_family max_pool_backward_family = {
    .summary = "The gradient of max pooling. It needs `input` or `indices`.",
    .inputs = {GRAD_OUTPUT_INPUT("1 1 2*"), FORWARD_INPUT_AGAIN("1 1 4*"), INDICES_INPUT,
               FOOTPRINT_INPUT},
    .params = {FIXED_PARAMS, &input_shape_param},
    .outputs = {GRAD_INPUT_OUTPUT},
    .example_params = "{\"kernel_size\": 2}",
    .infer = infer_max_pool_backward,
    .gradient = backward_gradient,
    POOLING_FAMILY,
    READS_INDICES,
    .run = run_pooling};

const op_family max_pool_double_backward_family = {
    .summary = "The gradient of max pooling's gradient. It needs `input` or `indices`.",
    .inputs = {{"grad_grad_input", "The gradient of `grad_input`.", .example = "1 1 4*"},
               FORWARD_INPUT_AGAIN("1 1 4*"),
               INDICES_INPUT,
               FOOTPRINT_INPUT},
    .params = {FIXED_PARAMS},
    .outputs = {{.name = "grad_grad_output", .about = "The gradient of `grad_output`."}},
    .example_params = "{\"kernel_size\": 2}",
    .infer = infer_max_pool_double_backward,
    .gradient = double_backward_gradient,
    POOLING_FAMILY,
    READS_INDICES};

const op_family adaptive_max_pool_family = {
    .summary = "The maximum of each window, with windows chosen to give an output size.",
    .inputs = {IMAGE_INPUT("1 1 3*")},
    .params = {&output_size_param, &return_indices_param, &adaptive_padding_mode_param,
               &layout_param},
    .outputs = {IMAGE_OUTPUT, INDICES_OUTPUT},
    .example_params = "{\"output_size\": 2}",
    .infer = infer_max_pool,
    .gradient = forward_gradient,
    .traits.keeps_order = true,
    POOLING_FAMILY,
    .run = run_pooling};

const op_family adaptive_max_pool_backward_family = {
    .summary = "The gradient of adaptive max pooling. It needs `input` or `indices`.",
    .inputs = {GRAD_OUTPUT_INPUT("1 1 2*"), FORWARD_INPUT_AGAIN("1 1 3*"), INDICES_INPUT},
    .params = {&grad_output_size_param, &return_indices_param, &adaptive_padding_mode_param,
               &layout_param, &input_shape_param},
    .outputs = {GRAD_INPUT_OUTPUT},
    .example_params = "{\"output_size\": 2}",
    .infer = infer_max_pool_backward,
    .gradient = backward_gradient,
    POOLING_FAMILY,
    READS_INDICES,
    .run = run_pooling};
