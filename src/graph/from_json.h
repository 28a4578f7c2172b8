/* The front end for graphs in JSON. It has two halves, since a model is checked when it is stored,
 * and its shapes come only with a request:
 *
 *     json_graph_read     checks all that doesn't depend on tensors
 *                         (the caller gives a `value` to each name that comes from outside)
 *     json_graph_build    adds the nodes
 */
#ifndef CONVD_GRAPH_FROM_JSON_H
#define CONVD_GRAPH_FROM_JSON_H

#include "graph/builder.h"

enum { MAX_GRAPH_STEPS = 4096 };

typedef struct json_step json_step;

/* A tensor that the graph mentions. */
typedef struct json_name {
    const char *name;
    const json_step *producer;     /* NULL if it comes from outside. */
    const json_step *first_reader; /* For messages. */
    int first_slot;
    bool is_index, is_output;
    /* Ops such as `permute` move indices and values alike, so names form sets of one kind. While
     * the graph is read, only a set's root knows `is_index`, and only once it `is_settled`. */
    struct json_name *same_kind;
    bool is_settled;
    bool is_bound; /* The caller's to use. */
    graph_value *value;
    STAILQ_ENTRY(json_name) link;
} json_name;

/* One input of a step: a name, a plain number, or neither. */
typedef struct {
    json_name *name;
    const json_t *number;
} json_input;

struct json_step {
    size_t number;
    const op_def *op;
    param_set params;
    json_input *inputs;
    int input_count;
    json_name *outputs[MAX_OUTPUT_PORTS];
};

/* Starts zeroed, but for the graph, in whose memory it keeps its parts. */
typedef struct {
    graph *graph;
    json_step *steps;
    size_t step_count;
    STAILQ_HEAD(, json_name) names; /* In order of first mention. */
    void *by_name;                  /* The same, for tsearch. */
    const json_t *outputs;
    /* If set, it may change each step's params and inputs before the step is added. */
    bool (*adapt)(void *context, node_spec *spec, graph_value **inputs, error *err);
    void *context;
} json_graph;

/* `source` must outlive `self`. Call json_graph_free whether or not it succeeds. */
bool json_graph_read(json_graph *self, json_t *source, error *err);
void json_graph_free(json_graph *self);

/* Makes these names, which must outlive `self`, the outputs in place of the graph's own. */
bool json_graph_choose_outputs(json_graph *self, const json_t *names, error *err);

/* As wire_tensor_fit_integers, for the steps' plain numbers. */
bool json_graph_fit_numbers(const json_graph *self, dtype *type, error *err);

/* The graph's dtype is set. */
bool json_graph_build(const json_graph *self, error *err);

/* NULL if the graph doesn't use that name. */
json_name *json_graph_find(const json_graph *self, const char *name);

/* Refuses a step's output that has the name of one of these tensors, which are called `whose`. */
bool json_graph_check_clashes(const json_graph *self, const message *tensors, const char *whose,
                              error *err);

/* Makes an error name the place where a tensor is first read. Always false. */
bool json_graph_blame_reader(const json_name *read, error *err);

#endif
