/* Finds what other executables know each constant by: the results of folded nodes, packed weights,
 * and copies on the GPU. A key says how a constant is made, and from which others. */
#include <stdlib.h>

#include "codec/text_buffer.h"
#include "graph/passes/passes.h"

#define ADD_FIELD(key, field) text_add_bytes(key, (span){(const char *)&(field), sizeof(field)})

static void add_number(text_buffer *key, uint64_t number) {
    ADD_FIELD(key, number);
}

static void add_layout(text_buffer *key, const graph_value *value) {
    add_number(key, value->dtype);
    add_number(key, (uint64_t)value->shape.rank);
    for (int axis = 0; axis < value->shape.rank; axis++) {
        ADD_FIELD(key, value->shape.dim[axis]);
        ADD_FIELD(key, value->strides.of[axis]);
    }
}

static void add_origin(text_buffer *key, const graph_value *root) {
    add_number(key, derived_serial(root->shared));
    add_number(key, root->version);
    add_number(key, (uintptr_t)root->stored);
    add_number(key, root->literal_bytes);
    text_add_bytes(key, (span){root->data, root->literal_bytes});
}

static void add_input(text_buffer *key, graph_value *value) {
    add_number(key, value != NULL);
    if (!value)
        return;
    int64_t offset;
    add_origin(key, value_root(value, &offset));
    ADD_FIELD(key, offset);
    add_layout(key, value);
}

static void add_params(text_buffer *key, const param_set *params) {
    for (const param_value *value = params->first; value; value = value->next) {
        add_number(key, (uintptr_t)value->def);
        ADD_FIELD(key, value->count);
        ADD_FIELD(key, value->word);
        ADD_FIELD(key, value->number);
        ADD_FIELD(key, value->items);
        ADD_FIELD(key, value->letters);
    }
    add_number(key, 0);
}

typedef enum { KEY_OF_OUTPUT, KEY_OF_PACKING } key_kind;

static void describe_output(text_buffer *key, const graph_node *node, int slot) {
    add_number(key, KEY_OF_OUTPUT);
    add_number(key, (uintptr_t)node->step.op);
    ADD_FIELD(key, slot);
    add_origin(key, node->outputs[slot]);
    add_layout(key, node->outputs[slot]);
    add_params(key, &node->step.params);
    ADD_FIELD(key, node->step.call.params); /* A derivative has its function's. */
    for (int input = 0; input < node->step.input_count; input++)
        add_input(key, node->inputs[input].value);
}

/* Empties the key. */
static derived *look_up(graph *self, text_buffer *key, size_t bytes, error *err) {
    derived *found = NULL;
    if (!key->failed || FAIL_OUT_OF_MEMORY(err))
        found = derived_get(self->options.constants, (span){key->data, key->size}, bytes, err);
    self->shared_key_bytes += key->size;
    key->size = 0;
    return found;
}

static bool share_node(graph *self, graph_node *node, text_buffer *key, error *err) {
    const bool stays_on_device =
        node->step.op == &upload_op && value_is_fixed(node->inputs[0].value);
    for (int slot = 0; (node->is_folded || stays_on_device) && slot < node->step.output_count;
         slot++) {
        graph_value *output = node->outputs[slot];
        if (!output || output->alias_of)
            continue;
        describe_output(key, node, slot);
        if (!(output->shared = look_up(self, key, value_bytes(output), err)))
            return false;
    }
    const step_packing *packing = &node->step.packing;
    if (packing->bytes == 0 || !value_is_fixed(node->inputs[packing->input].value))
        return true;
    add_number(key, KEY_OF_PACKING);
    add_input(key, node->inputs[packing->input].value);
    text_add_bytes(key, packing->key);
    return (node->packed = look_up(self, key, packing->bytes, err)) != NULL;
}

bool share_constants(graph *self, error *err) {
    text_buffer key = {0};
    bool ok = true;
    for (graph_node *node = TAILQ_FIRST(&self->nodes); ok && node && self->options.constants;
         node = TAILQ_NEXT(node, link))
        ok = share_node(self, node, &key, err);
    free(key.data);
    return ok;
}
