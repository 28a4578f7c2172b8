#include "kernels/tensor/copy.h"
#include "kernels/tensor/row.h"
#include "ops/gradient.h"

static const param_def dim_param = {.name = "dim",
                                    .type = PARAM_INTEGER,
                                    .about = "The axis to join along; from the end if negative.",
                                    .default_json = "0",
                                    .least = -MAX_POSITION};

static bool infer_cat(step *self, error *err) {
    shape joined = self->inputs[0].shape;
    if (joined.rank == 0)
        return FAIL_SHAPE(err, self, 0,
                          "cat needs tensors with an axis, but tensors.0 is a scalar");
    if (!axis_from_param(self, &dim_param, joined.rank, &self->concat_axis, err))
        return false;
    const int axis = self->concat_axis;
    for (int slot = 1; slot < self->input_count; slot++) {
        shape next = self->inputs[slot].shape;
        int64_t length = next.dim[axis];
        next.dim[axis] = joined.dim[axis];
        if (!shape_equal(&next, &joined))
            return FAIL_SHAPE(err, self, slot,
                              "tensors.%d %s and tensors.0 %s must have the same size on every "
                              "axis but dim, which is %d",
                              slot, shape_text(&self->inputs[slot].shape).text,
                              shape_text(&self->inputs[0].shape).text, axis);
        joined.dim[axis] = count_add(joined.dim[axis], length);
    }
    self->flops = (double)shape_count(&joined);
    return step_set_output(self, 0, &joined, err);
}

/* Copies what the slab holds of the input that starts at `start`. */
static void copy_input(const step *self, const slab_task *task, int slot, int64_t start) {
    const step_input *input = &self->inputs[slot];
    const int axis = self->concat_axis;
    const range along = task->slab.box.axis[axis];
    const int64_t begin = max_i64(along.begin, start);
    const int64_t end = min_i64(along.end, start + input->shape.dim[axis]);
    if (begin >= end)
        return;
    box in_input = task->slab.box, in_slab = {.rank = in_input.rank};
    in_input.axis[axis] = (range){begin - start, end - start};
    in_slab.axis[axis].begin = begin - along.begin;
    const tensor_view source = view_of_box(
        step_input_view(self, task->operands, slot, in_input.rank), self->compute, &in_input);
    const tensor_view target =
        view_of_box((tensor_view){task->target, self->outputs[0].strides}, self->compute, &in_slab);
    const shape size = box_shape(&in_input);
    if (source.values != target.values) /* Or else it was written in place. */
        copy_on_team(task->space->team, &size, self->compute, target, source);
}

static void run_cat(const step *self, const slab_task *task) {
    int64_t start = 0;
    for (int slot = 0; slot < self->input_count; slot++) {
        copy_input(self, task, slot, start);
        start += self->inputs[slot].shape.dim[self->concat_axis];
    }
}

static void cat_commands(const step *self, const step_operands *operands, device_work *work) {
    tensor_view target = view_dense(operands->outputs[0], &self->outputs[0].shape);
    for (int slot = 0; slot < self->input_count; slot++) {
        const shape *part = &self->inputs[slot].shape;
        work->unsupported |= self->inputs[slot].dtype != self->dtype;
        work_copy(work, self->compute, part, target, view_dense(operands->inputs[slot], part));
        target.values =
            element_at(target.values, self->compute,
                       part->dim[self->concat_axis] * target.strides.of[self->concat_axis]);
    }
}

static void cat_gradient(backprop *self) {
    const int axis = self->step->concat_axis;
    int64_t start = 0;
    for (int slot = 0; slot < self->step->input_count; slot++) {
        const int64_t *length = &self->step->inputs[slot].shape.dim[axis];
        const grad_call part = {"narrow",
                                {self->grad},
                                .params = {{"dim", .number = axis},
                                           {"start", .items = &start, .count = 1},
                                           {"length", .items = length, .count = 1}}};
        if (grad_wanted(self, slot))
            grad_give(self, slot, grad_apply(self, &part));
        start += *length;
    }
}

const op_family cat_family = {
    .summary = "Joins tensors along an axis.",
    .inputs = {{"tensors", "Of one shape, but for their sizes on `dim`.", .is_list = true,
                .any_dtype = true, .layouts = LAYOUT_ANY, .example = "2 3"}},
    .params = {&dim_param},
    .outputs = {{"output", "The tensors, one after another.", .layouts = LAYOUT_ANY}},
    .example_params = "{\"dim\": 1}",
    .traits = {.keeps_order = true, .concatenates = true, .any_slabs = true},
    .infer = infer_cat,
    .gradient = cat_gradient,
    .device_commands = cat_commands,
    .run_slab = run_cat};
