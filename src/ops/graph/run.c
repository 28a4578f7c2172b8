#include "kernels/tensor/box.h"
#include "kernels/tensor/halves.h"
#include "ops/graph/graph.h"

/* Only a value that a step makes is ever written. */
static void *address_of(const graph_value *any, char *memory) {
    if (!any)
        return NULL;
    const graph_value *home = any->home ? any->home : any;
    return home->given ? (void *)home->given->values : memory + home->offset;
}

static void bind_operands(node *one, char *memory) {
    for (int slot = 0; slot < STEP_INPUTS; slot++)
        one->operands.inputs[slot] = address_of(one->reads[slot], memory);
    one->operands.addend = address_of(one->reads[READ_ADDEND], memory);
    int slot = op_input_slot(one->step->op, "weight", NULL);
    const graph_value *weight = slot < 0 ? NULL : one->reads[slot];
    if (weight && weight->given)
        one->operands.origin = job_input_origin(weight->given);
}

typedef struct {
    float *values;
    dtype through;
} rounding;

static void round_run(const void *context, const box_run *run) {
    const rounding *task = context;
    uint16_t narrow[MAX_RUN];
    float *values = task->values + run->offset;
    halves_narrow(narrow, task->through, values, run->count);
    halves_widen(values, narrow, task->through, run->count);
}

/* A step in a 16-bit graph gives the next what it would have given a client. */
static void round_value(const graph *self, const graph_value *made, char *memory, team *crew) {
    shape flat = {1, {shape_count(&made->shape)}};
    if (made->is_index || flat.dim[0] == 0)
        return;
    box whole = box_whole(&flat);
    box_walk(crew, &whole, 2, round_run, &(rounding){address_of(made, memory), self->dtype});
}

static bool run_node(const graph *self, const node *one, char *memory, const workspace *space,
                     error *err) {
    void *targets[STEP_OUTPUTS];
    for (int slot = 0; slot < STEP_OUTPUTS; slot++)
        targets[slot] = address_of(one->writes[slot], memory);
    if (!step_run(one->step, &one->operands, targets, space, err))
        return false;
    for (int slot = 0; slot < STEP_OUTPUTS && graph_rounds(self); slot++) {
        if (one->writes[slot])
            round_value(self, one->writes[slot], memory, space->team);
    }
    /* After a stop, rounding may have been skipped. */
    return team_check(space->team, err);
}

bool graph_run(program *base, char *memory, const workspace *space, error *err) {
    graph *self = (graph *)base;
    for (size_t turn = 0; turn < self->node_count; turn++) {
        node *one = self->schedule[turn];
        if (!one || one->only_names)
            continue;
        bind_operands(one, memory);
        bool ok = one == self->streamed
                      ? step_check_values(one->step, &one->operands, space->team, err)
                      : run_node(self, one, memory, space, err);
        if (!ok)
            return blame_step(self, one, err);
    }
    for (size_t i = 0; i < self->output_count; i++) {
        if (!self->output_sources[i].step)
            self->output_sources[i].values = address_of(self->outputs[i], memory);
    }
    return true;
}
