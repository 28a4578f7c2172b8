/* Runs a planned step on the CPU. */
#include "kernels/tensor/row.h"
#include "ops/op.h"

bool step_check_values(const step *planned, const step_operands *operands, team *crew, error *err) {
    const op_family *family = planned->op->family;
    return !family->check_values || family->check_values(planned, operands, crew, err);
}

void step_run_slab(const step *planned, const slab_task *task) {
    planned->op->family->run_slab(planned, task);
}

int64_t step_slab_start(const step *self, int output, const slab *of) {
    const step_output *whole = &self->outputs[output];
    return strides_locate(&whole->shape, &whole->strides, of->offset);
}

static bool run_by_slabs(const step *planned, slab_task task, error *err) {
    const step_output *output = &planned->outputs[task.output];
    slab_cut slabs = output->slabs;
    if (planned->traits.any_slabs)
        slabs = slab_cut_within(&slabs.grid, INT64_MAX);
    for (int64_t index = 0; index < slabs.count; index++) {
        task.slab = slab_at(&slabs, index);
        task.target = element_at(task.operands->outputs[task.output], dtype_held(output->dtype),
                                 step_slab_start(planned, task.output, &task.slab));
        step_run_slab(planned, &task);
        if (!team_check(task.space->team, err))
            return false;
    }
    return true;
}

static bool has_elements(const step *planned) {
    for (int slot = 0; slot < planned->output_count; slot++)
        if (planned->outputs[slot].wanted && planned->outputs[slot].slabs.count > 0)
            return true;
    return false;
}

bool step_run(const step *planned, const step_operands *operands, const workspace *space,
              error *err) {
    const op_family *family = planned->op->family;
    if (family->run)
        return !has_elements(planned) ||
               (family->run(planned, operands, space, err) && team_check(space->team, err));
    if (!step_check_values(planned, operands, space->team, err))
        return false;
    for (int slot = 0; slot < planned->output_count; slot++) {
        slab_task task = {.output = slot, .operands = operands, .space = space};
        if (planned->outputs[slot].wanted && !run_by_slabs(planned, task, err))
            return false;
    }
    return true;
}

tensor_view step_input_view(const step *self, const step_operands *operands, int input, int rank) {
    const step_input *given = &self->inputs[input];
    return (tensor_view){(void *)operands->inputs[input],
                         strides_broadcast(&given->shape, &given->strides, rank)};
}

epilogue step_bind_epilogue(const step *self, const step_operands *operands,
                            elementwise_epilogue *room) {
    const step_epilogue *planned = self->epilogue;
    if (!planned)
        return (epilogue){0};
    epilogue bound = {operands->inputs[planned->bias], operands->inputs[planned->addend],
                      planned->clamps, planned->low, .high = planned->high};
    if (planned->chain.link_count == 0)
        return bound;
    *room = (elementwise_epilogue){.dtype = self->compute, .chain = &planned->chain};
    for (int i = 0; i < planned->chain.operand_count; i++) {
        room->kinds[i] = planned->kinds[i];
        room->operands[i] = operands->inputs[planned->first_operand + i];
    }
    bound.chain = elementwise_as_epilogue(room);
    return bound;
}
