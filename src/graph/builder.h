/* Adds values and nodes to a graph, for front ends and for passes.
 *
 * Each gives NULL on failure and sets the graph's `failed`. After that they all do nothing, so a
 * run of calls needs one check, at its end. */
#ifndef CONVD_GRAPH_BUILDER_H
#define CONVD_GRAPH_BUILDER_H

#include "graph/ir.h"

/* Row-major. The caller says where it comes from. */
graph_value *graph_add_value(graph *self, dtype type, const shape *of, error *err);

/* Number `source` of the request's tensors, which each job decodes to this dtype. */
graph_value *graph_add_input(graph *self, size_t source, dtype type, const shape *of, bool is_index,
                             error *err);

/* A tensor of a bundle, in this dtype: a float type, int64 or its own. `owner` may be NULL in a
 * graph that will never run. */
graph_value *graph_add_stored(graph *self, const bundle *owner, const wire_tensor *tensor,
                              dtype type, error *err);
/* For a bundle that the graph depends on, whether or not it reads its tensors. */
bool graph_add_bundle(graph *self, const bundle *owner, error *err);

/* A constant with one number in every place, which takes the memory of one. */
graph_value *graph_add_fill(graph *self, dtype type, const shape *of, double number, error *err);

typedef struct {
    const op_def *op;
    param_set params;           /* Held in the graph's `memory`. */
    graph_value *const *inputs; /* By slot, with NULL for one that is absent. */
    int input_count;
    unsigned wanted; /* A bit for each output port; with 0, the params decide. */
    bool is_listed;  /* It is a step of the client's own. */
} node_spec;

/* Runs the op's shape rule, so the node's outputs have their shapes and dtypes at once. */
graph_node *graph_add_node(graph *self, const node_spec *spec, error *err);

/* Makes it the next of the client's own steps, as `is_listed` does. */
void graph_list_node(graph *self, graph_node *node);

/* As graph_add_node, giving output 0. */
graph_value *graph_apply(graph *self, const node_spec *spec, error *err);
graph_value *graph_reshape(graph *self, graph_value *input, const shape *to, error *err);
/* By convert_op or stretch_op. */
graph_value *graph_convert(graph *self, const op_def *op, graph_value *value, dtype to, error *err);

/* Makes room for the graph's outputs, or for so many more. */
bool graph_set_output_count(graph *self, size_t count, error *err);
bool graph_reserve_outputs(graph *self, size_t more, error *err);
bool graph_add_output(graph *self, graph_value *value, const char *name, error *err);

#endif
