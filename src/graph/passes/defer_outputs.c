/* Leaves to the job the last steps that it should run a slab at a time: those with a large result,
 * which then streams, and those with a 16-bit one, which is then never held whole in float32. */
#include "graph/passes/passes.h"

/* Below this, a second thread would cost more than it saves. */
#define LARGEST_UNSTREAMED (32 * MIB)

static bool is_only_sent(const graph_value *made) {
    const graph_use *use;
    LIST_FOREACH(use, &made->uses, link) {
        if (use->node)
            return false;
    }
    return true;
}

static bool holds_an_input(const graph_node *node) {
    for (int slot = 0; slot < node->step.input_count; slot++)
        if (node->inputs[slot].value &&
            value_root(node->inputs[slot].value, NULL) == node->outputs[0])
            return true;
    return false;
}

static bool should_defer(graph *self, const graph_node *node) {
    if (!node->step.op->family->run_slab || node->step.traits.no_slabs || node->is_folded ||
        node->on_device || holds_an_input(node))
        return false;
    size_t bytes = 0;
    bool rounded = false;
    for (int slot = 0; slot < node->step.output_count; slot++) {
        const graph_value *output = node->outputs[slot];
        if (!output)
            continue;
        if (!is_only_sent(output))
            return false;
        bytes = size_add(bytes, shape_bytes(&output->shape, output->dtype));
        rounded |= value_is_rounded(output);
    }
    const bool streams = self->options.may_stream && bytes > LARGEST_UNSTREAMED;
    self->streams |= streams;
    return streams || rounded;
}

bool defer_outputs(graph *self, error *err) {
    graph_node *node;
    TAILQ_FOREACH(node, &self->nodes, link) {
        node->is_deferred = should_defer(self, node);
    }
    self->cursor = NULL;
    for (size_t i = 0; i < self->output_count; i++) {
        graph_use *use = &self->outputs[i].use;
        graph_value *held = use->value;
        if (!value_is_rounded(held) || (held->producer && held->producer->is_deferred))
            continue;
        graph_value *copy =
            graph_apply(self, &(node_spec){&copy_op, .inputs = &held, .input_count = 1}, err);
        if (!copy)
            return false;
        use_set(use, copy);
        copy->producer->is_deferred = should_defer(self, copy->producer);
    }
    return true;
}
