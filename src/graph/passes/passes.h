/* The passes, one to a file, in the order in which executable.c runs them. Each may count on those
 * before it. They ask a step's traits, not its op's name. */
#ifndef CONVD_GRAPH_PASSES_PASSES_H
#define CONVD_GRAPH_PASSES_PASSES_H

#include "graph/builder.h"

typedef bool graph_pass(graph *self, error *err);

/* These rewrite what is computed. */
graph_pass remove_dead_nodes, recognise_norms, recognise_activations, fold_batch_norms,
    differentiate, fold_constants;

/* These say where each value lies. From the third on, a value's strides count. */
graph_pass place_on_device, fuse_conversions, choose_layouts, fuse_epilogues, concatenate_in_place,
    defer_outputs;

/* These add no nodes. */
graph_pass plan_steps, share_constants, assign_memory;

/* Sets `needs_gradient` on the values whose gradients are asked for, which are then no constants.
 */
void mark_gradient_targets(graph *self);

/* Whether it is a short constant with one number in every place. */
bool value_read_uniform(const graph_value *any, double *number);

/* Has `use` read what a transfer op makes of its value, with these strides. Uses that come later
 * and ask the same share it. */
bool use_read_through(graph *self, graph_use *use, const op_def *transfer,
                      const tensor_strides *strides, error *err);

#endif
