/* The Gaussian filter, as scipy.ndimage has it, and its gradient. */
#include <math.h>

#include "kernels/filter/lines.h"
#include "ops/family/image.h"
#include "ops/family/pad.h"
#include "ops/family/ports.h"
#include "ops/gradient.h"

enum { MAX_RADIUS = 1 << 20 };

static const param_def sigma_param = {
    .name = "sigma",
    .type = PARAM_NUMBERS,
    .about = "The standard deviation in pixels, or one for each spatial axis. 0 skips an axis.",
    .required = true};

static const param_def truncate_param = {.name = "truncate",
                                         .type = PARAM_NUMBER,
                                         .about = "The filter's radius, in standard deviations.",
                                         .default_json = "4",
                                         .fallback = 4};

static const param_def mode_param = {.name = "padding_mode",
                                     .type = PARAM_WORD,
                                     .about = "What lies beyond the edges.",
                                     .default_json = "\"symmetric\"",
                                     .fallback = PAD_SYMMETRIC,
                                     .words = pad_mode_words};

typedef struct {
    image input, output;
    double sigma[AXES];
    bool is_adjoint, by_lines;
    filter_plan filter;
} gaussian_step;

static bool read_axis(step *self, int axis, double sigma, error *err) {
    gaussian_step *plan = self->state;
    const double truncate = param_number(&self->params, &truncate_param);
    if (!(sigma >= 0))
        return FAIL_PARAM(err, &sigma_param, "sigma can't be negative, but is %g", sigma);
    if (!(truncate >= 0 && isfinite(truncate)))
        return FAIL_PARAM(err, &truncate_param,
                          "truncate must be finite and not negative, but is %g", truncate);
    const double radius = floor(truncate * sigma + 0.5);
    if (radius > MAX_RADIUS)
        return FAIL_PARAM(err, &sigma_param,
                          "sigma %g and truncate %g give a radius of %g, but the limit is %d",
                          sigma, truncate, radius, MAX_RADIUS);
    window_axis *along = &plan->filter.problem.axis[axis];
    plan->sigma[axis] = sigma;
    plan->filter.problem.pad_after[axis] = along->pad = (int64_t)radius;
    along->kernel = 2 * along->pad + 1;
    along->in = along->out = plan->input.size[axis];
    self->flops += 2 * (double)along->kernel * (double)shape_count(&self->inputs[0].shape);
    return true;
}

static bool infer(step *self, bool backward, error *err) {
    gaussian_step *plan = self->state;
    const int axes = self->op->axes;
    const named_shape input = shape_of_input(self, 0);
    const param_value *sigma = param_find(&self->params, &sigma_param);
    if (!image_read(self, &input, axes, &plan->input, err))
        return false;
    if (sigma->count != PARAM_SCALAR && sigma->count != axes)
        return FAIL_PARAM(err, &sigma_param,
                          "sigma must be one number or a list of %d, one for each spatial axis of "
                          "%s, but has %d",
                          axes, self->op->name, sigma->count);
    filter_problem *problem = &plan->filter.problem;
    *problem = (filter_problem){.kind = FILTER_SEPARABLE,
                                .dtype = self->compute,
                                .batch = plan->input.batch,
                                .channels = plan->input.channels,
                                .axis = {UNIT_AXIS, UNIT_AXIS, UNIT_AXIS},
                                .has_mode = true,
                                .mode = (pad_mode)param_choice(&self->params, &mode_param)};
    for (int i = 0; i < axes; i++)
        if (!read_axis(self, AXES - axes + i, sigma->numbers[i], err))
            return false;
    /* With the other modes, the filter is its own adjoint. */
    plan->is_adjoint = backward && (problem->mode == PAD_REFLECT || problem->mode == PAD_REPLICATE);
    plan->by_lines =
        plan->is_adjoint || self->requested == ALGORITHM_REFERENCE || !filter_suits(problem);
    plan->output = plan->input;
    self->traits.takes_samples = !plan->by_lines;
    self->channel_axis = image_channel_axis(&plan->input);
    return step_set_output(self, 0, &input.shape, err);
}

static bool infer_gaussian(step *self, error *err) {
    return infer(self, false, err);
}

static bool infer_backward(step *self, error *err) {
    return infer(self, true, err);
}

/* Gives the bytes that they take, at the start of the shared scratch. */
static size_t weights_take(const gaussian_step *plan, char *base, double *weights[AXES]) {
    arena memory = {.base = base};
    for (int axis = 0; axis < AXES; axis++)
        weights[axis] =
            arena_take(&memory, (size_t)plan->filter.problem.axis[axis].kernel * sizeof(double));
    return memory.used;
}

static bool plan_gaussian(step *self, error *err) {
    (void)err;
    gaussian_step *plan = self->state;
    filter_problem problem = plan->filter.problem;
    if (problem.batch == 0)
        return true;
    const image_strides read =
        image_take_strides(&plan->input, &self->inputs[0].strides, plan->input.channels_last);
    const image_strides written =
        image_take_strides(&plan->output, &self->outputs[0].strides, plan->input.channels_last);
    problem.input = plan->is_adjoint ? written : read;
    problem.output = plan->is_adjoint ? read : written;
    problem.input_dtype = dtype_held(self->inputs[0].dtype);
    problem.output_dtype = dtype_held(self->outputs[0].dtype);
    const shape grid = image_grid(&plan->output);
    step_cut_output(self, 0, &grid, false);
    if (plan->by_lines) {
        self->outputs[0].slabs = slab_cut_within(&grid, INT64_MAX);
        plan->filter = (filter_plan){problem, .scratch = filter_lines_scratch(&problem)};
    } else {
        filter_plan_make(&plan->filter, &problem);
    }
    self->kernel = !plan->by_lines ? "filter" : plan->is_adjoint ? "adjoint" : "reference";
    self->cycles = plan->filter.cycles;
    self->scratch = plan->filter.scratch;
    self->scratch.shared =
        size_add(self->scratch.shared, weights_take(plan, NULL, (double *[AXES]){0}));
    return true;
}

static void make_weights(double *weights, int64_t radius, double sigma) {
    double total = weights[radius] = 1;
    for (int64_t i = 1; i <= radius; i++) {
        const double deviations = (double)i / sigma;
        weights[radius - i] = weights[radius + i] = exp(-0.5 * deviations * deviations);
        total += 2 * weights[radius + i];
    }
    for (int64_t i = 0; i <= 2 * radius; i++)
        weights[i] /= total;
}

static void run_gaussian(const step *self, const slab_task *task) {
    const gaussian_step *plan = self->state;
    const filter_problem *problem = &plan->filter.problem;
    double *weights[AXES];
    const workspace space =
        workspace_after(task->space, weights_take(plan, task->space->shared, weights));
    filter_operands operands = {task->operands->inputs[0], task->target,
                                .clipped = task->operands->clipped};
    for (int axis = 0; axis < AXES; axis++) {
        make_weights(weights[axis], problem->axis[axis].pad, plan->sigma[axis]);
        operands.weights[axis] = weights[axis];
    }
    if (plan->by_lines) {
        filter_lines(problem, &operands, plan->is_adjoint, &space);
        return;
    }
    const image_box part = image_box_of_grid(&task->slab.box, plan->output.channels_last);
    const float_mode before = flush_subnormals(problem->dtype);
    filter_run(&plan->filter, &part, &operands, &space);
    float_mode_restore(before);
}

#define GAUSSIAN_FAMILY                                                        \
    .params = {&sigma_param, &truncate_param, &mode_param, &layout_param},     \
    .example_params = "{\"sigma\": 0.5}", .state_size = sizeof(gaussian_step), \
    .plan = plan_gaussian, .run_slab = run_gaussian

const op_family gaussian_filter_family = {
    .summary = "A Gaussian blur of each channel, as scipy.ndimage.gaussian_filter.",
    .inputs = {IMAGE_INPUT("1 1 3*")},
    .outputs = {IMAGE_OUTPUT},
    .infer = infer_gaussian,
    .gradient = gradient_by_backward_op,
    .traits.keeps_order = true,
    GAUSSIAN_FAMILY};

const op_family gaussian_filter_backward_family = {.summary = "The gradient of a Gaussian blur.",
                                                   .inputs = {GRAD_OUTPUT_INPUT("1 1 3*")},
                                                   .outputs = {GRAD_INPUT_OUTPUT},
                                                   .infer = infer_backward,
                                                   .gradient = gradient_by_forward_op,
                                                   GAUSSIAN_FAMILY};
