/* Ties a graph to one request: its dtype, and the tensors that no step makes. */
#include "base/text.h"
#include "ops/graph/graph.h"

typedef struct {
    graph *graph;
    job *job;
    const job_request *request;
    bundle *model;
    dtype requested;
} binding;

static bool request_dtype(binding *self, const param_value *given, error *err) {
    dtype type = (dtype)given->word;
    if (self->requested != DTYPE_NONE && self->requested != type)
        return FAIL_PARAM(err, &dtype_param, "dtype is given twice, as %s and as %s",
                          dtype_name(self->requested), dtype_name(type));
    self->requested = type;
    return true;
}

static bool refuse_param(const char *name, error *err) {
    error_set(err, ERR_INVALID_PARAM, NULL,
              "unknown param \"%.100s\": a graph takes only \"dtype\", and an op's params belong "
              "in its step",
              name);
    error_set_field(err, "params.%s", name);
    return false;
}

static bool refuse_twice(const char *name, const char *where, error *err) {
    error_set(err, ERR_INVALID_INPUT, NULL, "\"%.128s\" is defined twice: %s", name, where);
    error_set_field(err, "inputs.%s", name);
    return false;
}

static bool in_model(const binding *self, const char *name) {
    return self->model && bundle_tensor(self->model, name);
}

/* As for one op, a pair is a param, or gives an input as a reference. */
static bool read_pair(binding *self, const char *key, const char *text, error *err) {
    if (strcmp(key, dtype_param.name) == 0) {
        param_value given;
        return param_read_text(&given, NULL, &dtype_param, text, err) &&
               request_dtype(self, &given, err);
    }
    graph_value *named = graph_find(self->graph, key);
    if (!named || named->producer)
        return refuse_param(key, err);
    if (named->given || message_find(self->request->message, key) || in_model(self, key))
        return refuse_twice(key, "by a reference, and elsewhere", err);
    named->given = job_add_reference(self->job, text, named->is_index, err);
    if (!named->given)
        error_set_field(err, "inputs.%s", key);
    return named->given != NULL;
}

static bool read_param(binding *self, const char *key, const json_t *member, error *err) {
    if (strcmp(key, dtype_param.name) != 0)
        return refuse_param(key, err);
    param_value given;
    return json_is_null(member) || (param_read_json(&given, NULL, &dtype_param, member, err) &&
                                    request_dtype(self, &given, err));
}

static bool read_params(binding *self, error *err) {
    const job_request *request = self->request;
    const char *key;
    const json_t *member;
    json_object_foreach(request->message->params, key, member) {
        if (!read_param(self, key, member, err))
            return false;
    }
    json_object_foreach(request->message->fields, key, member) {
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

static void explain_unknown(const binding *self, const graph_value *wanted, error *err) {
    error_set(err, ERR_INVALID_INPUT, NULL,
              "\"%.128s\" is not a tensor of the request%s, an earlier step's output or a "
              "\"bundle/tensor\"",
              wanted->name, self->model ? " or the model" : "");
    nearest_name search = {.given = wanted->name};
    const char *made = graph_nearest(self->graph, wanted->name, false);
    if (made)
        nearest_name_offer(&search, made);
    const message *body = self->request->message;
    for (size_t i = 0; i < body->tensor_count; i++)
        nearest_name_offer(&search, body->tensors[i].name);
    if (search.best)
        error_append(err, "; the nearest name is \"%.128s\"", search.best);
}

/* NULL on failure. */
static job_input *find_outside(const binding *self, const graph_value *outer, error *err) {
    const wire_tensor *sent = message_find(self->request->message, outer->name);
    const wire_tensor *own = self->model ? bundle_tensor(self->model, outer->name) : NULL;
    if (sent && own) {
        refuse_twice(outer->name, "by the request, and by the model", err);
        return NULL;
    }
    if (sent || own)
        return job_add_input(self->job, sent ? sent : own, sent ? NULL : self->model,
                             outer->is_index, err);
    job_input *stored = NULL;
    if (strchr(outer->name, '/'))
        stored = job_add_reference(self->job, outer->name, outer->is_index, err);
    else
        explain_unknown(self, outer, err);
    if (!stored)
        blame_reader(self->graph, outer, err);
    return stored;
}

static bool refuse_unread(const graph *self, const char *name, const bundle *model, error *err) {
    if (model)
        error_set(err, ERR_INVALID_INPUT, NULL, "the model \"%s\" has no input \"%.128s\"",
                  bundle_name(model), name);
    else
        error_set(err, ERR_INVALID_INPUT, NULL, "no step reads \"%.128s\", and it is not an output",
                  name);
    error_set_field(err, "inputs.%s", name);
    nearest_name search = {.given = name};
    for (size_t i = 0; i < self->value_count; i++) {
        const graph_value *one = &self->values[i];
        if (!one->producer && !(model && bundle_tensor(model, one->name)))
            nearest_name_offer(&search, one->name);
    }
    if (search.best)
        error_append(err, "; the nearest is \"%.128s\"", search.best);
    return false;
}

bool graph_check_all_read(const graph *self, const message *body, const bundle *model, error *err) {
    for (size_t i = 0; i < body->tensor_count; i++) {
        if (!graph_find(self, body->tensors[i].name))
            return refuse_unread(self, body->tensors[i].name, model, err);
    }
    return true;
}

bool graph_bind(graph *self, job *building, const job_request *request, bundle *model, error *err) {
    binding state = {.graph = self, .job = building, .request = request, .model = model};
    if (!graph_check_clashes(self, request->message, "the request's", err) ||
        !read_params(&state, err))
        return false;
    if (model && !(graph_check_clashes(self, bundle_contents(model), "the model's", err) &&
                   graph_check_all_read(self, request->message, model, err)))
        return false;
    for (size_t i = 0; i < self->value_count; i++) {
        graph_value *one = &self->values[i];
        if (one->producer)
            continue;
        if (!one->given)
            one->given = find_outside(&state, one, err);
        if (!one->given)
            return false;
        one->shape = one->given->tensor->shape;
    }
    self->dtype = job_choose_dtype(building, state.requested, err);
    return self->dtype != DTYPE_NONE;
}
