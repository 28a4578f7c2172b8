/* A request for a graph in JSON, its own or a model's: its dtype, and the tensors no step makes. */
#include <string.h>

#include "base/text.h"
#include "graph/from_json.h"
#include "graph/model.h"
#include "jobs/chosen_outputs.h"
#include "jobs/file_binding.h"
#include "jobs/gradients.h"
#include "ops/family/image.h"

typedef struct {
    binding *binding;
    const message *body;
    const bundle *model; /* Or NULL. */
    json_graph read;
    bool has_layout;
    gradient_keys gradients;
    chosen_outputs outputs;
} graph_request;

/* A body that is one file has no name yet. */
static const wire_tensor *in_body(const graph_request *self, const char *name) {
    return self->body->is_unnamed ? NULL : message_find(self->body, name);
}

static bool is_layout(const graph_request *self, const char *key) {
    return strcmp(key, layout_param.name) == 0 && !json_graph_find(&self->read, key) &&
           request_takes_layout(self->binding->request);
}

static bool request_layout(graph_request *self, const param_value *given, error *err) {
    bool *channels_last = &self->read.graph->channels_last;
    if (self->has_layout && *channels_last != given->word)
        return FAIL_PARAM(err, &layout_param, "layout is given twice, with different values");
    self->has_layout = true;
    *channels_last = given->word;
    return true;
}

static bool request_dtype(graph_request *self, const param_value *given, error *err) {
    dtype type = (dtype)given->word, *requested = &self->read.graph->dtype;
    if (*requested != DTYPE_NONE && *requested != type)
        return FAIL_PARAM(err, &dtype_param, "dtype is given twice, as %s and as %s",
                          dtype_name(*requested), dtype_name(type));
    *requested = type;
    return true;
}

static bool refuse_param(const char *name, error *err) {
    error_set(err, ERR_INVALID_PARAM, NULL,
              "unknown param \"%.100s\": a graph takes \"dtype\", \"outputs\", \"gradients\" and "
              "\"loss\", "
              "and an op's params belong in its step",
              name);
    error_set_field(err, "params.%s", name);
    return false;
}

static bool refuse_twice(const char *name, const char *where, error *err) {
    error_set(err, ERR_INVALID_INPUT, NULL, "\"%.128s\" is defined twice: %s", name, where);
    error_set_field(err, "inputs.%s", name);
    return false;
}

static const wire_tensor *in_model(const graph_request *self, const char *name) {
    return self->model ? bundle_tensor(self->model, name) : NULL;
}

static bound_tensor wanted_for(json_name *outer, const wire_tensor *tensor, const bundle *owner) {
    outer->is_bound = true;
    return (bound_tensor){tensor, owner, outer->is_index, .target = &outer->value};
}

/* As for one op, a pair is a param, or gives an input as a reference. */
static bool read_pair(graph_request *self, const char *key, const char *text, error *err) {
    param_value given;
    if (strcmp(key, dtype_param.name) == 0)
        return param_read_text(&given, NULL, &dtype_param, text, err) &&
               request_dtype(self, &given, err);
    if (is_layout(self, key))
        return param_read_text(&given, NULL, &layout_param, text, err) &&
               request_layout(self, &given, err);
    json_name *named = json_graph_find(&self->read, key);
    const bool is_read = named && !named->producer;
    if (is_gradient_key(key) && !(is_read && strchr(text, '/')))
        return gradient_keys_read(&self->gradients, key, NULL, text, err);
    if (strcmp(key, outputs_param.name) == 0 && !(is_read && strchr(text, '/')))
        return chosen_outputs_add_text(&self->outputs, text, err);
    if (!is_read)
        return (!named && is_gradient_tensor(key)) || refuse_param(key, err);
    if (named->is_bound || in_body(self, key))
        return refuse_twice(key, "by a reference, and elsewhere", err);
    if (binding_add_reference(self->binding, text, wanted_for(named, NULL, NULL), err))
        return true;
    error_set_field(err, "inputs.%s", key);
    return false;
}

static bool read_param(graph_request *self, const char *key, json_t *member, error *err) {
    if (is_gradient_key(key))
        return gradient_keys_read(&self->gradients, key, member, NULL, err);
    param_value given;
    if (is_layout(self, key))
        return json_is_null(member) || (param_read_json(&given, NULL, &layout_param, member, err) &&
                                        request_layout(self, &given, err));
    if (strcmp(key, outputs_param.name) == 0)
        return chosen_outputs_add_json(&self->outputs, member, err);
    if (strcmp(key, dtype_param.name) != 0)
        return refuse_param(key, err);
    return json_is_null(member) || (param_read_json(&given, NULL, &dtype_param, member, err) &&
                                    request_dtype(self, &given, err));
}

static bool read_params(graph_request *self, error *err) {
    const job_request *request = self->binding->request;
    const char *key;
    json_t *member;
    json_object_foreach(self->body->params, key, member) {
        if (!read_param(self, key, member, err))
            return false;
    }
    json_object_foreach(self->body->fields, key, member) {
        if (!read_pair(self, key, json_string_value(member), err))
            return false;
    }
    for (size_t i = 0; i < request->query_count; i++) {
        const query_pair *pair = &request->query[i];
        if (!read_pair(self, pair->key, pair->value ? pair->value : "", err))
            return false;
    }
    return true;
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
    const wire_tensor *sent = in_body(self, outer->name);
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
    json_name *one, *missing = NULL;
    STAILQ_FOREACH(one, &self->read.names, link) {
        if (one->producer || one->is_bound || in_model(self, one->name) || strchr(one->name, '/'))
            continue;
        if (missing)
            return FAIL(err, ERR_INVALID_INPUT, NULL,
                        "the body is one file, but both \"%.128s\" and \"%.128s\" need a tensor: "
                        "send a part for each, with curl -F NAME=@FILE",
                        missing->name, one->name);
        missing = one;
    }
    if (!missing)
        return FAIL(err, ERR_INVALID_INPUT, NULL,
                    "the body is a file, but the model has no input left for it");
    return binding_add(self->binding, wanted_for(missing, self->body->tensors, NULL), err);
}

static bool bind(graph_request *self, error *err) {
    const json_graph *read = &self->read;
    graph *into = read->graph;
    const bool is_unnamed = self->body->is_unnamed;
    if (!(is_unnamed || json_graph_check_clashes(read, self->body, "the request's", err)) ||
        !read_params(self, err) || (is_unnamed && !bind_unnamed(self, err)) ||
        (self->outputs.names && !json_graph_choose_outputs(&self->read, self->outputs.names, err)))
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
    return request_gradients(self->binding, &self->gradients, names, count, err);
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
                             .read = {self->graph, .adapt = binding_adapt_step, .context = self}};
    if (model && !(request.model = bundles_hold(self->bundles, (span){model, strlen(model)}, err)))
        return false;
    if (!check_source(request.model, request.body, err))
        return false;
    json_t *source = (model ? bundle_contents(request.model) : request.body)->graph;
    /* Unread tensors come last: a faulty step often leaves one, and its own error says more. */
    const bool built = json_graph_read(&request.read, source, err) && bind(&request, err) &&
                       json_graph_build(&request.read, err) && check_all_read(&request, err) &&
                       add_gradients(&request, err);
    gradient_keys_free(&request.gradients);
    json_graph_free(&request.read);
    chosen_outputs_free(&request.outputs);
    return built;
}
