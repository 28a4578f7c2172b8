#include "kernels/resample/grid.h"
#include "ops/family/image.h"
#include "ops/family/ports.h"
#include "ops/gradient.h"

#include <inttypes.h>
#include <string.h>

static const param_def mode_param = {.name = "mode",
                                     .type = PARAM_WORD,
                                     .about = "The filter, on any number of axes.",
                                     .default_json = "\"bilinear\"",
                                     .words = (const param_word[]){{"bilinear", SAMPLE_LINEAR},
                                                                   {"linear", SAMPLE_LINEAR},
                                                                   {"nearest", SAMPLE_NEAREST},
                                                                   {"bicubic", SAMPLE_CUBIC},
                                                                   {"cubic", SAMPLE_CUBIC},
                                                                   {0}}};

static const param_def outside_param = {.name = "padding_mode",
                                        .type = PARAM_WORD,
                                        .about = "What lies outside the image.",
                                        .default_json = "\"zeros\"",
                                        .words =
                                            (const param_word[]){{"zeros", OUTSIDE_ZEROS},
                                                                 {"border", OUTSIDE_BORDER},
                                                                 {"reflection", OUTSIDE_REFLECTION},
                                                                 {0}}};

static const param_def align_corners_param = {
    .name = "align_corners",
    .type = PARAM_BOOLEAN,
    .about = "-1 and 1 are the centres of the edge pixels, and not their outer edges.",
    .default_json = "false"};

typedef struct {
    grid_problem problem;
    image input, output;
} grid_step;

enum { GRAD_INPUT, GRAD_GRID };

/* The grid follows the input, which is at `slot`. */
static bool read_problem(step *self, int slot, error *err) {
    grid_step *plan = self->state;
    const named_shape input = shape_of_input(self, slot);
    const shape *grid = &self->inputs[slot + 1].shape;
    const int axes = input.shape.rank - 2;
    if (axes < 1 || axes > AXES)
        return FAIL_NAMED(err, &input,
                          "%s needs input with a batch, channels and 1 to 3 spatial axes, but %s "
                          "has rank %d",
                          self->op->name, shape_text(&input.shape).text, input.shape.rank);
    if (!image_read(self, &input, axes, &plan->input, err))
        return false;
    if (grid->rank != axes + 2 || grid->dim[0] != plan->input.batch || grid->dim[axes + 1] != axes)
        return FAIL_SHAPE(err, self, slot + 1,
                          "for input %s, grid must have the batch of %" PRId64 ", the output's %d "
                          "spatial sizes, and then a point's %d coordinates, but is %s",
                          shape_text(&input.shape).text, plan->input.batch, axes, axes,
                          shape_text(grid).text);
    sampler *sampling = &plan->problem.image;
    *sampling = (sampler){self->compute,
                          self->requested == ALGORITHM_REFERENCE,
                          (sample_filter)param_choice(&self->params, &mode_param),
                          (sample_padding)param_choice(&self->params, &outside_param),
                          param_flag(&self->params, &align_corners_param),
                          axes,
                          .channels = plan->input.channels,
                          .points = 1};
    memcpy(sampling->size, plan->input.size, sizeof sampling->size);
    plan->output = plan->input;
    self->flops = 2 * (double)plan->input.batch * (double)plan->input.channels;
    for (int i = 0; i < axes; i++) {
        sampling->points *= plan->output.size[AXES - axes + i] = grid->dim[1 + i];
        self->flops *= (double)grid->dim[1 + i] * (double)sample_filter_taps(sampling->filter);
    }
    plan->problem.batch = plan->input.batch;
    self->channel_axis = image_channel_axis(&plan->input);
    return true;
}

static bool infer_forward(step *self, error *err) {
    if (!read_problem(self, 0, err))
        return false;
    const shape output = image_shape(&((const grid_step *)self->state)->output);
    return step_set_output(self, 0, &output, err);
}

static bool run_forward(const step *self, const step_operands *operands, const workspace *space,
                        error *err) {
    (void)err;
    const grid_step *plan = self->state;
    grid_problem problem = plan->problem;
    problem.image.strides = image_strides_of(plan->input, &self->inputs[0].strides);
    problem.output = image_strides_of(plan->output, &self->outputs[0].strides);
    grid_sample(
        space->team, &problem,
        &(grid_operands){operands->inputs[0], operands->inputs[1], .output = operands->outputs[0]});
    return true;
}

static bool infer_backward(step *self, error *err) {
    const grid_step *plan = self->state;
    if (!read_problem(self, 1, err))
        return false;
    const shape output = image_shape(&plan->output);
    self->flops *= step_wants(self, GRAD_INPUT) + step_wants(self, GRAD_GRID);
    if (step_wants(self, GRAD_INPUT) && plan->input.batch > 0)
        self->scratch.shared = (size_t)image_whole_strides(&plan->input).batch * sizeof(double);
    return check_input_shape(self, 0, &output, "which the forward op gives", err) &&
           step_set_gradients(self, err);
}

static bool run_backward(const step *self, const step_operands *operands, const workspace *space,
                         error *err) {
    (void)err;
    const grid_step *plan = self->state;
    grid_problem problem = plan->problem;
    problem.output = image_strides_of(plan->output, &self->inputs[0].strides);
    problem.image.strides = image_strides_of(plan->input, &self->inputs[1].strides);
    if (step_wants(self, GRAD_INPUT))
        problem.grad_input = image_strides_of(plan->input, &self->outputs[GRAD_INPUT].strides);
    grid_sample_backward(
        space->team, &problem,
        &(grid_operands){operands->inputs[1], operands->inputs[2], (void *)operands->inputs[0],
                         operands->outputs[GRAD_INPUT], operands->outputs[GRAD_GRID]},
        (double *)(void *)space->shared);
    return true;
}

#define GRID_INPUTS                                                                               \
    {"input", "[batch, channels, spatial...].", .layouts = LAYOUT_IMAGE, .example = "1 1 2 3"}, { \
        "grid",                                                                                   \
            "[batch, the output's spatial sizes, coordinates], in either layout. A point is (x, " \
            "y), or (x, y, z): from the last axis to the first, each from -1 to 1.",              \
            .example = "1 2 2 2"                                                                  \
    }
#define GRID_FAMILY                                                               \
    .params = {&mode_param, &outside_param, &align_corners_param, &layout_param}, \
    .state_size = sizeof(grid_step), .traits.keeps_order = true

const op_family grid_sample_family = {
    .summary = "Reads an image at the points of a grid.",
    .inputs = {GRID_INPUTS},
    .outputs = {DENSE_IMAGE("output", "In the input's layout.", NULL)},
    .infer = infer_forward,
    .run = run_forward,
    .gradient = gradient_by_backward_op,
    GRID_FAMILY};

const op_family grid_sample_backward_family = {
    .summary = "The gradients of `grid_sample`.",
    .inputs = {DENSE_IMAGE("grad_output", ABOUT_GRAD_OUTPUT, "1 1 2 2"), GRID_INPUTS},
    .outputs = {DENSE_IMAGE("grad_input", ABOUT_GRAD_INPUT, NULL),
                {.name = "grad_grid", .about = "The gradient of `grid`."}},
    .infer = infer_backward,
    .run = run_backward,
    GRID_FAMILY};
