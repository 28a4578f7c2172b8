/* A request for a graph in JSON, its own or a model's: its dtype, and the tensors no step makes. */
#include <string.h>

#include "base/text.h"
#include "graph/from_json.h"
#include "graph/model.h"
#include "jobs/file_binding.h"
#include "jobs/graph_keys.h"

typedef struct {
    binding *binding;
    const message *body;
    const bundle *model; /* Or NULL. */
    json_graph read;
    graph_keys keys;
} graph_request;

static const wire_tensor *in_model(const graph_request *self, const char *name) {
    return self->model ? bundle_tensor(self->model, name) : NULL;
}

static bound_tensor wanted_for(json_name *outer, const wire_tensor *tensor, const bundle *owner) {
    outer->is_bound = true;
    const json_step *reader = outer->first_reader;
    const bool may_be_index = reader && op_input_port(reader->op, outer->first_slot)->may_be_index;
    return (bound_tensor){tensor,
                          owner,
                          outer->is_index,
                          .target = &outer->value,
                          .name = outer->name,
                          .may_be_index = may_be_index};
}

static name_role role_of(const void *context, const char *name) {
    const graph_request *self = context;
    const json_name *named = json_graph_find(&self->read, name);
    return !named ? NAME_UNKNOWN : named->producer ? NAME_COMPUTED : NAME_FROM_OUTSIDE;
}

static bound_tensor claim(void *context, const char *name) {
    const graph_request *self = context;
    json_name *named = json_graph_find(&self->read, name);
    return named->is_bound ? (bound_tensor){0} : wanted_for(named, NULL, NULL);
}

static void explain_unknown(const graph_request *self, const json_name *wanted, error *err) {
    error_set(err, ERR_INVALID_INPUT, NULL,
              "\"%.128s\" is not a tensor of the request%s, an earlier step's output or a "
              "\"bundle/tensor\"",
              wanted->name, self->model ? " or the model" : "");
    nearest_name search = {.given = wanted->name};
    const json_name *one;
    STAILQ_FOREACH(one, &self->read.names, link) {
        if (one->producer)
            nearest_name_offer(&search, one->name);
    }
    for (size_t i = 0; i < self->body->tensor_count; i++)
        nearest_name_offer(&search, self->body->tensors[i].name);
    if (search.best)
        error_append(err, "; the nearest name is \"%.128s\"", search.best);
}

static bool bind_outside(const graph_request *self, json_name *outer, error *err) {
    const wire_tensor *sent = sent_tensor(self->body, outer->name);
    const wire_tensor *own = in_model(self, outer->name);
    if (sent || own)
        return binding_add(self->binding,
                           wanted_for(outer, sent ? sent : own, sent ? NULL : self->model), err);
    if (!strchr(outer->name, '/'))
        explain_unknown(self, outer, err);
    else if (binding_add_reference(self->binding, outer->name, wanted_for(outer, NULL, NULL), err))
        return true;
    return json_graph_blame_reader(outer, err);
}

static bool refuse_unread(const graph_request *self, const char *name, error *err) {
    if (self->model)
        error_set(err, ERR_INVALID_INPUT, NULL, "the model \"%s\" has no input \"%.128s\"",
                  bundle_name(self->model), name);
    else
        error_set(err, ERR_INVALID_INPUT, NULL, "no step reads \"%.128s\", and it is not an output",
                  name);
    error_set_field(err, "inputs.%s", name);
    nearest_name search = {.given = name};
    const json_name *one;
    STAILQ_FOREACH(one, &self->read.names, link) {
        if (!one->producer && !in_model(self, one->name))
            nearest_name_offer(&search, one->name);
    }
    if (search.best)
        error_append(err, "; the nearest is \"%.128s\"", search.best);
    return false;
}

static bool check_all_read(const graph_request *self, error *err) {
    for (size_t i = 0; i < self->body->tensor_count && !self->body->is_unnamed; i++)
        if (!json_graph_find(&self->read, self->body->tensors[i].name) &&
            !is_gradient_tensor(self->body->tensors[i].name))
            return refuse_unread(self, self->body->tensors[i].name, err);
    return true;
}

/* A body that is one file is the one input that nothing else supplies. */
static bool bind_unnamed(const graph_request *self, error *err) {
    const char *missing[2] = {NULL, NULL};
    const json_name *one;
    STAILQ_FOREACH(one, &self->read.names, link) {
        if (!missing[1] && !one->producer && !one->is_bound && !in_model(self, one->name) &&
            !strchr(one->name, '/'))
            missing[missing[0] != NULL] = one->name;
    }
    return check_one_missing(missing[0], missing[1], err) &&
           binding_add(
               self->binding,
               wanted_for(json_graph_find(&self->read, missing[0]), self->body->tensors, NULL),
               err);
}

static bool bind(graph_request *self, error *err) {
    const json_graph *read = &self->read;
    graph *into = read->graph;
    const bool is_unnamed = self->body->is_unnamed;
    if (!(is_unnamed || json_graph_check_clashes(read, self->body, "the request's", err)) ||
        !graph_keys_read(&self->keys, err) || (is_unnamed && !bind_unnamed(self, err)) ||
        (self->keys.outputs.names &&
         !json_graph_choose_outputs(&self->read, self->keys.outputs.names, err)))
        return false;
    if (self->model &&
        !(json_graph_check_clashes(read, bundle_contents(self->model), "the model's", err) &&
          check_all_read(self, err) && graph_add_bundle(into, self->model, err)))
        return false;
    json_name *one;
    STAILQ_FOREACH(one, &read->names, link) {
        if (!one->producer && !one->is_bound && !bind_outside(self, one, err))
            return false;
    }
    if (into->dtype == DTYPE_NONE &&
        !((into->least_dtype = binding_least_dtype(self->binding, err)) &&
          json_graph_fit_numbers(read, &into->least_dtype, err)))
        return false;
    return binding_finish(self->binding, err);
}

static bool is_stored_float(const graph_request *self, const json_name *one) {
    const wire_tensor *stored = one->value->stored ? one->value->stored : in_model(self, one->name);
    return stored && dtype_is_float(stored->dtype);
}

static bool add_gradients(graph_request *self, error *err) {
    size_t count = 0;
    const json_name *one;
    STAILQ_FOREACH(one, &self->read.names, link) {
        count++;
    }
    named_value *names = region_take(&self->read.graph->memory, count, sizeof *names, err);
    if (!names)
        return false;
    count = 0;
    STAILQ_FOREACH(one, &self->read.names, link) {
        names[count++] = (named_value){one->name, one->value, is_stored_float(self, one)};
    }
    return request_gradients(self->binding, &self->keys.gradients, names, count, err);
}

static bool check_source(const bundle *model, const message *body, error *err) {
    if (!model)
        return body->graph ||
               FAIL(err, ERR_INVALID_INPUT, "graph",
                    "the request has no graph: give it as \"graph\" in JSON, as __metadata__.graph "
                    "in safetensors, or as a part named graph");
    if (!model_check_kind(model, err))
        return false;
    return !body->graph || FAIL(err, ERR_INVALID_INPUT, "graph",
                                "a model has its own graph: send this one to /v1/graph instead");
}

bool build_graph_request(binding *self, const char *model, error *err) {
    graph_request request = {self, self->request->message,
                             .read = {self->graph, .adapt = binding_adapt_step, .context = self},
                             .keys = {self, role_of, claim, .context = &request}};
    if (model && !(request.model = bundles_hold(self->bundles, (span){model, strlen(model)}, err)))
        return false;
    if (!check_source(request.model, request.body, err))
        return false;
    self->config = model ? bundle_contents(request.model)->config : NULL;
    if (model && bundle_contents(request.model)->onnx)
        return build_onnx_request(self, request.model, err);
    json_t *source = (model ? bundle_contents(request.model) : request.body)->graph;
    /* Unread tensors come last: a faulty step often leaves one, and its own error says more. */
    const bool built = json_graph_read(&request.read, source, err) && bind(&request, err) &&
                       json_graph_build(&request.read, err) && check_all_read(&request, err) &&
                       add_gradients(&request, err);
    json_graph_free(&request.read);
    graph_keys_free(&request.keys);
    return built;
}
