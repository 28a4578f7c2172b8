#include "ops/family/pooling.h"
#include "ops/family/ports.h"

#define FIXED_PARAMS                                                                           \
    &kernel_size_param, &pool_stride_param, &padding_param, &dilation_param, &ceil_mode_param, \
        &return_indices_param, &layout_param
#define INDICES_PORT(about_text) \
    { .name = "indices", .about = (about_text), .optional = true, .is_index = true }
#define INDICES_OUTPUT \
    INDICES_PORT("Where each maximum is, as an offset in one channel's spatial block.")
#define INDICES_INPUT INDICES_PORT("The forward op's indices, followed in preference to `input`.")
#define READS_INDICES .check_values = check_pooling_indices, .device_check = check_pooling_on_device

const op_family max_pool_family = {.summary = "The maximum of each window.",
                                   .inputs = {IMAGE_INPUT("1 1 4*")},
                                   .params = {FIXED_PARAMS},
                                   .outputs = {IMAGE_OUTPUT, INDICES_OUTPUT},
                                   .example_params = "{\"kernel_size\": 2}",
                                   .infer = infer_max_pool,
                                   .traits.keeps_order = true,
                                   POOLING_FAMILY,
                                   .run = run_pooling};

const op_family max_pool_backward_family = {
    .summary = "The gradient of max pooling. It needs `input` or `indices`.",
    .inputs = {GRAD_OUTPUT_INPUT("1 1 2*"), FORWARD_INPUT_AGAIN("1 1 4*"), INDICES_INPUT},
    .params = {FIXED_PARAMS, &input_shape_param},
    .outputs = {GRAD_INPUT_OUTPUT},
    .example_params = "{\"kernel_size\": 2}",
    .infer = infer_max_pool_backward,
    POOLING_FAMILY,
    READS_INDICES,
    .run = run_pooling};

const op_family max_pool_double_backward_family = {
    .summary = "The gradient of max pooling's gradient. It needs `input` or `indices`.",
    .inputs = {{"grad_grad_input", "The gradient of `grad_input`.", .example = "1 1 4*"},
               FORWARD_INPUT_AGAIN("1 1 4*"),
               INDICES_INPUT},
    .params = {FIXED_PARAMS},
    .outputs = {{.name = "grad_grad_output", .about = "The gradient of `grad_output`."}},
    .example_params = "{\"kernel_size\": 2}",
    .infer = infer_max_pool_double_backward,
    POOLING_FAMILY,
    READS_INDICES};

const op_family adaptive_max_pool_family = {
    .summary = "The maximum of each window, with windows chosen to give an output size.",
    .inputs = {IMAGE_INPUT("1 1 3*")},
    .params = {&output_size_param, &return_indices_param, &layout_param},
    .outputs = {IMAGE_OUTPUT, INDICES_OUTPUT},
    .example_params = "{\"output_size\": 2}",
    .infer = infer_max_pool,
    .traits.keeps_order = true,
    POOLING_FAMILY,
    .run = run_pooling};

const op_family adaptive_max_pool_backward_family = {
    .summary = "The gradient of adaptive max pooling. It needs `input` or `indices`.",
    .inputs = {GRAD_OUTPUT_INPUT("1 1 2*"), FORWARD_INPUT_AGAIN("1 1 3*"), INDICES_INPUT},
    .params = {&grad_output_size_param, &return_indices_param, &layout_param, &input_shape_param},
    .outputs = {GRAD_INPUT_OUTPUT},
    .example_params = "{\"output_size\": 2}",
    .infer = infer_max_pool_backward,
    POOLING_FAMILY,
    READS_INDICES,
    .run = run_pooling};
