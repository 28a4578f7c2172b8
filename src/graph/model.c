#include "graph/model.h"

#include <string.h>

#include "codec/builder.h"
#include "graph/config.h"
#include "graph/from_json.h"
#include "graph/onnx/model.h"
#include "ops/json.h"

bool is_model(const message *contents) {
    if (contents->onnx)
        return true;
    return contents->graph &&
           (contents->format != FORMAT_SAFETENSORS || json_object_get(contents->graph, "steps") ||
            json_object_get(contents->graph, "outputs"));
}

static bool all_have_batches(const onnx_port *ports, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (ports[i].shape.rank < 2 || ports[i].shape.dim[0] != FREE_SIZE)
            return false;
    return count > 0;
}

bool model_is_batched(const message *contents) {
    const onnx_model *model = contents->onnx;
    return model && all_have_batches(model->inputs, model->input_count) &&
           all_have_batches(model->outputs, model->output_count);
}

bool model_check_kind(const bundle *held, error *err) {
    return is_model(bundle_contents(held)) ||
           FAIL(err, ERR_NOT_FOUND, NULL,
                "the bundle \"%s\" is not a model: it was stored without a graph",
                bundle_name(held));
}

static json_t *with_port(json_t *ports, const json_name *port) {
    const char *type = dtype_name(port->is_index ? DTYPE_I64 : DTYPE_F32);
    return json_with(ports, port->name, json_pack("{sssn}", "dtype", type, "shape"));
}

static json_t *describe_ports(const json_graph *read, const message *contents) {
    json_t *inputs = json_object(), *outputs = json_object();
    const json_name *one;
    STAILQ_FOREACH(one, &read->names, link) {
        if (!one->producer && !strchr(one->name, '/') && !message_find(contents, one->name))
            inputs = with_port(inputs, one);
    }
    for (size_t i = 0; i < json_array_size(read->outputs); i++) {
        const char *name = json_string_value(json_array_get(read->outputs, i));
        outputs = with_port(outputs, json_graph_find(read, name));
    }
    return json_with(json_with(json_object(), "inputs", inputs), "outputs", outputs);
}

static json_t *json_signature(const message *contents, error *err) {
    json_graph read = {.graph =
                           graph_create(&(graph_options){.held = message_charge(contents)}, err)};
    json_t *signature = NULL;
    if (read.graph && json_graph_read(&read, contents->graph, err) &&
        json_graph_check_clashes(&read, contents, "the bundle's", err) &&
        !(signature = describe_ports(&read, contents)))
        (void)FAIL_OUT_OF_MEMORY(err);
    json_graph_free(&read);
    graph_free(read.graph);
    return signature;
}

static json_t *describe_onnx_ports(const onnx_port *ports, size_t count) {
    json_t *all = json_object();
    for (const onnx_port *port = ports; port < ports + count; port++) {
        const shape *of = &port->shape;
        all = json_with(
            all, port->value->name,
            json_with(json_pack("{ss}", "dtype", dtype_name(port->dtype)), "shape",
                      of->rank == FREE_RANK ? json_null() : json_integers(of->dim, of->rank)));
    }
    return all;
}

static json_t *onnx_signature(const onnx_model *model, error *err) {
    json_t *signature =
        json_with(json_object(), "inputs", describe_onnx_ports(model->inputs, model->input_count));
    signature =
        json_with(signature, "outputs", describe_onnx_ports(model->outputs, model->output_count));
    if (!signature)
        (void)FAIL_OUT_OF_MEMORY(err);
    return signature;
}

json_t *model_signature(const message *contents, error *err) {
    json_t *signature =
        contents->onnx ? onnx_signature(contents->onnx, err) : json_signature(contents, err);
    if (!signature || config_check(contents->config, signature, err))
        return signature;
    json_decref(signature);
    return NULL;
}

bool model_check(const message *contents, error *err) {
    if (!is_model(contents))
        return !contents->config ||
               FAIL(err, ERR_INVALID_INPUT, "config",
                    "only a model can have a config, and this bundle has no graph");
    json_t *signature = model_signature(contents, err);
    const bool valid = signature != NULL;
    json_decref(signature);
    return valid;
}

bool model_read_onnx(message *out, span file, error *err) {
    return onnx_load(out, &(onnx_source){.file = file}, &(message_options){0}, err) &&
           model_check(out, err);
}

/* A free batch is 1, and the config may give the size of a free image. */
static bool likely_shape(const onnx_port *port, const json_t *config, shape *out) {
    input_config image = {0};
    config_of_input(config, port->value->name, &image);
    const int64_t *sides = image.crop[0] ? image.crop : image.resize;
    *out = port->shape;
    bool known = out->rank != FREE_RANK;
    for (int axis = 0; axis < out->rank; axis++) {
        if (out->dim[axis] == FREE_SIZE && axis == 0)
            out->dim[axis] = 1;
        else if (out->dim[axis] == FREE_SIZE && out->rank == 4 && axis > 1 && sides[1])
            out->dim[axis] = sides[axis - 2];
        known &= out->dim[axis] != FREE_SIZE;
    }
    return known;
}

bool model_example_request(const message *contents, message *out, error *err) {
    static const max_align_t unread;
    const onnx_model *model = contents->onnx;
    *out = (message){.format = FORMAT_SAFETENSORS};
    for (size_t i = 0; model && i < model->input_count; i++) {
        const onnx_port *port = &model->inputs[i];
        wire_tensor *tensor = builder_add_tensor(out, span_of(port->value->name), 0, err);
        if (!tensor || !likely_shape(port, contents->config, &tensor->shape))
            return false;
        tensor->dtype = port->dtype;
        tensor->encoding = VALUES_BINARY;
        tensor->values.data = (const char *)&unread;
    }
    return model && builder_finish(out, err);
}
