/* The program of a job on the GPU. The inner program runs unchanged, on device addresses. Its
 * results then stay there, and each is read by a step that copies a slab at a time, so that they
 * stream like any other. */
#include <stdlib.h>

#include "device/device.h"
#include "device/heap.h"
#include "ops/offload/offload.h"
#include "ops/op.h"

typedef struct {
    step step;
    step_operands operands; /* Input 0 is the result on the device. */
} download;

typedef struct {
    program program;
    program *inner;
    input_list *inputs;
    download *downloads;
    program_output *outputs;
    /* One for each input, and then one for the memory, the scratch and the results. */
    heap_claim *claims;
    size_t claim_count;
} offload;

static void download_slab(const step *self, const slab_task *task) {
    size_t size = dtype_size(step_compute_dtype(self, task->output));
    const char *result = task->operands->inputs[0];
    device_download(task->space->team, task->target, result + (size_t)task->slab.offset * size,
                    (size_t)task->slab.count * size);
}

static const op_family download_family = {
    .outputs = {{.name = "output"}, {.name = "indices", .is_index = true}},
    .compute = download_slab};

static const op_def download_op = {"download", &download_family, 0};

static bool plan_download(offload *self, size_t output, error *err) {
    const tensor_info *info = &self->inner->output_infos[output];
    download *copy = &self->downloads[output];
    int slot = info->dtype == DTYPE_I64;
    dtype type = self->inputs->dtype;
    copy->step = (step){.op = &download_op, .dtype = type, .compute = dtype_for_compute(type)};
    copy->step.outputs[slot].wanted = true;
    self->outputs[output] = (program_output){&copy->step, slot, &copy->operands, NULL};
    return step_set_output(&copy->step, slot, &info->shape, err);
}

typedef struct {
    char *memory, *scratch;
    void *results[STEP_OUTPUTS]; /* Of the step that the inner program leaves to its job. */
    size_t bytes;
} device_layout;

static device_layout lay_out(const program *inner, char *base) {
    arena all = {.base = base};
    device_layout layout = {0};
    layout.memory = arena_take(&all, heap_cost(inner->memory_bytes));
    layout.scratch = arena_take(&all, heap_cost(inner->scratch.shared));
    for (size_t i = 0; i < inner->output_count; i++) {
        const program_output *output = &inner->outputs[i];
        if (!output->step)
            continue;
        dtype type = step_compute_dtype(output->step, output->slot);
        size_t bytes = shape_bytes(&inner->output_infos[i].shape, type);
        layout.results[output->slot] = arena_take(&all, heap_cost(bytes));
    }
    layout.bytes = all.used;
    return layout;
}

static void list_claims(offload *self) {
    heap_claim *claim = self->claims;
    for (const job_input *input = NULL; (input = inputs_next(self->inputs, input)); claim++) {
        dtype type = input->is_index ? DTYPE_I64 : self->inputs->dtype;
        claim->bytes =
            shape_bytes(&input->tensor->shape, input->is_index ? type : dtype_for_compute(type));
        if (input->owner)
            claim->key = (heap_key){bundle_serial(input->owner), input->tensor, (int)type};
    }
    claim->bytes = lay_out(self->inner, NULL).bytes;
    for (size_t i = 0; i < self->claim_count; i++)
        self->program.device_bytes =
            size_add(self->program.device_bytes, heap_cost(self->claims[i].bytes));
}

static bool admit(program *base, error *err) {
    offload *self = (offload *)base;
    return device_check(err) &&
           (heap_acquire(self->claims, self->claim_count) ||
            FAIL(err, ERR_OVERLOADED, NULL,
                 "the job needs %zu bytes on %s, but %zu of the %zu that --max-device-memory "
                 "allows are in use; try again",
                 base->device_bytes, device_name(), heap_in_use(), heap_capacity()));
}

static bool upload_inputs(const offload *self, team *crew, error *err) {
    const heap_claim *claim = self->claims;
    for (job_input *input = NULL; (input = inputs_next(self->inputs, input)); claim++) {
        if (!claim->filled) {
            device_upload(crew, claim->address, input->values, claim->bytes);
            if (!team_check(crew, err))
                return false;
            heap_mark_filled(claim);
        }
        input->values = claim->address;
    }
    return true;
}

// NOLINTNEXTLINE(readability-non-const-parameter)
static bool run(program *base, char *host_memory, const workspace *host, error *err) {
    (void)host_memory;
    offload *self = (offload *)base;
    program *inner = self->inner;
    device_layout layout = lay_out(inner, self->claims[self->claim_count - 1].address);
    workspace space = {.team = host->team, .shared = layout.scratch};
    if (!upload_inputs(self, space.team, err) || !inner->run(inner, layout.memory, &space, err))
        return false;
    const program_output *unfinished = NULL;
    for (size_t i = 0; i < inner->output_count; i++) {
        const program_output *output = &inner->outputs[i];
        unfinished = output->step ? output : unfinished;
        self->downloads[i].operands.inputs[0] =
            output->step ? layout.results[output->slot] : output->values;
    }
    return !unfinished ||
           step_run(unfinished->step, unfinished->operands, layout.results, &space, err);
}

static json_t *describe(const program *base) {
    const program *inner = ((const offload *)base)->inner;
    return inner->describe(inner);
}

static void free_offload(offload *self) {
    free(self->downloads);
    free(self->outputs);
    free(self->claims);
    free(self);
}

static void destroy(program *base) {
    offload *self = (offload *)base;
    heap_release(self->claims, self->claim_count);
    self->inner->destroy(self->inner);
    free_offload(self);
}

static bool fill_in(offload *self, error *err) {
    size_t outputs = self->inner->output_count;
    self->claim_count = 1;
    for (const job_input *input = NULL; (input = inputs_next(self->inputs, input));)
        self->claim_count++;
    self->downloads = calloc(outputs, sizeof *self->downloads);
    self->outputs = calloc(outputs, sizeof *self->outputs);
    self->claims = calloc(self->claim_count, sizeof *self->claims);
    if (!self->downloads || !self->outputs || !self->claims)
        return FAIL_OUT_OF_MEMORY(err);
    for (size_t i = 0; i < outputs; i++)
        if (!plan_download(self, i, err))
            return false;
    self->program = (program){.output_infos = self->inner->output_infos,
                              .outputs = self->outputs,
                              .output_count = outputs,
                              .algorithm = self->inner->algorithm,
                              .flops = self->inner->flops,
                              .on_device = true,
                              .admit = admit,
                              .run = run,
                              .describe = describe,
                              .destroy = destroy};
    list_claims(self);
    return true;
}

program *offload_program(program *inner, input_list *inputs, error *err) {
    offload *self = calloc(1, sizeof *self);
    if (!self) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    self->inner = inner;
    self->inputs = inputs;
    if (fill_in(self, err))
        return &self->program;
    free_offload(self);
    return NULL;
}
