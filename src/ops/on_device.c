#include "ops/on_device.h"

#include <string.h>

#include "base/log.h"
#include "device/device.h"
#include "device/heap.h"
#include "kernels/tensor/row.h"
#include "ops/op.h"

/* Beyond this, a list is left to the CPU. */
enum { MAX_OPERANDS = 64 };

static bool holds_every_tensor(const step *self) {
    bool holds = self->input_count <= MAX_OPERANDS && self->output_count <= MAX_OPERANDS;
    for (int slot = 0; slot < self->input_count; slot++)
        holds &= !self->inputs[slot].given || device_can_hold(&self->inputs[slot].shape);
    for (int slot = 0; slot < self->output_count; slot++)
        holds &= !self->outputs[slot].wanted || device_can_hold(&self->outputs[slot].shape);
    return holds;
}

/* The graph gives a step on the device no chain. */
static void epilogue_commands(const step *self, const step_operands *operands, device_work *work) {
    elementwise_epilogue unused;
    const epilogue after = step_bind_epilogue(self, operands, &unused);
    const shape *result = &self->outputs[0].shape;
    element_task task = {ELEMENT_SUM, .grid = *result,
                         .sum = {{1, 1, 1}, after.clamps, after.low, after.high}};
    int terms = 0;
    task.source[terms++] = task.target = view_dense(operands->outputs[0], result);
    if (after.bias && shape_count(&self->inputs[self->epilogue->bias].shape) > 1)
        task.source[terms].strides.of[result->rank + self->channel_axis] = 1;
    if (after.bias)
        task.source[terms++].values = (void *)after.bias;
    if (after.addend)
        task.source[terms++] = view_dense(after.addend, result);
    if (terms > 1 || after.clamps)
        work_compute(work, self->compute, task);
}

/* Tensors on the device are row-major, so there a view is a copy. */
static void view_commands(const step *self, const step_operands *operands, device_work *work) {
    step_input input = self->inputs[0];
    input.strides = strides_dense(&input.shape, ROW_MAJOR);
    step_output outputs[MAX_OPERANDS];
    memcpy(outputs, self->outputs, (size_t)self->output_count * sizeof *outputs);
    step view = *self;
    view.inputs = &input, view.outputs = outputs;
    self->op->family->view(&view);
    for (int slot = 0; slot < self->output_count; slot++) {
        const step_output *part = &outputs[slot];
        if (part->wanted)
            work_copy(work, self->compute, &part->shape,
                      view_dense(operands->outputs[slot], &part->shape),
                      (tensor_view){element_at(operands->inputs[0], self->compute, part->offset),
                                    part->strides});
    }
}

static void all_commands(const step *self, const step_operands *operands, device_work *work) {
    const op_family *family = self->op->family;
    (family->view ? view_commands : family->device_commands)(self, operands, work);
    if (self->epilogue)
        epilogue_commands(self, operands, work);
}

static device_work measure(const step *self) {
    const void *inputs[MAX_OPERANDS];
    void *outputs[MAX_OPERANDS];
    for (int slot = 0; slot < MAX_OPERANDS; slot++) {
        inputs[slot] = step_has_input(self, slot) ? device_placeholder() : NULL;
        outputs[slot] = step_wants(self, slot) ? device_placeholder() : NULL;
    }
    device_work work = {0};
    all_commands(self, &(step_operands){inputs, .outputs = outputs}, &work);
    return work;
}

/* The other algorithms name code that only the CPU has. */
bool step_move_to_device(step *self) {
    if (!(self->op->family->device_commands || self->op->family->view) ||
        !dtype_is_float(self->dtype) ||
        (self->requested != ALGORITHM_AUTO && self->requested != ALGORITHM_DIRECT) ||
        !holds_every_tensor(self))
        return false;
    const device_work work = measure(self);
    if (work.unsupported)
        return false;
    for (int slot = 0; slot < self->input_count; slot++)
        self->inputs[slot].layouts = 0;
    for (int slot = 0; slot < self->output_count; slot++)
        self->outputs[slot].layouts = 0;
    self->scratch = (scratch_size){.shared = heap_cost(work.most_scratch)};
    self->traits.is_view = false;
    self->algorithm = conv_algorithm_names[work.algorithm ? work.algorithm : ALGORITHM_DIRECT];
    self->kernel = "cuda";
    return true;
}

typedef struct {
    const step *step;
    const step_operands *operands;
    const workspace *space;
    device_work *work;
} step_call;

static void write_commands(const void *context, lane *queue) {
    const step_call *call = context;
    device_work *work = call->work;
    *work = (device_work){queue, .scratch.base = call->space->shared,
                          .scratch_bytes = call->step->scratch.shared,
                          .starts_after = work->starts_after};
    all_commands(call->step, call->operands, work);
    if (!work->unsupported)
        return;
    log_message(LEVEL_ERROR, "%s: could not run %s as it was planned", device_name(),
                call->step->op->name);
    team_fail(call->space->team);
}

bool step_run_on_device(const step *planned, const step_operands *operands, const workspace *space,
                        error *err) {
    const op_family *family = planned->op->family;
    if (family->device_check && !family->device_check(planned, operands, space, err))
        return false;
    device_work work = {0};
    do {
        device_run(space->team, write_commands, &(step_call){planned, operands, space, &work});
        if (!team_check(space->team, err))
            return false;
    } while (work.is_refused && host_convolve(space->team, &work.refused, err));
    return !work.is_refused;
}
