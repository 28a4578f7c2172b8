/* Ops that repeat a tensor. */
#include <inttypes.h>

#include "kernels/tensor/copy.h"
#include "kernels/tensor/row.h"
#include "ops/family/shape_ops.h"

static const param_def size_param = {
    .name = "size",
    .type = PARAM_INTEGERS,
    .about = "The new shape, which may have more axes in front. -1 keeps a size.",
    .required = true,
    .least = -1};

static const param_def copies_param = {.name = "dims",
                                       .type = PARAM_INTEGERS,
                                       .about = "How many copies go along each of the last axes.",
                                       .required = true};

static bool infer_expand(step *self, error *err) {
    const shape *input = &self->inputs[0].shape;
    shape stated;
    if (!shape_from_param(param_find(&self->params, &size_param), &stated, err))
        return false;
    shape result = stated;
    bool fits = result.rank >= input->rank;
    for (int axis = 0, own = input->rank - result.rank; fits && axis < result.rank; axis++, own++) {
        if (own >= 0 && result.dim[axis] == -1)
            result.dim[axis] = input->dim[own];
        fits = own < 0 ? result.dim[axis] >= 0
                       : input->dim[own] == 1 || input->dim[own] == result.dim[axis];
    }
    if (!fits)
        return FAIL(err, ERR_INVALID_SHAPE, "params.size",
                    "input %s can't expand to %s: from the last axis back, its sizes must be the "
                    "same or 1",
                    shape_text(input).text, shape_text(&stated).text);
    return step_set_output(self, 0, &result, err);
}

static void view_expanded(step *self) {
    const step_input *input = &self->inputs[0];
    self->outputs[0].strides =
        strides_broadcast(&input->shape, &input->strides, self->outputs[0].shape.rank);
}

static void expand_gradient(backprop *self) {
    grad_give(self, 0, self->grad);
}

const op_family expand_family = {.summary = "Repeats axes of size 1, as broadcasting does.",
                                 .inputs = {ANY_TENSOR("2 1")},
                                 .params = {&size_param},
                                 .outputs = {{.name = "output", .about = "Of the new shape."}},
                                 .example_params = "{\"size\": [-1, 3]}",
                                 .traits.is_view = true,
                                 .infer = infer_expand,
                                 .gradient = expand_gradient,
                                 .view = view_expanded};

static int64_t size_from_end(const shape *of, int axis, int rank) {
    return axis < rank - of->rank ? 1 : of->dim[axis - (rank - of->rank)];
}

static bool infer_tile(step *self, error *err) {
    const shape *input = &self->inputs[0].shape;
    shape copies;
    if (!shape_from_param(param_find(&self->params, &copies_param), &copies, err))
        return false;
    shape result = {.rank = (int)max_i64(input->rank, copies.rank)};
    for (int axis = 0; axis < result.rank; axis++)
        result.dim[axis] = count_mul(size_from_end(input, axis, result.rank),
                                     size_from_end(&copies, axis, result.rank));
    self->flops = (double)shape_count(&result);
    return step_set_output(self, 0, &result, err);
}

typedef struct {
    const step *step;
    tensor_view source;
    const slab_task *slab;
} tiling_task;

static void tile_run(const void *context, const box_run *run) {
    const tiling_task *task = context;
    const shape *input = &task->step->inputs[0].shape;
    const dtype type = task->step->compute;
    const int rank = task->slab->slab.box.rank, last = rank - 1;
    const int64_t width = size_from_end(input, last, rank), stride = task->source.strides.of[last];
    int64_t start = 0;
    for (int axis = 0; axis < last; axis++)
        start += run->at[axis] % size_from_end(input, axis, rank) * task->source.strides.of[axis];
    for (int64_t done = 0, at = run->at[last] % width; done < run->count; at = 0) {
        const int64_t count = width == 1 ? run->count : min_i64(width - at, run->count - done);
        copy_block(
            1, count, type,
            (block_view){element_at(task->slab->target, type, run->offset + done), 0, 1},
            (block_view){element_at(task->source.values, type, start + at * stride), 0, stride});
        done += count;
    }
}

static void run_tile(const step *self, const slab_task *task) {
    const tensor_view source = step_input_view(self, task->operands, 0, task->slab.box.rank);
    box_walk(task->space->team, &task->slab.box, 1, tile_run, &(tiling_task){self, source, task});
}

/* Sums the copies along one axis after another. */
static void tile_gradient(backprop *self) {
    const shape *input = &self->step->inputs[0].shape;
    shape left = self->step->outputs[0].shape;
    graph_value *gradient = self->grad;
    if (shape_count(&left) == 0)
        return;
    for (int axis = 0; axis < left.rank; axis++) {
        const int64_t size = size_from_end(input, axis, left.rank);
        shape copies = shape_around(&left, axis);
        copies.dim[1] /= size;
        copies.dim[2] *= size;
        gradient = grad_sum_to(self, grad_reshape(self, gradient, &copies),
                               &(shape){3, {copies.dim[0], 1, copies.dim[2]}});
        left.dim[axis] = size;
    }
    grad_give(self, 0, gradient);
}

const op_family tile_family = {
    .summary = "Repeats the whole tensor along each axis.",
    .inputs = {ANY_TENSOR("2 2")},
    .params = {&copies_param},
    .outputs = {{.name = "output", .about = "The copies, side by side."}},
    .example_params = "{\"dims\": [1, 2]}",
    .traits.any_slabs = true,
    .infer = infer_tile,
    .gradient = tile_gradient,
    .run_slab = run_tile};
