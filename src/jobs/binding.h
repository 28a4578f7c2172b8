/* Ties the tensors that a graph reads from outside to a request and to the store, and chooses the
 * job's dtype from them. */
#ifndef CONVD_JOBS_BINDING_H
#define CONVD_JOBS_BINDING_H

#include "graph/builder.h"
#include "jobs/bundles.h"
#include "jobs/job.h"

typedef struct bound_tensor {
    const wire_tensor *tensor; /* Never a reference: the stored tensor in its place. */
    const bundle *owner;       /* Or NULL, if it came in the request. */
    bool is_index;
    graph_value **target;  /* Where binding_finish puts its value. */
    const char *name;      /* In a graph or a model; else NULL. */
    const shape *declared; /* By an ONNX model, with -1 for a free size or rank; else NULL. */
    bool may_be_index;     /* It is one if its dtype is an integer type. */
    struct bound_tensor *next;
} bound_tensor;

/* Starts zeroed, but for the first four. Its parts are in the graph's memory. */
typedef struct {
    const job_request *request;
    held_bundles *bundles;
    graph *graph;
    bool with_alpha;      /* An image's alpha is one of its channels. */
    const json_t *config; /* The model's, or NULL. */
    bound_tensor *first, *last;
} binding;

/* These two give NULL on failure. This one follows a reference, and refuses a tensor without values
 * unless the job is only planned. `wanted` has no `next`. */
const bound_tensor *binding_add(binding *self, bound_tensor wanted, error *err);
/* `reference` is "bundle/tensor", and `wanted` has no tensor or owner. */
const bound_tensor *binding_add_reference(binding *self, const char *reference, bound_tensor wanted,
                                          error *err);

/* What the tensors' types and the stored integers imply. DTYPE_NONE on failure. */
dtype binding_least_dtype(const binding *self, error *err);

/* Adds the tensors to the graph. The caller has set its `dtype`, or else its `least_dtype`. */
bool binding_finish(binding *self, error *err);

/* Adds one of them, in this dtype. */
graph_value *binding_add_value(binding *self, const bound_tensor *one, dtype type, error *err);

/* The front ends: each builds the request's graph. `model` names a bundle that holds it, or is
 * NULL. */
bool build_op_request(binding *self, const op_def *op, error *err);
bool build_graph_request(binding *self, const char *model, error *err);
bool build_onnx_request(binding *self, const bundle *model, error *err);

#endif
