/* Ops that reorder axes, or the positions along them. */
#include <inttypes.h>

#include "kernels/tensor/copy.h"
#include "kernels/tensor/row.h"
#include "ops/family/shape_ops.h"

static const param_def order_param = REQUIRED_PARAM(
    "dims", PARAM_INTEGERS, "For each axis of the output, the input's axis that it is.");
static const param_def first_param = REQUIRED_PARAM("dim0", PARAM_INTEGER, "One axis.");
static const param_def second_param = REQUIRED_PARAM("dim1", PARAM_INTEGER, "The other.");
static const param_def flipped_param =
    REQUIRED_PARAM("dims", PARAM_INTEGERS, "The axes to reverse.");

bool distinct_axes(const step *self, const param_def *def, int rank, unsigned *bits,
                   axis_order *order, error *err) {
    const param_value *given = param_find(&self->params, def);
    *bits = 0;
    for (int i = 0; i < (given->count == PARAM_SCALAR ? 1 : given->count); i++) {
        if (given->items[i] < -rank || given->items[i] >= rank)
            return FAIL_PARAM(err, def,
                              "%s must be from %d to %d for a tensor of rank %d, but has %" PRId64,
                              def->name, -rank, rank - 1, rank, given->items[i]);
        const int axis = (int)floor_mod(given->items[i], rank);
        if (*bits >> axis & 1)
            return FAIL_PARAM(err, def, "%s has the axis %d twice", def->name, axis);
        *bits |= 1U << axis;
        if (order)
            order->axis[i] = axis;
    }
    return true;
}

static bool set_permuted(step *self, error *err) {
    const axis_order *order = self->state;
    shape result = self->inputs[0].shape;
    for (int axis = 0; axis < result.rank; axis++)
        result.dim[axis] = self->inputs[0].shape.dim[order->axis[axis]];
    return step_set_output(self, 0, &result, err);
}

static bool infer_permute(step *self, error *err) {
    const shape *input = &self->inputs[0].shape;
    unsigned listed;
    if (!distinct_axes(self, &order_param, input->rank, &listed, self->state, err))
        return false;
    if (listed != (1U << input->rank) - 1)
        return FAIL_PARAM(err, &order_param, "dims must list all %d axes of input %s, but has %d",
                          input->rank, shape_text(input).text, __builtin_popcount(listed));
    return set_permuted(self, err);
}

static bool infer_transpose(step *self, error *err) {
    axis_order *order = self->state;
    const int rank = (int)max_i64(self->inputs[0].shape.rank, 1);
    int first, second;
    if (!axis_from_param(self, &first_param, rank, &first, err) ||
        !axis_from_param(self, &second_param, rank, &second, err))
        return false;
    *order = ROW_MAJOR;
    order->axis[first] = second;
    order->axis[second] = first;
    return set_permuted(self, err);
}

static void view_permuted(step *self) {
    const axis_order *order = self->state;
    for (int axis = 0; axis < self->outputs[0].shape.rank; axis++)
        self->outputs[0].strides.of[axis] = self->inputs[0].strides.of[order->axis[axis]];
}

static void permute_gradient(backprop *self) {
    const axis_order *order = self->step->state;
    shape inverse = {.rank = self->step->inputs[0].shape.rank};
    for (int axis = 0; axis < inverse.rank; axis++)
        inverse.dim[order->axis[axis]] = axis;
    grad_give(
        self, 0,
        grad_apply(
            self, &(grad_call){"permute", {self->grad}, .params = {GRAD_SHAPE("dims", &inverse)}}));
}

#define PERMUTES                                                                                 \
    .inputs = {ANY_TENSOR("2 3")}, .outputs = {{.name = "output", .about = "The same values."}}, \
    .state_size = sizeof(axis_order), .traits.is_view = true, .view = view_permuted,             \
    .gradient = permute_gradient

const op_family permute_family = {PERMUTES, .summary = "Reorders the axes.",
                                  .params = {&order_param}, .example_params = "{\"dims\": [1, 0]}",
                                  .infer = infer_permute};

const op_family transpose_family = {
    PERMUTES, .summary = "Swaps two axes.", .params = {&first_param, &second_param},
    .example_params = "{\"dim0\": 0, \"dim1\": 1}", .infer = infer_transpose};

static bool infer_flip(step *self, error *err) {
    const shape *input = &self->inputs[0].shape;
    self->flops = (double)shape_count(input);
    return distinct_axes(self, &flipped_param, input->rank, self->state, NULL, err) &&
           step_set_output(self, 0, input, err);
}

/* Not a view, since kernels count on strides that aren't negative. */
static void run_flip(const step *self, const slab_task *task) {
    const shape *whole = &self->outputs[0].shape, size = box_shape(&task->slab.box);
    tensor_view source = step_input_view(self, task->operands, 0, whole->rank);
    for (int axis = 0; axis < whole->rank; axis++) {
        if (!(*(const unsigned *)self->state >> axis & 1))
            continue;
        source.values = element_at(source.values, self->compute,
                                   (whole->dim[axis] - 1) * source.strides.of[axis]);
        source.strides.of[axis] *= -1;
    }
    copy_on_team(task->space->team, &size, self->compute,
                 (tensor_view){task->target, self->outputs[0].strides},
                 view_of_box(source, self->compute, &task->slab.box));
}

static void flip_gradient(backprop *self) {
    grad_give(self, 0, grad_apply(self, &(grad_call){"flip", {self->grad}, .inherits = true}));
}

const op_family flip_family = {
    .summary = "Reverses the order along some axes.",
    .inputs = {ANY_TENSOR("2 3")},
    .params = {&flipped_param},
    .outputs = {{"output", "Of the input's shape.", .layouts = LAYOUT_ANY}},
    .example_params = "{\"dims\": [1]}",
    .state_size = sizeof(unsigned),
    .traits = {.keeps_order = true, .any_slabs = true},
    .infer = infer_flip,
    .gradient = flip_gradient,
    .run_slab = run_flip};
