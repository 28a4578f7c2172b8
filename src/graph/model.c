#include "graph/model.h"

#include <string.h>

#include "graph/from_json.h"
#include "ops/json.h"

bool is_model(const message *contents) {
    return contents->graph &&
           (contents->format != FORMAT_SAFETENSORS || json_object_get(contents->graph, "steps") ||
            json_object_get(contents->graph, "outputs"));
}

static json_t *describe_port(const json_name *port) {
    return json_pack("{sssb}", "name", port->name, "is_index", port->is_index);
}

static json_t *describe_ports(const json_graph *read, const message *contents) {
    json_t *inputs = json_array(), *outputs = json_array();
    const json_name *one;
    STAILQ_FOREACH(one, &read->names, link) {
        if (!one->producer && !strchr(one->name, '/') && !message_find(contents, one->name))
            inputs = json_plus(inputs, describe_port(one));
    }
    for (size_t i = 0; i < json_array_size(read->outputs); i++) {
        const char *name = json_string_value(json_array_get(read->outputs, i));
        outputs = json_plus(outputs, describe_port(json_graph_find(read, name)));
    }
    return json_with(json_with(json_object(), "inputs", inputs), "outputs", outputs);
}

json_t *model_signature(const message *contents, error *err) {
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
