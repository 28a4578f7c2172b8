/* pixel_shuffle and pixel_unshuffle. Each is the other's gradient. */
#include <inttypes.h>

#include "kernels/resample/shuffle.h"
#include "ops/family/image.h"
#include "ops/family/ports.h"
#include "ops/gradient.h"

#define FACTOR_PARAM(param_name)                                                                \
    {                                                                                           \
        .name = (param_name), .type = PARAM_INTEGER, .about = "The side of a block of pixels.", \
        .required = true, .least = 1                                                            \
    }

static const param_def upscale_param = FACTOR_PARAM("upscale_factor");
static const param_def downscale_param = FACTOR_PARAM("downscale_factor");

static const param_def mode_param = {
    .name = "mode",
    .type = PARAM_WORD,
    .about =
        "How the channels are ordered: by channel and then by place in the block (`CRD`), as in "
        "PyTorch, or by place first (`DCR`), as in TensorFlow.",
    .default_json = "\"CRD\"",
    .words = (const param_word[]){{"CRD", false}, {"DCR", true}, {0}}};

typedef struct {
    shuffle_problem problem;
    bool widens;
    image input, output;
} shuffle_step;

/* Any axes before the last three count as one batch. */
static bool read_images(step *self, image *read, error *err) {
    named_shape given = shape_of_input(self, 0);
    const shape *whole = &self->inputs[0].shape;
    if (whole->rank > 4) {
        self->inputs[0].layouts = self->outputs[0].layouts = 0;
        given.shape = (shape){4, {1}};
        for (int axis = 0; axis < whole->rank; axis++)
            if (axis < whole->rank - 3)
                given.shape.dim[0] *= whole->dim[axis];
            else
                given.shape.dim[axis + 4 - whole->rank] = whole->dim[axis];
    }
    return image_read(self, &given, 2, read, err);
}

static bool divides(const image *input, int64_t factor, bool widens) {
    return widens ? input->channels % count_mul(factor, factor) == 0
                  : input->size[AXIS_H] % factor == 0 && input->size[AXIS_W] % factor == 0;
}

static bool infer_shuffle(step *self, bool widens, error *err) {
    shuffle_step *plan = self->state;
    const param_def *def = self->op->family->params[0];
    const int64_t factor = param_integer(&self->params, def);
    const shape *given = &self->inputs[0].shape;
    if (!read_images(self, &plan->input, err))
        return false;
    if (!divides(&plan->input, factor, widens)) {
        (void)FAIL_SHAPE(err, self, 0, "%s %" PRId64 "%s must divide the %s of %s %s", def->name,
                         factor, widens ? ", squared," : "",
                         widens ? "channels" : "height and the width",
                         op_input_name(self->op, 0).text, shape_text(given).text);
        const image other = image_reread(&plan->input);
        if (divides(&other, factor, widens))
            hint_other_layout(&plan->input, err);
        return false;
    }
    image *output = &plan->output;
    *output = plan->input;
    output->has_channels = true;
    output->channels =
        widens ? output->channels / (factor * factor) : output->channels * factor * factor;
    for (int axis = AXIS_H; axis < AXES; axis++)
        output->size[axis] = widens ? output->size[axis] * factor : output->size[axis] / factor;
    const image *deep = widens ? &plan->input : output;
    plan->widens = widens;
    plan->problem = (shuffle_problem){.dtype = self->compute,
                                      .reference = self->requested == ALGORITHM_REFERENCE,
                                      .blocks_first = param_flag(&self->params, &mode_param),
                                      .batch = deep->batch,
                                      .channels = deep->channels / (factor * factor),
                                      .height = deep->size[AXIS_H],
                                      .width = deep->size[AXIS_W],
                                      .factor = factor};
    self->channel_axis = image_channel_axis(&plan->input);
    shape result = image_shape(output);
    if (given->rank > 4) {
        const shape last = result;
        result = *given;
        for (int back = 1; back <= 3; back++)
            result.dim[result.rank - back] = last.dim[last.rank - back];
    }
    return step_set_output(self, 0, &result, err);
}

static bool infer_widening(step *self, error *err) {
    return infer_shuffle(self, true, err);
}

static bool infer_deepening(step *self, error *err) {
    return infer_shuffle(self, false, err);
}

static bool plan_shuffle(step *self, error *err) {
    (void)err;
    shuffle_step *plan = self->state;
    image_strides from = image_whole_strides(&plan->input), to = image_whole_strides(&plan->output);
    if (self->inputs[0].layouts) {
        from =
            image_take_strides(&plan->input, &self->inputs[0].strides, plan->input.channels_last);
        to =
            image_take_strides(&plan->output, &self->outputs[0].strides, plan->input.channels_last);
    }
    plan->problem.deep = plan->widens ? from : to;
    plan->problem.wide = plan->widens ? to : from;
    return true;
}

static bool run_shuffle(const step *self, const step_operands *operands, const workspace *space,
                        error *err) {
    (void)err;
    const shuffle_step *plan = self->state;
    shuffle_run(space->team, &plan->problem, plan->widens, operands->inputs[0],
                operands->outputs[0]);
    return true;
}

/* A copy over [item, channel, row, column, row in a block, column in a block]. */
static void shuffle_commands(const step *self, const step_operands *operands, device_work *work) {
    const shuffle_step *plan = self->state;
    const shuffle_problem *sizes = &plan->problem;
    const image_strides deep = image_whole_strides(plan->widens ? &plan->input : &plan->output),
                        wide = image_whole_strides(plan->widens ? &plan->output : &plan->input);
    const int64_t factor = sizes->factor,
                  place = deep.channel * (sizes->blocks_first ? sizes->channels : 1);
    const tensor_strides strides[] = {
        {{deep.batch, deep.channel * (sizes->blocks_first ? 1 : factor * factor), deep.axis[AXIS_H],
          deep.axis[AXIS_W], place * factor, place}},
        {{wide.batch, wide.channel, wide.axis[AXIS_H] * factor, wide.axis[AXIS_W] * factor,
          wide.axis[AXIS_H], wide.axis[AXIS_W]}}};
    work_copy(
        work, self->compute,
        &(shape){6, {sizes->batch, sizes->channels, sizes->height, sizes->width, factor, factor}},
        (tensor_view){operands->outputs[0], strides[plan->widens]},
        (tensor_view){(void *)operands->inputs[0], strides[!plan->widens]});
}

#define SHUFFLE_FAMILY(factor_param, factor_json, infer_rule)                                    \
    .params = {&(factor_param), &mode_param, &layout_param},                                     \
    .example_params = "{\"" factor_json "\": 2}", .state_size = sizeof(shuffle_step),            \
    .traits.keeps_order = true, .infer = (infer_rule), .plan = plan_shuffle, .run = run_shuffle, \
    .device_commands = shuffle_commands
#define SHUFFLE_INPUT(shape)                                               \
    {                                                                      \
        "input", "[any leading axes, channels, height, width].",           \
            .any_dtype = true, .layouts = LAYOUT_IMAGE, .example = (shape) \
    }

const op_family pixel_shuffle_family = {
    .summary = "Spreads channels over square blocks of pixels.",
    .inputs = {SHUFFLE_INPUT("1 4 1 2")},
    .outputs = {IMAGE_OUTPUT},
    .gradient = gradient_by_backward_op,
    SHUFFLE_FAMILY(upscale_param, "upscale_factor", infer_widening)};

const op_family pixel_shuffle_backward_family = {
    .summary = "The gradient of `pixel_shuffle`.",
    .inputs = {IMAGE_GRAD_OUTPUT("1 1 2 4")},
    .outputs = {IMAGE_GRAD_INPUT},
    .gradient = gradient_by_forward_op,
    SHUFFLE_FAMILY(upscale_param, "upscale_factor", infer_deepening)};

const op_family pixel_unshuffle_family = {
    .summary = "Gathers square blocks of pixels into channels.",
    .inputs = {SHUFFLE_INPUT("1 1 2 4")},
    .outputs = {IMAGE_OUTPUT},
    .gradient = gradient_by_backward_op,
    SHUFFLE_FAMILY(downscale_param, "downscale_factor", infer_deepening)};

const op_family pixel_unshuffle_backward_family = {
    .summary = "The gradient of `pixel_unshuffle`.",
    .inputs = {IMAGE_GRAD_OUTPUT("1 4 1 2")},
    .outputs = {IMAGE_GRAD_INPUT},
    .gradient = gradient_by_forward_op,
    SHUFFLE_FAMILY(downscale_param, "downscale_factor", infer_widening)};
