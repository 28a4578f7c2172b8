#include "ops/on_device.h"

#include "base/log.h"
#include "device/device.h"
#include "device/heap.h"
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

static void all_commands(const step *self, const step_operands *operands, device_work *work) {
    self->op->family->device_commands(self, operands, work);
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
    if (!self->op->family->device_commands || !dtype_is_float(self->dtype) ||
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
    self->scratch = (scratch_size){.shared = heap_cost(work.scratch.used)};
    self->algorithm = conv_algorithm_names[work.algorithm ? work.algorithm : ALGORITHM_DIRECT];
    self->kernel = "cuda";
    return true;
}

typedef struct {
    const step *step;
    const step_operands *operands;
    const workspace *space;
} step_call;

static void write_commands(const void *context, lane *queue) {
    const step_call *call = context;
    device_work work = {queue, .scratch.base = call->space->shared,
                        .scratch_bytes = call->step->scratch.shared};
    all_commands(call->step, call->operands, &work);
    if (!work.unsupported)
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
    device_run(space->team, write_commands, &(step_call){planned, operands, space});
    return team_check(space->team, err);
}
