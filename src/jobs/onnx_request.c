/* A request for an ONNX model: its tensors take the types that the model declares. */
#include "base/text.h"
#include "graph/onnx/model.h"
#include "jobs/graph_keys.h"

typedef struct {
    graph_keys keys;
    const message *body;
    onnx_graph built;
    bool *is_bound; /* By onnx_value's `number`. */
} onnx_request;

static name_role role_of(const void *context, const char *name) {
    const onnx_request *self = context;
    const onnx_value *named = onnx_find(self->built.model, name);
    return !named ? NAME_UNKNOWN : named->producer ? NAME_COMPUTED : NAME_FROM_OUTSIDE;
}

static bound_tensor claim(void *context, const char *name) {
    onnx_request *self = context;
    const size_t number = onnx_find(self->built.model, name)->number;
    const bool was_bound = self->is_bound[number];
    self->is_bound[number] = true;
    return (bound_tensor){.target = was_bound ? NULL : &self->built.values[number]};
}

static bool bind(onnx_request *self, const char *name, const wire_tensor *tensor, error *err) {
    bound_tensor wanted = claim(self, name);
    wanted.tensor = tensor;
    return binding_add(self->keys.binding, wanted, err);
}

static bool refuse_tensor(const onnx_request *self, const char *name, error *err) {
    const onnx_model *model = self->built.model;
    error_set(err, ERR_INVALID_INPUT, NULL, "the model \"%s\" has no input \"%.128s\"",
              bundle_name(self->built.owner), name);
    error_set_field(err, "inputs.%s", name);
    nearest_name search = {.given = name};
    for (size_t i = 0; i < model->input_count; i++)
        nearest_name_offer(&search, model->inputs[i].value->name);
    if (search.best)
        error_append(err, "; the nearest is \"%.128s\"", search.best);
    return false;
}

static bool bind_unnamed(onnx_request *self, error *err) {
    const onnx_model *model = self->built.model;
    const char *missing[2] = {NULL, NULL};
    for (size_t i = 0; i < model->input_count && !missing[1]; i++)
        if (!self->is_bound[model->inputs[i].value->number])
            missing[missing[0] != NULL] = model->inputs[i].value->name;
    return check_one_missing(missing[0], missing[1], err) &&
           bind(self, missing[0], self->body->tensors, err);
}

static bool bind_body(onnx_request *self, error *err) {
    if (self->body->is_unnamed)
        return bind_unnamed(self, err);
    for (size_t i = 0; i < self->body->tensor_count; i++) {
        const wire_tensor *tensor = &self->body->tensors[i];
        const bool is_input = role_of(self, tensor->name) == NAME_FROM_OUTSIDE;
        if (is_input ? !bind(self, tensor->name, tensor, err)
                     : !is_gradient_tensor(tensor->name) && !refuse_tensor(self, tensor->name, err))
            return false;
    }
    return true;
}

static onnx_port declared_port(const onnx_model *model, const onnx_value *outside) {
    if (outside->tensor)
        return (onnx_port){outside, outside->tensor->dtype, outside->tensor->shape};
    const onnx_port *port = model->inputs;
    while (port->value != outside)
        port++;
    return *port;
}

static const onnx_value *value_bound_to(const onnx_request *self, const bound_tensor *one) {
    return &self->built.model->values[one->target - self->built.values];
}

static bool is_image_file(const wire_tensor *tensor) {
    return tensor->encoding == VALUES_FILE && format_is_image(tensor->file->format);
}

/* An integer that its declared type would round makes the job float64, as ?dtype= would. */
static bool fit_integers(onnx_request *self, error *err) {
    const binding *bound = self->keys.binding;
    graph *into = self->built.graph;
    if (into->dtype != DTYPE_NONE)
        return true;
    for (const bound_tensor *one = bound->first; one; one = one->next) {
        const dtype declared = declared_port(self->built.model, value_bound_to(self, one)).dtype;
        dtype needed = declared;
        if (dtype_is_float(declared) && !is_image_file(one->tensor) &&
            !wire_tensor_fit_integers(one->tensor, &needed, bound->request->checkpoint, err))
            return false;
        if (needed != declared) {
            into->dtype = needed;
            into->least_dtype = declared;
        }
    }
    return true;
}

/* Any number can become a float or an int64, but a narrower integer must come as what it is. */
static bool add_value(onnx_request *self, const bound_tensor *one, error *err) {
    const onnx_value *named = value_bound_to(self, one);
    const dtype asked = self->built.graph->dtype, given = one->tensor->dtype;
    const onnx_port port = declared_port(self->built.model, named);
    bound_tensor described = *one;
    described.name = named->name;
    described.declared = &port.shape;
    dtype type = port.dtype;
    type = asked != DTYPE_NONE && dtype_is_float(type) ? asked : type;
    if (dtype_is_float(type) || type == DTYPE_I64 || given == DTYPE_NONE || given == type ||
        is_image_file(one->tensor))
        return (*one->target = binding_add_value(self->keys.binding, &described, type, err)) &&
               graph_pace(self->built.graph, self->built.model->input_count, err);
    error_set(err, ERR_INVALID_INPUT, NULL, "the model takes \"%.128s\" as %s, but it came as %s",
              named->name, dtype_name(type), dtype_name(given));
    error_set_field(err, "inputs.%s", named->name);
    return false;
}

static bool set_differentiated_apart(onnx_request *self, error *err) {
    onnx_graph *built = &self->built;
    built->stands_apart =
        region_take(&built->graph->memory, built->model->value_count, sizeof(bool), err);
    size_t index;
    const json_t *name;
    json_array_foreach(self->keys.gradients.asked.names, index, name) {
        const onnx_value *named = onnx_find(built->model, json_string_value(name));
        if (named && built->stands_apart)
            built->stands_apart[named->number] = true;
    }
    return built->stands_apart != NULL;
}

static bool build(onnx_request *self, error *err) {
    for (const bound_tensor *one = self->keys.binding->first; one; one = one->next)
        if (!add_value(self, one, err))
            return false;
    const json_t *chosen = self->keys.outputs.names;
    const size_t count = json_array_size(chosen);
    const char **names = region_take(&self->built.graph->memory, count, sizeof *names, err);
    for (size_t i = 0; names && i < count; i++)
        names[i] = json_string_value(json_array_get(chosen, i));
    return names && set_differentiated_apart(self, err) &&
           onnx_graph_build(&self->built, names, count, err);
}

static bool add_gradients(onnx_request *self, error *err) {
    const onnx_model *model = self->built.model;
    named_value *names =
        region_take(&self->built.graph->memory, model->value_count, sizeof *names, err);
    size_t count = 0;
    for (size_t i = 0; names && i < model->value_count; i++) {
        const wire_tensor *stored = model->values[i].tensor;
        if (self->built.values[i])
            names[count++] = (named_value){model->values[i].name, self->built.values[i],
                                           stored && dtype_is_float(stored->dtype)};
    }
    return names && request_gradients(self->keys.binding, &self->keys.gradients, names, count, err);
}

bool build_onnx_request(binding *self, const bundle *model, error *err) {
    onnx_request request = {{self, role_of, claim, .context = &request},
                            self->request->message,
                            .built = {self->graph, bundle_contents(model)->onnx, .owner = model}};
    const bool built =
        onnx_graph_begin(&request.built, err) &&
        (request.is_bound = region_take(&self->graph->memory, request.built.model->value_count,
                                        sizeof(bool), err)) &&
        graph_keys_read(&request.keys, err) && bind_body(&request, err) &&
        fit_integers(&request, err) && build(&request, err) && add_gradients(&request, err);
    graph_keys_free(&request.keys);
    return built;
}
