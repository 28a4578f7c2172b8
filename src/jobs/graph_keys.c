#include "jobs/graph_keys.h"

#include <string.h>

#include "jobs/file_binding.h"
#include "ops/family/image.h"

static bool is_layout(const graph_keys *self, const char *key) {
    return strcmp(key, layout_param.name) == 0 &&
           self->role_of(self->context, key) == NAME_UNKNOWN &&
           request_takes_layout(self->binding->request);
}

static bool request_layout(graph_keys *self, const param_value *given, error *err) {
    bool *channels_last = &self->binding->graph->channels_last;
    if (self->has_layout && *channels_last != given->word)
        return FAIL_PARAM(err, &layout_param, "layout is given twice, with different values");
    self->has_layout = true;
    *channels_last = given->word;
    return true;
}

static bool request_dtype(graph_keys *self, const param_value *given, error *err) {
    dtype type = (dtype)given->word, *requested = &self->binding->graph->dtype;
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

static bool read_pair(graph_keys *self, const char *key, const char *text, error *err) {
    param_value given;
    if (strcmp(key, dtype_param.name) == 0)
        return param_read_text(&given, NULL, &dtype_param, text, err) &&
               request_dtype(self, &given, err);
    if (is_layout(self, key))
        return param_read_text(&given, NULL, &layout_param, text, err) &&
               request_layout(self, &given, err);
    const name_role role = self->role_of(self->context, key);
    const bool is_read = role == NAME_FROM_OUTSIDE;
    if (is_gradient_key(key) && !(is_read && strchr(text, '/')))
        return gradient_keys_read(&self->gradients, key, NULL, text, err);
    if (strcmp(key, outputs_param.name) == 0 && !(is_read && strchr(text, '/')))
        return name_list_add(&self->outputs, key, NULL, text, err);
    if (!is_read)
        return (role == NAME_UNKNOWN && is_gradient_tensor(key)) || refuse_param(key, err);
    const bound_tensor wanted = self->claim(self->context, key);
    if (!wanted.target || sent_tensor(self->binding->request->message, key))
        return refuse_twice(key, "by a reference, and elsewhere", err);
    if (binding_add_reference(self->binding, text, wanted, err))
        return true;
    error_set_field(err, "inputs.%s", key);
    return false;
}

static bool read_param(graph_keys *self, const char *key, json_t *member, error *err) {
    if (is_gradient_key(key))
        return gradient_keys_read(&self->gradients, key, member, NULL, err);
    param_value given;
    if (is_layout(self, key))
        return json_is_null(member) || (param_read_json(&given, NULL, &layout_param, member, err) &&
                                        request_layout(self, &given, err));
    if (strcmp(key, outputs_param.name) == 0)
        return name_list_add(&self->outputs, key, member, NULL, err);
    if (strcmp(key, dtype_param.name) != 0)
        return refuse_param(key, err);
    return json_is_null(member) || (param_read_json(&given, NULL, &dtype_param, member, err) &&
                                    request_dtype(self, &given, err));
}

/* The front ends know nothing of the loss and the gradients, so they get the other `outputs`. */
static bool set_gradient_results_apart(graph_keys *self, error *err) {
    json_t *values = json_array(), *item;
    bool ok = values != NULL;
    size_t index;
    json_array_foreach(self->outputs.names, index, item) {
        const char *name = json_string_value(item);
        if (!is_gradient_result(&self->gradients, name) ||
            self->role_of(self->context, name) != NAME_UNKNOWN)
            ok = ok && json_array_append(values, item) == 0;
    }
    if (!ok) {
        ok = FAIL_OUT_OF_MEMORY(err);
    } else if (json_array_size(values) < json_array_size(self->outputs.names)) {
        self->gradients.sent = self->outputs;
        self->outputs = (name_list){0};
        ok = json_array_size(values) == 0 ||
             name_list_add(&self->outputs, outputs_param.name, values, NULL, err);
    }
    json_decref(values);
    return ok;
}

bool graph_keys_read(graph_keys *self, error *err) {
    const job_request *request = self->binding->request;
    const char *key;
    json_t *member;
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
    return !self->outputs.names || set_gradient_results_apart(self, err);
}

void graph_keys_free(graph_keys *self) {
    gradient_keys_free(&self->gradients);
    name_list_free(&self->outputs);
}

bool check_one_missing(const char *first, const char *second, error *err) {
    if (second)
        return FAIL(err, ERR_INVALID_INPUT, NULL,
                    "the body is one file, but both \"%.128s\" and \"%.128s\" need a tensor: "
                    "send a part for each, with curl -F NAME=@FILE",
                    first, second);
    return first || FAIL(err, ERR_INVALID_INPUT, NULL,
                         "the body is a file, but the model has no input left for it");
}
