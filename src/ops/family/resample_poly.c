/* Resampling by a ratio, as scipy.signal.resample_poly does it, and its gradients. */
#include <inttypes.h>

#include "kernels/filter/lowpass.h"
#include "kernels/filter/polyphase.h"
#include "kernels/scalar.h"
#include "kernels/tensor/copy.h"
#include "ops/family/image.h"
#include "ops/family/ports.h"
#include "ops/gradient.h"

enum { MAX_RATE = 1 << 20 };
/* A small slab is sent while it is still in cache, but each one prepares the filter again. */
enum { OUTPUTS_FOR_EACH_TAP = 128, LEAST_SLAB = 1 << 18, MOST_SLAB = 1 << 22 };
enum { FORWARD_INPUT, FORWARD_WEIGHT };
enum { BACKWARD_GRADIENT, BACKWARD_INPUT, BACKWARD_WEIGHT };
enum { GRAD_INPUT, GRAD_WEIGHT };

static const param_def up_param = {.name = "up",
                                   .type = PARAM_INTEGER,
                                   .about = "The rate is multiplied by this.",
                                   .required = true,
                                   .least = 1};

static const param_def down_param = {.name = "down",
                                     .type = PARAM_INTEGER,
                                     .about = "The rate is divided by this.",
                                     .required = true,
                                     .least = 1};

typedef struct {
    bool backward;
    int weight;                /* Its slot. */
    polyphase_problem forward; /* Without strides. */
    polyphase_plan planned;    /* The pass that writes output 0. */
} resample_step;

static bool keeps_rate(const resample_step *plan) {
    return plan->forward.up == plan->forward.down;
}

static bool read_filter(step *self, error *err) {
    resample_step *plan = self->state;
    polyphase_problem *problem = &plan->forward;
    /* Static analysis doesn't know their range. */
    const int64_t up = max_i64(param_integer(&self->params, &up_param), 1),
                  down = max_i64(param_integer(&self->params, &down_param), 1);
    problem->up = up / greatest_common_divisor(up, down);
    problem->down = down / greatest_common_divisor(up, down);
    const int64_t rate = max_i64(problem->up, problem->down);
    if (rate > MAX_RATE)
        return FAIL_PARAM(err, up > down ? &up_param : &down_param,
                          "in lowest terms, up and down may be at most %d, but are %" PRId64
                          " and %" PRId64,
                          MAX_RATE, problem->up, problem->down);
    const step_input *weight = &self->inputs[plan->weight];
    if (weight->given && (weight->shape.rank != 1 || weight->shape.dim[0] == 0))
        return FAIL_SHAPE(err, self, plan->weight,
                          "weight must be a vector of one or more taps, but is %s",
                          shape_text(&weight->shape).text);
    problem->taps = keeps_rate(plan) ? 1
                    : weight->given  ? weight->shape.dim[0]
                                     : lowpass_taps(rate);
    problem->centre = (problem->taps - 1) / 2;
    problem->reference = self->requested == ALGORITHM_REFERENCE;
    return true;
}

/* Gives the forward op's output's shape. */
static bool read_signal(step *self, const named_shape *input, shape *output, error *err) {
    polyphase_problem *problem = &((resample_step *)self->state)->forward;
    *output = input->shape;
    if (output->rank == 0)
        return FAIL_NAMED(err, input, "%s needs an axis of samples, but %s is a scalar",
                          self->op->name, input->name);
    const int time = output->rank - 1 - (output->rank > 1 && step_is_channels_last(self));
    filter_problem *rows = &problem->rows;
    *rows = (filter_problem){.dtype = self->compute,
                             .batch = 1,
                             .channels = time < output->rank - 1 ? output->dim[time + 1] : 1,
                             .axis = {UNIT_AXIS, UNIT_AXIS, UNIT_AXIS}};
    for (int axis = 0; axis < time; axis++)
        rows->batch *= output->dim[axis];
    const int64_t length = rows->axis[AXIS_W].in = output->dim[time];
    if (count_mul(length, problem->up) > MAX_POSITION)
        return FAIL(err, ERR_TOO_LARGE, NULL,
                    "%" PRId64 " samples times up pass the limit of %" PRId64
                    ", whatever --max-result allows",
                    length, MAX_POSITION);
    output->dim[time] = rows->axis[AXIS_W].out = ceil_div(length * problem->up, problem->down);
    return check_indexable("output", output, err);
}

static double flops_of(const step *self, const shape *output) {
    const polyphase_problem *problem = &((const resample_step *)self->state)->forward;
    return 2 * (double)shape_count(output) * (double)ceil_div(problem->taps, problem->up);
}

static bool infer_forward(step *self, error *err) {
    ((resample_step *)self->state)->weight = FORWARD_WEIGHT;
    const named_shape input = shape_of_input(self, FORWARD_INPUT);
    shape output;
    if (!read_filter(self, err) || !read_signal(self, &input, &output, err))
        return false;
    self->flops = flops_of(self, &output);
    return step_set_output(self, 0, &output, err);
}

static bool infer_backward(step *self, error *err) {
    resample_step *plan = self->state;
    plan->backward = true;
    plan->weight = BACKWARD_WEIGHT;
    named_shape input;
    shape output;
    if (!shape_or_stand_in(self, BACKWARD_INPUT, &input_shape_param, &input, err))
        return false;
    if (!input.given)
        return FAIL_PARAM(err, &input_shape_param,
                          "%s needs \"input\", or its shape as the param \"input_shape\", but has "
                          "neither",
                          self->op->name);
    if (!read_filter(self, err) || !read_signal(self, &input, &output, err) ||
        !check_input_shape(self, BACKWARD_GRADIENT, &output, "which the forward op gives", err))
        return false;
    const bool has_both =
        step_has_input(self, BACKWARD_INPUT) && step_has_input(self, BACKWARD_WEIGHT);
    if (!has_both && self->outputs_named && step_wants(self, GRAD_WEIGHT))
        return FAIL(err, ERR_INVALID_INPUT, "params.outputs",
                    "grad_weight needs the inputs \"input\" and \"weight\"");
    self->outputs[GRAD_WEIGHT].wanted &= has_both;
    const shape *shapes[] = {&input.shape, &self->inputs[BACKWARD_WEIGHT].shape};
    for (int slot = 0; slot <= GRAD_WEIGHT; slot++) {
        if (step_wants(self, slot) && !step_set_output(self, slot, shapes[slot], err))
            return false;
        self->flops += step_wants(self, slot) ? flops_of(self, &output) : 0;
    }
    return true;
}

static void set_strides(filter_problem *rows) {
    const window_axis *along = &rows->axis[AXIS_W];
    rows->input = image_strides_dense(rows->channels, (int64_t[]){1, 1, along->in}, true);
    rows->output = image_strides_dense(rows->channels, (int64_t[]){1, 1, along->out}, true);
}

static size_t weight_bytes(const resample_step *plan) {
    return size_round_up((size_t)plan->forward.taps * sizeof(double), CACHE_LINE);
}

/* The input's gradient is resampling by the inverse ratio, with the filter reversed. */
static bool plan_resample(step *self, error *err) {
    (void)err;
    resample_step *plan = self->state;
    set_strides(&plan->forward.rows);
    if (!step_wants(self, 0) || shape_count(&self->outputs[0].shape) == 0)
        return true;
    polyphase_problem problem = plan->forward;
    window_axis *along = &problem.rows.axis[AXIS_W];
    if (plan->backward) {
        problem.up = plan->forward.down;
        problem.down = plan->forward.up;
        problem.centre = problem.taps - 1 - problem.centre;
        along->in = along->out;
        along->out = plan->forward.rows.axis[AXIS_W].in;
        set_strides(&problem.rows);
    }
    problem.rows.input_dtype = dtype_held(self->inputs[0].dtype);
    problem.rows.output_dtype = dtype_held(self->outputs[0].dtype);
    const shape grid = {3, {problem.rows.batch, along->out, problem.rows.channels}};
    self->outputs[0].slabs = slab_cut_within(
        &grid, clamp_i64(problem.taps * OUTPUTS_FOR_EACH_TAP, LEAST_SLAB, MOST_SLAB));
    polyphase_plan_make(&plan->planned, &problem);
    self->kernel = problem.reference ? "reference" : "polyphase";
    self->scratch = plan->planned.scratch;
    self->scratch.shared = size_add(self->scratch.shared, weight_bytes(plan));
    return true;
}

/* The gain makes up for the zeros that upsampling puts in. */
static void make_weights(const step *self, const slab_task *task, double *weights) {
    const resample_step *plan = self->state;
    const polyphase_problem *problem = &plan->forward;
    const void *given = task->operands->inputs[plan->weight];
    if (keeps_rate(plan))
        weights[0] = 1;
    else if (!given)
        lowpass_design(task->space->team, weights, max_i64(problem->up, problem->down));
    for (int64_t i = 0; i < problem->taps && !keeps_rate(plan); i++)
        weights[i] =
            (double)problem->up *
            (given ? scalar_load(given, self->compute, plan->backward ? problem->taps - 1 - i : i)
                   : weights[i]);
}

static void run_resample(const step *self, const slab_task *task) {
    const resample_step *plan = self->state;
    const void *const *inputs = task->operands->inputs;
    if (task->output == GRAD_WEIGHT && keeps_rate(plan)) {
        zero_on_team(task->space->team, task->target, self->compute, task->slab.count);
    } else if (task->output == GRAD_WEIGHT) {
        polyphase_weight_gradient(task->space->team, &plan->forward, inputs[BACKWARD_INPUT],
                                  inputs[BACKWARD_GRADIENT], task->slab.box.axis[0], task->target);
    } else {
        double *weights = (double *)task->space->shared;
        make_weights(self, task, weights);
        const range *grid = task->slab.box.axis;
        const workspace rest = workspace_after(task->space, weight_bytes(plan));
        polyphase_apply(&plan->planned, &(image_box){grid[0], grid[2], {{0, 1}, {0, 1}, grid[1]}},
                        &(filter_operands){inputs[0], task->target, .weights = {weights},
                                           .clipped = task->operands->clipped},
                        &rest);
    }
}

static graph_value *resample(backprop *self, graph_value *input, graph_value *weight) {
    return grad_apply(self, &(grad_call){"resample_poly", {input, weight}, .inherits = true});
}

static graph_value *input_gradient(backprop *self, graph_value *gradient, graph_value *input,
                                   graph_value *weight) {
    return grad_apply(self, &(grad_call){"resample_poly_backward",
                                         {gradient, NULL, weight},
                                         {GRAD_SHAPE("input_shape", grad_shape(input))},
                                         .inherits = true});
}

static graph_value *weight_gradient(backprop *self, graph_value *gradient, graph_value *input,
                                    graph_value *weight) {
    return grad_apply(self, &(grad_call){"resample_poly_backward",
                                         {gradient, input, weight},
                                         .inherits = true,
                                         .wanted = 1U << GRAD_WEIGHT});
}

static void forward_gradient(backprop *self) {
    graph_value *input = self->inputs[FORWARD_INPUT], *weight = self->inputs[FORWARD_WEIGHT];
    grad_give(self, FORWARD_INPUT, input_gradient(self, self->grad, input, weight));
    if (weight)
        grad_give(self, FORWARD_WEIGHT, weight_gradient(self, self->grad, input, weight));
}

static void backward_gradient(backprop *self) {
    graph_value *first = self->inputs[BACKWARD_GRADIENT], *input = self->inputs[BACKWARD_INPUT],
                *weight = self->inputs[BACKWARD_WEIGHT],
                *of_weight = grad_of_output(self, GRAD_WEIGHT);
    if (self->grad)
        grad_give(self, BACKWARD_GRADIENT, resample(self, self->grad, weight));
    if (self->grad && weight)
        grad_give(self, BACKWARD_WEIGHT, weight_gradient(self, first, self->grad, weight));
    if (of_weight && !keeps_rate(self->step->state)) {
        grad_give(self, BACKWARD_GRADIENT, resample(self, input, of_weight));
        grad_give(self, BACKWARD_INPUT, input_gradient(self, first, input, of_weight));
    }
}

#define RESAMPLE_FAMILY                                                                \
    .example_params = "{\"up\": 3, \"down\": 2}", .state_size = sizeof(resample_step), \
    .plan = plan_resample, .run_slab = run_resample

const op_family resample_poly_family = {
    .summary = "Changes a signal's sample rate by up / down, as scipy.signal.resample_poly.",
    .inputs = {{"input", "[..., samples], or with channels last [..., samples, channels].",
                .example = "4"},
               {"weight", "The low-pass filter, at the upsampled rate. By default SciPy's.",
                .optional = true}},
    .params = {&up_param, &down_param, &layout_param},
    .outputs = {{.name = "output", .about = "With ceil(samples * up / down) samples."}},
    .infer = infer_forward,
    .gradient = forward_gradient,
    .traits.takes_samples = true,
    RESAMPLE_FAMILY};

const op_family resample_poly_backward_family = {
    .summary = "The gradients of resampling. It needs `input` or `input_shape`.",
    .inputs = {GRAD_OUTPUT_INPUT("6"),
               FORWARD_INPUT_AGAIN("4"),
               {"weight", "The forward op's weight, if it had one.", .optional = true,
                .example = "3"}},
    .params = {&up_param, &down_param, &layout_param, &input_shape_param},
    .outputs = {GRAD_INPUT_OUTPUT, {.name = "grad_weight", .about = "Needs `input` and `weight`."}},
    .infer = infer_backward,
    .gradient = backward_gradient,
    RESAMPLE_FAMILY};
