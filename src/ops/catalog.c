/* Describes the ops, for /v1/ops and all that is generated from it. */
#include <stdlib.h>

#include "ops/json.h"
#include "ops/op.h"

static const char *const type_names[PARAM_TYPE_COUNT] = {
    [PARAM_BOOLEAN] = "boolean",   [PARAM_INTEGER] = "integer", [PARAM_NUMBER] = "number",
    [PARAM_WORD] = "word",         [PARAM_LETTERS] = "letters", [PARAM_DTYPE] = "dtype",
    [PARAM_PER_AXIS] = "per_axis", [PARAM_PADDING] = "padding", [PARAM_INTEGERS] = "integers",
    [PARAM_NUMBERS] = "numbers",   [PARAM_OUTPUTS] = "outputs", [PARAM_AXES] = "axes",
};

static json_t *describe_ports(const op_port *ports, int count, bool inputs) {
    json_t *list = json_array();
    for (const op_port *port = ports; port < ports + count; port++) {
        json_t *entry = json_with(json_object(), "name", json_string(port->name));
        entry = json_with(entry, inputs ? "required" : "default", json_boolean(!port->optional));
        if (port->is_list)
            entry = json_with(entry, "list", json_true());
        if (port->is_index)
            entry = json_with(entry, "dtype", json_string(dtype_name(DTYPE_I64)));
        list = json_plus(list, json_with(entry, "description", json_string(port->about)));
    }
    return list;
}

static json_t *describe_words(const op_def *op, const param_def *def) {
    json_t *words = json_array();
    for (const param_word *word = def->words; word->text; word++)
        if (def != &algorithm_param || op_takes_algorithm(op, (conv_algorithm)word->value))
            words = json_plus(words, json_string(word->text));
    return words;
}

static json_t *describe_param(const op_def *op, const param_def *def) {
    json_t *entry = json_with(json_object(), "name", json_string(def->name));
    entry = json_with(entry, "type", json_string(type_names[def->type]));
    entry = json_with(entry, "required", json_boolean(def->required));
    entry = json_with(entry, "default",
                      def->default_json ? json_loads(def->default_json, JSON_DECODE_ANY, NULL)
                                        : json_null());
    if (def->words)
        entry = json_with(entry, "words", describe_words(op, def));
    bool has_integers = def->type == PARAM_INTEGER || def->type == PARAM_PER_AXIS ||
                        def->type == PARAM_PADDING || def->type == PARAM_INTEGERS;
    if (has_integers && def->least > -MAX_POSITION)
        entry = json_with(entry, "minimum", json_integer(def->least));
    if (def->null_items)
        entry = json_with(entry, "null_items", json_true());
    if (def->may_be_empty)
        entry = json_with(entry, "may_be_empty", json_true());
    return json_with(entry, "description", json_string(def->about));
}

static shape example_shape(const char *pattern, int axes) {
    shape out = {0};
    while (*pattern) {
        char *end;
        int64_t size = strtoll(pattern, &end, 10);
        for (int copies = *end == '*' ? axes : 1; copies > 0; copies--)
            out.dim[out.rank++] = size;
        pattern = end + (*end == '*');
    }
    return out;
}

/* Small integers in no obvious order, so that the result can be checked by hand. */
static json_t *example_tensor(const shape *of, int slot, int least) {
    json_t *data = json_array();
    for (int64_t i = 0; i < shape_count(of); i++)
        data = json_plus(data, json_integer((i * (3 + slot) + slot) % 7 + least));
    return json_with(json_with(json_object(), "shape", json_integers(of->dim, of->rank)), "data",
                     data);
}

static json_t *example(const op_def *op) {
    const op_family *family = op->family;
    json_t *inputs = json_object();
    int ports = op_input_count(op);
    for (int slot = 0; slot < ports + family->inputs[ports - 1].is_list; slot++) {
        const char *pattern = op_input_port(op, slot)->example;
        if (!pattern)
            continue;
        shape size = example_shape(pattern, op->axes);
        inputs = json_with(inputs, op_input_name(op, slot).text,
                           example_tensor(&size, slot, pattern[0] == '+' ? 1 : -2));
    }
    return json_with(json_with(json_object(), "inputs", inputs), "params",
                     json_loads(family->example_params ? family->example_params : "{}", 0, NULL));
}

json_t *op_describe(const op_def *op) {
    const op_family *family = op->family;
    json_t *params = json_array();
    for (int index = 0; op_param_at(op, index); index++)
        params = json_plus(params, describe_param(op, op_param_at(op, index)));
    json_t *entry = json_with(json_object(), "name", json_string(op->name));
    entry = json_with(entry, "summary", json_string(family->summary));
    if (op->axes)
        entry = json_with(entry, "spatial_axes", json_integer(op->axes));
    entry = json_with(entry, "inputs", describe_ports(family->inputs, op_input_count(op), true));
    entry = json_with(entry, "params", params);
    entry =
        json_with(entry, "outputs", describe_ports(family->outputs, op_output_count(op), false));
    return json_with(entry, "example", example(op));
}

json_t *op_describe_all(void) {
    json_t *list = json_array();
    for (size_t i = 0; i < op_count(); i++)
        list = json_plus(list, op_describe(op_at(i)));
    return json_with(json_object(), "ops", list);
}
