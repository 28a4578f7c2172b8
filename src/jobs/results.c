#include "jobs/results.h"

#include "kernels/tensor/copy.h"
#include "kernels/tensor/row.h"

static const executable *program_of(const results *self) {
    return self->source->program;
}

static size_t output_bytes(const executable_output *output) {
    return shape_bytes(&output->value->shape, output->value->dtype);
}

static size_t held_size(const executable *program, size_t output) {
    const executable_output *one = &program->outputs[output];
    return one->is_deferred && !program->streams ? size_round_up(output_bytes(one), CACHE_LINE) : 0;
}

void results_plan(results *self, const execution *source) {
    const executable *program = source->program;
    self->source = source;
    for (size_t i = 0; i < program->graph->output_count; i++) {
        const executable_output *output = &program->outputs[i];
        const size_t largest = (size_t)output->slabs.largest;
        self->bytes = size_add(self->bytes, output_bytes(output));
        self->held_bytes = size_add(self->held_bytes, held_size(program, i));
        self->ring.slabs = count_add(self->ring.slabs, output->slabs.count);
        self->slot_bytes = max_size(self->slot_bytes, largest * dtype_size(output->value->dtype));
        if (value_is_rounded(output->value))
            self->wide_bytes = max_size(self->wide_bytes, largest * sizeof(float));
    }
}

void results_lay_out(results *self, arena *memory) {
    self->held = arena_take(memory, self->held_bytes);
    self->wide = arena_take(memory, self->wide_bytes);
    for (int slot = 0; slot < RING_SLOTS && program_of(self)->streams; slot++)
        self->slots[slot] = arena_take(memory, self->slot_bytes);
}

static void next_output(const results *self, result_cursor *cursor) {
    cursor->held += held_size(program_of(self), cursor->output++);
    cursor->slab = 0;
}

/* Computes the next slab: into a slot, or with NULL, into its place among those held. */
static bool compute_next(results *self, char *slot, span *made, error *err) {
    result_cursor *at = &self->producer;
    while (at->slab == program_of(self)->outputs[at->output].slabs.count)
        next_output(self, at);
    const executable_output *output = &program_of(self)->outputs[at->output];
    const dtype type = output->value->dtype;
    const slab part = slab_at(&output->slabs, at->slab++);
    char *target = slot ? slot : element_at(at->held, type, part.offset);
    *made = (span){target, (size_t)part.count * dtype_size(type)};
    if (!value_is_rounded(output->value))
        return execution_run_slab(self->source, at->output, &part, target, err);
    if (!execution_run_slab(self->source, at->output, &part, self->wide, err))
        return false;
    convert_on_team(self->source->space.team, target, type, self->wide, DTYPE_F32, part.count);
    return team_check(self->source->space.team, err);
}

static bool produce_slab(void *context, int slot, span *made, error *err) {
    results *self = context;
    return compute_next(self, self->slots[slot], made, err);
}

bool results_begin(results *self, span *first, error *err) {
    self->producer = self->reader = (result_cursor){.held = self->held};
    if (program_of(self)->streams)
        return produce_slab(self, 0, first, err);
    for (int64_t i = 0; i < self->ring.slabs; i++)
        if (!compute_next(self, NULL, first, err))
            return false;
    return true;
}

bool results_continue(results *self, span first, error *err) {
    if (!program_of(self)->streams)
        return true;
    self->ring.crew = self->source->space.team;
    self->ring.produce = produce_slab;
    self->ring.context = self;
    return ring_start(&self->ring, first, err);
}

/* The runs in which an output is handed out. */
static int64_t run_count(const executable *program, size_t output) {
    const executable_output *one = &program->outputs[output];
    return one->is_deferred && program->streams ? one->slabs.count : output_bytes(one) > 0;
}

bool results_next(results *self, span *values, error *err) {
    const executable *program = program_of(self);
    result_cursor *at = &self->reader;
    while (at->output < program->graph->output_count && at->slab == run_count(program, at->output))
        next_output(self, at);
    if (at->output == program->graph->output_count)
        return FAIL(err, ERR_INTERNAL, NULL, "values were asked for past the end of the result");

    const executable_output *output = &program->outputs[at->output];
    at->slab++;
    if (output->is_deferred && program->streams)
        return ring_take(&self->ring, values, err);
    *values = (span){output->is_deferred ? at->held : execution_output(self->source, at->output),
                     output_bytes(output)};
    return true;
}

void results_stop(results *self) {
    ring_stop(&self->ring);
}
