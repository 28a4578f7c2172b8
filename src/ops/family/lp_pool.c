/* Lp pooling, as average pooling between two powers. All that is in float64, in which a large power
 * of a float32 value still fits. */
#include "kernels/tensor/power.h"
#include "kernels/tensor/row.h"
#include "ops/family/pooling.h"
#include "ops/family/ports.h"
#include "ops/gradient.h"

static const param_def norm_type_param = {
    .name = "norm_type", .type = PARAM_NUMBER, .about = "The power. Not 0.", .required = true};

static const param_def convention_param = CONVENTION_PARAM(
    "`pytorch` raises the values as they are, and scales up a sum that `ceil_mode` cuts short. "
    "`onnx` raises their magnitudes, and scales nothing.");

typedef struct {
    image input, output;
    pooling_problem problem; /* On the scratch. */
    pooling_plan sum, spread;
    double power, factor; /* The factor takes what pooling gives to a window's sum. */
    bool absolute;
    size_t input_bytes, output_bytes;
} lp_step;

static bool read_problem(step *self, const named_shape *input, error *err) {
    lp_step *plan = self->state;
    plan->power = param_number(&self->params, &norm_type_param);
    if (plan->power == 0 || !isfinite(plan->power))
        return FAIL_PARAM(err, &norm_type_param, "norm_type must be finite and not 0, but is %g%s",
                          plan->power, plan->power > 0 ? "; that is max pooling of abs" : "");
    window made;
    if (!image_read(self, input, self->op->axes, &plan->input, err) ||
        !window_read(self, self->op->axes, NULL, &made, err) ||
        !window_check_pool_padding(&made, err) ||
        !window_slide(self, &made, &plan->input, input, err))
        return false;
    plan->absolute = param_flag(&self->params, &convention_param);
    const bool rescales = !plan->absolute && param_flag(&self->params, &ceil_mode_param);
    plan->factor = rescales ? window_tap_count(&made) : 1;
    plan->problem = (pooling_problem){POOLING_AVERAGE,
                                      DTYPE_F64,
                                      .batch = plan->input.batch,
                                      .channels = plan->input.channels,
                                      .count_include_pad = true,
                                      .divisor_override = !rescales};
    plan->output = plan->input;
    for (int axis = 0; axis < AXES; axis++) {
        plan->problem.axis[axis] = made.axis[axis];
        plan->problem.pad_after[axis] = made.pad_after[axis];
        plan->output.size[axis] = made.axis[axis].out;
    }
    pooling_read_mode(self, &plan->problem);
    const shape output = image_shape(&plan->output);
    self->flops = 2 * window_tap_count(&made) * (double)shape_count(&output);
    self->channel_axis = image_channel_axis(&plan->input);
    plan->input_bytes = size_round_up(shape_bytes(&input->shape, DTYPE_F64), CACHE_LINE);
    plan->output_bytes = size_round_up(shape_bytes(&output, DTYPE_F64), CACHE_LINE);
    return true;
}

static bool is_backward(const step *self) {
    return self->input_count > 1;
}

static bool plan_lp_pool(step *self, error *err) {
    (void)err;
    lp_step *plan = self->state;
    pooling_problem *problem = &plan->problem;
    if (problem->batch == 0)
        return true;
    const bool reference = self->requested == ALGORITHM_REFERENCE;
    const bool last =
        image_strides_of(plan->input, &self->inputs[is_backward(self)].strides).channel == 1;
    problem->input = image_strides_dense(problem->channels, plan->input.size, last);
    problem->output = image_strides_dense(problem->channels, plan->output.size, last);
    problem->selector = problem->input;
    problem->indices = problem->output;
    pooling_plan_make(&plan->sum, problem, reference);
    self->scratch = plan->sum.scratch;
    if (is_backward(self)) {
        problem->pass = POOLING_AVERAGE_GRAD;
        pooling_plan_make(&plan->spread, problem, reference);
        self->scratch = scratch_max(self->scratch, plan->spread.scratch);
    }
    self->scratch.shared =
        size_add(self->scratch.shared, size_add(plan->input_bytes, plan->output_bytes));
    return true;
}

typedef enum {
    RAISE,        /* held = x ^ p */
    TAKE_ROOT,    /* written = sum ^ (1 / p) */
    THROUGH_ROOT, /* held = gradient * sum ^ (1 / p - 1) */
    THROUGH_POWER /* written = held * x ^ (p - 1) */
} lp_stage;

/* A pass over the scratch, as [batch, middle, inner] in its own order. */
typedef struct {
    const step *step;
    lp_stage stage;
    double *held;
    tensor_view read, written;
} lp_pass;

static double value_after(const lp_step *plan, lp_stage stage, double held, double read) {
    const double base = plan->absolute ? fabs(read) : read, power = plan->power;
    if (stage == RAISE)
        return power_of(base, power);
    if (stage == TAKE_ROOT)
        return power_of(held * plan->factor, 1 / power);
    /* As in PyTorch, a sum of 0 passes no gradient. */
    if (stage == THROUGH_ROOT)
        return held == 0 ? 0 : read * plan->factor * power_of(held * plan->factor, 1 / power - 1);
    if (plan->absolute)
        return read == 0 ? 0 : held * copysign(power_of(base, power - 1), read);
    return held * power_of(base, power - 1);
}

static void run_pass(const void *context, const box_run *run) {
    const lp_pass *pass = context;
    const dtype type = pass->step->compute;
    const int64_t *from = pass->read.strides.of, *to = pass->written.strides.of;
    const int64_t first_read = strided_offset(run->at, from, 3);
    const int64_t first_written = strided_offset(run->at, to, 3);
    double *held = pass->held + run->offset;
    for (int64_t i = 0; i < run->count; i++) {
        const double read =
            pass->read.values ? scalar_load(pass->read.values, type, first_read + i * from[2]) : 0;
        held[i] = value_after(pass->step->state, pass->stage, held[i], read);
        if (pass->written.values)
            scalar_store(pass->written.values, type, first_written + i * to[2], held[i]);
    }
}

static tensor_view view_of(const lp_step *plan, const image *of, const void *values,
                           const tensor_strides *strides) {
    const image_strides own = image_strides_of(*of, strides);
    const bool last = plan->problem.input.channel == 1;
    return (tensor_view){(void *)values,
                         {{own.batch, last ? own.axis[AXIS_W] : own.channel,
                           last ? own.channel : own.axis[AXIS_W]}}};
}

static void walk(team *crew, const image *over, lp_pass pass) {
    enum { COST = 8 };
    const bool last = ((const lp_step *)pass.step->state)->problem.input.channel == 1;
    const int64_t pixels = image_pixels(over);
    const box all = box_whole(
        &(shape){3, {over->batch, last ? pixels : over->channels, last ? over->channels : pixels}});
    box_walk(crew, &all, COST, run_pass, &pass);
}

static bool run_lp_pool(const step *self, const step_operands *operands, const workspace *space,
                        error *err) {
    (void)err;
    const lp_step *plan = self->state;
    const int slot = is_backward(self);
    const pooling_operands held = {space->shared, .output = space->shared + plan->input_bytes};
    const workspace rest = workspace_after(space, plan->input_bytes + plan->output_bytes);
    const tensor_view input =
        view_of(plan, &plan->input, operands->inputs[slot], &self->inputs[slot].strides);
    const tensor_view result = view_of(plan, is_backward(self) ? &plan->input : &plan->output,
                                       operands->outputs[0], &self->outputs[0].strides);
    walk(space->team, &plan->input, (lp_pass){self, RAISE, held.input, .read = input});
    pooling_run(&plan->sum, NULL, &held, &rest);
    if (!is_backward(self)) {
        walk(space->team, &plan->output,
             (lp_pass){self, TAKE_ROOT, held.output, .written = result});
        return true;
    }
    const tensor_view gradient =
        view_of(plan, &plan->output, operands->inputs[0], &self->inputs[0].strides);
    walk(space->team, &plan->output, (lp_pass){self, THROUGH_ROOT, held.output, .read = gradient});
    pooling_run(&plan->spread, NULL, &held, &rest);
    walk(space->team, &plan->input, (lp_pass){self, THROUGH_POWER, held.input, input, result});
    return true;
}

static bool infer_lp_pool(step *self, error *err) {
    const named_shape input = shape_of_input(self, is_backward(self));
    if (!read_problem(self, &input, err))
        return false;
    const shape output = image_shape(&((const lp_step *)self->state)->output);
    if (!is_backward(self))
        return step_set_output(self, 0, &output, err);
    self->flops *= 2;
    return check_input_shape(self, 0, &output, "which the forward op gives", err) &&
           step_set_gradients(self, err);
}

#define LP_INPUT DENSE_IMAGE("input", ABOUT_IMAGE, "1 1 4*")
#define LP_POOL_FAMILY                                                                         \
    .params = {&norm_type_param, &kernel_size_param, &pool_stride_param,                       \
               &ceil_mode_param, &padding_param,     &dilation_param,                          \
               &layout_param,    &convention_param,  &pool_padding_mode_param},                \
    .example_params = "{\"norm_type\": 2, \"kernel_size\": 2}", .state_size = sizeof(lp_step), \
    .traits.keeps_order = true, .infer = infer_lp_pool, .plan = plan_lp_pool, .run = run_lp_pool

const op_family lp_pool_family = {
    .summary = "For each window, `sum(input ^ norm_type) ^ (1 / norm_type)`.",
    .inputs = {LP_INPUT},
    .outputs = {DENSE_IMAGE("output", "In the input's layout.", NULL)},
    .gradient = gradient_by_backward_op,
    LP_POOL_FAMILY};

const op_family lp_pool_backward_family = {
    .summary = "The gradient of Lp pooling. A window whose sum is 0 passes none.",
    .inputs = {DENSE_IMAGE("grad_output", ABOUT_GRAD_OUTPUT, "1 1 2*"), LP_INPUT},
    .outputs = {DENSE_IMAGE("grad_input", ABOUT_GRAD_INPUT, NULL)},
    LP_POOL_FAMILY};
