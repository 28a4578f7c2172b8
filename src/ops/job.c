#include <stdlib.h>

#include "base/buffer.h"
#include "device/device.h"
#include "ops/inputs.h"
#include "ops/json.h"
#include "ops/offload/offload.h"
#include "ops/results.h"

struct job {
    int seats;
    bool may_stream;
    input_list inputs;
    program *program;
    job_summary summary;
    size_t buffer_bytes;
    buffer memory; /* All that the job needs, of which the next two are parts. */
    char *program_memory, *scratch;
    results results;
};

job *job_create(const job_request *request, error *err) {
    job *created = calloc(1, sizeof *created);
    if (!created) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    created->seats = request->seats;
    created->may_stream = request->stream;
    created->inputs = (input_list){.store = request->store,
                                   .plan_only = request->plan_only,
                                   .checkpoint = request->checkpoint};
    return created;
}

job_input *job_add_input(job *building, const wire_tensor *given, bundle *owner, bool is_index,
                         error *err) {
    return inputs_add(&building->inputs, given, owner, is_index, err);
}

job_input *job_add_reference(job *building, const char *reference, bool is_index, error *err) {
    return inputs_add_reference(&building->inputs, reference, is_index, err);
}

bundle *job_hold_bundle(job *building, const char *name, error *err) {
    return inputs_hold_bundle(&building->inputs, name, err);
}

dtype job_choose_dtype(job *building, dtype requested, error *err) {
    input_list *inputs = &building->inputs;
    inputs->dtype = requested != DTYPE_NONE ? requested : inputs_implied_dtype(inputs, err);
    return inputs->dtype;
}

/* Gives the bytes needed; with a NULL `base`, that is all it is for. */
static size_t lay_out(job *self, char *base) {
    arena memory = {.base = base};
    inputs_lay_out(&self->inputs, &memory);
    self->program_memory = arena_take(&memory, self->program->memory_bytes);
    self->scratch = arena_take(&memory, scratch_bytes(self->program->scratch, self->seats));
    results_lay_out(&self->results, &memory);
    return max_size(memory.used, CACHE_LINE);
}

bool job_set_program(job *building, program *complete, error *err) {
    const program *planned = complete;
    if (complete->on_device && !(complete = offload_program(complete, &building->inputs, err)))
        return false;
    building->program = complete;
    results_plan(&building->results, complete, building->may_stream);
    building->buffer_bytes = lay_out(building, NULL);
    building->summary = (job_summary){.outputs = complete->output_infos,
                                      .output_count = complete->output_count,
                                      .algorithm = complete->algorithm,
                                      .flops = complete->flops,
                                      .planned_flops = planned->planned_flops,
                                      .cost = planned->cost,
                                      .result_bytes = building->results.bytes,
                                      .memory_bytes = buffer_cost(building->buffer_bytes),
                                      .charged = planned->charged,
                                      .plan_bytes = planned->plan_bytes,
                                      .device_bytes = complete->device_bytes,
                                      .streams = building->results.streams};
    inputs_add_cost(&building->inputs, &building->summary.cost);
    return true;
}

const job_summary *job_summarize(const job *planned) {
    return &planned->summary;
}

json_t *job_describe(const job *planned) {
    const program *source = planned->program;
    json_t *plan = json_with(source->describe(source), "memory_bytes",
                             json_amount((double)planned->summary.memory_bytes));
    plan = json_with(plan, "device", json_string(source->on_device ? device_name() : "cpu"));
    if (!source->on_device)
        return plan;
    return json_with(plan, "device_memory_bytes", json_amount((double)source->device_bytes));
}

bool job_admit_to_device(job *planned, error *err) {
    return !planned->program->admit || planned->program->admit(planned->program, err);
}

bool job_admit(job *planned, error *err) {
    if (!buffer_acquire(&planned->memory, planned->buffer_bytes))
        return FAIL(err, ERR_OVERLOADED, NULL,
                    "the job needs %zu bytes of memory, but %zu of the %zu that --max-memory "
                    "allows are in use; try again",
                    planned->summary.memory_bytes, budget_in_use(), budget_limit());
    lay_out(planned, planned->memory.data);
    return true;
}

static bool compute(job *self, team *crew, span *first, error *err) {
    workspace space = workspace_over(self->scratch, self->program->scratch, crew);
    inputs_widen(&self->inputs, crew);
    return team_check(crew, err) &&
           self->program->run(self->program, self->program_memory, &space, err) &&
           results_begin(&self->results, &space, first, err);
}

bool job_decode(job *admitted, checkpoint *point, error *err) {
    return inputs_decode(&admitted->inputs, point, err);
}

bool job_start(job *decoded, team *crew, error *err) {
    span first = {0};
    team_enter(crew);
    bool ok = compute(decoded, crew, &first, err);
    team_leave(crew);
    return ok && results_continue(&decoded->results, first, err);
}

bool job_next(job *started, span *values, error *err) {
    return results_next(&started->results, values, err);
}

void job_free(job *any) {
    if (!any)
        return;
    results_stop(&any->results);
    if (any->program)
        any->program->destroy(any->program);
    inputs_free(&any->inputs);
    buffer_release(&any->memory);
    free(any);
}
