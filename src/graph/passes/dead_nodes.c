/* Removes the nodes that no output depends on. */
#include "graph/passes/passes.h"

static bool is_read(const graph_node *node) {
    for (int slot = 0; slot < node->step.output_count; slot++)
        if (node->outputs[slot] && !LIST_EMPTY(&node->outputs[slot]->uses))
            return true;
    return false;
}

bool remove_dead_nodes(graph *self, error *err) {
    (void)err;
    for (graph_node *node = TAILQ_LAST(&self->nodes, node_list), *previous; node; node = previous) {
        previous = TAILQ_PREV(node, node_list, link);
        if (!is_read(node))
            graph_remove_node(self, node);
    }
    return true;
}
