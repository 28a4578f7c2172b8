/* Runs one node's gradient rule. */
#ifndef CONVD_GRAPH_GRADIENT_RULE_H
#define CONVD_GRAPH_GRADIENT_RULE_H

#include "graph/builder.h"

/* Whether a gradient can pass from the node's outputs to this input. */
bool node_passes_gradient(const graph_node *node, int slot);

/* Adds, at the graph's end, what takes the `gradient` of the node's outputs to that of each input
 * that `needs_gradient`. */
bool backpropagate_node(graph *self, const graph_node *node, error *err);

/* Adds a term of the value's own shape to its `gradient`. */
bool accumulate_gradient(graph *self, graph_value *value, graph_value *term, error *err);

#endif
