/* Follows types through a model. It needs no shapes, so it also reaches the nodes that no trial
 * does. The rules are each operator's `types`. */
#include <string.h>

#include "graph/onnx/internal.h"

static char letter_at(const char *letters, int slot) {
    return letters[min_size((size_t)slot, strcspn(letters, ">") - 1)];
}

static const char *rules_of(const onnx_node *node) {
    return node->op->types ? node->op->types : "f>0";
}

static bool only_picks_values(const onnx_node *node) {
    const onnx_attribute *mode = onnx_attribute_find(node, "mode");
    return !mode || strcmp(mode->text, "nearest") == 0;
}

/* What the type should be, or NULL if it will do. */
static const char *unmet_rule(const onnx_node *node, char rule, dtype type) {
    if (dtype_is_float(type) && strchr("fFp", rule))
        return NULL;
    switch (rule) {
    case 'p':
        if (only_picks_values(node))
            return dtype_size(type) <= 4 ? NULL : "a float type, or have at most 32 bits";
        return "a float type";
    case 'f':
    case 'F':
        return "a float type";
    case 'i':
        return type == DTYPE_I32 || type == DTYPE_I64 ? NULL : "int32 or int64";
    case 'b':
        return type == DTYPE_BOOL ? NULL : "bool";
    default:
        return NULL;
    }
}

static dtype type_of(const onnx_value *value, const dtype *types) {
    return value->tensor ? value->tensor->dtype : types[value->number];
}

static dtype input_type(const onnx_node *node, int slot, const dtype *types) {
    return node->inputs[slot] ? type_of(node->inputs[slot], types) : DTYPE_NONE;
}

static bool check_inputs(const onnx_node *node, const dtype *types, error *err) {
    int first = -1; /* Of those that share a type. */
    for (int slot = 0; slot < node->input_count; slot++) {
        const char rule = letter_at(rules_of(node), slot);
        const dtype type = input_type(node, slot, types);
        if (type == DTYPE_NONE)
            continue;
        const char *wanted = unmet_rule(node, rule, type);
        if (wanted)
            return FAIL_MODEL(err, "input %d must be %s, but is %s", slot, wanted,
                              dtype_name(type));
        if (rule != 't' && rule != 'f')
            continue;
        first = first < 0 ? slot : first;
        if (type != input_type(node, first, types))
            return FAIL_MODEL(err, "inputs %d and %d must have one type, but are %s and %s", first,
                              slot, dtype_name(input_type(node, first, types)), dtype_name(type));
    }
    return true;
}

static dtype named_type(const onnx_node *node, const char *attribute, error *err) {
    return onnx_dtype(onnx_int(&(lowering){.node = node}, attribute, 1), err);
}

static dtype output_type(const onnx_node *node, int slot, int opset, const dtype *types,
                         error *err) {
    const char rule = letter_at(strchr(rules_of(node), '>') + 1, slot);
    switch (rule) {
    case 'c':
        return named_type(node, "to", err);
    case 's':
        return named_type(node, "stash_type", err);
    case 'v':
        return node->attribute_count ? node->attributes[0].tensor.dtype : DTYPE_F32;
    case 'i':
        return DTYPE_I64;
    case 'b':
        return DTYPE_BOOL;
    case 'm':
        return opset < 10 ? input_type(node, 0, types) : DTYPE_BOOL;
    default:
        return input_type(node, rule - '0', types);
    }
}

static bool follow_node(const onnx_node *node, int opset, dtype *types, error *err) {
    bool ok = check_inputs(node, types, err);
    for (int slot = 0; ok && slot < node->output_count; slot++)
        ok = !node->outputs[slot] ||
             (types[node->outputs[slot]->number] = output_type(node, slot, opset, types, err));
    return ok || onnx_blame(node, err);
}

static bool settle_type(onnx_port *output, dtype made, error *err) {
    if (output->dtype && output->dtype != made)
        return FAIL_MODEL(err, "the output \"%.128s\" is declared as %s, but comes out as %s",
                          output->value->name, dtype_name(output->dtype), dtype_name(made));
    output->dtype = made;
    return true;
}

bool onnx_check_types(message *loaded, error *err) {
    const onnx_model *model = loaded->onnx;
    dtype *types = onnx_take(loaded, model->value_count, sizeof *types, err);
    bool ok = types != NULL;
    for (size_t i = 0; ok && i < model->input_count; i++)
        types[model->inputs[i].value->number] = model->inputs[i].dtype;
    for (size_t i = 0; ok && i < model->node_count; i++)
        ok = follow_node(model->nodes[i], model->opset, types, err);
    for (size_t i = 0; ok && i < model->output_count; i++)
        ok = settle_type(&model->outputs[i], type_of(model->outputs[i].value, types), err);
    return ok;
}
