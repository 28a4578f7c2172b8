#include "graph/ir.h"

#include <stdlib.h>

#include "base/buffer.h"

/* A graph below this size is part of a connection's fixed cost. */
#define LARGEST_UNCHARGED MIB

graph *graph_create(const graph_options *options, error *err) {
    graph *self = calloc(1, sizeof *self);
    if (!self) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    self->options = *options;
    TAILQ_INIT(&self->nodes);
    STAILQ_INIT(&self->inputs);
    STAILQ_INIT(&self->listed);
    return self;
}

void graph_free(graph *any) {
    if (!any)
        return;
    const graph_value *value;
    SLIST_FOREACH(value, &any->values, link) {
        derived_release(value->shared);
    }
    const graph_node *node;
    TAILQ_FOREACH(node, &any->nodes, link) {
        derived_release(node->packed);
    }
    region_free(&any->memory);
    if (any->charged)
        budget_refund(any->charged);
    free(any);
}

static bool charge(graph *self, error *err) {
    const size_t bytes = self->memory.bytes, held = self->options.held;
    if (bytes <= max_size(LARGEST_UNCHARGED, self->charged))
        return true;
    if (bytes + held > budget_limit())
        return FAIL(err, ERR_TOO_LARGE, "graph",
                    "planning this graph takes over %zu bytes of memory, but --max-memory is %zu",
                    bytes + held - 1, budget_limit());
    if (!budget_charge(bytes - self->charged))
        return FAIL(err, ERR_OVERLOADED, "graph",
                    "planning this graph takes over %zu bytes of memory, and %zu of the %zu that "
                    "--max-memory allows are in use",
                    bytes - 1, budget_in_use(), budget_limit());
    self->charged = bytes;
    return true;
}

bool graph_pace(graph *self, size_t work, error *err) {
    return charge(self, err) && checkpoint_count(self->options.checkpoint, work, err);
}

bool graph_blame(const graph *self, const graph_node *at, error *err) {
    const graph_node *listed;
    STAILQ_FOREACH(listed, &self->listed, listed_link) {
        if (self->blame && listed->step_number == at->step_number)
            self->blame(listed, err);
    }
    return false;
}

void use_set(graph_use *use, graph_value *value) {
    if (use->value)
        LIST_REMOVE(use, link);
    use->value = value;
    if (value)
        LIST_INSERT_HEAD(&value->uses, use, link);
}

void node_set_input(graph_node *node, int slot, graph_value *value) {
    node->inputs[slot].node = node;
    use_set(&node->inputs[slot], value);
    step_input *input = &node->step.inputs[slot];
    input->given = value != NULL;
    if (value) {
        input->dtype = value->dtype;
        input->shape = value->shape;
        input->strides = value->strides;
    }
}

void value_replace_uses(graph_value *old, graph_value *with) {
    while (!LIST_EMPTY(&old->uses)) {
        graph_use *use = LIST_FIRST(&old->uses);
        const graph_node *reader = use->node;
        for (int slot = 0; reader && slot < reader->step.output_count; slot++)
            if (reader->outputs[slot] && reader->outputs[slot]->alias_of == old)
                reader->outputs[slot]->alias_of = with;
        use_set(use, with);
    }
}

void graph_remove_node(graph *self, graph_node *node) {
    for (int slot = 0; slot < node->step.input_count; slot++)
        use_set(&node->inputs[slot], NULL);
    TAILQ_REMOVE(&self->nodes, node, link);
    node->is_removed = true;
}

void graph_move_node(graph *self, graph_node *node, graph_node *before) {
    TAILQ_REMOVE(&self->nodes, node, link);
    if (before)
        TAILQ_INSERT_BEFORE(before, node, link);
    else
        TAILQ_INSERT_TAIL(&self->nodes, node, link);
}

void graph_absorb_node(graph *self, graph_node *node, graph_node *follower) {
    graph_move_node(self, node, follower);
    node->position = follower->position;
    value_replace_uses(follower->outputs[0], node->outputs[0]);
    graph_remove_node(self, follower);
    follower->fused_into = node;
}

void graph_recast_node(graph *self, graph_node *node, graph_node *model) {
    for (int slot = 0; slot < node->step.input_count; slot++)
        use_set(&node->inputs[slot], NULL);
    node->step = model->step;
    node->inputs = model->inputs;
    node->outputs = model->outputs;
    for (int slot = 0; slot < node->step.input_count; slot++)
        node->inputs[slot].node = node;
    for (int slot = 0; slot < node->step.output_count; slot++)
        if (node->outputs[slot])
            node->outputs[slot]->producer = node;
    graph_move_node(self, node, model);
    TAILQ_REMOVE(&self->nodes, model, link);
}

void graph_number_nodes(graph *self) {
    size_t position = 0;
    graph_node *node;
    TAILQ_FOREACH(node, &self->nodes, link) {
        node->position = ++position;
    }
}

int value_slot(const graph_value *made) {
    int slot = 0;
    while (made->producer->outputs[slot] != made)
        slot++;
    return slot;
}

graph_value *value_root(graph_value *any, int64_t *offset) {
    int64_t total = 0;
    for (; any->alias_of; any = any->alias_of)
        total += any->offset;
    if (offset)
        *offset = total;
    return any;
}

bool value_is_fixed(graph_value *any) {
    const graph_value *root = value_root(any, NULL);
    return root->producer ? root->producer->is_folded : root->data != NULL;
}

bool value_is_row_major(const graph_value *any) {
    const tensor_strides dense = strides_dense(&any->shape, ROW_MAJOR);
    return strides_equal(&any->shape, &any->strides, &dense);
}
