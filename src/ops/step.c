#include <stdlib.h>

#include "kernels/tensor/row.h"
#include "ops/json.h"
#include "ops/offload/offload.h"
#include "ops/op.h"

step *step_create(const op_def *op, const param_sources *sources, error *err) {
    size_t head = size_round_up(sizeof(step), _Alignof(max_align_t));
    step *created = calloc(1, head + op->family->state_size);
    if (!created) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    created->op = op;
    created->state = (char *)created + head;
    if (params_read(&created->params, op, sources, err))
        return created;
    free(created);
    return NULL;
}

void step_free(step *any) {
    free(any);
}

static bool take_inputs(step *self, const shape *const inputs[STEP_INPUTS], error *err) {
    const op_port *ports = self->op->family->inputs;
    for (int slot = 0; slot < STEP_INPUTS && ports[slot].name; slot++) {
        if (inputs[slot]) {
            self->inputs[slot] = (step_input){true, *inputs[slot]};
            if (!check_indexable(ports[slot].name, inputs[slot], err))
                return false;
        } else if (!ports[slot].optional) {
            error_set(err, ERR_INVALID_INPUT, NULL, "%s needs the input \"%s\", which is missing",
                      self->op->name, ports[slot].name);
            error_set_field(err, "inputs.%s", ports[slot].name);
            return false;
        }
    }
    return true;
}

static bool check_params(const step *self, error *err) {
    const op_family *family = self->op->family;
    for (size_t i = 0; i < COUNT_OF(family->params) && family->params[i]; i++) {
        const param_def *def = family->params[i];
        if (def->required && !param_find(&self->params, def))
            return FAIL_PARAM(err, def, "%s needs the param \"%s\", which is missing",
                              self->op->name, def->name);
    }
    dtype own = (dtype)param_choice(&self->params, &dtype_param);
    if (own != DTYPE_NONE && own != self->dtype)
        return FAIL_PARAM(err, &dtype_param, "dtype is %s, but the whole job runs in %s",
                          dtype_name(own), dtype_name(self->dtype));
    if (!op_takes_algorithm(self->op, self->requested))
        return FAIL_PARAM(err, &algorithm_param,
                          "%s takes the algorithms auto and reference, but was given %s",
                          self->op->name, param_word_text(&algorithm_param, (int)self->requested));
    return true;
}

static bool mark_wanted(step *self, unsigned wanted, error *err) {
    unsigned listed = (unsigned)param_choice(&self->params, &outputs_param);
    const op_port *ports = self->op->family->outputs;
    self->outputs_named = wanted || listed;
    for (int slot = 0; slot < STEP_OUTPUTS && ports[slot].name; slot++) {
        unsigned bit = 1U << slot;
        if (listed && wanted & bit & ~listed)
            return FAIL_PARAM(err, &outputs_param,
                              "outputs leaves out \"%s\", which the step gives", ports[slot].name);
        self->outputs[slot].wanted =
            self->outputs_named ? (wanted ? wanted : listed) & bit : !ports[slot].optional;
    }
    return true;
}

bool step_plan(step *created, const shape *const inputs[STEP_INPUTS], unsigned wanted, dtype type,
               error *err) {
    created->dtype = type;
    created->compute = dtype_for_compute(type);
    created->requested = (conv_algorithm)param_choice(&created->params, &algorithm_param);
    created->algorithm = created->requested == ALGORITHM_REFERENCE ? "reference" : "direct";
    return take_inputs(created, inputs, err) && check_params(created, err) &&
           mark_wanted(created, wanted, err) && created->op->family->plan(created, err);
}

bool step_set_output(step *self, int output, const shape *of, error *err) {
    if (!check_indexable(self->op->family->outputs[output].name, of, err))
        return false;
    self->outputs[output].shape = *of;
    step_cut_output(self, output, of, false);
    return true;
}

void step_cut_output(step *self, int output, const shape *grid, bool costly_items) {
    size_t element_size = dtype_size(step_compute_dtype(self, output));
    self->outputs[output].slabs = slab_cut_make(grid, element_size, costly_items);
}

bool step_set_layout(step *planned, bool input_channels_last, bool output_channels_last) {
    const op_family *family = planned->op->family;
    return family->set_layout &&
           family->set_layout(planned, input_channels_last, output_channels_last);
}

bool step_takes_epilogue(const step *planned) {
    return planned->op->family->takes_epilogue;
}

dtype step_compute_dtype(const step *planned, int output) {
    return planned->op->family->outputs[output].is_index ? DTYPE_I64 : planned->compute;
}

tensor_info step_output_info(const step *planned, int output) {
    const op_port *port = &planned->op->family->outputs[output];
    return (tensor_info){port->name, port->is_index ? DTYPE_I64 : planned->dtype,
                         planned->outputs[output].shape};
}

bool step_check_values(const step *planned, const step_operands *operands, team *crew, error *err) {
    const op_family *family = planned->op->family;
    return !family->check_values || family->check_values(planned, operands, crew, err);
}

void step_compute(const step *planned, const slab_task *task) {
    planned->op->family->compute(planned, task);
}

static bool run_output(const step *planned, slab_task task, void *whole, error *err) {
    const slab_cut *slabs = &planned->outputs[task.output].slabs;
    for (int64_t index = 0; index < slabs->count; index++) {
        task.slab = slab_at(slabs, index);
        task.target = element_at(whole, step_compute_dtype(planned, task.output), task.slab.offset);
        step_compute(planned, &task);
        if (!team_check(task.space->team, err))
            return false;
    }
    return true;
}

bool step_run(const step *planned, const step_operands *operands, void *const outputs[STEP_OUTPUTS],
              const workspace *space, error *err) {
    if (planned->on_device)
        return step_run_on_device(planned, operands, outputs, space, err);
    const op_family *family = planned->op->family;
    if (family->try_unchecked && family->try_unchecked(planned, operands, outputs[0], space))
        return team_check(space->team, err);
    if (!step_check_values(planned, operands, space->team, err))
        return false;
    int filled = 0;
    for (int slot = 0; slot < STEP_OUTPUTS; slot++)
        filled += planned->outputs[slot].wanted && planned->outputs[slot].slabs.count > 0;
    if (filled > 1 && family->compute_whole) {
        family->compute_whole(planned, operands, outputs, space);
        return team_check(space->team, err);
    }
    for (int slot = 0; slot < STEP_OUTPUTS; slot++) {
        slab_task task = {.output = slot, .operands = operands, .space = space};
        if (planned->outputs[slot].wanted && !run_output(planned, task, outputs[slot], err))
            return false;
    }
    return true;
}

json_t *step_describe(const step *planned) {
    json_t *outputs = json_object(), *padding = json_array();
    for (int slot = 0; slot < STEP_OUTPUTS; slot++) {
        if (!planned->outputs[slot].wanted)
            continue;
        tensor_info info = step_output_info(planned, slot);
        json_t *entry = json_with(json_object(), "dtype", json_string(dtype_name(info.dtype)));
        entry = json_with(entry, "shape", json_integers(info.shape.dim, info.shape.rank));
        outputs = json_with(outputs, info.name, entry);
    }
    for (int axis = 0; axis < planned->padded_axes; axis++)
        padding = json_plus(padding, json_integers(planned->padding[axis], 2));
    json_t *plan = json_with(json_object(), "outputs", outputs);
    plan = json_with(plan, "padding", padding);
    plan = json_with(plan, "algorithm", json_string(planned->algorithm));
    return json_with(plan, "flops", json_amount(planned->flops));
}
