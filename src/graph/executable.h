/* A graph after its passes, for one set of input shapes. It never changes, so jobs share it. */
#ifndef CONVD_GRAPH_EXECUTABLE_H
#define CONVD_GRAPH_EXECUTABLE_H

#include <stdatomic.h>

#include "graph/ir.h"

/* Where the values of one of the response's tensors come from. */
typedef struct {
    const graph_value *value;
    bool
        is_deferred; /* The job computes it in these slabs. Otherwise it is whole, as it is sent. */
    slab_cut slabs;
} executable_output;

typedef struct {
    graph *graph;
    tensor_info *output_infos;
    executable_output *outputs;
    bool streams; /* The deferred outputs are sent while they are computed. */

    double flops, planned_flops; /* The textbook's, and those of the algorithms that run. */
    job_cost cost;
    scratch_size scratch;
    size_t device_scratch, device_bytes; /* The second is all that a job takes there. Saturates. */

    graph_value **roots;          /* The values that have storage, by their `number`. */
    const graph_node *first_step; /* That isn't folded. */
    size_t node_count;
    int most_inputs, most_outputs;

    atomic_size_t holders;
    store *store; /* Whose spare room it takes, if it was ever cached. */
    size_t store_bytes;
} executable;

/* The first passes, for a caller that needs the gradients among the graph's outputs before the
 * rest. */
bool graph_rewrite(graph *built, error *err);

/* Takes over the graph, even on failure, when it gives NULL. The caller holds the result. */
executable *executable_compile(graph *built, error *err);

executable *executable_hold(executable *any);
/* Takes NULL. */
void executable_release(executable *held);

/* Its entry in a plan. NULL if out of memory. */
json_t *describe_tensor(dtype type, const shape *of);

/* The answer to /v1/plan, but for its memory. NULL if out of memory. */
json_t *executable_describe(const executable *self);
/* About what that takes, as a tree and then as text; 0 if little. */
size_t executable_description_bytes(const executable *self);

/* The answer to ?profile=true: a list of the nodes that run in every job, in order, each with its
 * kernel and its time. `seconds` is by `position`. NULL if out of memory. */
json_t *executable_profile(const executable *self, const double *seconds);

#endif
