/* Views of some positions along one axis. */
#include <inttypes.h>

#include "ops/family/shape_ops.h"

#define ABOUT_AXIS "The axis; from the end if negative."

static const param_def dim_param = REQUIRED_PARAM("dim", PARAM_INTEGER, ABOUT_AXIS);
static const param_def slice_dim_param = OPTIONAL_INTEGER("dim", 0, ABOUT_AXIS);
static const param_def slice_start_param =
    OPTIONAL_INTEGER("start", 0, "The first position; from the end if negative.");
static const param_def start_param =
    REQUIRED_PARAM("start", PARAM_INTEGER, "The first position; from the end if negative.");
static const param_def index_param =
    REQUIRED_PARAM("index", PARAM_INTEGER, "The position; from the end if negative.");

static const param_def end_param = {
    .name = "end",
    .type = PARAM_INTEGER,
    .about = "The position before which it stops; by default the axis's size.",
    .fallback = (double)MAX_POSITION,
    .least = -MAX_POSITION};

static const param_def step_param = {.name = "step",
                                     .type = PARAM_INTEGER,
                                     .about = "The distance between positions.",
                                     .default_json = "1",
                                     .fallback = 1,
                                     .least = 1};

static const param_def length_param = {
    .name = "length", .type = PARAM_INTEGER, .about = "How many positions.", .required = true};

typedef struct {
    int axis;
    int64_t start, count, step;
    bool drops_axis;
} slice;

shape shape_around(const shape *of, int axis) {
    shape around = {3, {1, 1, 1}};
    for (int each = 0; each < of->rank; each++)
        around.dim[(each >= axis) + (each > axis)] *= of->dim[each];
    return around;
}

static bool read_axis(step *self, const param_def *def, int64_t *size, error *err) {
    slice *part = self->state;
    const shape *input = &self->inputs[0].shape;
    if (input->rank == 0)
        return FAIL_SHAPE(err, self, 0, "%s needs a tensor with an axis, but input is a scalar",
                          self->op->name);
    *part = (slice){.step = 1};
    if (!axis_from_param(self, def, input->rank, &part->axis, err))
        return false;
    *size = input->dim[part->axis];
    return true;
}

static int64_t position(const step *self, const param_def *def, int64_t size) {
    const int64_t given = param_integer(&self->params, def);
    return given < 0 ? given + size : given;
}

static bool set_sliced(step *self, error *err) {
    const slice *part = self->state;
    const shape *input = &self->inputs[0].shape;
    shape result = {0};
    for (int axis = 0; axis < input->rank; axis++)
        if (axis != part->axis || !part->drops_axis)
            result.dim[result.rank++] = axis == part->axis ? part->count : input->dim[axis];
    return step_set_output(self, 0, &result, err);
}

static bool infer_slice(step *self, error *err) {
    slice *part = self->state;
    int64_t size;
    if (!read_axis(self, &slice_dim_param, &size, err))
        return false;
    part->start = clamp_i64(position(self, &slice_start_param, size), 0, size);
    const int64_t length =
        clamp_i64(position(self, &end_param, size), part->start, size) - part->start;
    part->count = ceil_div(length, param_integer(&self->params, &step_param));
    part->step = part->count > 1 ? param_integer(&self->params, &step_param) : 1;
    return set_sliced(self, err);
}

static bool infer_range(step *self, const param_def *first, int64_t count, error *err) {
    slice *part = self->state;
    int64_t size;
    if (!read_axis(self, &dim_param, &size, err))
        return false;
    part->start = position(self, first, size);
    part->count = count;
    part->drops_axis = first == &index_param;
    if (part->start < 0 || part->start + count > size)
        return FAIL_PARAM(err, first,
                          "%s is %" PRId64 ", from which %" PRId64 " %s in axis %d of input %s",
                          first->name, param_integer(&self->params, first), count,
                          count == 1 ? "position doesn't fit" : "positions don't fit", part->axis,
                          shape_text(&self->inputs[0].shape).text);
    return set_sliced(self, err);
}

static bool infer_narrow(step *self, error *err) {
    return infer_range(self, &start_param, param_integer(&self->params, &length_param), err);
}

static bool infer_select(step *self, error *err) {
    return infer_range(self, &index_param, 1, err);
}

static void view_slice(step *self) {
    const slice *part = self->state;
    const step_input *input = &self->inputs[0];
    step_output *output = &self->outputs[0];
    output->offset = shape_count(&output->shape) ? part->start * input->strides.of[part->axis] : 0;
    for (int axis = 0, kept = 0; axis < input->shape.rank; axis++)
        if (axis != part->axis || !part->drops_axis)
            output->strides.of[kept++] =
                input->strides.of[axis] * (axis == part->axis ? part->step : 1);
}

static graph_value *pad_axis_of(backprop *self, graph_value *value, int axis, int64_t before,
                                int64_t after) {
    int64_t amounts[MAX_PARAM_ITEMS] = {0};
    const int count = 2 * (int)max_i64(grad_shape(value)->rank - axis, 1);
    amounts[count - 2] = before;
    amounts[count - 1] = after;
    return grad_apply(
        self, &(grad_call){"pad", {value}, .params = {{"pad", .items = amounts, .count = count}}});
}

/* Zeros go after each position, and then around them all. */
static void slice_gradient(backprop *self) {
    const slice *part = self->step->state;
    const shape *input = &self->step->inputs[0].shape;
    shape spread = *input;
    spread.dim[part->axis] = part->count;
    graph_value *gradient = self->grad;
    if (part->step > 1) {
        const shape around = shape_around(&spread, part->axis);
        const shape apart = {3, {around.dim[0] * part->count, 1, around.dim[2]}};
        gradient = pad_axis_of(self, grad_reshape(self, gradient, &apart), 1, 0, part->step - 1);
        spread.dim[part->axis] *= part->step;
    }
    grad_give(self, 0,
              pad_axis_of(self, grad_reshape(self, gradient, &spread), part->axis, part->start,
                          input->dim[part->axis] - part->start - spread.dim[part->axis]));
}

#define SLICES(about_output)                                                                 \
    .inputs = {ANY_TENSOR("2 4")}, .outputs = {{.name = "output", .about = (about_output)}}, \
    .state_size = sizeof(slice), .traits = {.is_view = true, .keeps_order = true},           \
    .view = view_slice, .gradient = slice_gradient

const op_family slice_family = {
    SLICES("The positions that are in range."),
    .summary = "The positions `start:end:step` along an axis, as in Python.",
    .params = {&slice_dim_param, &slice_start_param, &end_param, &step_param},
    .example_params = "{\"dim\": 1, \"start\": 1, \"step\": 2}", .infer = infer_slice};

const op_family narrow_family = {
    SLICES("Of size `length` on `dim`."), .summary = "Consecutive positions along an axis.",
    .params = {&dim_param, &start_param, &length_param},
    .example_params = "{\"dim\": 1, \"start\": 1, \"length\": 2}", .infer = infer_narrow};

const op_family select_family = {
    SLICES("Without that axis."), .summary = "One position along an axis.",
    .params = {&dim_param, &index_param}, .example_params = "{\"dim\": 1, \"index\": -1}",
    .infer = infer_select};
