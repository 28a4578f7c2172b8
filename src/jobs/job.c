#include "jobs/job.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "device/device.h"
#include "jobs/compile.h"
#include "jobs/inputs.h"
#include "jobs/results.h"
#include "ops/json.h"

struct job {
    int seats;
    held_bundles bundles;
    executable *program;
    job_summary summary;
    size_t buffer_bytes;
    buffer memory; /* All that the next three need. */
    input_list inputs;
    execution run;
    results results;
};

/* Gives the bytes needed; with a NULL `base`, that is all it is for. */
static size_t lay_out(job *self, char *base) {
    arena memory = {.base = base};
    inputs_lay_out(&self->inputs, &memory);
    execution_lay_out(&self->run, &memory, self->seats);
    results_lay_out(&self->results, &memory);
    return max_size(memory.used, CACHE_LINE);
}

static void prepare(job *self, const message *body) {
    const executable *program = self->program;
    self->inputs = (input_list){program->graph, .body = body};
    execution_begin(&self->run, program);
    results_plan(&self->results, &self->run);
    self->buffer_bytes = lay_out(self, NULL);
    self->summary = (job_summary){.outputs = program->output_infos,
                                  .output_count = program->graph->output_count,
                                  .flops = program->flops,
                                  .planned_flops = program->planned_flops,
                                  .cost = program->cost,
                                  .result_bytes = self->results.bytes,
                                  .memory_bytes = buffer_cost(self->buffer_bytes),
                                  .charged = program->graph->charged,
                                  .device_bytes = program->device_bytes,
                                  .streams = program->streams};
    inputs_add_cost(&self->inputs, &self->summary.cost);
}

job *job_plan(const job_request *request, error *err) {
    job *self = calloc(1, sizeof *self);
    if (!self) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    self->seats = request->seats;
    self->bundles.store = request->store;
    self->program = request_compile(request, &self->bundles, err);
    if (!self->program) {
        job_free(self);
        return NULL;
    }
    prepare(self, request->message);
    return self;
}

const job_summary *job_summarize(const job *planned) {
    return &planned->summary;
}

size_t job_description_bytes(const job *planned) {
    return executable_description_bytes(planned->program);
}

json_t *job_describe(const job *planned) {
    const size_t device_bytes = planned->summary.device_bytes;
    json_t *plan = json_with(executable_describe(planned->program), "memory_bytes",
                             json_amount((double)planned->summary.memory_bytes));
    plan = json_with(plan, "device", json_string(device_bytes ? device_name() : "cpu"));
    if (device_bytes == 0)
        return plan;
    return json_with(plan, "device_memory_bytes", json_amount((double)device_bytes));
}

bool job_admit_to_device(job *planned, error *err) {
    return execution_admit_to_device(&planned->run, err);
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

bool job_decode(job *admitted, checkpoint *point, error *err) {
    return inputs_decode(&admitted->inputs, point, err);
}

bool job_start(job *decoded, team *crew, error *err) {
    span first = {0};
    team_enter(crew);
    inputs_supply(&decoded->inputs, &decoded->run, crew);
    bool ok = team_check(crew, err) && execution_run(&decoded->run, crew, err) &&
              results_begin(&decoded->results, &first, err);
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
    execution_end(&any->run);
    executable_release(any->program);
    bundles_release(&any->bundles);
    buffer_release(&any->memory);
    free(any);
}
