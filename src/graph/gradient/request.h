/* What a front end asks of the pass that differentiates a graph. The parts are uses, so the passes
 * before that one keep these values, as they keep the outputs. */
#ifndef CONVD_GRAPH_GRADIENT_REQUEST_H
#define CONVD_GRAPH_GRADIENT_REQUEST_H

#include "graph/builder.h"

#define GRADIENT_PREFIX "grad_"

/* The function that is differentiated is the sum of each `value` times its `weight`. */
typedef struct gradient_seed {
    graph_use value, weight;
    STAILQ_ENTRY(gradient_seed) link;
} gradient_seed;

typedef struct gradient_target {
    graph_use value;
    const char *name;
    bool is_optional; /* It is left out if it has no gradient. */
    STAILQ_ENTRY(gradient_target) link;
} gradient_target;

struct gradient_request {
    STAILQ_HEAD(, gradient_seed) seeds;
    STAILQ_HEAD(, gradient_target) targets;
    size_t target_count;
    /* From the pass: the steps that it added. */
    STAILQ_HEAD(, graph_node) steps;
    size_t step_count;
};

/* `weight` has the value's shape and dtype. */
bool graph_add_seed(graph *self, graph_value *value, graph_value *weight, error *err);

/* Has the graph give the value's gradient too, as the output grad_NAME. */
bool graph_ask_gradient(graph *self, graph_value *value, const char *name, bool is_optional,
                        error *err);

#endif
