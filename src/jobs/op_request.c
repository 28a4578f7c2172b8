/* A request for one op, as a graph of one step. */
#include "jobs/file_binding.h"
#include "ops/family/image.h"

typedef struct {
    binding *binding;
    const op_def *op;
    int slots; /* Enough for the longest list that the request could have. */
    const bound_tensor **bound;
    graph_value **values;
    int input_count;
} op_request;

static bool find_slot(op_request *self, const char *name, int *slot, error *err) {
    if ((*slot = op_input_slot(self->op, name, err)) < 0)
        return false;
    const op_port *port = op_input_port(self->op, *slot);
    if (*slot < self->slots && !op_names_list(self->op, *slot, name)) {
        self->input_count = (int)max_i64(self->input_count, *slot + 1);
        return true;
    }
    error_set(err, ERR_INVALID_INPUT, NULL,
              "%s is a list: give its items the names \"%s.0\", \"%s.1\" and so on, with no gap",
              port->name, port->name, port->name);
    error_set_field(err, "inputs.%s", name);
    return false;
}

static bound_tensor wanted_in(const op_request *self, int slot, const wire_tensor *tensor) {
    const op_port *port = op_input_port(self->op, slot);
    return (bound_tensor){tensor, .is_index = port->is_index, .target = &self->values[slot],
                          .may_be_index = port->may_be_index};
}

static bool add_tensors(op_request *self, const message *body, error *err) {
    for (const wire_tensor *given = body->tensors; given < body->tensors + body->tensor_count;
         given++) {
        int slot;
        if (!find_slot(self, given->name, &slot, err) ||
            !(self->bound[slot] = binding_add(self->binding, wanted_in(self, slot, given), err)))
            return false;
    }
    for (size_t i = 0; i < body->null_count; i++)
        if (op_input_slot(self->op, body->null_names[i], err) < 0)
            return false;
    return true;
}

/* A pair that names an input is a reference. Any other is a param, and has been read. */
static bool add_reference(op_request *self, query_pair pair, error *err) {
    int slot;
    if (op_input_slot(self->op, pair.key, NULL) < 0)
        return true;
    if (!find_slot(self, pair.key, &slot, err))
        return false;
    const bound_tensor *earlier = self->bound[slot];
    const bound_tensor *added = self->bound[slot] = binding_add_reference(
        self->binding, pair.value ? pair.value : "", wanted_in(self, slot, NULL), err);
    if (earlier && (!added || earlier->tensor != added->tensor))
        error_set(err, ERR_INVALID_INPUT, NULL, "%s is given twice, with different values",
                  pair.key);
    else if (added)
        return true;
    error_set_field(err, "inputs.%s", pair.key);
    return false;
}

/* A body that is one file is the first input that is missing, or else the first that is absent. */
static bool add_unnamed(op_request *self, const wire_tensor *given, error *err) {
    const int ports = op_input_count(self->op);
    int slot = -1;
    for (int port = ports - 1; port >= 0; port--)
        if (!self->bound[port] && (slot < 0 || op_input_port(self->op, slot)->optional ||
                                   !op_input_port(self->op, port)->optional))
            slot = port;
    if (slot < 0)
        return FAIL(err, ERR_INVALID_INPUT, NULL,
                    "the body is a file, but the query already gives every input of %s",
                    self->op->name);
    self->input_count = (int)max_i64(self->input_count, slot + 1);
    return (self->bound[slot] = binding_add(self->binding, wanted_in(self, slot, given), err));
}

static bool add_inputs(op_request *self, error *err) {
    const job_request *request = self->binding->request;
    const message *body = request->message;
    memory_region *memory = &self->binding->graph->memory;
    const size_t given = body->tensor_count + json_object_size(body->fields) + request->query_count;
    self->slots = op_input_count(self->op) + (int)min_size(given, MAX_LIST_ITEMS);
    if (!(self->bound = region_take(memory, (size_t)self->slots, sizeof(bound_tensor *), err)) ||
        !(self->values = region_take(memory, (size_t)self->slots, sizeof(graph_value *), err)) ||
        !(body->is_unnamed || add_tensors(self, body, err)))
        return false;
    const char *name;
    json_t *text;
    json_object_foreach(body->fields, name, text) {
        if (!add_reference(self, (query_pair){name, json_string_value(text)}, err))
            return false;
    }
    for (size_t i = 0; i < request->query_count; i++)
        if (!add_reference(self, request->query[i], err))
            return false;
    return !body->is_unnamed || add_unnamed(self, body->tensors, err);
}

static bool add_outputs(graph *into, const graph_node *node, error *err) {
    graph_set_output_count(into, (size_t)node->step.output_count, err);
    for (int slot = 0; slot < node->step.output_count; slot++)
        if (node->outputs[slot])
            graph_add_output(into, node->outputs[slot], op_output_name(node->step.op, slot).text,
                             err);
    return !into->failed;
}

bool build_op_request(binding *self, const op_def *op, error *err) {
    const job_request *request = self->request;
    const message *body = request->message;
    graph *into = self->graph;
    if (body->graph)
        return FAIL(err, ERR_INVALID_PARAM, "graph",
                    "%s takes no graph: send that to /v1/graph instead", op->name);
    const param_sources sources = {.object = body->params,
                                   .object_holds_text = body->format == FORMAT_INFERENCE,
                                   .fields = body->fields,
                                   .query = request->query,
                                   .query_count = request->query_count,
                                   .extra = request_takes_layout(request) ? &layout_param : NULL};
    param_set params;
    op_request read = {.binding = self, .op = op};
    if (!params_read(&params, &into->memory, op, &sources, err) || !add_inputs(&read, err))
        return false;
    into->channels_last = param_flag(&params, &layout_param);
    into->dtype = (dtype)param_choice(&params, &dtype_param);
    if (into->dtype == DTYPE_NONE && !((into->least_dtype = binding_least_dtype(self, err)) &&
                                       params_fit_integers(&params, &into->least_dtype, err)))
        return false;
    node_spec spec = {op, params, read.values, read.input_count, .is_listed = true};
    if (!binding_finish(self, err) || !binding_adapt_step(self, &spec, read.values, err))
        return false;
    const graph_node *node = graph_add_node(into, &spec, err);
    return node && binding_check_alpha(self, &spec, err) && add_outputs(into, node, err);
}
