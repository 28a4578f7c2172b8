/* Orders a model's nodes, and checks all of them that doesn't depend on shapes or types. */
#include "codec/slice.h"
#include "graph/onnx/internal.h"

bool onnx_blame(const onnx_node *node, error *err) {
    if (err->code == ERR_OVERLOADED)
        return false;
    error_prepend(err, "%s node \"%.128s\": ", node->op->name, node->label);
    error_set_field(err, "model");
    return false;
}

const onnx_attribute *onnx_attribute_find(const onnx_node *node, const char *name) {
    for (size_t i = 0; i < node->attribute_count; i++)
        if (strcmp(node->attributes[i].name, name) == 0)
            return &node->attributes[i];
    return NULL;
}

/* One item of an operator's `attributes`. */
typedef struct {
    char name[48];
    bool required;
    char type;
    span words;
} attribute_rule;

static span rules_of(const onnx_node *node) {
    return span_of(node->op->attributes ? node->op->attributes : "");
}

static attribute_rule take_rule(span *rules) {
    span item = span_split(rules, ' ');
    const size_t length = strcspn(item.data, ":!");
    attribute_rule rule = {.required = item.data[length] == '!', .type = item.data[length + 1]};
    memcpy(rule.name, item.data, min_size(length, sizeof rule.name - 1));
    span_split(&item, '=');
    rule.words = item;
    return rule;
}

static bool check_value(const onnx_attribute *given, attribute_rule rule, error *err) {
    static const char letters[] = {
        [ATTRIBUTE_FLOAT] = 'f',  [ATTRIBUTE_INT] = 'i',    [ATTRIBUTE_STRING] = 's',
        [ATTRIBUTE_TENSOR] = 't', [ATTRIBUTE_FLOATS] = 'F', [ATTRIBUTE_INTS] = 'I'};
    if ((size_t)given->type >= sizeof letters || letters[given->type] != rule.type)
        return FAIL_MODEL(err, "the attribute %s has the wrong type", rule.name);
    for (span words = rule.words; words.size > 0;)
        if (span_equals(span_split(&words, '|'), given->text))
            return true;
    return rule.words.size == 0 ||
           FAIL_MODEL(err, "%s \"%.64s\" is not supported: it must be one of %.*s", rule.name,
                      given->text, (int)rule.words.size, rule.words.data);
}

static bool check_attribute(const onnx_node *node, const onnx_attribute *given, error *err) {
    if (onnx_attribute_find(node, given->name) != given)
        return FAIL_MODEL(err, "the attribute %.64s is given twice", given->name);
    for (span rules = rules_of(node); rules.size > 0;) {
        const attribute_rule rule = take_rule(&rules);
        if (strcmp(rule.name, given->name) == 0)
            return check_value(given, rule, err);
    }
    return FAIL_MODEL(err, "the attribute %.64s is not supported", given->name);
}

static bool check_node(const onnx_node *node, error *err) {
    const onnx_operator *op = node->op;
    const int most_outputs = op->most_outputs ? op->most_outputs : 1;
    if (node->input_count > op->most_inputs)
        return FAIL_MODEL(err, "it has %d inputs, but may have %d", node->input_count,
                          op->most_inputs);
    if (node->output_count > most_outputs)
        return FAIL_MODEL(err, "it has %d outputs, but only %d are supported", node->output_count,
                          most_outputs);
    const int required = op->most_inputs > MAX_INPUT_PORTS ? node->input_count : 0;
    for (int slot = 0; slot < max_i64(op->least_inputs, required); slot++)
        if (slot >= node->input_count || !node->inputs[slot])
            return FAIL_MODEL(err, "input %d is missing", slot);
    for (size_t i = 0; i < node->attribute_count; i++)
        if (!check_attribute(node, &node->attributes[i], err))
            return false;
    for (span rules = rules_of(node); rules.size > 0;) {
        const attribute_rule rule = take_rule(&rules);
        if (rule.required && !onnx_attribute_find(node, rule.name))
            return FAIL_MODEL(err, "the attribute %s is missing", rule.name);
    }
    return true;
}

typedef struct {
    enum { UNSEEN, OPEN, PLACED } state;
    int next_input;
    onnx_node *reader; /* That waits for it. */
} visit;

/* The format demands this order, but converters that add casts don't keep to it. A depth-first
 * walk leaves a file that does as it is. The nodes lie in one array, in the file's order. */
static bool sort_nodes(onnx_model *model, visit *visits, error *err) {
    onnx_node *all = model->node_count ? model->nodes[0] : NULL;
    size_t placed = 0;
    for (size_t start = 0; start < model->node_count; start++) {
        for (onnx_node *node = &all[start]; node && visits[node - all].state != PLACED;) {
            visit *own = &visits[node - all];
            own->state = OPEN;
            if (own->next_input == node->input_count) {
                own->state = PLACED;
                model->nodes[placed++] = node;
                node = own->reader;
                continue;
            }
            const onnx_value *input = node->inputs[own->next_input++];
            if (!input || !input->producer || visits[input->producer - all].state == PLACED)
                continue;
            if (visits[input->producer - all].state == OPEN)
                return FAIL_MODEL(err, "\"%.128s\" is computed from itself", input->name);
            visits[input->producer - all].reader = node;
            node = input->producer;
        }
    }
    return true;
}

static bool must_know(const onnx_node *node, int slot) {
    return (slot < MAX_INPUT_PORTS && node->op->constants >> slot & 1) ||
           (node->decides_shapes && !node->op->reads_only_shapes);
}

/* `origins` has, for each value, an input of the model on whose values it depends. */
static bool check_known(const onnx_node *node, const onnx_value **origins, error *err) {
    const onnx_value *any = NULL;
    for (int slot = 0; slot < node->input_count; slot++) {
        const onnx_value *input = node->inputs[slot];
        const onnx_value *origin = input ? origins[input->number] : NULL;
        if (origin && must_know(node, slot))
            return FAIL_MODEL(err,
                              "\"%.128s\" must follow from constants and shapes, but depends on "
                              "the values of the input \"%.128s\"; shapes that depend on values "
                              "are not supported",
                              input->name, origin->name);
        any = any || node->op->reads_only_shapes ? any : origin;
    }
    for (int slot = 0; slot < node->output_count; slot++)
        if (node->outputs[slot])
            origins[node->outputs[slot]->number] = any;
    return true;
}

static void mark_shape_arithmetic(const onnx_model *model) {
    for (size_t i = model->node_count; i-- > 0;) {
        const onnx_node *node = model->nodes[i];
        for (int slot = 0; slot < node->input_count; slot++)
            if (node->inputs[slot] && node->inputs[slot]->producer && must_know(node, slot))
                node->inputs[slot]->producer->decides_shapes = true;
    }
}

bool onnx_check(message *loaded, error *err) {
    onnx_model *model = loaded->onnx;
    visit *visits = onnx_take(loaded, model->node_count, sizeof *visits, err);
    const onnx_value **origins =
        visits ? onnx_take(loaded, model->value_count, sizeof(onnx_value *), err) : NULL;
    if (!origins || !sort_nodes(model, visits, err))
        return false;
    for (size_t i = 0; i < model->input_count; i++)
        origins[model->inputs[i].value->number] = model->inputs[i].value;
    for (size_t i = 0; i < model->node_count; i++)
        if (!check_node(model->nodes[i], err) || !check_known(model->nodes[i], origins, err))
            return onnx_blame(model->nodes[i], err);
    mark_shape_arithmetic(model);
    return true;
}
