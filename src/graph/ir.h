/* A graph: typed values, and the nodes that make and read them. A front end builds one for a set
 * of input shapes, and passes then edit it. All its parts are freed with it. */
#ifndef CONVD_GRAPH_IR_H
#define CONVD_GRAPH_IR_H

#include <sys/queue.h>

#include "codec/media/file.h"
#include "graph/derived.h"
#include "ops/op.h"

typedef struct graph graph;
typedef struct graph_node graph_node;
typedef struct graph_value graph_value;
typedef struct gradient_request gradient_request;

/* One place where a value is read. */
typedef struct graph_use {
    graph_value *value; /* NULL for an input that is absent. */
    graph_node *node;   /* NULL for one of the graph's outputs. */
    LIST_ENTRY(graph_use) link;
} graph_use;

/* Where a value that is no alias is. */
typedef enum {
    STORAGE_NONE,     /* It is unused, or sent a slab at a time. */
    STORAGE_INPUT,    /* The request's. */
    STORAGE_FIXED,    /* At `data`. */
    STORAGE_RESIDENT, /* A constant that stays on the GPU between jobs. */
    STORAGE_JOB,      /* These three are blocks in which the memory pass places values. */
    STORAGE_SETUP,    /* For folded nodes, which run only while their results aren't kept. */
    STORAGE_DEVICE,
    STORAGE_KINDS
} storage_kind;

/* An input without a gradient, by way of which a value affects what is differentiated. */
typedef struct {
    const graph_node *node;
    int slot;
    bool hides_a_term; /* Or else the path has integers on it, and adds nothing. */
} gradient_obstacle;

struct graph_value {
    const char *name; /* May be NULL. */
    dtype dtype;
    shape shape;
    graph_node *producer;      /* NULL if it comes from outside. */
    struct graph_input *input; /* If it is one of the request's tensors. */
    bool is_from_file;  /* It is an image or a sound that came as a file, or was made of one. */
    double sample_rate; /* Of such a sound, in hertz; else 0. */
    LIST_HEAD(, graph_use) uses;
    SLIST_ENTRY(graph_value) link;

    const void *data;          /* Of a stored tensor or a literal, as dtype_held has it. */
    size_t literal_bytes;      /* 0 for one that its `version` names. */
    const wire_tensor *stored; /* With the serial of its bundle's version, this names it. */
    uint64_t version;

    /* Its layout. An alias lies within another value's memory, `offset` elements in. */
    tensor_strides strides;
    graph_value *alias_of;
    int64_t offset;

    /* While the graph is differentiated. Both flags speak only of paths that have a gradient. */
    bool needs_gradient, affects_seeds;
    graph_value *gradient; /* The sum of the terms found so far. */
    gradient_obstacle obstacle;
    bool follows_target, feeds_max_pool; /* See gradient/ties.h. */
    bool is_baked_in; /* The front end has read it, so its steps no longer show all its effects. */

    bool is_constant, varies; /* See fold_constants.c. */
    bool on_device, prefers_row_major;
    bool prefers_interleaved; /* It is an output that may be, and is best, left channels last. */
    derived *shared; /* What other executables know it by, if it is the same in every job. */

    /* From the memory pass, for a value that is no alias. */
    storage_kind storage;
    bool is_kept;               /* In STORAGE_SETUP, and read by a node that isn't folded. */
    size_t first_use, last_use; /* Positions of nodes. */
    size_t byte_offset, number; /* In its block, and among the values that have storage. */
};

#define NO_STEP SIZE_MAX

struct graph_node {
    step step;
    graph_use *inputs;     /* One for each of the step's. */
    graph_value **outputs; /* NULL where one isn't wanted. */
    TAILQ_ENTRY(graph_node) link;
    size_t position;    /* As of the last graph_number_nodes. */
    size_t step_number; /* Of the listed step that it is, or works for; or NO_STEP. */
    STAILQ_ENTRY(graph_node) listed_link;
    const char *origin; /* The ONNX node that a listed step comes from, in words; or NULL. */

    bool is_backward; /* It computes a gradient of that step. */
    bool is_removed;
    const graph_node *fused_into;
    bool is_folded;   /* Its outputs are the same in every job. */
    bool on_device;   /* And so are its tensors. */
    bool is_idle;     /* Its outputs are in place without it. */
    bool is_deferred; /* It runs a slab at a time, as the result is sent. */
    derived *packed;  /* Its step's `packing`, if that input is constant. */
};

typedef struct {
    graph_use use;
    const char *name;
} graph_output;

/* One of the request's tensors. */
typedef struct graph_input {
    graph_value *value;
    size_t source; /* Its number in the message. */
    bool is_index, is_weight;
    bool is_prepared; /* It is an image that goes through a model's config. */
    media_view view;  /* How a file is decoded for it. */
    STAILQ_ENTRY(graph_input) link;
} graph_input;

/* A bundle that the graph reads. Whoever runs it must hold that very version. */
typedef struct graph_bundle {
    const char *name;
    uint64_t version;
    SLIST_ENTRY(graph_bundle) link;
} graph_bundle;

typedef struct {
    bool may_stream;
    double max_flops;         /* Planning stops once it is past this; 0 for no limit. */
    derived_table *constants; /* May be NULL. */
    checkpoint *checkpoint;   /* May be NULL. */
    size_t held;              /* What the request already takes of the memory budget. */
} graph_options;

struct graph {
    memory_region memory;
    size_t charged; /* To the memory budget. */
    graph_options options;

    TAILQ_HEAD(node_list, graph_node) nodes; /* In the order in which they run. */
    SLIST_HEAD(, graph_value) values;
    STAILQ_HEAD(, graph_input) inputs;
    SLIST_HEAD(, graph_bundle) bundles;
    graph_output *outputs;
    size_t output_count;
    gradient_request *gradients; /* Or NULL. */

    /* The steps as the client wrote them, which plans show and errors name. */
    STAILQ_HEAD(, graph_node) listed;
    size_t listed_count;
    /* Makes an error name a listed step. NULL for a job of one op. */
    void (*blame)(const graph_node *listed, error *err);
    /* The job's dtype, and what it would be but for the integers in the request's tensors; the
     * latter is DTYPE_NONE if they don't count. */
    dtype dtype, least_dtype;
    bool channels_last; /* The request's layout, which its files have. */
    double sample_rate; /* That of its first output. */

    graph_node *cursor; /* New nodes go before it, or last if it is NULL. */
    bool failed;

    /* From the passes. */
    bool is_rewritten;
    bool streams;                      /* A deferred result is large enough for that. */
    size_t shared_key_bytes;           /* What its constants' keys take. */
    size_t root_count;                 /* Of values that have storage. */
    size_t block_bytes[STORAGE_KINDS]; /* They saturate. */
};

/* NULL on failure. */
graph *graph_create(const graph_options *options, error *err);
/* Takes NULL. */
void graph_free(graph *any);

/* Counts work towards the checkpoint, and what the graph has grown by against the memory budget. */
bool graph_pace(graph *self, size_t work, error *err);

/* Always false. */
bool graph_blame(const graph *self, const graph_node *at, error *err);

/* Editing. */

/* `value` may be NULL. */
void use_set(graph_use *use, graph_value *value);
/* The same for a node's input, whose step it tells too. */
void node_set_input(graph_node *node, int slot, graph_value *value);

/* Its views move too. */
void value_replace_uses(graph_value *old, graph_value *with);

/* Its outputs must have no uses left. */
void graph_remove_node(graph *self, graph_node *node);
/* With NULL, to the end. */
void graph_move_node(graph *self, graph_node *node, graph_node *before);

/* Removes `follower`, whose work `node` has taken on, and runs `node` in its place. */
void graph_absorb_node(graph *self, graph_node *node, graph_node *follower);

/* Gives `node` the step, tensors and position of `model`, which it removes. Nothing may read the
 * node's own outputs any more. */
void graph_recast_node(graph *self, graph_node *node, graph_node *model);

void graph_number_nodes(graph *self);

/* Asking. */

static inline int use_slot(const graph_use *use) {
    return (int)(use - use->node->inputs);
}

static inline bool value_has_one_use(const graph_value *any) {
    return !LIST_EMPTY(&any->uses) && !LIST_NEXT(LIST_FIRST(&any->uses), link);
}

/* The slot in which its producer writes it. */
int value_slot(const graph_value *made);

/* The value that owns its memory. `offset`, unless NULL, gets its place there. */
graph_value *value_root(graph_value *any, int64_t *offset);

/* Whether it lies in memory that is the same in every job. */
bool value_is_fixed(graph_value *any);

bool value_is_row_major(const graph_value *any);

static inline size_t value_bytes(const graph_value *any) {
    return shape_bytes(&any->shape, dtype_held(any->dtype));
}

/* Whether it is a 16-bit float, which is held wider than it is sent. */
static inline bool value_is_rounded(const graph_value *any) {
    return any->dtype != dtype_held(any->dtype);
}

#endif
