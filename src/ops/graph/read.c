/* From JSON to nodes and values. */
#include <stdlib.h>

#include "base/buffer.h"
#include "base/text.h"
#include "ops/graph/graph.h"

/* A graph below this size is part of a connection's fixed cost. */
#define LARGEST_UNCHARGED MIB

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

static graph_value *add_value(graph *self, const char *name, bool is_index, error *err) {
    json_t *index = json_integer((json_int_t)self->value_count);
    if (json_object_set_new_nocheck(self->names, name, index) != 0) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    graph_value *added = &self->values[self->value_count++];
    *added = (graph_value){.name = name, .is_index = is_index};
    return added;
}

static graph_value *find_or_add(graph *self, const char *name, bool is_index, error *err) {
    graph_value *found = graph_find(self, name);
    return found ? found : add_value(self, name, is_index, err);
}

static bool read_input(graph *self, node *into, int slot, const char *name, error *err) {
    const op_port *port = &into->step->op->family->inputs[slot];
    graph_value *read = find_or_add(self, name, port->is_index, err);
    if (!read)
        return false;
    if (read->is_index != port->is_index)
        return FAIL(err, ERR_INVALID_INPUT, NULL, "%s takes %s, but \"%.128s\" holds %s",
                    port->name, port->is_index ? "indices" : "values", name,
                    port->is_index ? "values" : "indices");
    if (read->reads++ == 0) {
        read->first_reader = into;
        read->first_slot = slot;
    }
    into->reads[slot] = read;
    return true;
}

static bool read_output(graph *self, node *into, int slot, const char *name, error *err) {
    const graph_value *earlier = graph_find(self, name);
    if (earlier && earlier->producer)
        return FAIL(err, ERR_INVALID_INPUT, NULL,
                    "\"%.128s\" is defined twice: here, and by step %td", name,
                    earlier->producer - self->nodes);
    if (earlier)
        return FAIL(err, ERR_INVALID_INPUT, NULL,
                    "\"%.128s\" is defined here, but step %td already reads it; steps run in "
                    "order, and no name can be defined twice",
                    name, earlier->first_reader - self->nodes);
    graph_value *written =
        add_value(self, name, into->step->op->family->outputs[slot].is_index, err);
    if (written)
        written->producer = into;
    into->outputs[slot] = into->writes[slot] = written;
    return written != NULL;
}

/* A step's "inputs" or "outputs". */
typedef struct {
    const char *key;
    int (*slot_of)(const op_def *op, const char *name, error *err);
    bool (*read)(graph *self, node *into, int slot, const char *name, error *err);
} port_kind;

static const port_kind input_ports = {"inputs", op_input_slot, read_input};
static const port_kind output_ports = {"outputs", op_output_slot, read_output};

static bool read_port(graph *self, node *into, const port_kind *kind, const char *port,
                      const json_t *given, error *err) {
    int slot = kind->slot_of(into->step->op, port, err);
    if (slot < 0)
        return false;
    if (json_is_null(given))
        return true;
    if (!name_in(given))
        return FAIL(err, ERR_INVALID_INPUT, NULL,
                    "%s must be a string that names a tensor; values go in the request's inputs",
                    port);
    return kind->read(self, into, slot, name_in(given), err);
}

static bool read_ports(graph *self, node *into, const port_kind *kind, const json_t *source,
                       error *err) {
    json_t *ports = json_object_get(source, kind->key);
    if (!json_is_object(ports))
        return FAIL(err, ERR_INVALID_INPUT, kind->key,
                    "\"%s\" must be an object that gives a tensor's name for each of the op's %s",
                    kind->key, kind->key);
    const char *port;
    const json_t *given;
    json_object_foreach(ports, port, given) {
        if (!read_port(self, into, kind, port, given, err)) {
            error_set_field(err, "%s.%s", kind->key, port);
            return false;
        }
    }
    return true;
}

static bool read_op_and_params(node *into, json_t *source, error *err) {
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
    into->params = json_is_object(params) ? params : NULL;
    into->step = step_create(op, &(param_sources){.object = into->params}, err);
    return into->step != NULL;
}

static bool read_step(graph *self, node *into, json_t *source, error *err) {
    if (!read_op_and_params(into, source, err) ||
        !read_ports(self, into, &input_ports, source, err))
        return false;
    size_t values_before = self->value_count;
    return read_ports(self, into, &output_ports, source, err) &&
           (self->value_count > values_before ||
            FAIL(err, ERR_INVALID_INPUT, "outputs", "\"outputs\" must name at least one output"));
}

static bool read_graph_outputs(graph *self, const json_t *names, error *err) {
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = name_in(json_array_get(names, i));
        if (!name)
            return FAIL(err, ERR_INVALID_INPUT, "graph.outputs",
                        "the graph's outputs must be names of tensors, but item %zu is not", i);
        graph_value *output = find_or_add(self, name, false, err);
        if (!output)
            return false;
        if (output->is_output)
            return FAIL(err, ERR_INVALID_INPUT, "graph.outputs",
                        "the graph's outputs list \"%.128s\" twice", name);
        output->is_output = true;
        self->outputs[self->output_count++] = output;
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

static bool charge(graph *self, size_t bytes, size_t held, error *err) {
    if (bytes <= LARGEST_UNCHARGED)
        return true;
    if (bytes + held > budget_limit())
        return FAIL(err, ERR_TOO_LARGE, "graph",
                    "planning this graph takes %zu bytes of memory, but --max-memory is %zu",
                    bytes + held, budget_limit());
    if (!budget_charge(bytes))
        return FAIL(err, ERR_OVERLOADED, "graph",
                    "planning this graph takes %zu bytes of memory, and %zu of the %zu that "
                    "--max-memory allows are in use",
                    bytes, budget_in_use(), budget_limit());
    self->program.charged = bytes;
    return true;
}

static bool allocate(graph *self, size_t steps, size_t outputs, size_t held, error *err) {
    size_t most_values = steps * (STEP_INPUTS + STEP_OUTPUTS) + outputs;
    if (!charge(self, steps * (sizeof(node) + sizeof(step)) + most_values * sizeof(graph_value),
                held, err))
        return false;
    self->nodes = calloc(steps + 1, sizeof *self->nodes);
    self->schedule = calloc(steps + 1, sizeof(node *));
    self->values = reallocarray(NULL, most_values, sizeof *self->values);
    self->names = json_object();
    self->outputs = calloc(outputs, sizeof(graph_value *));
    self->output_infos = calloc(outputs, sizeof *self->output_infos);
    self->output_sources = calloc(outputs, sizeof *self->output_sources);
    return (self->nodes && self->schedule && self->values && self->names && self->outputs &&
            self->output_infos && self->output_sources) ||
           FAIL_OUT_OF_MEMORY(err);
}

static bool read_into(graph *self, json_t *source, size_t held, error *err) {
    const json_t *steps = json_object_get(source, "steps");
    const json_t *outputs = json_object_get(source, "outputs");
    if (!check_outline(source, err) ||
        !allocate(self, json_array_size(steps), json_array_size(outputs), held, err))
        return false;
    for (size_t i = 0; i < json_array_size(steps); i++) {
        node *next = self->schedule[i] = &self->nodes[self->node_count++];
        next->turn = i;
        if (!read_step(self, next, json_array_get(steps, i), err))
            return blame_step(self, next, err);
    }
    return read_graph_outputs(self, outputs, err);
}

graph *graph_read(json_t *source, size_t held, error *err) {
    graph *self = calloc(1, sizeof *self);
    if (self ? read_into(self, source, held, err) : FAIL_OUT_OF_MEMORY(err))
        return self;
    graph_free(self);
    return NULL;
}

void graph_free(graph *any) {
    if (!any)
        return;
    for (size_t i = 0; i < any->node_count; i++)
        step_free(any->nodes[i].step);
    free(any->nodes);
    free(any->schedule);
    free(any->values);
    json_decref(any->names);
    free(any->outputs);
    free(any->output_infos);
    free(any->output_sources);
    if (any->program.charged)
        budget_refund(any->program.charged);
    free(any);
}
