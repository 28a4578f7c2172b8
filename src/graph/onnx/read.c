/* Unpacks an ONNX file, and ties its names to values. */
#include "graph/onnx/read.h"

#include <stdlib.h>

#include "codec/builder.h"
#include "codec/json_tree.h"
#include "codec/unicode.h"

/* What a file may unpack to: a packed integer grows eightfold, and a node up to this much. */
#define MOST_GROWTH 9
#define ROOM_FOR_NODES (128 * MIB)

void *onnx_take(message *owner, size_t count, size_t size, error *err) {
    const size_t bytes = size_mul(count, size);
    void *memory = builder_allocate(owner, bytes, err);
    return memory ? memset(memory, 0, min_size(bytes, PTRDIFF_MAX)) : NULL;
}

typedef struct {
    message *out;
    size_t limit;
    error *err;
    bool failed;
} unpacking;

/* Nothing is given back, so the limit on memory bounds the time too. Weights get a cache line. */
static void *allocate(void *context, size_t bytes) {
    enum { LEAST_ALIGNED = 1024 };
    unpacking *self = context;
    message *out = self->out;
    const size_t alignment = bytes < LEAST_ALIGNED ? 1 : CACHE_LINE;
    char *memory = NULL;
    if (size_add(out->held.bytes, bytes) > self->limit)
        error_set(self->err, ERR_TOO_LARGE, "model",
                  "the ONNX file unpacks to over %zu bytes, which is the limit for one of its size",
                  self->limit);
    else if (!self->failed && checkpoint_count(out->held.checkpoint, bytes, self->err))
        memory = builder_allocate(out, bytes + alignment - 1, self->err);
    self->failed |= !memory;
    return memory ? memory + -(uintptr_t)memory % alignment : NULL;
}

static void keep(void *context, void *memory) {
    (void)context;
    (void)memory;
}

Pb__Model *onnx_unpack(message *out, span file, error *err) {
    if (file.size > INT32_MAX) {
        error_set(err, ERR_TOO_LARGE, "model", "an ONNX model must be under 2 GiB");
        return NULL;
    }
    unpacking state = {out, file.size * MOST_GROWTH + ROOM_FOR_NODES, .err = err};
    Pb__Model *model = pb__model__unpack(&(ProtobufCAllocator){allocate, keep, &state}, file.size,
                                         (const uint8_t *)file.data);
    if (state.failed)
        return NULL;
    if (model && model->graph)
        return model;
    error_set(err, ERR_MALFORMED_BODY, "model",
              "these %zu bytes are not a whole ONNX file; it may have been cut short, or sent with "
              "curl -d, which strips bytes, in place of curl -T",
              file.size);
    return NULL;
}

static bool blame(const char *kind, const char *name, error *err) {
    if (err->code != ERR_OVERLOADED)
        error_prepend(err, "the %s \"%.128s\": ", kind, name);
    return false;
}

static bool read_initializers(const onnx_reader *self) {
    if (self->graph->n_sparse_initializer > 0)
        return FAIL_MODEL(self->err, "sparse initializers are not supported");
    for (size_t i = 0; i < self->graph->n_initializer; i++) {
        const Pb__Tensor *given = self->graph->initializer[i];
        wire_tensor *tensor = builder_add_tensor(self->out, span_of(given->name), 0, self->err);
        if (!tensor)
            return false;
        if (!onnx_read_tensor(self, given, tensor))
            return blame("initializer", given->name, self->err);
    }
    return builder_finish(self->out, self->err);
}

static int compare_values(const void *a, const void *b) {
    return strcmp(((const onnx_value *)a)->name, ((const onnx_value *)b)->name);
}

const onnx_value *onnx_find(const onnx_model *model, const char *name) {
    return bsearch(&(onnx_value){.name = name}, model->values, model->value_count,
                   sizeof *model->values, compare_values);
}

static bool number_values(onnx_model *model, error *err) {
    qsort(model->values, model->value_count, sizeof *model->values, compare_values);
    for (size_t i = 0; i < model->value_count; i++) {
        onnx_value *value = &model->values[i];
        value->number = i;
        if (!value->name[0] || !utf8_is_valid(span_of(value->name)))
            return FAIL_MODEL(err, "the name \"%.128s\" is empty, or not UTF-8", value->name);
        if (i > 0 && compare_values(value - 1, value) == 0)
            return FAIL_MODEL(err, "\"%.128s\" is defined twice", value->name);
    }
    return true;
}

static bool list_values(const onnx_reader *self) {
    const Pb__Graph *given = self->graph;
    onnx_model *model = self->out->onnx;
    size_t most = given->n_input + given->n_initializer;
    for (size_t i = 0; i < given->n_node; i++)
        most += given->node[i]->n_output;
    if (most > 2 * (size_t)MAX_ONNX_NODES)
        return FAIL(self->err, ERR_TOO_LARGE, "model",
                    "a model may have %d named values, a fixed limit, and this one has %zu",
                    2 * MAX_ONNX_NODES, most);
    onnx_value *next = model->values = onnx_take(self->out, most, sizeof *next, self->err);
    if (!next)
        return false;
    for (size_t i = 0; i < self->out->tensor_count; i++)
        *next++ = (onnx_value){self->out->tensors[i].name, .tensor = &self->out->tensors[i]};
    for (size_t i = 0; i < given->n_input; i++)
        if (!message_find(self->out, given->input[i]->name))
            *next++ = (onnx_value){.name = given->input[i]->name};
    for (size_t i = 0; i < given->n_node; i++)
        for (size_t slot = 0; slot < given->node[i]->n_output; slot++)
            if (given->node[i]->output[slot][0])
                *next++ = (onnx_value){given->node[i]->output[slot], .producer = model->nodes[i]};
    model->value_count = (size_t)(next - model->values);
    return number_values(model, self->err);
}

static const onnx_value *need_value(const onnx_reader *self, const char *name) {
    const onnx_value *found = onnx_find(self->out->onnx, name);
    if (!found)
        (void)FAIL_MODEL(self->err, "\"%.128s\" is not an input, an initializer or a node's output",
                         name);
    return found;
}

/* An empty name is one that is absent. Those at the end are dropped. */
static const onnx_value **find_all(const onnx_reader *self, char **names, size_t count, int *kept) {
    const onnx_value **found = onnx_take(self->out, count, sizeof(onnx_value *), self->err);
    for (size_t i = 0; found && i < count; i++) {
        if (!names[i][0])
            continue;
        if (!(found[i] = need_value(self, names[i])) ||
            !checkpoint_count(self->out->held.checkpoint, KIB / 4, self->err))
            return NULL;
        *kept = (int)i + 1;
    }
    return found;
}

static bool read_node(const onnx_reader *self, const Pb__Node *given, onnx_node *node) {
    node->op = onnx_operator_of(given);
    node->label = given->name[0] || given->n_output == 0 ? given->name : given->output[0];
    node->attribute_count = given->n_attribute;
    if (!(node->inputs = find_all(self, given->input, given->n_input, &node->input_count)) ||
        !(node->outputs = find_all(self, given->output, given->n_output, &node->output_count)) ||
        !(node->attributes =
              onnx_take(self->out, given->n_attribute, sizeof *node->attributes, self->err)))
        return false;
    for (size_t i = 0; i < given->n_attribute; i++)
        if (!onnx_read_attribute(self, given->attribute[i], &node->attributes[i]))
            return false;
    return true;
}

static bool read_nodes(const onnx_reader *self) {
    onnx_model *model = self->out->onnx;
    const size_t count = model->node_count = self->graph->n_node;
    onnx_node *nodes = onnx_take(self->out, count, sizeof *nodes, self->err);
    if (!nodes || !(model->nodes = onnx_take(self->out, count, sizeof(onnx_node *), self->err)))
        return false;
    for (size_t i = 0; i < count; i++)
        model->nodes[i] = &nodes[i];
    if (!list_values(self))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!read_node(self, self->graph->node[i], &nodes[i]))
            return onnx_blame(&nodes[i], self->err);
    return true;
}

static bool read_port(const onnx_reader *self, const Pb__Port *given, onnx_port *port) {
    return (port->value = need_value(self, given->name)) &&
           onnx_read_type(given->type, port, self->err);
}

static bool read_inputs(const onnx_reader *self) {
    onnx_model *model = self->out->onnx;
    model->inputs = onnx_take(self->out, self->graph->n_input, sizeof(onnx_port), self->err);
    for (size_t i = 0; model->inputs && i < self->graph->n_input; i++) {
        const Pb__Port *given = self->graph->input[i];
        if (message_find(self->out, given->name))
            continue;
        onnx_port *port = &model->inputs[model->input_count++];
        if (!read_port(self, given, port) ||
            !(port->dtype || FAIL_MODEL(self->err, "it has no type")))
            return blame("input", given->name, self->err);
    }
    return model->inputs != NULL;
}

static bool read_outputs(const onnx_reader *self) {
    onnx_model *model = self->out->onnx;
    const size_t count = self->graph->n_output;
    if (count == 0 || count > MAX_TENSORS)
        return FAIL_MODEL(self->err, "a model needs 1 to %d outputs, and this one has %zu",
                          MAX_TENSORS, count);
    bool *listed = onnx_take(self->out, model->value_count, sizeof *listed, self->err);
    if (!listed || !(model->outputs = onnx_take(self->out, count, sizeof(onnx_port), self->err)))
        return false;
    for (size_t i = 0; i < count; i++) {
        onnx_port port = {0};
        if (!read_port(self, self->graph->output[i], &port))
            return blame("output", self->graph->output[i]->name, self->err);
        if (!listed[port.value->number])
            model->outputs[model->output_count++] = port;
        listed[port.value->number] = true;
    }
    return true;
}

/* Of the metadata, only convd's own keys are kept. */
static bool read_metadata(message *out, const Pb__Model *file, error *err) {
    for (size_t i = 0; i < file->n_metadata_props; i++) {
        const Pb__Entry *entry = file->metadata_props[i];
        if (strcmp(entry->key, FORMAT_KEY) == 0 && !check_stored_format(entry->value, err))
            return false;
        if (strcmp(entry->key, CONFIG_KEY) == 0 && !out->config &&
            !parse_tree(out, span_of(entry->value), "the model's " CONFIG_KEY, TREE_CONFIG, err))
            return false;
    }
    return true;
}

bool onnx_read(message *out, const onnx_source *source, error *err) {
    const Pb__Model *file = onnx_unpack(out, source->file, err);
    if (!file || !(out->onnx = onnx_take(out, 1, sizeof *out->onnx, err)))
        return false;
    if (file->graph->n_node > MAX_ONNX_NODES)
        return FAIL(err, ERR_TOO_LARGE, "model",
                    "a model may have %d nodes, a fixed limit, and this one has %zu",
                    MAX_ONNX_NODES, file->graph->n_node);
    /* The operators come first: a quantised model is better told of those than of its types. */
    const onnx_reader self = {out, source, file->graph, err};
    return onnx_read_operators(&self, file) && read_initializers(&self) && read_nodes(&self) &&
           read_inputs(&self) && read_outputs(&self) && read_metadata(out, file, err);
}
