#include "kernels/norm/local.h"
#include "ops/family/image.h"
#include "ops/family/norm.h"
#include "ops/family/ports.h"

static const param_def size_param = {.name = "size",
                                     .type = PARAM_INTEGER,
                                     .about = "How many adjacent channels each mean is over.",
                                     .required = true,
                                     .least = 1};

static const param_def convention_param = CONVENTION_PARAM(
    "An even `size` reaches one channel further back in `pytorch`, and further on in `onnx`.");

/* The backward step has the same, and then the gradient as a second input. */
static bool infer_local_norm(step *self, error *err) {
    const shape *input = &self->inputs[0].shape;
    const param_def *const *params = self->op->family->params;
    norm_problem planes;
    if (!norm_read_planes(self, &planes, err))
        return false;
    const int64_t size = param_integer(&self->params, &size_param);
    const int64_t before = (size - param_flag(&self->params, &convention_param)) / 2;
    local_norm_problem *problem = self->state;
    *problem = (local_norm_problem){self->compute,
                                    self->requested == ALGORITHM_REFERENCE,
                                    planes.items,
                                    planes.channels,
                                    planes.pixels,
                                    min_i64(before, planes.channels - 1),
                                    min_i64(size - 1 - before, planes.channels - 1),
                                    param_number(&self->params, params[1]) / (double)size,
                                    param_number(&self->params, params[2]),
                                    .k = param_number(&self->params, params[3])};
    const double window = (double)max_i64(problem->before + problem->after + 1, 0);
    self->flops = (double)shape_count(input) * (2 * window + 4) * (self->input_count > 1 ? 3 : 1);
    if (self->input_count > 1)
        self->scratch.shared = shape_bytes(input, DTYPE_F64);
    return step_set_output(self, 0, input, err);
}

static bool run_local_norm(const step *self, const step_operands *operands, const workspace *space,
                           error *err) {
    (void)err;
    local_norm_problem problem = *(const local_norm_problem *)self->state;
    const norm_problem planes = {.channels = problem.channels, .pixels = problem.pixels};
    problem.input = norm_planes_of(self, &planes, &self->inputs[0].strides);
    problem.result = norm_planes_of(self, &planes, &self->outputs[0].strides);
    if (self->input_count == 1) {
        local_norm_run(space->team, &problem, operands->inputs[0], operands->outputs[0]);
        return true;
    }
    problem.grad_output = norm_planes_of(self, &planes, &self->inputs[1].strides);
    local_norm_backward_run(space->team, &problem, operands->inputs[0], operands->inputs[1],
                            operands->outputs[0], (double *)(void *)space->shared);
    return true;
}

#define LOCAL_NORM_INPUT DENSE_IMAGE("input", "[batch, channels, any further axes].", "1 4 2")
#define LOCAL_NORM_FAMILY                                                 \
    .params = {&size_param,                                               \
               NUMBER_PARAM("alpha", 1e-4, "Scales the mean."),           \
               NUMBER_PARAM("beta", 0.75, "The power."),                  \
               NUMBER_PARAM("k", 1, "The constant."),                     \
               &layout_param,                                             \
               &convention_param},                                        \
    .outputs = {DENSE_IMAGE("output", "Of the input's shape.", NULL)},    \
    .state_size = sizeof(local_norm_problem), .traits.keeps_order = true, \
    .infer = infer_local_norm, .run = run_local_norm

static const op_family backward_family = {
    .inputs = {LOCAL_NORM_INPUT, DENSE_IMAGE("grad_output", NULL, NULL)}, LOCAL_NORM_FAMILY};

static const op_def backward_op = {"local_response_norm_backward", &backward_family, 0};

static void gradient(backprop *self) {
    grad_give(self, 0,
              grad_apply(self, &(grad_call){.inputs = {self->inputs[0], self->grad},
                                            .inherits = true,
                                            .unlisted = &backward_op}));
}

const op_family local_response_norm_family = {
    .summary = "`input / (k + alpha * mean(input ^ 2)) ^ beta`, where the mean is over the "
               "neighbouring channels, with zeros past the ends.",
    .inputs = {LOCAL_NORM_INPUT},
    .example_params = "{\"size\": 3, \"alpha\": 1}",
    .gradient = gradient,
    LOCAL_NORM_FAMILY};
