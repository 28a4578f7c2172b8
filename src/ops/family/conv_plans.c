#include "ops/family/conv_plans.h"

#include <string.h>

#include "kernels/tensor/row.h"

static packing_key key_of(const conv_plan *plan, int64_t offset) {
    const conv_problem *problem = &plan->problem;
    packing_key key = {.kernel = plan->kernel,
                       .packing = plan->packing,
                       .offset = offset,
                       .pass = problem->pass,
                       .groups = problem->groups,
                       .in_channels = problem->in_channels,
                       .out_channels = problem->out_channels,
                       .weight = problem->weight};
    for (int axis = 0; axis < AXES; axis++) {
        key.axis[axis] = problem->axis[axis];
        key.axis[axis].in = key.axis[axis].out = 0;
    }
    return key;
}

static const conv_plan *find(const conv_plans *self, const conv_problem *problem) {
    for (int i = 0; i < self->count; i++)
        if (memcmp(&self->kept[i]->problem, problem, sizeof *problem) == 0)
            return self->kept[i];
    return NULL;
}

/* A part can be a shape that a named transform lacks, though the whole is not. */
static void plan_part(const conv_plans *self, const conv_problem *problem, conv_plan *plan) {
    if (!conv_plan_make(plan, problem, self->algorithm))
        conv_plan_make(plan, problem, ALGORITHM_DIRECT);
}

/* Once all are taken, the last holds the newest. */
static conv_plan *make_room(conv_plans *self, memory_region *memory, error *err) {
    if (self->count == KEPT_PLANS)
        return self->kept[KEPT_PLANS - 1];
    conv_plan *room = region_take(memory, 1, sizeof *room, err);
    if (room)
        self->kept[self->count++] = room;
    return room;
}

bool conv_plans_add(conv_plans *self, memory_region *memory, const conv_part *part, int64_t copies,
                    error *err) {
    const conv_plan *plan = find(self, &part->problem);
    if (!plan) {
        conv_plan *room = make_room(self, memory, err);
        if (!room)
            return false;
        plan_part(self, &part->problem, room);
        plan = room;
    }
    if (!self->packed.kernel)
        self->packed = key_of(plan, part->weight);
    self->scratch = scratch_max(self->scratch, plan->scratch);
    self->textbook_flops += conv_flops(&part->problem) * (double)copies;
    self->planned_flops += plan->flops * (double)copies;
    self->cycles += plan->cycles * (double)copies;
    return true;
}

void conv_plans_report(const conv_plans *self, double textbook_flops, step *into) {
    if (self->count == 0)
        return;
    const double scale = textbook_flops / self->textbook_flops;
    into->algorithm = conv_algorithm_names[self->kept[0]->kernel->algorithm];
    into->kernel = self->kept[0]->kernel->name;
    into->saved_flops += (self->textbook_flops - self->planned_flops) * scale;
    into->cycles += self->cycles * scale;
}

step_packing conv_plans_packing(const conv_plans *self, int input) {
    return (step_packing){self->packed.packing.bytes, input,
                          (span){(const char *)&self->packed, sizeof self->packed}};
}

void conv_plans_pack(const conv_plans *self, const void *weight, void *packed,
                     const workspace *space) {
    const conv_plan *first = self->kept[0];
    conv_pack(first, element_at(weight, first->problem.dtype, self->packed.offset), packed, space);
}

void conv_plans_run(const conv_plans *self, const conv_part *part, conv_operands operands,
                    const workspace *space) {
    const conv_plan *plan = find(self, &part->problem);
    conv_plan room;
    if (!plan) {
        plan_part(self, &part->problem, &room);
        /* Only a part that planning skipped can need more. */
        if (room.scratch.shared > self->scratch.shared ||
            room.scratch.per_slot > self->scratch.per_slot)
            conv_plan_make(&room, &part->problem, ALGORITHM_REFERENCE);
        plan = &room;
    }
    const packing_key key = key_of(plan, part->weight);
    if (memcmp(&key, &self->packed, sizeof key) != 0)
        operands.packed = NULL;
    conv_run(plan, &operands, space);
}
