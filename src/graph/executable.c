#include "graph/executable.h"

#include "device/heap.h"
#include "graph/gradient/request.h"
#include "graph/passes/passes.h"

/* A stream may wait on its reader for hours, so where it costs nothing its slabs are this small. */
#define SMALL_SLAB_BYTES MIB

static graph_pass *const rewrites[] = {remove_dead_nodes, recognise_norms, recognise_activations,
                                       fold_batch_norms, differentiate};

static graph_pass *const passes[] = {remove_dead_nodes,    fold_constants, place_on_device,
                                     fuse_conversions,     choose_layouts, fuse_epilogues,
                                     concatenate_in_place, defer_outputs,  plan_steps,
                                     share_constants,      assign_memory};

static void sum_up_listed(executable *self, const graph_node *first) {
    for (const graph_node *node = first; node; node = STAILQ_NEXT(node, listed_link)) {
        self->flops += node->is_removed && !node->fused_into ? 0 : node->step.flops;
        self->planned_flops += node->fused_into ? node->step.flops : 0;
    }
}

static void sum_up_nodes(executable *self) {
    sum_up_listed(self, STAILQ_FIRST(&self->graph->listed));
    if (self->graph->gradients)
        sum_up_listed(self, STAILQ_FIRST(&self->graph->gradients->steps));
    const graph_node *node;
    TAILQ_FOREACH(node, &self->graph->nodes, link) {
        const step *planned = &node->step;
        self->node_count++;
        self->planned_flops += planned->flops - planned->saved_flops;
        if (node->on_device)
            self->device_scratch = max_size(self->device_scratch, planned->scratch.shared);
        else
            self->scratch = scratch_max(self->scratch, planned->scratch);
        self->most_inputs = (int)max_i64(self->most_inputs, planned->input_count);
        self->most_outputs = (int)max_i64(self->most_outputs, planned->output_count);
        if (!node->is_folded && !node->is_idle)
            step_add_cost(planned, node->on_device, &self->cost);
        if (!node->is_folded && !self->first_step)
            self->first_step = node;
    }
}

static void list_roots(executable *self) {
    self->device_bytes = size_add(self->graph->block_bytes[STORAGE_DEVICE], self->device_scratch);
    graph_value *value;
    SLIST_FOREACH(value, &self->graph->values, link) {
        if (value->storage != STORAGE_NONE)
            self->roots[value->number] = value;
        if (value->storage == STORAGE_RESIDENT)
            self->device_bytes = size_add(self->device_bytes, heap_cost(value_bytes(value)));
    }
}

static void list_outputs(executable *self) {
    const graph *source = self->graph;
    int64_t slabs = 0;
    for (size_t i = 0; i < source->output_count; i++) {
        const graph_value *value = source->outputs[i].use.value;
        executable_output *output = &self->outputs[i];
        self->output_infos[i] = (tensor_info){source->outputs[i].name, value->dtype, value->shape};
        output->value = value;
        output->is_deferred = value->producer && value->producer->is_deferred;
        if (!output->is_deferred)
            continue;
        const step *last = &value->producer->step;
        output->slabs = last->outputs[value_slot(value)].slabs;
        if (source->streams && last->traits.any_slabs)
            output->slabs =
                slab_cut_within(&output->slabs.grid,
                                (int64_t)(SMALL_SLAB_BYTES / dtype_size(dtype_held(value->dtype))));
        slabs = count_add(slabs, output->slabs.count);
    }
    self->streams = source->streams && slabs > 1;
}

static executable *finish(graph *done, error *err) {
    memory_region *memory = &done->memory;
    executable *self = region_take(memory, 1, sizeof *self, err);
    if (!self ||
        !(self->output_infos = region_take(memory, done->output_count, sizeof(tensor_info), err)) ||
        !(self->outputs = region_take(memory, done->output_count, sizeof *self->outputs, err)) ||
        !(self->roots = region_take(memory, done->root_count, sizeof(graph_value *), err)) ||
        !graph_pace(done, 0, err))
        return NULL;
    self->graph = done;
    atomic_init(&self->holders, 1);
    done->options.checkpoint = NULL;
    graph_number_nodes(done);
    sum_up_nodes(self);
    list_roots(self);
    list_outputs(self);
    return self;
}

bool graph_rewrite(graph *built, error *err) {
    for (size_t i = 0; !built->is_rewritten && i < COUNT_OF(rewrites); i++)
        if (!rewrites[i](built, err))
            return false;
    built->is_rewritten = true;
    built->cursor = NULL;
    return true;
}

executable *executable_compile(graph *built, error *err) {
    bool ok = graph_rewrite(built, err);
    for (size_t i = 0; ok && i < COUNT_OF(passes); i++)
        ok = passes[i](built, err);
    executable *self = ok ? finish(built, err) : NULL;
    if (!self)
        graph_free(built);
    return self;
}

executable *executable_hold(executable *any) {
    atomic_fetch_add(&any->holders, 1);
    return any;
}

void executable_release(executable *held) {
    if (!held || atomic_fetch_sub(&held->holders, 1) > 1)
        return;
    if (held->store)
        store_return_spare(held->store, held->store_bytes);
    graph_free(held->graph);
}
