#include "graph/execution.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "device/device.h"
#include "kernels/tensor/copy.h"
#include "kernels/tensor/row.h"
#include "ops/on_device.h"

static bool is_missing(const graph_value *root) {
    return root->is_kept && !derived_data(root->shared);
}

void execution_begin(execution *self, const executable *program) {
    *self = (execution){.program = program};
    for (size_t i = 0; i < program->graph->root_count; i++)
        self->runs_folded |= is_missing(program->roots[i]);
}

void execution_lay_out(execution *self, arena *memory, int worker_slots) {
    const executable *program = self->program;
    const size_t *bytes = program->graph->block_bytes;
    self->addresses = arena_take(memory, program->graph->root_count * sizeof(void *));
    self->clipped = arena_take(memory, sizeof *self->clipped);
    self->inputs = arena_take(memory, (size_t)program->most_inputs * sizeof(void *));
    self->outputs = arena_take(memory, (size_t)program->most_outputs * sizeof(void *));
    self->seconds =
        arena_take(memory, self->is_timed ? (program->node_count + 1) * sizeof(double) : 0);
    self->blocks[STORAGE_JOB] = arena_take(memory, bytes[STORAGE_JOB]);
    self->blocks[STORAGE_SETUP] = arena_take(memory, self->runs_folded ? bytes[STORAGE_SETUP] : 0);
    self->scratch = arena_take(memory, scratch_bytes(program->scratch, worker_slots));
}

bool execution_admit_to_device(execution *self, error *err) {
    const executable *program = self->program;
    const size_t roots = program->graph->root_count;
    if (program->device_bytes == 0)
        return true;
    if (!(self->claims = calloc(roots + 1, sizeof *self->claims)))
        return FAIL_OUT_OF_MEMORY(err);
    for (size_t i = 0; i < roots; i++) {
        const graph_value *root = program->roots[i];
        if (root->storage == STORAGE_RESIDENT)
            self->claims[i] = (heap_claim){value_bytes(root), .key = derived_serial(root->shared)};
    }
    self->claims[roots].bytes =
        program->graph->block_bytes[STORAGE_DEVICE] + program->device_scratch;
    return device_check(err) &&
           (heap_acquire(self->claims, roots + 1) ||
            FAIL(err, ERR_OVERLOADED, NULL,
                 "the job needs %zu bytes on %s, but %zu of the %zu that --max-device-memory "
                 "allows are in use; try again",
                 program->device_bytes, device_name(), heap_in_use(), heap_capacity()));
}

void execution_set_input(const execution *self, const graph_input *input, const void *values) {
    if (input->value->storage == STORAGE_INPUT)
        self->addresses[input->value->number] = (void *)values;
}

static void *place_of(const execution *self, const graph_value *root) {
    const void *made = root->is_kept ? derived_data(root->shared) : root->data;
    if (made)
        return (void *)made;
    if (self->claims && root->storage == STORAGE_RESIDENT)
        return self->claims[root->number].address;
    if (root->storage == STORAGE_SETUP && !self->runs_folded)
        return NULL;
    return self->blocks[root->storage] + root->byte_offset;
}

static void locate_roots(execution *self, team *crew) {
    const executable *program = self->program;
    const size_t roots = program->graph->root_count;
    self->space = workspace_over(self->scratch, program->scratch, crew);
    if (self->claims) {
        char *block = self->blocks[STORAGE_DEVICE] = self->claims[roots].address;
        self->device_space =
            (workspace){crew, .shared = block + program->graph->block_bytes[STORAGE_DEVICE]};
    }
    for (size_t i = 0; i < roots; i++)
        if (program->roots[i]->storage != STORAGE_INPUT)
            self->addresses[i] = place_of(self, program->roots[i]);
}

static void *address_of(const execution *self, const graph_value *value) {
    if (!value || (!value->alias_of && value->storage == STORAGE_NONE))
        return NULL;
    const graph_value *root = value->alias_of ? value->alias_of : value;
    return element_at(self->addresses[root->number], dtype_held(value->dtype), value->offset);
}

/* NULL unless it is kept. The kernel then packs as it goes, with the same result. */
static const void *packed_input(const execution *self, const graph_node *node) {
    const step *planned = &node->step;
    void *room = derived_data(node->packed) ? NULL : derived_begin(node->packed);
    if (room) {
        error stopped; /* A job that is stopped skips tiles. */
        planned->op->family->pack(planned, self->inputs[planned->packing.input], room,
                                  &self->space);
        derived_finish(node->packed, team_check(self->space.team, &stopped));
    }
    return derived_data(node->packed);
}

static step_operands bind_operands(const execution *self, const graph_node *node) {
    for (int slot = 0; slot < node->step.input_count; slot++)
        self->inputs[slot] = address_of(self, node->inputs[slot].value);
    for (int slot = 0; slot < node->step.output_count; slot++)
        self->outputs[slot] = address_of(self, node->outputs[slot]);
    return (step_operands){self->inputs, self->outputs, packed_input(self, node), self->clipped};
}

/* A step in a 16-bit graph gives the next what it would have given a client. */
static bool round_outputs(const execution *self, const graph_node *node, error *err) {
    for (int slot = 0; slot < node->step.output_count; slot++) {
        const graph_value *made = node->outputs[slot];
        if (made && value_is_rounded(made) && !made->on_device)
            round_on_team(self->space.team, &made->shape,
                          (tensor_view){self->outputs[slot], made->strides}, made->dtype);
    }
    return node->step.dtype == node->step.compute || team_check(self->space.team, err);
}

static bool run_node(const execution *self, const graph_node *node, error *err) {
    const step_operands operands = bind_operands(self, node);
    if (self->only_prepares && !node->is_folded)
        return team_check(self->space.team, err);
    if (node->is_deferred)
        return step_check_values(&node->step, &operands, self->space.team, err);
    if (node->on_device)
        return step_run_on_device(&node->step, &operands, &self->device_space, err);
    return step_run(&node->step, &operands, &self->space, err) && round_outputs(self, node, err);
}

static bool is_made(const graph_node *node) {
    for (int slot = 0; slot < node->step.output_count; slot++) {
        const graph_value *output = node->outputs[slot];
        if (output && (!output->is_kept || is_missing(output)))
            return false;
    }
    return true;
}

/* What is kept is made in the store if that can be had, and else in the job's own memory. */
static bool run_folded(const execution *self, const graph_node *node, error *err) {
    graph_value *const *outputs = node->outputs;
    const int count = node->step.output_count;
    const bool runs = !is_made(node);
    for (int slot = 0; slot < count; slot++) {
        const graph_value *kept = outputs[slot];
        if (!kept || !kept->is_kept)
            continue;
        void *shared = runs ? derived_begin(kept->shared) : (void *)derived_data(kept->shared);
        self->addresses[kept->number] =
            shared ? shared : self->blocks[STORAGE_SETUP] + kept->byte_offset;
    }
    const bool ok = !runs || run_node(self, node, err);
    for (int slot = 0; runs && slot < count; slot++) {
        const graph_value *kept = outputs[slot];
        if (kept && kept->is_kept &&
            self->addresses[kept->number] != self->blocks[STORAGE_SETUP] + kept->byte_offset)
            derived_finish(kept->shared, ok);
    }
    return ok;
}

static bool run_once(const execution *self, const graph_node *node, error *err) {
    if (node->is_folded)
        return run_folded(self, node, err);
    const graph_value *first = node->outputs[0];
    if (!first || first->storage != STORAGE_RESIDENT)
        return run_node(self, node, err);
    const heap_claim *claim = &self->claims[first->number];
    if (claim->filled)
        return true;
    if (!run_node(self, node, err))
        return false;
    heap_mark_filled(claim);
    return true;
}

static double start_timing(const execution *self) {
    return self->is_timed ? clock_now() : 0;
}

static void end_timing(const execution *self, const graph_node *node, double start) {
    if (self->is_timed)
        self->seconds[node->position] += clock_now() - start;
}

bool execution_run(execution *self, team *crew, error *err) {
    const graph *source = self->program->graph;
    locate_roots(self, crew);
    atomic_init(self->clipped, 0);
    if (self->is_timed)
        memset(self->seconds, 0, (self->program->node_count + 1) * sizeof *self->seconds);
    for (const graph_node *node = self->runs_folded ? TAILQ_FIRST(&source->nodes)
                                                    : self->program->first_step;
         node; node = TAILQ_NEXT(node, link)) {
        const double start = start_timing(self);
        if (!node->is_idle && !run_once(self, node, err))
            return graph_blame(source, node, err);
        end_timing(self, node, start);
    }
    return true;
}

bool execution_run_slab(const execution *self, size_t output, const slab *part, void *target,
                        error *err) {
    const graph_value *value = self->program->outputs[output].value;
    const double start = start_timing(self);
    const step_operands operands = bind_operands(self, value->producer);
    step_run_slab(&value->producer->step,
                  &(slab_task){value_slot(value), *part, target, &operands, &self->space});
    end_timing(self, value->producer, start);
    return team_check(self->space.team, err);
}

const void *execution_output(const execution *self, size_t output) {
    return address_of(self, self->program->outputs[output].value);
}

void execution_end(execution *self) {
    if (self->claims)
        heap_release(self->claims, self->program->graph->root_count + 1);
    free(self->claims);
}
