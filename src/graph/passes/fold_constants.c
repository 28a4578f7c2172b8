/* Marks the nodes whose inputs are all stored tensors or literals. The first job runs them, and
 * later ones find their results in the store.
 *
 * What is kept is meant to be weights, and not answers. So the tensor that an output is computed
 * from, by way of each step's first input, `varies` even if it is stored. */
#include "graph/passes/passes.h"

static void mark_data_path(graph_value *value) {
    while (value && !value->varies) {
        value->varies = true;
        const graph_node *maker = value->producer;
        value = maker && maker->step.input_count > 0 ? maker->inputs[0].value : NULL;
    }
}

/* A step with an epilogue would be fused otherwise than it is with inline weights. */
static bool can_fold(const graph_node *node) {
    for (int slot = 0; slot < node->step.input_count; slot++)
        if (node->inputs[slot].value && !node->inputs[slot].value->is_constant)
            return false;
    return !node->step.traits.has_epilogue;
}

bool fold_constants(graph *self, error *err) {
    (void)err;
    for (size_t i = 0; i < self->output_count; i++)
        mark_data_path(self->outputs[i].use.value);
    graph_value *value;
    SLIST_FOREACH(value, &self->values, link) {
        value->is_constant = value->data && !value->varies;
    }
    graph_node *node;
    TAILQ_FOREACH(node, &self->nodes, link) {
        node->is_folded = can_fold(node);
        for (int slot = 0; slot < node->step.output_count; slot++)
            if (node->outputs[slot])
                node->outputs[slot]->is_constant = node->is_folded && !node->outputs[slot]->varies;
    }
    return true;
}
