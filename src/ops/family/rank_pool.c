/* Min and median pooling, which are max pooling with another choice from each window. */
#include "ops/family/pooling.h"
#include "ops/family/ports.h"
#include "ops/gradient.h"

#define RANK_FAMILY                                                                           \
    .params = {&window_size_param, &pool_stride_param,       &padding_param, &dilation_param, \
               &ceil_mode_param,   &pool_padding_mode_param, &layout_param},                  \
    .example_params = "{\"kernel_size\": 2}", .check_values = check_pooling_values, POOLING_FAMILY
#define FORWARD_FAMILY                                                                \
    .inputs = {IMAGE_INPUT("1 1 4*"), FOOTPRINT_INPUT}, .outputs = {IMAGE_OUTPUT},    \
    .infer = infer_max_pool, .run = run_pooling, .gradient = gradient_by_backward_op, \
    .traits.keeps_order = true, RANK_FAMILY
#define BACKWARD_FAMILY                                                                   \
    .inputs = {GRAD_OUTPUT_INPUT("1 1 2*"),                                               \
               {"input", "The forward op's input.", .example = "1 1 4*"},                 \
               FOOTPRINT_INPUT},                                                          \
    .outputs = {GRAD_INPUT_OUTPUT}, .infer = infer_max_pool_backward, .run = run_pooling, \
    .gradient = backward_gradient, RANK_FAMILY

static const op_family gather_family = {
    .inputs = {{.name = "grad_grad_input"}, {.name = "input"}, FOOTPRINT_INPUT},
    .outputs = {{.name = "grad_grad_output"}},
    .infer = infer_max_pool_double_backward,
    RANK_FAMILY};

static void backward_gradient(backprop *self) {
    static const op_def gathers[2][AXES] = {{{"min_pool1d_double_backward", &gather_family, 1},
                                             {"min_pool2d_double_backward", &gather_family, 2},
                                             {"min_pool3d_double_backward", &gather_family, 3}},
                                            {{"median_pool1d_double_backward", &gather_family, 1},
                                             {"median_pool2d_double_backward", &gather_family, 2},
                                             {"median_pool3d_double_backward", &gather_family, 3}}};
    const pooling_step *plan = self->step->state;
    const grad_call gather = {
        .inputs = {self->grad, self->inputs[plan->forward_input], self->inputs[plan->footprint]},
        .inherits = true,
        .unlisted = &gathers[plan->problem.selects == SELECT_MEDIAN][self->step->op->axes - 1]};
    grad_give(self, POOLING_FIRST, grad_apply(self, &gather));
}

const op_family min_pool_family = {.summary = "The minimum of each window.", FORWARD_FAMILY};

const op_family min_pool_backward_family = {.summary = "The gradient of min pooling.",
                                            BACKWARD_FAMILY};

const op_family median_pool_family = {
    .summary = "The median of each window; the lower, if it has an even count.", FORWARD_FAMILY};

const op_family median_pool_backward_family = {.summary = "The gradient of median pooling.",
                                               BACKWARD_FAMILY};
