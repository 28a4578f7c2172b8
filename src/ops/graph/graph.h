/* A graph, and the passes that take it from JSON to a program. Each pass needs those above it. */
#ifndef CONVD_OPS_GRAPH_GRAPH_H
#define CONVD_OPS_GRAPH_GRAPH_H

#include <string.h>

#include "ops/op.h"
#include "ops/program.h"

enum { MAX_GRAPH_STEPS = 4096 };

/* What a node reads: its step's inputs, then the tensor of an `add` that was fused into it. */
enum { READ_ADDEND = STEP_INPUTS, NODE_READS };

typedef struct node node;
typedef struct graph_value graph_value;

/* A named tensor. */
struct graph_value {
    const char *name;
    node *producer;     /* NULL if it comes from outside the graph. */
    node *first_reader; /* For messages. */
    int first_slot;
    size_t reads;
    bool is_index, is_output;

    job_input *given; /* If it comes from outside. */
    shape shape;

    graph_value *peer;  /* Leads to the value that stands for all that must share a memory order. */
    bool pinned;        /* To the order of its shape. */
    bool channels_last; /* In memory, though its shape has them first. */

    graph_value *home; /* Whose memory it uses; NULL for its own. */
    size_t last_turn;
    size_t offset;
};

/* A step, with those that were fused into it. */
struct node {
    step *step;
    json_t *params;
    graph_value *outputs[STEP_OUTPUTS]; /* As the graph names them. */

    graph_value *reads[NODE_READS], *writes[STEP_OUTPUTS];
    node *fused_into;
    size_t turn;     /* Its place in the schedule. */
    bool reorders;   /* Its step takes either memory order. */
    bool only_names; /* Its output is its input's memory, so there is nothing to run. */
    step_operands operands;
};

typedef struct {
    program program;
    dtype dtype;
    checkpoint *checkpoint; /* While it is planned. */

    node *nodes;
    size_t node_count;
    node **schedule; /* A turn for each node; NULL where fusion left none to run. */
    node *streamed;  /* The last to run, if the job runs it, slab by slab. */

    graph_value *values;
    size_t value_count;
    json_t *names; /* From each name to its index in `values`. */

    graph_value **outputs;
    size_t output_count;
    tensor_info *output_infos;
    program_output *output_sources;
} graph;

/* Checks all that doesn't depend on tensors. `source` must outlive the graph. `held` is what the
 * request already takes of the budget. NULL on failure. */
graph *graph_read(json_t *source, size_t held, error *err);
/* Takes NULL. */
void graph_free(graph *any);

/* Finds the tensors that come from outside, and chooses the dtype. `model` may be NULL. */
bool graph_bind(graph *self, job *building, const job_request *request, bundle *model, error *err);

/* Validates each step's shapes, and stops early once past `max_flops`, unless that is 0. */
bool graph_plan_steps(graph *self, double max_flops, error *err);

/* These two fail only at the checkpoint. */
bool graph_fuse(graph *self, error *err);
bool graph_choose_layouts(graph *self, error *err);

/* Gives each value its place, and the program its memory_bytes. */
bool graph_place_values(graph *self, error *err);

/* The functions of its program. */
bool graph_run(program *base, char *memory, const workspace *space, error *err);
json_t *graph_describe(const program *base);

/* About what graph_describe takes, as a tree and then as text. */
size_t graph_description_bytes(const graph *self);

/* For the passes. */

/* NULL if the graph doesn't use that name. */
graph_value *graph_find(const graph *self, const char *name);

/* The nearest name to `given` among the values from outside, or among the others; or NULL. */
const char *graph_nearest(const graph *self, const char *given, bool from_outside);

/* Refuses a step's output that has the name of one of these tensors, which are called `whose`. */
bool graph_check_clashes(const graph *self, const message *tensors, const char *whose, error *err);

/* Refuses a tensor of the request that the graph never names. `model` may be NULL. */
bool graph_check_all_read(const graph *self, const message *body, const bundle *model, error *err);

/* Make an error name the step, or the place where a value is first read. Both are always false. */
bool blame_step(const graph *self, const node *at, error *err);
bool blame_reader(const graph *self, const graph_value *read, error *err);

/* Plans a step for these inputs and the node's outputs. */
bool node_plan(const node *of, step *created, const shape *const inputs[STEP_INPUTS], dtype type,
               error *err);

static inline bool node_is(const node *which, const char *op) {
    return strcmp(which->step->op->name, op) == 0;
}

/* Call it for each step that a pass may plan, which takes from microseconds to milliseconds. */
static inline bool graph_count_step(const graph *self, error *err) {
    return checkpoint_count(self->checkpoint, CHECKPOINT_STRIDE / 4, err);
}

static inline bool graph_rounds(const graph *self) {
    return self->dtype != dtype_for_compute(self->dtype);
}

#endif
