#include "graph/from_json.h"

#include <search.h>
#include <string.h>

#include "base/text.h"

static const char *const graph_keys[] = {"steps", "outputs", NULL};
static const char *const step_keys[] = {"op", "inputs", "params", "outputs", NULL};

static bool is_among(const char *key, const char *const *known) {
    while (*known && strcmp(*known, key) != 0)
        known++;
    return *known != NULL;
}

/* `op` is the step's, if it is known, and tells where a misplaced key belongs. */
static bool check_keys(json_t *object, const char *const *known, const op_def *op, error *err) {
    const char *key;
    const json_t *member;
    json_object_foreach(object, key, member) {
        if (is_among(key, known))
            continue;
        nearest_name search = {.given = key};
        for (size_t i = 0; known[i]; i++)
            nearest_name_offer(&search, known[i]);
        error_set(err, ERR_INVALID_INPUT, key, "unknown key \"%.100s\"; ", key);
        if (op && op_param(op, key, NULL))
            error_append(err, "it belongs in \"params\"");
        else if (op && op_input_slot(op, key, NULL) >= 0)
            error_append(err, "it belongs in \"inputs\"");
        else
            error_append(err, "the nearest is \"%s\"", search.best);
        return false;
    }
    return true;
}

/* NULL unless it is a string that can be a name. */
static const char *name_in(const json_t *given) {
    const char *name = json_string_value(given);
    return name && name[0] && strlen(name) == json_string_length(given) ? name : NULL;
}

static bool blame_step(size_t number, const op_def *op, error *err) {
    if (op)
        error_prepend(err, "step %zu (%s): ", number, op->name);
    else
        error_prepend(err, "step %zu: ", number);
    error_set_field(err, "graph.steps[%zu]%s%s", number, err->field[0] ? "." : "", err->field);
    return false;
}

static bool blame_input(const json_step *reader, int slot, error *err) {
    error_set_field(err, "inputs.%s", op_input_name(reader->op, slot).text);
    return blame_step(reader->number, reader->op, err);
}

bool json_graph_blame_reader(const json_name *read, error *err) {
    if (read->first_reader)
        return blame_input(read->first_reader, read->first_slot, err);
    error_prepend(err, "the graph's outputs: ");
    error_set_field(err, "graph.outputs");
    return false;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const json_name *)a)->name, ((const json_name *)b)->name);
}

json_name *json_graph_find(const json_graph *self, const char *name) {
    json_name **found = tfind(&(json_name){.name = name}, &self->by_name, compare_names);
    return found ? *found : NULL;
}

static json_name *add_name(json_graph *self, const char *name, error *err) {
    json_name *added = region_take(&self->graph->memory, 1, sizeof *added, err);
    if (!added)
        return NULL;
    *added = (json_name){name, .same_kind = added};
    if (!tsearch(added, &self->by_name, compare_names)) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    STAILQ_INSERT_TAIL(&self->names, added, link);
    return added;
}

static json_name *find_or_add(json_graph *self, const char *name, error *err) {
    json_name *found = json_graph_find(self, name);
    return found ? found : add_name(self, name, err);
}

static json_name *root_of(json_name *name) {
    for (; name->same_kind != name; name = name->same_kind)
        name->same_kind = name->same_kind->same_kind;
    return name;
}

/* False if the name is already of the other kind. */
static bool settle_kind(json_name *name, bool is_index) {
    json_name *root = root_of(name);
    if (!root->is_settled)
        root->is_index = is_index;
    root->is_settled = true;
    return root->is_index == is_index;
}

/* Where two kinds meet, the step's own check of its dtypes refuses them. */
static void join_kinds(json_name *a, json_name *b) {
    a = root_of(a), b = root_of(b);
    if (!a->is_settled)
        a->same_kind = b;
    else if (!b->is_settled)
        b->same_kind = a;
}

/* A cast's result is whatever its readers need, until its dtype is checked. */
static void find_output_kind(const json_step *of, int output) {
    const bool is_index = op_output_port(of->op, output)->is_index;
    if (is_index || !op_input_port(of->op, 0)->any_dtype)
        settle_kind(of->outputs[output], is_index);
    else if (!op_param(of->op, "to", NULL))
        for (int slot = 0; slot < of->input_count; slot++)
            if (of->inputs[slot].name && op_input_port(of->op, slot)->any_dtype)
                join_kinds(of->outputs[output], of->inputs[slot].name);
}

static bool read_input(json_graph *self, json_step *into, int slot, const json_t *given,
                       error *err) {
    const op_port *port = op_input_port(into->op, slot);
    if (into->inputs[slot].name || into->inputs[slot].number)
        return FAIL(err, ERR_INVALID_INPUT, NULL, "%s is given twice",
                    op_input_name(into->op, slot).text);
    if (json_is_number(given) && !port->is_index) {
        into->inputs[slot].number = given;
        return true;
    }
    const char *name = name_in(given);
    if (!name)
        return FAIL(err, ERR_INVALID_INPUT, NULL,
                    "%s must be a string that names a tensor%s; other values go in the request's "
                    "inputs",
                    op_input_name(into->op, slot).text, port->is_index ? "" : ", or one number");
    json_name *read = into->inputs[slot].name = find_or_add(self, name, err);
    if (!read)
        return false;
    if (!port->any_dtype && !port->may_be_index && !settle_kind(read, port->is_index))
        return FAIL(err, ERR_INVALID_INPUT, NULL, "%s takes %s, but \"%.128s\" holds %s",
                    port->name, port->is_index ? "indices" : "values", name,
                    port->is_index ? "values" : "indices");
    if (!read->first_reader) {
        read->first_reader = into;
        read->first_slot = slot;
    }
    return true;
}

static bool read_input_port(json_graph *self, json_step *into, const char *name,
                            const json_t *given, error *err) {
    const int slot = op_input_slot(into->op, name, err);
    if (slot < 0 || json_is_null(given))
        return slot >= 0;
    if (!op_names_list(into->op, slot, name))
        return read_input(self, into, slot, given, err);
    const size_t count = json_array_size(given);
    if (count < 1 || count > MAX_LIST_ITEMS)
        return FAIL(err, ERR_INVALID_INPUT, NULL, "%s must be a list of 1 to %d names", name,
                    MAX_LIST_ITEMS);
    for (size_t i = 0; i < count; i++)
        if (!read_input(self, into, slot + (int)i, json_array_get(given, i), err))
            return false;
    return true;
}

static bool read_output_port(json_graph *self, json_step *into, const char *port,
                             const json_t *given, error *err) {
    const int slot = op_output_slot(into->op, port, err);
    if (slot < 0 || json_is_null(given))
        return slot >= 0;
    const char *name = name_in(given);
    if (!name)
        return FAIL(err, ERR_INVALID_INPUT, NULL, "%s must be a string that names a tensor", port);
    const json_name *earlier = json_graph_find(self, name);
    if (earlier && earlier->producer)
        return FAIL(err, ERR_INVALID_INPUT, NULL,
                    "\"%.128s\" is defined twice: here, and by step %zu", name,
                    earlier->producer->number);
    if (earlier)
        return FAIL(err, ERR_INVALID_INPUT, NULL,
                    "\"%.128s\" is defined here, but step %zu already reads it; steps run in "
                    "order, and no name can be defined twice",
                    name, earlier->first_reader->number);
    json_name *written = add_name(self, name, err);
    if (!written)
        return false;
    written->producer = into;
    into->outputs[slot] = written;
    find_output_kind(into, slot);
    return true;
}

typedef bool port_reader(json_graph *self, json_step *into, const char *port, const json_t *given,
                         error *err);

static bool read_ports(json_graph *self, json_step *into, const json_t *source, const char *key,
                       port_reader *read, error *err) {
    json_t *ports = json_object_get(source, key);
    if (!json_is_object(ports))
        return FAIL(err, ERR_INVALID_INPUT, key,
                    "\"%s\" must be an object that gives a tensor's name for each of the op's %s",
                    key, key);
    const char *port;
    const json_t *given;
    json_object_foreach(ports, port, given) {
        if (!read(self, into, port, given, err)) {
            error_set_field(err, "%s.%s", key, port);
            return false;
        }
    }
    return true;
}

static bool read_op_and_params(json_graph *self, json_step *into, json_t *source, error *err) {
    const char *name = name_in(json_object_get(source, "op"));
    const op_def *op = name ? op_find(name, err) : NULL;
    if (name && !op) {
        error_set_field(err, "op");
        return false;
    }
    if (!check_keys(source, step_keys, op, err))
        return false;
    if (!op)
        return FAIL(err, ERR_INVALID_INPUT, "op",
                    "a step must be an object whose \"op\" names an op, such as \"conv2d\"");
    json_t *params = json_object_get(source, "params");
    if (params && !json_is_null(params) && !json_is_object(params))
        return FAIL(err, ERR_INVALID_PARAM, "params", "\"params\" must be an object");
    const param_sources sources = {.object = json_is_object(params) ? params : NULL};
    if (!params_read(&into->params, &self->graph->memory, op, &sources, err))
        return false;
    into->op = op;
    return true;
}

static bool make_room_for_inputs(json_graph *self, json_step *into, const json_t *source,
                                 error *err) {
    const char *name;
    const json_t *given;
    json_object_foreach(json_object_get(source, "inputs"), name, given) {
        const int slot = op_input_slot(into->op, name, NULL);
        const size_t items = slot >= 0 && op_names_list(into->op, slot, name)
                                 ? min_size(json_array_size(given), MAX_LIST_ITEMS)
                                 : 1;
        into->input_count = (int)max_i64(into->input_count, slot + (int)items);
    }
    into->inputs =
        region_take(&self->graph->memory, (size_t)into->input_count, sizeof *into->inputs, err);
    return into->inputs != NULL;
}

static unsigned wanted_outputs(const json_step *of) {
    unsigned wanted = 0;
    for (int slot = 0; slot < MAX_OUTPUT_PORTS; slot++)
        wanted |= (unsigned)(of->outputs[slot] != NULL) << slot;
    return wanted;
}

static bool read_step(json_graph *self, json_step *into, json_t *source, error *err) {
    return read_op_and_params(self, into, source, err) &&
           make_room_for_inputs(self, into, source, err) &&
           read_ports(self, into, source, "inputs", read_input_port, err) &&
           read_ports(self, into, source, "outputs", read_output_port, err) &&
           (wanted_outputs(into) ||
            FAIL(err, ERR_INVALID_INPUT, "outputs", "\"outputs\" must name at least one output"));
}

static bool read_graph_outputs(json_graph *self, error *err) {
    for (size_t i = 0; i < json_array_size(self->outputs); i++) {
        const char *name = name_in(json_array_get(self->outputs, i));
        if (!name)
            return FAIL(err, ERR_INVALID_INPUT, "graph.outputs",
                        "the graph's outputs must be names of tensors, but item %zu is not", i);
        json_name *output = find_or_add(self, name, err);
        if (!output)
            return false;
        if (output->is_output)
            return FAIL(err, ERR_INVALID_INPUT, "graph.outputs",
                        "the graph's outputs list \"%.128s\" twice", name);
        output->is_output = true;
    }
    return true;
}

static bool check_outline(json_t *source, error *err) {
    if (!check_keys(source, graph_keys, NULL, err)) {
        error_prepend(err, "the graph has an ");
        error_set_field(err, "graph.%s", err->field);
        return false;
    }
    const json_t *steps = json_object_get(source, "steps");
    size_t outputs = json_array_size(json_object_get(source, "outputs"));
    if (!json_is_array(steps))
        return FAIL(err, ERR_INVALID_INPUT, "graph.steps", "a graph needs a list of \"steps\"");
    if (json_array_size(steps) > MAX_GRAPH_STEPS)
        return FAIL(err, ERR_TOO_LARGE, "graph.steps",
                    "a graph may have %d steps, a fixed limit, and this one has %zu",
                    MAX_GRAPH_STEPS, json_array_size(steps));
    if (outputs > MAX_TENSORS)
        return FAIL(err, ERR_TOO_LARGE, "graph.outputs",
                    "a graph may have %d outputs, a fixed limit, and this one has %zu", MAX_TENSORS,
                    outputs);
    return outputs > 0 || FAIL(err, ERR_INVALID_INPUT, "graph.outputs",
                               "a graph needs \"outputs\", a list of at least one name");
}

bool json_graph_read(json_graph *self, json_t *source, error *err) {
    STAILQ_INIT(&self->names);
    if (!check_outline(source, err))
        return false;
    const json_t *steps = json_object_get(source, "steps");
    self->outputs = json_object_get(source, "outputs");
    self->step_count = json_array_size(steps);
    self->steps = region_take(&self->graph->memory, self->step_count, sizeof *self->steps, err);
    for (size_t i = 0; self->steps && i < self->step_count; i++) {
        json_step *next = &self->steps[i];
        next->number = i;
        if (!read_step(self, next, json_array_get(steps, i), err))
            return blame_step(i, next->op, err);
        if (!graph_pace(self->graph, (size_t)next->input_count * KIB / 4, err))
            return false;
    }
    json_name *one;
    STAILQ_FOREACH(one, &self->names, link) {
        one->is_index = root_of(one)->is_index;
    }
    return self->steps && read_graph_outputs(self, err);
}

static bool refuse_output(const json_graph *self, const char *name, error *err) {
    nearest_name search = {.given = name};
    const json_name *one;
    STAILQ_FOREACH(one, &self->names, link) {
        nearest_name_offer(&search, one->name);
    }
    return FAIL_PARAM(err, &outputs_param,
                      "the graph has no value \"%.128s\"; the nearest is \"%.128s\"", name,
                      search.best);
}

bool json_graph_choose_outputs(json_graph *self, const json_t *names, error *err) {
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (!json_graph_find(self, name))
            return refuse_output(self, name, err);
    }
    self->outputs = names;
    return true;
}

static void leave(void *name) {
    (void)name;
}

void json_graph_free(json_graph *self) {
    tdestroy(self->by_name, leave);
}

bool json_graph_check_clashes(const json_graph *self, const message *tensors, const char *whose,
                              error *err) {
    for (size_t i = 0; i < tensors->tensor_count; i++) {
        const json_name *same = json_graph_find(self, tensors->tensors[i].name);
        if (same && same->producer) {
            error_set(err, ERR_INVALID_INPUT, "outputs",
                      "\"%.128s\" is defined twice: here, and as one of %s tensors", same->name,
                      whose);
            return blame_step(same->producer->number, same->producer->op, err);
        }
    }
    return true;
}

static bool fit_number(const json_step *reader, int slot, dtype *type, error *err) {
    const int64_t number = json_integer_value(reader->inputs[slot].number);
    const wire_tensor tensor = {op_input_port(reader->op, slot)->name, DTYPE_I64,
                                .encoding = VALUES_BINARY,
                                .values = {(const char *)&number, sizeof number}};
    return wire_tensor_fit_integers(&tensor, type, NULL, err) || blame_input(reader, slot, err);
}

bool json_graph_fit_numbers(const json_graph *self, dtype *type, error *err) {
    for (const json_step *one = self->steps; one < self->steps + self->step_count; one++) {
        for (int slot = 0; slot < one->input_count; slot++)
            if (json_is_integer(one->inputs[slot].number) && !fit_number(one, slot, type, err))
                return false;
        if (!params_fit_integers(&one->params, type, err))
            return blame_step(one->number, one->op, err);
    }
    return true;
}

static bool build_step(const json_graph *self, const json_step *source, error *err) {
    graph *into = self->graph;
    graph_value **inputs =
        region_take(&into->memory, (size_t)source->input_count, sizeof(graph_value *), err);
    if (!inputs)
        return false;
    for (int slot = 0; slot < source->input_count; slot++) {
        const json_input *input = &source->inputs[slot];
        if (input->name)
            inputs[slot] = input->name->value;
        else if (input->number &&
                 !(inputs[slot] = graph_add_fill(into, into->dtype, &(shape){0},
                                                 json_number_value(input->number), err)))
            return blame_input(source, slot, err);
    }
    node_spec spec = {source->op,          source->params,         inputs,
                      source->input_count, wanted_outputs(source), .is_listed = true};
    if (self->adapt && !self->adapt(self->context, &spec, inputs, err))
        return blame_step(source->number, source->op, err);
    const graph_node *node = graph_add_node(into, &spec, err);
    for (int slot = 0; node && slot < MAX_OUTPUT_PORTS; slot++) {
        json_name *output = source->outputs[slot];
        if (!output)
            continue;
        output->value = node->outputs[slot];
        if (!(output->value->name = region_copy_text(&into->memory, output->name, err)))
            return false;
    }
    return node != NULL;
}

static void blame_node(const graph_node *listed, error *err) {
    blame_step(listed->step_number, listed->step.op, err);
}

bool json_graph_build(const json_graph *self, error *err) {
    graph *into = self->graph;
    into->blame = blame_node;
    for (size_t i = 0; i < self->step_count; i++)
        if (!build_step(self, &self->steps[i], err))
            return false;
    graph_set_output_count(into, json_array_size(self->outputs), err);
    for (size_t i = 0; i < json_array_size(self->outputs); i++) {
        const char *name = json_string_value(json_array_get(self->outputs, i));
        graph_add_output(into, json_graph_find(self, name)->value, name, err);
    }
    return !into->failed;
}
