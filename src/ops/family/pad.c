#include "ops/family/pad.h"

#include <inttypes.h>

#include "ops/gradient.h"
#include "tensor/convert.h"

const param_word pad_mode_words[] = {{"constant", PAD_CONSTANT},
                                     {"zeros", PAD_CONSTANT},
                                     {"reflect", PAD_REFLECT},
                                     {"replicate", PAD_REPLICATE},
                                     {"circular", PAD_CIRCULAR},
                                     {"symmetric", PAD_SYMMETRIC},
                                     {0}};

static const param_def pad_param = {
    .name = "pad",
    .type = PARAM_INTEGERS,
    .about = "The amounts before and after each axis, last axis first. A negative amount crops.",
    .required = true,
    .least = -MAX_POSITION};

static const param_def mode_param = {.name = "mode",
                                     .type = PARAM_WORD,
                                     .about = "What the padding holds.",
                                     .default_json = "\"constant\"",
                                     .words = pad_mode_words};

static const param_def value_param = {.name = "value",
                                      .type = PARAM_NUMBER,
                                      .about = "The fill value of the mode `constant`.",
                                      .default_json = "0"};

bool check_pad_axis(const pad_axis *axis, pad_mode mode, const param_def *amounts, error *err) {
    const char *name = param_word_text(&mode_param, (int)mode);
    int64_t widest = max_i64(axis->before, axis->after);
    int64_t cropped = -min_i64(axis->before, 0) - min_i64(axis->after, 0);
    if (cropped > 0 && mode != PAD_CONSTANT)
        return FAIL_PARAM(err, amounts, "only constant padding crops, but %s padding is %" PRId64,
                          name, min_i64(axis->before, axis->after));
    if (cropped > axis->size)
        return FAIL_PARAM(err, amounts, "%s crops %" PRId64 " from an axis of size %" PRId64,
                          amounts->name, cropped, axis->size);
    if (mode == PAD_CONSTANT || widest == 0)
        return true;
    if (axis->size == 0)
        return FAIL_PARAM(err, amounts, "%s padding has nothing to copy from an axis of size 0",
                          name);
    if (mode != PAD_REPLICATE && widest > axis->size - (mode == PAD_REFLECT))
        return FAIL_PARAM(
            err, amounts,
            "%s padding must be %s the size of its axis, %" PRId64 ", but is %" PRId64, name,
            mode == PAD_REFLECT ? "less than" : "no more than", axis->size, widest);
    return true;
}

static bool read_value(const step *self, pad_problem *problem, error *err) {
    double value = param_number(&self->params, &value_param), rounded;
    if (value != 0 && problem->mode != PAD_CONSTANT)
        return FAIL_PARAM(err, &value_param, "value is for the mode constant, but mode is %s",
                          param_word_text(&mode_param, (int)problem->mode));
    if (convert_values(&rounded, self->dtype, &value, DTYPE_F64, 1) == 0)
        return FAIL_PARAM(err, &value_param, "value is %g, which is too large for %s", value,
                          dtype_name(self->dtype));
    problem->value = value_at(&rounded, self->dtype, 0);
    return true;
}

/* Fills in the amounts, and takes the sizes from input 0. A scalar is one axis of size 1. */
static bool read_amounts(step *self, pad_problem *problem, error *err) {
    const param_value *amounts = param_find(&self->params, &pad_param);
    const shape *given = &self->inputs[0].shape;
    if (amounts->count % 2 != 0 || amounts->count > 2 * given->rank)
        return FAIL_PARAM(err, &pad_param,
                          "pad needs two integers for each padded axis, so an even count up to %d "
                          "for the shape %s, but has %d",
                          2 * given->rank, shape_text(given).text, amounts->count);
    *problem = (pad_problem){.dtype = self->compute,
                             .mode = (pad_mode)param_choice(&self->params, &mode_param),
                             .rank = given->rank ? given->rank : 1,
                             .axis = {{.size = 1}}};
    for (int axis = 0; axis < given->rank; axis++)
        problem->axis[axis].size = given->dim[axis];
    self->padded_axes = amounts->count / 2;
    const int64_t *next = amounts->items;
    for (int i = 1; i <= self->padded_axes; i++) {
        pad_axis *axis = &problem->axis[given->rank - i];
        axis->before = self->padding[self->padded_axes - i][0] = *next++;
        axis->after = self->padding[self->padded_axes - i][1] = *next++;
    }
    return read_value(self, problem, err);
}

static bool infer_pad(step *self, error *err) {
    pad_problem *problem = self->state;
    if (!read_amounts(self, problem, err))
        return false;
    for (int axis = 0; axis < problem->rank; axis++)
        if (!check_pad_axis(&problem->axis[axis], problem->mode, &pad_param, err))
            return false;
    shape padded = pad_padded_shape(problem);
    padded.rank = self->inputs[0].shape.rank;
    self->flops = (double)shape_count(&padded);
    return step_set_output(self, 0, &padded, err);
}

/* Both tensors are dense, in the input's order of axes. */
static void run_pad(const step *self, const slab_task *task) {
    const pad_problem *problem = self->state;
    const axis_order order = order_of_box(&self->inputs[0].shape, &self->inputs[0].strides);
    pad_problem in_memory = *problem;
    box part = task->slab.box;
    for (int place = 0; place < problem->rank; place++) {
        in_memory.axis[place] = problem->axis[order.axis[place]];
        part.axis[place] = task->slab.box.axis[order.axis[place]];
    }
    pad_fill(task->space->team, &in_memory, task->operands->inputs[0], &part, task->target);
}

static void pad_commands(const step *self, const step_operands *operands, device_work *work) {
    work_pad(work, self->state, operands->inputs[0], operands->outputs[0]);
}

static bool infer_backward(step *self, error *err) {
    pad_problem *problem = self->state;
    if (!read_amounts(self, problem, err))
        return false;
    const shape *padded = &self->inputs[0].shape;
    shape input = *padded;
    for (int axis = 0; axis < input.rank; axis++) {
        pad_axis *along = &problem->axis[axis];
        input.dim[axis] = along->size -= along->before + along->after;
        if (along->size < 0)
            return FAIL_SHAPE(
                err, self, 0,
                "grad_output %s can't be a result of this padding, which adds %" PRId64
                " to axis %d",
                shape_text(padded).text, along->before + along->after, axis);
        if (!check_pad_axis(along, problem->mode, &pad_param, err))
            return false;
    }
    self->flops = (double)shape_count(padded);
    return step_set_output(self, 0, &input, err);
}

static void run_backward(const step *self, const slab_task *task) {
    shape padded = pad_padded_shape(self->state);
    pad_fold(task->space->team, self->state,
             &(pad_folding){.source_part = box_whole(&padded),
                            .target_part = task->slab.box,
                            .source = task->operands->inputs[0],
                            .target = task->target});
}

static void backward_commands(const step *self, const step_operands *operands, device_work *work) {
    work_fold(work, self->state, operands->inputs[0], operands->outputs[0]);
}

static void backward_gradient(backprop *self) {
    grad_give(
        self, 0,
        grad_apply(self,
                   &(grad_call){"pad", {self->grad}, {{"value", .number = 0}}, .inherits = true}));
}

const op_family pad_family = {
    .summary = "Pads or crops the trailing axes of a tensor of any rank.",
    .inputs = {{"input", "Any tensor.", .layouts = LAYOUT_ANY_ORDER, .example = "2 3"}},
    .params = {&pad_param, &mode_param, &value_param},
    .outputs = {{"output", "The padded tensor.", .layouts = LAYOUT_ANY_ORDER}},
    .example_params = "{\"pad\": [1, 2], \"mode\": \"reflect\"}",
    .state_size = sizeof(pad_problem),
    .traits = {.keeps_order = true, .any_slabs = true},
    .infer = infer_pad,
    .gradient = gradient_by_backward_op,
    .run_slab = run_pad,
    .device_commands = pad_commands};

const op_family pad_backward_family = {
    .summary = "The gradient of padding: each element sums the gradients of its copies.",
    .inputs = {{"grad_output", "The gradient of the padded tensor.", .example = "2 6"}},
    .params = {&pad_param, &mode_param, &value_param},
    .outputs = {{.name = "grad_input", .about = "The gradient of the tensor that was padded."}},
    .example_params = "{\"pad\": [1, 2], \"mode\": \"reflect\"}",
    .state_size = sizeof(pad_problem),
    .infer = infer_backward,
    .gradient = backward_gradient,
    .run_slab = run_backward,
    .device_commands = backward_commands};
