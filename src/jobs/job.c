#include "jobs/job.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "codec/slice.h"
#include "device/device.h"
#include "jobs/compile.h"
#include "jobs/file_source.h"
#include "jobs/inputs.h"
#include "jobs/results.h"
#include "ops/json.h"
#include "sched/media_workers.h"

struct job {
    int worker_slots;
    held_bundles bundles;
    executable *program;
    job_summary summary;
    size_t buffer_bytes;
    buffer memory; /* All that the rest need. */
    input_list inputs;
    execution run;
    results results;
    media_writer writer;
    const void **outputs; /* These two are the writer's. */
    char *writer_memory;
    media_output file;
    codec_times times;
};

static bool writes_file(const job *self) {
    return format_is_media(self->writer.options.format);
}

/* Gives the bytes needed; with a NULL `base`, that is all it is for. */
static size_t lay_out(job *self, char *base) {
    arena memory = {.base = base};
    inputs_lay_out(&self->inputs, &memory);
    execution_lay_out(&self->run, &memory, self->worker_slots);
    results_lay_out(&self->results, &memory);
    self->outputs = arena_take(&memory, self->writer.tensor_count * sizeof *self->outputs);
    self->writer_memory = arena_take(&memory, media_writer_memory(&self->writer));
    return max_size(memory.used, CACHE_LINE);
}

/* The job holds its model already. */
static const bundle *model_of(job *self, const char *name) {
    error ignored;
    return name ? bundles_hold(&self->bundles, span_of(name), &ignored) : NULL;
}

static bool plan_file(job *self, const job_request *request, error *err) {
    const executable *program = self->program;
    media_writer *writer = &self->writer;
    *writer = (media_writer){request->result, .tensors = program->output_infos,
                             .tensor_count = program->graph->output_count,
                             .worker_slots = self->worker_slots};
    const graph_input *source =
        find_source(program->graph, request->message, request->result.format, &writer->source);
    if (!media_writer_plan(writer, err))
        return false;
    self->inputs.alpha_source = writer->carries_alpha ? source : NULL;
    return true;
}

static bool prepare(job *self, const job_request *request, error *err) {
    const executable *program = self->program;
    self->inputs = (input_list){program->graph, .body = request->message};
    if (format_is_media(request->result.format) && !plan_file(self, request, err))
        return false;
    execution_begin(&self->run, program);
    self->run.is_timed = request->profile;
    results_plan(&self->results, &self->run);
    self->buffer_bytes = lay_out(self, NULL);
    const bundle *model = model_of(self, request->model);
    self->summary = (job_summary){.outputs = program->output_infos,
                                  .output_count = program->graph->output_count,
                                  .model = model,
                                  .config = model ? bundle_contents(model)->config : NULL,
                                  .is_profiled = request->profile,
                                  .flops = program->flops,
                                  .planned_flops = program->planned_flops,
                                  .cost = program->cost,
                                  .result_bytes = self->results.bytes,
                                  .memory_bytes = buffer_cost(self->buffer_bytes),
                                  .charged = program->graph->charged,
                                  .device_bytes = program->device_bytes,
                                  .streams = program->streams};
    inputs_add_cost(&self->inputs, &self->summary.cost);
    if (writes_file(self))
        add_file_cost(&self->summary.cost, request->result.format,
                      self->results.bytes / sizeof(float));
    return true;
}

job *job_plan(const job_request *request, error *err) {
    job *self = calloc(1, sizeof *self);
    if (!self) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    self->worker_slots = request->worker_slots;
    self->bundles.store = request->store;
    if ((self->program = request_compile(request, &self->bundles, err)) &&
        prepare(self, request, err))
        return self;
    job_free(self);
    return NULL;
}

const job_summary *job_summarize(const job *planned) {
    return &planned->summary;
}

size_t job_description_bytes(const job *planned) {
    return executable_description_bytes(planned->program) +
           (inputs_have_files(&planned->inputs) ? planned->inputs.body->tensor_count * 4 * KIB : 0);
}

json_t *job_describe(const job *planned) {
    const size_t device_bytes = planned->summary.device_bytes;
    json_t *plan = json_with(executable_describe(planned->program), "memory_bytes",
                             json_amount((double)planned->summary.memory_bytes));
    plan = json_with(plan, "device", json_string(device_bytes ? device_name() : "cpu"));
    if (inputs_have_files(&planned->inputs))
        plan = json_with(plan, "files", inputs_describe_files(&planned->inputs));
    if (device_bytes == 0)
        return plan;
    return json_with(plan, "device_memory_bytes", json_amount((double)device_bytes));
}

void job_write_profile(const job *done, text_buffer *text) {
    json_t *profile = executable_profile(done->program, done->run.seconds);
    text_add_json(text, profile);
    json_decref(profile);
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

static bool decode_files(job *self, const media_workers *workers, error *err) {
    return inputs_decode_files(&self->inputs, workers, err);
}

static bool write_file(job *self, const media_workers *workers, error *err) {
    const media_writer *writer = &self->writer;
    for (size_t i = 0; i < writer->tensor_count; i++) {
        span values = {0};
        if (shape_count(&writer->tensors[i].shape) > 0 &&
            !results_next(&self->results, &values, err))
            return false;
        self->outputs[i] = values.data;
    }
    return media_write(writer, &(media_values){self->outputs, self->inputs.alpha},
                       self->writer_memory, workers, &self->file, err);
}

static bool run_codec(job *self, bool (*work)(job *, const media_workers *, error *), team *crew,
                      double *seconds, error *err) {
    const double before = team_timing(crew).compute;
    checkpoint point;
    const media_workers workers = team_as_workers(crew, &point);
    team_enter(crew);
    const bool ok = team_check(crew, err) && work(self, &workers, err);
    team_leave(crew);
    *seconds = team_timing(crew).compute - before;
    return ok;
}

bool job_prepare(job *admitted, team *crew, error *err) {
    admitted->run.only_prepares = true;
    team_enter(crew);
    const graph_input *input;
    STAILQ_FOREACH(input, &admitted->program->graph->inputs, link) {
        execution_set_input(&admitted->run, input, admitted->memory.data);
    }
    const bool ok = team_check(crew, err) && execution_run(&admitted->run, crew, err);
    team_leave(crew);
    return ok;
}

bool job_start(job *decoded, team *crew, error *err) {
    if (inputs_have_files(&decoded->inputs) &&
        !run_codec(decoded, decode_files, crew, &decoded->times.decode, err))
        return false;
    span first = {0};
    team_enter(crew);
    inputs_supply(&decoded->inputs, &decoded->run, crew);
    bool ok = team_check(crew, err) && execution_run(&decoded->run, crew, err) &&
              results_begin(&decoded->results, &first, err);
    team_leave(crew);
    return ok && results_continue(&decoded->results, first, err) &&
           (!writes_file(decoded) ||
            run_codec(decoded, write_file, crew, &decoded->times.encode, err));
}

media_output job_file(const job *started) {
    return (media_output){started->file.bytes, started->file.clipped + *started->run.clipped};
}

codec_times job_codec_times(const job *started) {
    return started->times;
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
