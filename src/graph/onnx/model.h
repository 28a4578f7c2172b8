/* The front end for ONNX files. A model is checked when it is stored, and its shapes come only with
 * a request:
 *
 *     onnx_load           reads a file, and refuses it unless it can run
 *     onnx_graph_begin    (the caller then gives a value to each of the model's inputs)
 *     onnx_graph_build    adds the nodes, for the shapes of those inputs
 */
#ifndef CONVD_GRAPH_ONNX_MODEL_H
#define CONVD_GRAPH_ONNX_MODEL_H

#include "graph/builder.h"

/* In a file, and once they are lowered, when shape arithmetic has gone. */
enum { MAX_ONNX_NODES = 65536, MAX_ONNX_STEPS = 16384 };

/* In the shape of a port. */
enum { FREE_SIZE = -1, FREE_RANK = -1 };

typedef struct onnx_operator onnx_operator;
typedef struct onnx_node onnx_node;

/* Anything that has a name: an input, an initializer, or a node's output. */
typedef struct {
    const char *name;
    size_t number;             /* Among the model's `values`. */
    const wire_tensor *tensor; /* Of an initializer. */
    onnx_node *producer;
} onnx_value;

/* By the format's own numbers. */
typedef enum {
    ATTRIBUTE_FLOAT = 1,
    ATTRIBUTE_INT = 2,
    ATTRIBUTE_STRING = 3,
    ATTRIBUTE_TENSOR = 4,
    ATTRIBUTE_FLOATS = 6,
    ATTRIBUTE_INTS = 7
} attribute_type;

typedef struct {
    const char *name;
    attribute_type type;
    const char *text;
    wire_tensor tensor; /* Any other type's value: a number is a scalar, and a list a vector. */
} onnx_attribute;

struct onnx_node {
    const onnx_operator *op;
    const char *label;                    /* Its name, or else that of its first output. */
    const onnx_value **inputs, **outputs; /* NULL where one is absent. */
    int input_count, output_count;
    onnx_attribute *attributes;
    size_t attribute_count;
    bool decides_shapes; /* So its outputs must be known while a graph is built. */
};

typedef struct {
    const onnx_value *value;
    dtype dtype;
    shape shape;
} onnx_port;

struct onnx_model {
    int opset;
    onnx_node **nodes; /* Each after those that it reads from. */
    size_t node_count;
    onnx_value *values; /* In order of name. */
    size_t value_count;
    onnx_port *inputs, *outputs; /* An initializer is not among the inputs. */
    size_t input_count, output_count;
};

/* A file of external data, under the name by which the model refers to it. */
typedef struct {
    const char *name;
    span bytes;
} onnx_part;

typedef struct {
    span file;
    const onnx_part *parts;
    size_t part_count;
} onnx_source;

/* Gives `out` the initializers as its tensors, its `config` and its `onnx`. It takes `held.bytes`
 * of memory, and points into the bytes of the parts, but not into the file. Of the options,
 * `budgeted` and `checkpoint` count. Call message_free whether or not it succeeds. */
bool onnx_load(message *out, const onnx_source *source, const message_options *options, error *err);

/* NULL if the model doesn't use that name. */
const onnx_value *onnx_find(const onnx_model *model, const char *name);

/* The caller sets the first three. If the graph has a `dtype`, all floats are cast to it. */
typedef struct {
    graph *graph;
    const onnx_model *model;
    const bundle *owner; /* NULL for a graph that will never run. */
    /* By onnx_value's `number`. The caller sets those of the inputs, in their ports' dtypes, and
     * may set one in an initializer's place. After the build, NULL where no output needs it. */
    graph_value **values;
    /* By `number` too, or NULL: the names that must not share a value with another, as the output
     * of an Identity would, since they have gradients of their own. */
    bool *stands_apart;
} onnx_graph;

bool onnx_graph_begin(onnx_graph *self, error *err);

/* Makes the values of these names the graph's outputs; or with none, the model's own. */
bool onnx_graph_build(const onnx_graph *self, const char *const *names, size_t count, error *err);

#endif
