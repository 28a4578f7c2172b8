/* interpolate and its gradient: PyTorch's params, and ONNX's, as a filter for each axis. */
#include <inttypes.h>
#include <math.h>

#include "kernels/resample/resize.h"
#include "ops/family/ports.h"
#include "ops/family/window.h"
#include "ops/gradient.h"

static const param_def size_param = {
    .name = "size", .type = PARAM_PER_AXIS, .about = "The output's spatial size.", .least = 1};

static const param_def scale_factor_param = {
    .name = "scale_factor",
    .type = PARAM_NUMBERS,
    .about = "In place of `size`: what each axis is multiplied by, before it is rounded down."};

typedef enum {
    MODE_NEAREST,
    MODE_NEAREST_EXACT,
    MODE_AREA,
    MODE_LINEAR,
    MODE_BILINEAR,
    MODE_TRILINEAR,
    MODE_CUBIC,
    MODE_BICUBIC
} resize_mode;

static const param_def mode_param = {
    .name = "mode",
    .type = PARAM_WORD,
    .about = "The filter. `linear` and `cubic` take any number of axes.",
    .default_json = "\"nearest\"",
    .words = (const param_word[]){{"nearest", MODE_NEAREST},
                                  {"nearest-exact", MODE_NEAREST_EXACT},
                                  {"linear", MODE_LINEAR},
                                  {"bilinear", MODE_BILINEAR},
                                  {"trilinear", MODE_TRILINEAR},
                                  {"cubic", MODE_CUBIC},
                                  {"bicubic", MODE_BICUBIC},
                                  {"area", MODE_AREA},
                                  {0}}};

#define FLAG_PARAM(param_name, about_text) \
    { .name = (param_name), .type = PARAM_BOOLEAN, .about = (about_text), .default_json = "false" }

static const param_def align_corners_param = FLAG_PARAM(
    "align_corners", "The centres of the corner pixels line up, and not their outer corners.");
static const param_def recompute_param = FLAG_PARAM(
    "recompute_scale_factor", "Places the outputs by the rounded size, not by `scale_factor`.");
static const param_def antialias_param =
    FLAG_PARAM("antialias", "Widens a linear or cubic filter on an axis that shrinks.");

typedef enum {
    AS_PYTORCH,
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    HALF_PIXEL_FOR_NEAREST,
    CROP_AND_RESIZE
} coordinate_mode;

static const param_def coordinates_param = {
    .name = "coordinate_transformation_mode",
    .type = PARAM_WORD,
    .about = "Places the outputs as ONNX's Resize does. `size` and `scale_factor` may then both be "
             "given.",
    .words = (const param_word[]){{"half_pixel", HALF_PIXEL},
                                  {"half_pixel_symmetric", HALF_PIXEL_SYMMETRIC},
                                  {"pytorch_half_pixel", PYTORCH_HALF_PIXEL},
                                  {"align_corners", ALIGN_CORNERS},
                                  {"asymmetric", ASYMMETRIC},
                                  {"tf_half_pixel_for_nn", HALF_PIXEL_FOR_NEAREST},
                                  {"tf_crop_and_resize", CROP_AND_RESIZE},
                                  {0}}};

static const param_def nearest_mode_param = {
    .name = "nearest_mode",
    .type = PARAM_WORD,
    .about = "How `nearest` rounds such a place; by default `round_prefer_floor`.",
    .fallback = RESIZE_ROUND_DOWN,
    .words = (const param_word[]){{"round_prefer_floor", RESIZE_ROUND_DOWN},
                                  {"round_prefer_ceil", RESIZE_ROUND_UP},
                                  {"floor", RESIZE_FLOOR},
                                  {"ceil", RESIZE_CEIL},
                                  {0}}};

static const param_def cubic_a_param = {
    .name = "cubic_coeff_a",
    .type = PARAM_NUMBER,
    .about = "The cubic's coefficient; by default -0.75, or -0.5 for PyTorch's `antialias`.",
    .fallback = -0.75};

static const param_def exclude_outside_param =
    FLAG_PARAM("exclude_outside", "Taps past an edge are left out, and don't repeat the edge.");

static const param_def roi_param = {
    .name = "roi",
    .type = PARAM_NUMBERS,
    .about = "For `tf_crop_and_resize`: each axis's start, and then each one's end, from 0 to 1."};

static const param_def extrapolation_param = {
    .name = "extrapolation_value",
    .type = PARAM_NUMBER,
    .about = "For `tf_crop_and_resize`: the value of an output that lies outside the input.",
    .default_json = "0"};

typedef struct {
    resize_problem problem;
    image input, output; /* Of the forward op. */
} resize_step;

static resize_mode mode_of(const step *self) {
    return (resize_mode)param_choice(&self->params, &mode_param);
}

static coordinate_mode coordinates_of(const step *self) {
    return (coordinate_mode)param_choice(&self->params, &coordinates_param);
}

static int item_count(const step *self, const param_def *def) {
    const param_value *value = param_find(&self->params, def);
    return value ? value->count : PARAM_SCALAR;
}

/* As in PyTorch, all but a batch and channels. A picture may lack those, if the params say that it
 * has two axes. */
static bool count_axes(const step *self, const named_shape *input, int *axes, error *err) {
    const resize_mode mode = mode_of(self);
    const int rank = input->shape.rank;
    const int of_mode = mode == MODE_TRILINEAR                          ? 3
                        : mode == MODE_BILINEAR || mode == MODE_BICUBIC ? 2
                                                                        : 0;
    const bool is_picture = of_mode == 2 || item_count(self, &size_param) == 2 ||
                            item_count(self, &scale_factor_param) == 2;
    *axes = rank < 3 ? rank : rank == 3 && is_picture ? 2 : rank - 2;
    if (*axes < 1 || *axes > AXES)
        return FAIL_NAMED(err, input,
                          "%s needs %s with a batch, channels and 1 to 3 spatial axes, but %s has "
                          "rank %d",
                          self->op->name, input->name, shape_text(&input->shape).text, rank);
    if (of_mode && of_mode != *axes)
        return FAIL_PARAM(err, &mode_param,
                          "mode \"%s\" is for %d spatial axes, but %s %s has %d; \"%s\" takes any",
                          param_word_text(&mode_param, (int)mode), of_mode, input->name,
                          shape_text(&input->shape).text, *axes,
                          mode == MODE_BICUBIC ? "cubic" : "linear");
    return true;
}

static bool check_params_agree(const step *self, int axes, error *err) {
    const param_set *params = &self->params;
    const coordinate_mode coordinates = coordinates_of(self);
    const param_def *for_filters[] = {&align_corners_param, &antialias_param};
    for (size_t i = 0; i < COUNT_OF(for_filters); i++)
        if (param_flag(params, for_filters[i]) && mode_of(self) < MODE_LINEAR)
            return FAIL_PARAM(
                err, for_filters[i], "%s is for the linear and cubic modes, but mode is \"%s\"",
                for_filters[i]->name, param_word_text(&mode_param, (int)mode_of(self)));
    if (coordinates && (param_flag(params, &align_corners_param) || mode_of(self) == MODE_AREA ||
                        mode_of(self) == MODE_NEAREST_EXACT))
        return FAIL_PARAM(err, &coordinates_param,
                          "%s places the outputs, so it can't go with align_corners, or the modes "
                          "\"area\" and \"nearest-exact\"",
                          coordinates_param.name);
    if (!coordinates && param_find(params, &nearest_mode_param))
        return FAIL_PARAM(err, &nearest_mode_param, "nearest_mode needs a %s",
                          coordinates_param.name);
    if (!(fabs(param_number(params, &cubic_a_param)) <= 16))
        return FAIL_PARAM(err, &cubic_a_param, "cubic_coeff_a must be from -16 to 16, but is %g",
                          param_number(params, &cubic_a_param));
    if (coordinates == CROP_AND_RESIZE ? item_count(self, &roi_param) != 2 * axes
                                       : param_find(params, &roi_param) != NULL)
        return FAIL_PARAM(err, &roi_param,
                          "roi goes with the %s \"tf_crop_and_resize\", and has %d numbers: a "
                          "start for each spatial axis, and then an end for each",
                          coordinates_param.name, 2 * axes);
    return true;
}

static bool check_size_params(const step *self, int axes, error *err) {
    const param_value *size = param_find(&self->params, &size_param);
    const param_value *scales = param_find(&self->params, &scale_factor_param);
    if (!size && !scales)
        return FAIL_PARAM(err, &size_param, "%s needs the param \"size\" or \"scale_factor\"",
                          self->op->name);
    if (size && scales && !coordinates_of(self))
        return FAIL_PARAM(err, &scale_factor_param, "give size or scale_factor, but not both");
    if (scales && scales->count != PARAM_SCALAR && scales->count != axes)
        return FAIL_PARAM(err, &scale_factor_param,
                          "scale_factor must be one number or a list of %d, one for each spatial "
                          "axis, but has %d",
                          axes, scales->count);
    return true;
}

/* Takes `out` from the scale, or checks that they agree if it is known. */
static bool apply_scale(int64_t in, int64_t *out, int number, double scale, error *err) {
    const double exact = (double)in * scale;
    if (*out > 0)
        return (exact >= 0.5 && fabs(exact - (double)*out) <= 1) ||
               FAIL_PARAM(err, &scale_factor_param,
                          "scale_factor %g takes spatial axis %d from %" PRId64 " to %g, but size "
                          "has %" PRId64,
                          scale, number, in, exact, *out);
    if (!(exact >= 1))
        return FAIL_PARAM(err, &scale_factor_param,
                          "scale_factor %g leaves no output of the %" PRId64 " on spatial axis %d",
                          scale, in, number);
    *out = (int64_t)fmin(exact, 2 * (double)MAX_POSITION);
    return true;
}

static bool size_output(step *self, error *err) {
    resize_step *plan = self->state;
    const param_value *scales = param_find(&self->params, &scale_factor_param);
    const int axes = plan->input.axes;
    int64_t size[AXES] = {0};
    if (!read_per_axis(self, &size_param, axes, size, err))
        return false;
    plan->output = plan->input;
    for (int number = 0, axis = AXES - axes; axis < AXES; axis++, number++) {
        const int64_t in = plan->input.size[axis];
        if (scales && !apply_scale(in, &size[axis], number, scales->numbers[number], err))
            return false;
        if (mode_of(self) == MODE_AREA && max_i64(in, size[axis]) > INT32_MAX)
            return FAIL(err, ERR_TOO_LARGE, NULL,
                        "mode \"area\" from %" PRId64 " to %" PRId64 " passes its limit of %d "
                        "positions on an axis, whatever --max-result allows",
                        in, size[axis], INT32_MAX);
        plan->output.size[axis] = size[axis];
    }
    return true;
}

static void place_half_pixels(resize_axis *axis) {
    axis->before = 0.5;
    axis->after = -0.5;
}

static void place_corners(resize_axis *axis) {
    axis->numerator = (double)(axis->out > 1 ? axis->in - 1 : 0);
    axis->denominator = (double)max_i64(axis->out - 1, 1);
}

/* Which input is nearest depends on rounding, so this rounds as PyTorch does. For a small picture
 * that is always in float32, and a size that stays or doubles overrides the scale. */
static void place_nearest(const step *self, resize_axis *axis) {
    enum { SMALL_PICTURE = 128 };
    const image *output = &((const resize_step *)self->state)->output;
    const bool is_small =
        output->axes == 2 && output->size[AXIS_H] + output->size[AXIS_W] <= SMALL_PICTURE;
    const bool exact = mode_of(self) == MODE_NEAREST_EXACT;
    if (is_small && !exact && (axis->out == axis->in || axis->out == 2 * axis->in)) {
        axis->numerator = (double)axis->in;
        axis->denominator = (double)axis->out;
    }
    axis->before = exact ? 0.5 : 0;
    axis->in_float32 &= is_small || self->compute == DTYPE_F32;
    if (axis->in_float32) {
        axis->numerator /= axis->denominator;
        axis->denominator = 1;
    } else {
        axis->after = 0x1p-30; /* So that 33 / 1.1 is 30. */
    }
}

static void place_as_pytorch(const step *self, resize_axis *axis) {
    const bool antialias = param_flag(&self->params, &antialias_param);
    const bool aligns = param_flag(&self->params, &align_corners_param);
    if (aligns)
        place_corners(axis);
    const double step_size = axis->numerator / axis->denominator;
    if (axis->filter < RESIZE_LINEAR)
        place_nearest(self, axis);
    else if (antialias || !aligns)
        place_half_pixels(axis);
    if (antialias) {
        axis->stretch = fmax(step_size, 1);
        axis->excludes_outside = true;
        axis->cubic_a = param_find(&self->params, &cubic_a_param) ? axis->cubic_a : -0.5;
    }
    if (axis->in == axis->out && (step_size == 1 || antialias || axis->filter == RESIZE_LINEAR))
        *axis = resize_axis_unchanged(axis->in);
}

static void place_crop(const step *self, resize_axis *axis, int number, int axes) {
    const double *roi = param_find(&self->params, &roi_param)->numbers;
    const double last = (double)(axis->in - 1), extent = (roi[axes + number] - roi[number]) * last;
    place_corners(axis);
    axis->numerator = axis->out > 1 ? extent : 0;
    axis->after = roi[number] * last + (axis->out > 1 ? 0 : extent / 2);
    axis->crops = true;
    axis->in_float32 = false;
}

static void place_as_onnx(const step *self, resize_axis *axis, int number, int axes) {
    const coordinate_mode coordinates = coordinates_of(self);
    const double step_size = axis->numerator / axis->denominator;
    if (axis->filter < RESIZE_LINEAR)
        axis->filter = (resize_filter)param_choice(&self->params, &nearest_mode_param);
    /* A tie between two sizes is exact, and ONNX Runtime's versions differ in how they round it. */
    if (axis->filter >= RESIZE_ROUND_DOWN && !param_find(&self->params, &scale_factor_param))
        axis->in_float32 = false;
    if (axis->in_float32) {
        axis->denominator /= axis->numerator;
        axis->numerator = 1;
    }
    if (param_flag(&self->params, &antialias_param))
        axis->stretch = fmax(step_size, 1);
    if (coordinates == CROP_AND_RESIZE)
        place_crop(self, axis, number, axes);
    else if (coordinates == ALIGN_CORNERS || (coordinates == PYTORCH_HALF_PIXEL && axis->out == 1))
        place_corners(axis);
    else if (coordinates == HALF_PIXEL_FOR_NEAREST)
        axis->before = 0.5;
    else if (coordinates != ASYMMETRIC)
        place_half_pixels(axis);
    if (coordinates == HALF_PIXEL_SYMMETRIC)
        axis->after += ((double)axis->in - (double)axis->out * step_size) / 2;
}

static void choose_filter(const step *self, resize_axis *axis, int number, int axes) {
    /* ONNX Runtime and PyTorch find the nearest input in float32. Past this, that is too coarse. */
    enum { LONGEST_IN_FLOAT32 = 1 << 22 };
    const param_value *scales = param_find(&self->params, &scale_factor_param);
    const resize_mode mode = mode_of(self);
    const bool by_scale = scales && !param_flag(&self->params, &recompute_param);
    axis->numerator = by_scale ? 1 : (double)axis->in;
    axis->denominator = by_scale ? scales->numbers[number] : (double)axis->out;
    axis->filter = mode >= MODE_CUBIC    ? RESIZE_CUBIC
                   : mode >= MODE_LINEAR ? RESIZE_LINEAR
                   : mode == MODE_AREA   ? RESIZE_AREA
                                         : RESIZE_FLOOR;
    axis->in_float32 = mode < MODE_AREA && max_i64(axis->in, axis->out) < LONGEST_IN_FLOAT32;
    axis->cubic_a = param_number(&self->params, &cubic_a_param);
    axis->excludes_outside = param_flag(&self->params, &exclude_outside_param);
    if (coordinates_of(self))
        place_as_onnx(self, axis, number, axes);
    else
        place_as_pytorch(self, axis);
}

/* Gives the forward op's output its shape. */
static bool read_problem(step *self, const named_shape *input, shape *output, error *err) {
    resize_step *plan = self->state;
    int axes;
    if (!count_axes(self, input, &axes, err) || !image_read(self, input, axes, &plan->input, err) ||
        !check_size_params(self, axes, err) || !check_params_agree(self, axes, err) ||
        !size_output(self, err))
        return false;
    plan->problem = (resize_problem){self->compute, self->requested == ALGORITHM_REFERENCE,
                                     plan->input.batch, .channels = plan->input.channels};
    if (coordinates_of(self) == CROP_AND_RESIZE)
        plan->problem.outside = param_number(&self->params, &extrapolation_param);
    self->flops = 2 * (double)plan->input.batch * (double)plan->input.channels;
    for (int axis = 0; axis < AXES; axis++) {
        resize_axis *along = &plan->problem.axis[axis];
        *along = resize_axis_unchanged(plan->input.size[axis]);
        if (axis < AXES - axes)
            continue;
        along->out = plan->output.size[axis];
        choose_filter(self, along, axis - (AXES - axes), axes);
        self->flops *= (double)along->out * (double)resize_most_taps(along);
    }
    self->channel_axis = image_channel_axis(&plan->input);
    *output = image_shape(&plan->output);
    return true;
}

static bool infer_forward(step *self, error *err) {
    const named_shape input = shape_of_input(self, 0);
    shape output;
    return read_problem(self, &input, &output, err) && step_set_output(self, 0, &output, err);
}

static bool plan_forward(step *self, error *err) {
    (void)err;
    resize_step *plan = self->state;
    plan->problem.input =
        image_take_strides(&plan->input, &self->inputs[0].strides, plan->input.channels_last);
    plan->problem.output =
        image_take_strides(&plan->output, &self->outputs[0].strides, plan->input.channels_last);
    const shape grid = image_grid(&plan->output);
    step_cut_output(self, 0, &grid, false);
    self->scratch = resize_scratch(&plan->problem, self->outputs[0].slabs.largest);
    return true;
}

static void run_forward(const step *self, const slab_task *task) {
    const resize_step *plan = self->state;
    const image_box part = image_box_of_grid(&task->slab.box, plan->output.channels_last);
    resize_run(&plan->problem, &part, task->operands->inputs[0], task->target, task->space);
}

static bool only_repeats(const resize_axis *axis) {
    enum { LONGEST = 1 << 14 };
    bool repeats =
        axis->filter < RESIZE_LINEAR && axis->out % axis->in == 0 && axis->out <= LONGEST;
    for (int64_t output = 0; repeats && output < axis->out; output++) {
        const range read = resize_taps(axis, output, &(double){0});
        repeats = range_size(read) == 1 && read.begin == output / (axis->out / axis->in);
    }
    return repeats;
}

/* Only repeating each pixel, which is a copy with an axis for the repeats after each spatial one.
 */
static void forward_commands(const step *self, const step_operands *operands, device_work *work) {
    const resize_step *plan = self->state;
    const image_strides from = image_whole_strides(&plan->input),
                        to = image_whole_strides(&plan->output);
    shape grid = {2, {plan->problem.batch, plan->problem.channels}};
    tensor_view source = {(void *)operands->inputs[0], {{from.batch, from.channel}}},
                target = {operands->outputs[0], {{to.batch, to.channel}}};
    for (int axis = 0; axis < AXES; axis++, grid.rank += 2) {
        const resize_axis *along = &plan->problem.axis[axis];
        work->unsupported |= !only_repeats(along);
        grid.dim[grid.rank] = along->in;
        grid.dim[grid.rank + 1] = along->out / along->in;
        source.strides.of[grid.rank] = from.axis[axis];
        target.strides.of[grid.rank] = to.axis[axis] * grid.dim[grid.rank + 1];
        target.strides.of[grid.rank + 1] = to.axis[axis];
    }
    work_copy(work, self->compute, &grid, target, source);
}

static bool infer_backward(step *self, error *err) {
    named_shape input;
    shape output;
    return find_forward_input(self, 1, &input, err) && read_problem(self, &input, &output, err) &&
           check_input_shape(self, 0, &output, "which the forward op gives", err) &&
           step_set_output(self, 0, &input.shape, err);
}

static bool plan_backward(step *self, error *err) {
    (void)err;
    resize_step *plan = self->state;
    plan->problem.output =
        image_take_strides(&plan->output, &self->inputs[0].strides, plan->output.channels_last);
    plan->problem.input =
        image_take_strides(&plan->input, &self->outputs[0].strides, plan->output.channels_last);
    self->scratch = resize_backward_scratch(&plan->problem);
    return true;
}

static bool run_backward(const step *self, const step_operands *operands, const workspace *space,
                         error *err) {
    (void)err;
    const resize_step *plan = self->state;
    resize_backward_run(&plan->problem, operands->inputs[0], operands->outputs[0], space);
    return true;
}

/* The extrapolated values are constants, which have no part in a gradient. */
static void backward_gradient(backprop *self) {
    grad_give(self, 0,
              grad_apply(self, &(grad_call){"interpolate",
                                            {self->grad},
                                            {{.name = "extrapolation_value"}},
                                            .inherits = true}));
}

#define RESIZE_PARAMS                                                                             \
    &size_param, &scale_factor_param, &mode_param, &align_corners_param, &recompute_param,        \
        &antialias_param, &layout_param, &coordinates_param, &nearest_mode_param, &cubic_a_param, \
        &exclude_outside_param, &roi_param, &extrapolation_param
#define RESIZE_FAMILY                                                  \
    .example_params = "{\"scale_factor\": 2, \"mode\": \"bilinear\"}", \
    .state_size = sizeof(resize_step), .traits.keeps_order = true

const op_family interpolate_family = {
    .summary = "Resizes 1 to 3 spatial axes, to a `size` or by a `scale_factor`.",
    .inputs = {{"input", "[batch, channels, spatial...].", .layouts = LAYOUT_IMAGE,
                .example = "1 1 2 2"}},
    .params = {RESIZE_PARAMS},
    .outputs = {IMAGE_OUTPUT},
    .infer = infer_forward,
    .plan = plan_forward,
    .run_slab = run_forward,
    .device_commands = forward_commands,
    .gradient = gradient_by_backward_op,
    RESIZE_FAMILY};

const op_family interpolate_backward_family = {
    .summary = "The gradient of `interpolate`. It needs `input` or `input_shape`.",
    .inputs = {IMAGE_GRAD_OUTPUT("1 1 4 4"), FORWARD_INPUT_AGAIN("1 1 2 2")},
    .params = {RESIZE_PARAMS, &input_shape_param},
    .outputs = {IMAGE_GRAD_INPUT},
    .infer = infer_backward,
    .plan = plan_backward,
    .run = run_backward,
    .gradient = backward_gradient,
    RESIZE_FAMILY};
