/* relu, its gradient, add and reshape. */
#include "kernels/tensor/elementwise.h"

#include <inttypes.h>

#include "kernels/tensor/row.h"
#include "ops/family/ports.h"
#include "ops/op.h"

static const void *slab_of_input(const step *self, const slab_task *task, int input) {
    return element_at(task->operands->inputs[input], self->compute, task->slab.offset);
}

static bool plan_relu(step *self, error *err) {
    self->flops = (double)shape_count(&self->inputs[0].shape);
    return step_set_output(self, 0, &self->inputs[0].shape, err);
}

static bool plan_relu_backward(step *self, error *err) {
    return check_input_shape(self, 0, &self->inputs[1].shape, "as input has", err) &&
           plan_relu(self, err);
}

static void compute_relu(const step *self, const slab_task *task) {
    int gate = self->inputs[1].given ? 1 : 0;
    rectify(task->space->team, task->target, slab_of_input(self, task, 0),
            slab_of_input(self, task, gate), self->compute, task->slab.count);
}

const op_family relu_family = {.summary = "Replaces negative values with 0, and keeps NaN.",
                               .inputs = {{"input", "Any tensor.", .example = "2 3"}},
                               .outputs = {{.name = "output", .about = "Of the input's shape."}},
                               .any_slabs = true,
                               .plan = plan_relu,
                               .compute = compute_relu};

const op_family relu_backward_family = {
    .summary = "The gradient of relu: 0 where `input` is at most 0, and `grad_output` elsewhere.",
    .inputs = {GRAD_OUTPUT_INPUT("2 3"),
               {"input", "The forward op's input, or its output.", .example = "2 3"}},
    .outputs = {GRAD_INPUT_OUTPUT},
    .any_slabs = true,
    .plan = plan_relu_backward,
    .compute = compute_relu};

static const param_def alpha_param = {.name = "alpha",
                                      .type = PARAM_NUMBER,
                                      .about = "Scales `other`.",
                                      .default_json = "1",
                                      .fallback = 1};

/* The terms' shapes over the fewest axes, which makes the longest rows. */
typedef struct {
    shape terms[2];
} add_plan;

static int64_t size_on_axis(const shape *term, const shape *sum, int axis) {
    int own = axis - (sum->rank - term->rank);
    return own < 0 ? 1 : term->dim[own];
}

/* Joins neighbouring axes along which the same terms repeat. */
static shape merge_axes(const step *self, const shape *sum, add_plan *plan) {
    shape grid = {0};
    int previous = -1;
    for (int axis = 0; axis < sum->rank; axis++) {
        int64_t first = size_on_axis(&self->inputs[0].shape, sum, axis);
        int64_t second = size_on_axis(&self->inputs[1].shape, sum, axis);
        int repeats = (first == 1) + 2 * (second == 1);
        if (sum->dim[axis] == 1)
            continue;
        if (repeats != previous) {
            grid.dim[grid.rank] = plan->terms[0].dim[grid.rank] = plan->terms[1].dim[grid.rank] = 1;
            grid.rank++;
        }
        previous = repeats;
        grid.dim[grid.rank - 1] *= sum->dim[axis];
        plan->terms[0].dim[grid.rank - 1] *= first;
        plan->terms[1].dim[grid.rank - 1] *= second;
    }
    plan->terms[0].rank = plan->terms[1].rank = grid.rank;
    return grid;
}

static bool plan_add(step *self, error *err) {
    const shape *input = &self->inputs[0].shape, *other = &self->inputs[1].shape;
    shape sum;
    if (!shape_broadcast(input, other, &sum))
        return FAIL_SHAPE(err, self, 1,
                          "input %s and other %s don't broadcast: from the last axis back, their "
                          "sizes must be equal or 1",
                          shape_text(input).text, shape_text(other).text);
    if (!step_set_output(self, 0, &sum, err))
        return false;
    shape grid = merge_axes(self, &sum, self->state);
    step_cut_output(self, 0, &grid, false);
    self->flops = (double)shape_count(&sum);
    return true;
}

static void compute_add(const step *self, const slab_task *task) {
    const add_plan *plan = self->state;
    const box *part = &task->slab.box;
    scaled_sum sum = {.dtype = self->compute,
                      .first = broadcast_of(task->operands->inputs[0], &plan->terms[0], part->rank),
                      .second =
                          broadcast_of(task->operands->inputs[1], &plan->terms[1], part->rank),
                      .alpha = param_number(&self->params, &alpha_param)};
    add_scaled(task->space->team, &sum, part, task->target);
}

const op_family add_family = {
    .summary = "The sum `input + alpha * other`, broadcast as in NumPy.",
    .inputs = {{"input", "Any tensor.", .example = "2 3"},
               {"other", "Any tensor that broadcasts with it.", .example = "3"}},
    .params = {&alpha_param},
    .outputs = {{.name = "output", .about = "Of the shape that both broadcast to."}},
    .example_params = "{\"alpha\": 2}",
    .state_size = sizeof(add_plan),
    .any_slabs = true,
    .plan = plan_add,
    .compute = compute_add};

static const param_def shape_param = {.name = "shape",
                                      .type = PARAM_INTEGERS,
                                      .about = "The new shape. One size may be -1, to be inferred.",
                                      .required = true,
                                      .least = -1};

static bool plan_reshape(step *self, error *err) {
    shape stated;
    if (!shape_from_param(param_find(&self->params, &shape_param), &stated, err))
        return false;
    shape result = stated;
    int64_t *inferred = NULL, count = shape_count(&self->inputs[0].shape);
    for (int axis = 0; axis < result.rank; axis++) {
        if (result.dim[axis] != -1)
            continue;
        if (inferred)
            return FAIL_PARAM(err, &shape_param, "shape may have one -1, but is %s",
                              shape_text(&stated).text);
        inferred = &result.dim[axis];
        *inferred = 1;
    }
    int64_t known = shape_count(&result);
    if (inferred && known == 0)
        return FAIL_PARAM(err, &shape_param, "beside a 0, the -1 in shape %s could be any size",
                          shape_text(&stated).text);
    if (inferred)
        *inferred = count / known;
    if (shape_count(&result) != count)
        return FAIL(err, ERR_INVALID_SHAPE, "params.shape",
                    "input %s has %" PRId64 " elements, which the shape %s can't hold exactly",
                    shape_text(&self->inputs[0].shape).text, count, shape_text(&stated).text);
    return step_set_output(self, 0, &result, err);
}

static void compute_reshape(const step *self, const slab_task *task) {
    convert_on_team(task->space->team, task->target, self->compute, slab_of_input(self, task, 0),
                    self->compute, task->slab.count);
}

const op_family reshape_family = {.summary =
                                      "The same values, in row-major order, under another shape.",
                                  .inputs = {{"input", "Any tensor.", .example = "2 3"}},
                                  .params = {&shape_param},
                                  .outputs = {{.name = "output", .about = "Of the new shape."}},
                                  .example_params = "{\"shape\": [3, -1]}",
                                  .any_slabs = true,
                                  .plan = plan_reshape,
                                  .compute = compute_reshape};
