#include "graph/model.h"

#include <string.h>

#include "graph/config.h"
#include "graph/from_json.h"
#include "ops/json.h"

bool is_model(const message *contents) {
    return contents->graph &&
           (contents->format != FORMAT_SAFETENSORS || json_object_get(contents->graph, "steps") ||
            json_object_get(contents->graph, "outputs"));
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

json_t *model_signature(const message *contents, error *err) {
    json_t *signature = json_signature(contents, err);
    if (!signature || config_check(contents->config, signature, err))
        return signature;
    json_decref(signature);
    return NULL;
}
