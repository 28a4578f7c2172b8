/* Pooling, fixed and adaptive: its shape rules, and its kernels' operands. */
#include "ops/family/pooling.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "device/device.h"
#include "kernels/pool/kernel.h"
#include "ops/family/pad.h"

const param_def window_size_param = {.name = "kernel_size",
                                     .type = PARAM_PER_AXIS,
                                     .about = "The window's size; required without a `footprint`.",
                                     .least = 1};

const param_def pool_padding_mode_param = {
    .name = "padding_mode",
    .type = PARAM_WORD,
    .about = "What the padding holds, which then counts as the input's own values do.",
    .words = pad_mode_words};

const param_def adaptive_padding_mode_param = {
    .name = "padding_mode",
    .type = PARAM_WORD,
    .about = "Has no effect, since adaptive windows never leave the input.",
    .words = pad_mode_words};

const param_def return_indices_param = {.name = "return_indices",
                                        .type = PARAM_BOOLEAN,
                                        .about = "Whether the forward op also returns `indices`.",
                                        .default_json = "false"};

const param_def count_include_pad_param = {.name = "count_include_pad",
                                           .type = PARAM_BOOLEAN,
                                           .about = "Whether the divisor counts padding.",
                                           .default_json = "true",
                                           .fallback = true};

const param_def divisor_override_param = {.name = "divisor_override",
                                          .type = PARAM_INTEGER,
                                          .about = "The divisor of every window, if given. Not 0.",
                                          .least = -MAX_POSITION};

const param_def output_size_param = {
    .name = "output_size",
    .type = PARAM_PER_AXIS,
    .about = "The output's spatial size. A null item keeps the input's.",
    .required = true,
    .least = 1,
    .null_items = true};

const param_def grad_output_size_param = {.name = "output_size",
                                          .type = PARAM_PER_AXIS,
                                          .about = "The forward op's; by default `grad_output`'s.",
                                          .least = 1,
                                          .null_items = true};

enum { VALUES_OUTPUT, INDICES_OUTPUT };

static bool writes_input(pooling_pass pass) {
    return pass == POOLING_MAX_GRAD || pass == POOLING_AVERAGE_GRAD;
}

static bool read_footprint(const step *self, int slot, int64_t kernel[AXES], error *err) {
    const shape *mask = &self->inputs[slot].shape;
    const int axes = self->op->axes;
    if (mask->rank != axes || shape_count(mask) == 0)
        return FAIL_SHAPE(err, self, slot,
                          "%s needs a footprint of rank %d with no empty axis, but it is %s",
                          self->op->name, axes, shape_text(mask).text);
    memcpy(kernel + AXES - axes, mask->dim, (size_t)axes * sizeof *kernel);
    if (!read_per_axis(self, &window_size_param, axes, kernel, err))
        return false;
    return memcmp(kernel + AXES - axes, mask->dim, (size_t)axes * sizeof *kernel) == 0 ||
           FAIL_PARAM(err, &window_size_param,
                      "kernel_size differs from the footprint's shape, %s; leave it out",
                      shape_text(mask).text);
}

static bool read_window(const step *self, const pooling_step *plan, window *made, error *err) {
    int64_t kernel[AXES] = {1, 1, 1};
    if (plan->problem.has_footprint)
        return read_footprint(self, plan->footprint, kernel, err) &&
               window_read(self, self->op->axes, kernel, made, err);
    if (!param_find(&self->params, op_param(self->op, "kernel_size", NULL)))
        return FAIL_PARAM(err, &window_size_param,
                          "%s needs the param \"kernel_size\", which is missing, or the input "
                          "\"footprint\"",
                          self->op->name);
    return window_read(self, self->op->axes, NULL, made, err);
}

/* To an average, zeros are the padding that it has anyway. */
void pooling_read_mode(const step *self, pooling_problem *problem) {
    const param_value *mode = param_find(&self->params, &pool_padding_mode_param);
    if (!mode || (problem->pass >= POOLING_AVERAGE && mode->word == PAD_CONSTANT))
        return;
    for (int axis = 0; axis < AXES; axis++)
        problem->has_mode |= problem->axis[axis].pad > 0 || problem->pad_after[axis] > 0;
    problem->mode = (pad_mode)mode->word;
    problem->count_include_pad = true;
}

static bool fixed_windows(step *self, pooling_step *plan, const named_shape *input, error *err) {
    window made;
    if (!read_window(self, plan, &made, err) || !window_check_pool_padding(&made, err) ||
        !window_slide(self, &made, &plan->input, input, err))
        return false;
    self->flops = window_tap_count(&made);
    for (int axis = 0; axis < AXES; axis++) {
        plan->problem.axis[axis] = made.axis[axis];
        plan->problem.pad_after[axis] = made.pad_after[axis];
        self->flops *= (double)made.axis[axis].out;
    }
    pooling_read_mode(self, &plan->problem);
    return true;
}

static bool adaptive_windows(step *self, pooling_step *plan, error *err) {
    const param_def *def = op_param(self->op, "output_size", NULL);
    image output = plan->input;
    named_shape gradient = shape_of_input(self, POOLING_FIRST);
    if (!def->required && !image_read(self, &gradient, self->op->axes, &output, err))
        return false;
    if (!read_per_axis(self, def, self->op->axes, output.size, err))
        return false;
    self->flops = 1;
    for (int axis = 0; axis < AXES; axis++) {
        window_axis *along = &plan->problem.axis[axis];
        *along = UNIT_AXIS;
        along->in = plan->input.size[axis];
        along->out = output.size[axis] == PARAM_NULL_ITEM ? along->in : output.size[axis];
        if (max_i64(along->in, along->out) > INT32_MAX)
            return FAIL(err, ERR_TOO_LARGE, NULL,
                        "adaptive pooling from %" PRId64 " to %" PRId64 " passes its limit of %d "
                        "positions on an axis, whatever --max-result allows",
                        along->in, along->out, INT32_MAX);
        /* The sum of the windows' sizes. */
        self->flops *=
            (double)(along->in + along->out - greatest_common_divisor(along->in, along->out));
    }
    return true;
}

static bool find_input_shape(const step *self, pooling_pass pass, named_shape *input, error *err) {
    const pooling_step *plan = self->state;
    bool follows = pass == POOLING_MAX_GRAD || pass == POOLING_MAX_GATHER;
    if (follows && !step_has_input(self, plan->forward_input) &&
        !step_has_input(self, plan->indices))
        return FAIL(err, ERR_INVALID_INPUT, "inputs.input",
                    "%s needs \"input\" or \"indices\" to know where each maximum was, but has "
                    "neither",
                    self->op->name);
    if (!writes_input(pass)) {
        *input = shape_of_input(self, POOLING_FIRST);
        return check_input_shape(self, plan->forward_input, &input->shape, "as grad_grad_input has",
                                 err);
    }
    return shape_or_stand_in(self, plan->forward_input, &input_shape_param, input, err) &&
           (input->given || FAIL_PARAM(err, &input_shape_param,
                                       "%s needs \"input\", or its shape as the param "
                                       "\"input_shape\", but has neither",
                                       self->op->name));
}

static bool set_outputs(step *self, const named_shape *input, error *err) {
    pooling_step *plan = self->state;
    pooling_pass pass = plan->problem.pass;
    plan->output = plan->input;
    for (int axis = 0; axis < AXES; axis++)
        plan->output.size[axis] = plan->problem.axis[axis].out;
    shape output = image_shape(&plan->output);
    const char *source = "which the forward op gives";
    if (!check_input_shape(self, plan->indices, &output, source, err) ||
        (writes_input(pass) && !check_input_shape(self, POOLING_FIRST, &output, source, err)))
        return false;

    if (pass == POOLING_MAX && !self->outputs_named && self->output_count > INDICES_OUTPUT)
        self->outputs[INDICES_OUTPUT].wanted = param_flag(&self->params, &return_indices_param);
    for (int slot = 0; slot < self->output_count; slot++)
        if (self->outputs[slot].wanted &&
            !step_set_output(self, slot, writes_input(pass) ? &input->shape : &output, err))
            return false;
    self->flops *= (double)plan->input.batch * (double)plan->input.channels;
    if (step_has_input(self, plan->indices))
        self->flops = (double)shape_count(&output);
    return true;
}

static void complete_problem(step *self) {
    pooling_step *plan = self->state;
    pooling_problem *problem = &plan->problem;
    problem->batch = plan->input.batch;
    problem->channels = plan->input.channels;
    problem->input = problem->selector = image_whole_strides(&plan->input);
    problem->output = problem->indices = image_whole_strides(&plan->output);
    problem->with_indices = step_wants(self, INDICES_OUTPUT) || step_has_input(self, plan->indices);
    self->channel_axis = image_channel_axis(&plan->input);
    self->traits.takes_samples =
        self->requested != ALGORITHM_REFERENCE && pooling_takes_samples(problem);
    /* Indices are row-major, and one cut serves both outputs. */
    if (step_wants(self, INDICES_OUTPUT))
        self->inputs[POOLING_FIRST].layouts = self->outputs[VALUES_OUTPUT].layouts = 0;
    if (!writes_input(problem->pass) || problem->with_indices)
        return;
    self->inputs[POOLING_FIRST].layouts = LAYOUT_IMAGE;
    self->inputs[plan->forward_input].layouts = LAYOUT_IMAGE;
    self->outputs[VALUES_OUTPUT].layouts = LAYOUT_CHANNELS_LAST;
    /* One pixel has no order to keep. */
    self->traits.keeps_order =
        shape_count(&self->inputs[POOLING_FIRST].shape) > problem->batch * problem->channels;
}

static int slot_of(const step *self, const char *name) {
    const int slot = op_input_slot(self->op, name, NULL);
    return slot > POOLING_FIRST ? slot : MAX_INPUT_PORTS - 1;
}

static pooling_selection selection_of(const op_def *op) {
    return strstr(op->name, "min_")      ? SELECT_MIN
           : strstr(op->name, "median_") ? SELECT_MEDIAN
                                         : SELECT_MAX;
}

static bool infer_pooling(step *self, pooling_pass pass, error *err) {
    pooling_step *plan = self->state;
    plan->forward_input = slot_of(self, "input");
    plan->indices = slot_of(self, "indices");
    plan->footprint = slot_of(self, "footprint");
    plan->problem = (pooling_problem){
        .pass = pass,
        .dtype = self->compute,
        .adaptive = op_param(self->op, "output_size", NULL),
        .selects = selection_of(self->op),
        .has_footprint = step_has_input(self, plan->footprint),
        .count_include_pad = param_flag(&self->params, &count_include_pad_param),
        .divisor_override = param_integer(&self->params, &divisor_override_param)};
    if (param_find(&self->params, &divisor_override_param) && !plan->problem.divisor_override)
        return FAIL_PARAM(err, &divisor_override_param,
                          "divisor_override can't be 0; leave it out for the usual divisor");

    named_shape input;
    if (!find_input_shape(self, pass, &input, err) ||
        !image_read(self, &input, self->op->axes, &plan->input, err))
        return false;
    if (!(plan->problem.adaptive ? adaptive_windows(self, plan, err)
                                 : fixed_windows(self, plan, &input, err)) ||
        !set_outputs(self, &input, err))
        return false;
    complete_problem(self);
    return true;
}

bool infer_max_pool(step *self, error *err) {
    return infer_pooling(self, POOLING_MAX, err);
}

bool infer_max_pool_backward(step *self, error *err) {
    return infer_pooling(self, POOLING_MAX_GRAD, err);
}

bool infer_max_pool_double_backward(step *self, error *err) {
    return infer_pooling(self, POOLING_MAX_GATHER, err);
}

bool infer_avg_pool(step *self, error *err) {
    return infer_pooling(self, POOLING_AVERAGE, err);
}

bool infer_avg_pool_backward(step *self, error *err) {
    return infer_pooling(self, POOLING_AVERAGE_GRAD, err);
}

static void take_strides(step *self) {
    pooling_step *plan = self->state;
    pooling_problem *problem = &plan->problem;
    problem->input = image_take_strides(&plan->input, &self->inputs[POOLING_FIRST].strides,
                                        plan->input.channels_last);
    problem->output = problem->indices = image_take_strides(
        &plan->output, &self->outputs[VALUES_OUTPUT].strides, plan->input.channels_last);
    problem->selector = problem->input;
}

static void take_backward_strides(step *self) {
    pooling_step *plan = self->state;
    pooling_problem *problem = &plan->problem;
    image selector = plan->input;
    problem->input = image_take_strides(&plan->input, &self->outputs[VALUES_OUTPUT].strides,
                                        plan->input.channels_last);
    const bool last = plan->input.channels_last;
    problem->output = image_take_strides(&plan->output, &self->inputs[POOLING_FIRST].strides, last);
    if (step_has_input(self, plan->forward_input))
        problem->selector =
            image_take_strides(&selector, &self->inputs[plan->forward_input].strides, last);
}

bool plan_pooling(step *self, error *err) {
    (void)err;
    pooling_step *plan = self->state;
    if (plan->problem.batch == 0)
        return true;
    if (self->outputs[VALUES_OUTPUT].layouts)
        (writes_input(plan->problem.pass) ? take_backward_strides : take_strides)(self);
    shape grid = image_grid(writes_input(plan->problem.pass) ? &plan->input : &plan->output);
    for (int slot = 0; slot < self->output_count; slot++)
        if (self->outputs[slot].wanted)
            step_cut_output(self, slot, &grid, false);
    if (pooling_runs_whole(&plan->problem))
        self->outputs[VALUES_OUTPUT].slabs = slab_cut_within(&grid, INT64_MAX);
    if (dtype_is_sample(self->inputs[POOLING_FIRST].dtype))
        plan->problem.input_samples = self->inputs[POOLING_FIRST].dtype;
    if (dtype_is_sample(self->outputs[VALUES_OUTPUT].dtype))
        plan->problem.output_samples = self->outputs[VALUES_OUTPUT].dtype;
    pooling_plan_make(&plan->planned, &plan->problem, self->requested == ALGORITHM_REFERENCE);
    self->scratch = plan->planned.scratch;
    self->kernel = plan->planned.result.kernel->name;
    if (plan->planned.result.kernel == &pooling_filter) {
        self->saved_flops = fmax(self->flops - plan->planned.result.filter.flops, 0);
        self->cycles = plan->planned.result.filter.cycles;
    }
    return true;
}

static const void *given_input(const step *self, const step_operands *operands, int slot) {
    return step_has_input(self, slot) ? operands->inputs[slot] : NULL;
}

static int64_t input_pixels(const step *self) {
    const int64_t *size = ((const pooling_step *)self->state)->input.size;
    return size[AXIS_D] * size[AXIS_H] * size[AXIS_W];
}

static bool refuse_index(const step *self, int64_t element, int64_t index, error *err) {
    return FAIL(err, ERR_INVALID_INPUT, "inputs.indices",
                "an index is -1 or an offset within one channel, from 0 to %" PRId64
                ", but element %" PRId64 " of indices is %" PRId64,
                input_pixels(self) - 1, element, index);
}

static bool check_footprint(const step *self, const step_operands *operands, error *err) {
    const pooling_step *plan = self->state;
    const int64_t *mask = given_input(self, operands, plan->footprint);
    for (int64_t i = mask ? shape_count(&self->inputs[plan->footprint].shape) : 0; i > 0; i--)
        if (mask[i - 1])
            return true;
    return !mask || FAIL(err, ERR_INVALID_INPUT, "inputs.footprint",
                         "footprint is all zeros, which leaves its windows nothing");
}

bool check_pooling_values(const step *self, const step_operands *operands, team *crew, error *err) {
    const pooling_step *plan = self->state;
    const int64_t *indices = given_input(self, operands, plan->indices);
    if (!check_footprint(self, operands, err))
        return false;
    if (!indices)
        return true;
    int64_t count = shape_count(&self->inputs[plan->indices].shape);
    int64_t stray = pooling_stray_index(crew, indices, count, input_pixels(self));
    return stray >= 0 ? refuse_index(self, stray, indices[stray], err) : team_check(crew, err);
}

static pooling_operands operands_of(const step *self, const step_operands *given,
                                    void *const *targets) {
    const pooling_step *plan = self->state;
    const pooling_pass pass = plan->problem.pass;
    void *read = (void *)given->inputs[POOLING_FIRST], *written = targets[VALUES_OUTPUT];
    return (pooling_operands){.input = writes_input(pass) ? written : read,
                              .output = writes_input(pass) ? read : written,
                              .indices = pass == POOLING_MAX && self->output_count > INDICES_OUTPUT
                                             ? targets[INDICES_OUTPUT]
                                             : (void *)given_input(self, given, plan->indices),
                              .selector = given_input(self, given, plan->forward_input),
                              .footprint = given_input(self, given, plan->footprint),
                              .clipped = given->clipped};
}

/* The kernel notices a stray index, so the indices are searched only if there is one. */
bool run_pooling(const step *self, const step_operands *operands, const workspace *space,
                 error *err) {
    const pooling_step *plan = self->state;
    const pooling_operands whole = operands_of(self, operands, operands->outputs);
    return check_footprint(self, operands, err) &&
           (pooling_run(&plan->planned, NULL, &whole, space) ||
            check_pooling_values(self, operands, space->team, err));
}

void run_pooling_slab(const step *self, const slab_task *task) {
    const pooling_step *plan = self->state;
    const image *written = writes_input(plan->problem.pass) ? &plan->input : &plan->output;
    const image_box part = image_box_of_grid(&task->slab.box, written->channels_last);
    void *targets[INDICES_OUTPUT + 1] = {0};
    targets[task->output] = task->target;
    const pooling_operands operands = operands_of(self, task->operands, targets);
    pooling_run(&plan->planned, &part, &operands, task->space);
}

void pooling_commands(const step *self, const step_operands *operands, device_work *work) {
    const pooling_step *plan = self->state;
    const pooling_operands whole = operands_of(self, operands, operands->outputs);
    if (pooling_is_plain(&plan->problem))
        work_pool(work, &plan->problem, &whole);
    else
        work->unsupported = true;
}

typedef struct {
    const pooling_problem *problem;
    const int64_t *indices;
    int64_t *found;
} index_search;

static void find_stray_index(const void *context, lane *queue) {
    const index_search *search = context;
    work_find_stray_index(&(device_work){.queue = queue}, search->problem, search->indices,
                          search->found);
}

/* An earlier step may have made the indices, so they are checked where they lie. */
bool check_pooling_on_device(const step *self, const step_operands *operands,
                             const workspace *space, error *err) {
    const pooling_step *plan = self->state;
    const index_search search = {&plan->problem, given_input(self, operands, plan->indices),
                                 (void *)space->shared};
    if (!search.indices)
        return true;
    int64_t place = 0, index = 0;
    device_run(space->team, find_stray_index, &search);
    device_download(space->team, &place, search.found, sizeof place);
    if (place > 0)
        device_download(space->team, &index, search.indices + place - 1, sizeof index);
    return team_check(space->team, err) &&
           (place == 0 || refuse_index(self, place - 1, index, err));
}
