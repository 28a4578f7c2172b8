/* The program of a job that is one op. */
#include <stdlib.h>
#include <string.h>

#include "ops/offload/offload.h"
#include "ops/op.h"
#include "ops/program.h"

typedef struct {
    program program;
    step *step;
    job_input *inputs[STEP_INPUTS];
    step_operands operands;
    tensor_info output_infos[STEP_OUTPUTS];
    program_output outputs[STEP_OUTPUTS];
} single;

/* The job computes the step itself, so that it can stream. */
// NOLINTNEXTLINE(readability-non-const-parameter)
static bool bind_operands(program *base, char *memory, const workspace *space, error *err) {
    (void)memory, (void)space, (void)err;
    single *self = (single *)base;
    for (int slot = 0; slot < STEP_INPUTS; slot++)
        if (self->inputs[slot])
            self->operands.inputs[slot] = self->inputs[slot]->values;
    return true;
}

static json_t *describe(const program *base) {
    return step_describe(((const single *)base)->step);
}

static void destroy(program *base) {
    step_free(((single *)base)->step);
    free(base);
}

static bool add_tensors(single *self, job *building, const message *body, error *err) {
    const op_def *op = self->step->op;
    for (size_t i = 0; i < body->tensor_count; i++) {
        int slot = op_input_slot(op, body->tensors[i].name, err);
        if (slot < 0)
            return false;
        self->inputs[slot] = job_add_input(building, &body->tensors[i], NULL,
                                           op->family->inputs[slot].is_index, err);
        if (!self->inputs[slot])
            return false;
    }
    for (size_t i = 0; i < body->null_count; i++)
        if (op_input_slot(op, body->null_names[i], err) < 0)
            return false;
    return true;
}

/* A pair that names an input is a reference. Any other is a param, and has been read. */
static bool add_reference(single *self, job *building, query_pair pair, error *err) {
    const op_def *op = self->step->op;
    int slot = op_input_slot(op, pair.key, NULL);
    if (slot < 0)
        return true;
    const job_input *earlier = self->inputs[slot];
    job_input *added = job_add_reference(building, pair.value ? pair.value : "",
                                         op->family->inputs[slot].is_index, err);
    self->inputs[slot] = added;
    if (earlier && (!added || earlier->tensor != added->tensor))
        error_set(err, ERR_INVALID_INPUT, NULL, "%s is given twice, with different values",
                  pair.key);
    else if (added)
        return true;
    error_set_field(err, "inputs.%s", pair.key);
    return false;
}

static bool add_inputs(single *self, job *building, const job_request *request, error *err) {
    if (!add_tensors(self, building, request->message, err))
        return false;
    const char *name;
    json_t *text;
    json_object_foreach(request->message->fields, name, text) {
        if (!add_reference(self, building, (query_pair){name, json_string_value(text)}, err))
            return false;
    }
    for (size_t i = 0; i < request->query_count; i++)
        if (!add_reference(self, building, request->query[i], err))
            return false;
    return true;
}

static void complete_program(single *self) {
    step *planned = self->step;
    if (step_fits_device(planned))
        step_move_to_device(planned);
    size_t count = 0;
    for (int slot = 0; slot < STEP_OUTPUTS; slot++) {
        if (!planned->outputs[slot].wanted)
            continue;
        self->output_infos[count] = step_output_info(planned, slot);
        self->outputs[count++] = (program_output){planned, slot, &self->operands, NULL};
    }
    int weight = op_input_slot(planned->op, "weight", NULL);
    if (weight >= 0 && self->inputs[weight])
        self->operands.origin = job_input_origin(self->inputs[weight]);
    self->program = (program){.output_infos = self->output_infos,
                              .outputs = self->outputs,
                              .output_count = count,
                              .algorithm = planned->algorithm,
                              .flops = planned->flops,
                              .planned_flops = planned->flops - planned->saved_flops,
                              .scratch = planned->scratch,
                              .on_device = planned->on_device,
                              .run = bind_operands,
                              .describe = describe,
                              .destroy = destroy};
    step_add_cost(planned, &self->program.cost);
}

static bool plan(single *self, job *building, const op_def *op, const job_request *request,
                 error *err) {
    const message *body = request->message;
    if (body->graph)
        return FAIL(err, ERR_INVALID_PARAM, "graph",
                    "%s takes no graph: send that to /v1/graph instead", op->name);
    self->step = step_create(op,
                             &(param_sources){.object = body->params,
                                              .object_holds_text = body->format == FORMAT_INFERENCE,
                                              .fields = body->fields,
                                              .query = request->query,
                                              .query_count = request->query_count},
                             err);
    if (!self->step || !add_inputs(self, building, request, err))
        return false;

    const shape *shapes[STEP_INPUTS];
    for (int slot = 0; slot < STEP_INPUTS; slot++)
        shapes[slot] = self->inputs[slot] ? &self->inputs[slot]->tensor->shape : NULL;
    dtype type =
        job_choose_dtype(building, (dtype)param_choice(&self->step->params, &dtype_param), err);
    return type != DTYPE_NONE && step_plan(self->step, shapes, 0, type, err);
}

job *job_plan_op(const op_def *op, const job_request *request, error *err) {
    job *building = job_create(request, err);
    if (!building)
        return NULL;
    single *self = calloc(1, sizeof *self);
    if (self ? plan(self, building, op, request, err) : FAIL_OUT_OF_MEMORY(err)) {
        complete_program(self);
        if (job_set_program(building, &self->program, err))
            return building;
    }
    if (self)
        destroy(&self->program);
    job_free(building);
    return NULL;
}
