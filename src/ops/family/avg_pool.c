#include "ops/family/pooling.h"
#include "ops/family/ports.h"
#include "ops/gradient.h"

#define FIXED_PARAMS                                                                           \
    &kernel_size_param, &pool_stride_param, &padding_param, &dilation_param, &ceil_mode_param, \
        &count_include_pad_param, &divisor_override_param, &pool_padding_mode_param, &layout_param

static void adaptive_backward_gradient(backprop *self) {
    const pooling_step *plan = self->step->state;
    const int axes = self->step->op->axes;
    const grad_param size = {"output_size", .items = plan->output.size + AXES - axes,
                             .count = axes};
    grad_give(
        self, 0,
        grad_apply(self,
                   &(grad_call){"adaptive_avg_pool%dd", {self->grad}, {size}, .inherits = true}));
}

const op_family avg_pool_family = {.summary = "The average of each window.",
                                   .inputs = {IMAGE_INPUT("1 1 4*")},
                                   .params = {FIXED_PARAMS},
                                   .outputs = {IMAGE_OUTPUT},
                                   .example_params = "{\"kernel_size\": 2}",
                                   .infer = infer_avg_pool,
                                   .gradient = gradient_by_backward_op,
                                   .traits.keeps_order = true,
                                   POOLING_FAMILY};

const op_family avg_pool_backward_family = {
    .summary = "The gradient of average pooling. It needs `input` or `input_shape`.",
    .inputs = {GRAD_OUTPUT_INPUT("1 1 2*"), FORWARD_INPUT_AGAIN("1 1 4*")},
    .params = {FIXED_PARAMS, &input_shape_param},
    .outputs = {GRAD_INPUT_OUTPUT},
    .example_params = "{\"kernel_size\": 2}",
    .infer = infer_avg_pool_backward,
    .gradient = gradient_by_forward_op,
    POOLING_FAMILY};

const op_family adaptive_avg_pool_family = {
    .summary = "The average of each window, with windows chosen to give an output size.",
    .inputs = {IMAGE_INPUT("1 1 3*")},
    .params = {&output_size_param, &adaptive_padding_mode_param, &layout_param},
    .outputs = {IMAGE_OUTPUT},
    .example_params = "{\"output_size\": 2}",
    .infer = infer_avg_pool,
    .gradient = gradient_by_backward_op,
    .traits.keeps_order = true,
    POOLING_FAMILY};

const op_family adaptive_avg_pool_backward_family = {
    .summary = "The gradient of adaptive average pooling. It needs `input` or `input_shape`.",
    .inputs = {GRAD_OUTPUT_INPUT("1 1 2*"), FORWARD_INPUT_AGAIN("1 1 3*")},
    .params = {&grad_output_size_param, &adaptive_padding_mode_param, &layout_param,
               &input_shape_param},
    .outputs = {GRAD_INPUT_OUTPUT},
    .example_params = "{\"output_size\": 2}",
    .infer = infer_avg_pool_backward,
    .gradient = adaptive_backward_gradient,
    POOLING_FAMILY};
