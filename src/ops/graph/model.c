#include "ops/graph/model.h"

#include "ops/graph/graph.h"
#include "ops/json.h"

bool is_model(const message *contents) {
    return contents->graph &&
           (contents->format != FORMAT_SAFETENSORS || json_object_get(contents->graph, "steps") ||
            json_object_get(contents->graph, "outputs"));
}

static json_t *describe_port(const graph_value *port) {
    return json_pack("{sssb}", "name", port->name, "is_index", port->is_index);
}

static json_t *describe_ports(const graph *self, const message *contents) {
    json_t *inputs = json_array(), *outputs = json_array();
    for (size_t i = 0; i < self->value_count; i++) {
        const graph_value *one = &self->values[i];
        if (!one->producer && !strchr(one->name, '/') && !message_find(contents, one->name))
            inputs = json_plus(inputs, describe_port(one));
    }
    for (size_t i = 0; i < self->output_count; i++)
        outputs = json_plus(outputs, describe_port(self->outputs[i]));
    return json_with(json_with(json_object(), "inputs", inputs), "outputs", outputs);
}

json_t *model_signature(const message *contents, error *err) {
    graph *self = graph_read(contents->graph, message_charge(contents), err);
    json_t *signature = NULL;
    if (self && graph_check_clashes(self, contents, "the bundle's", err)) {
        signature = describe_ports(self, contents);
        if (!signature)
            (void)FAIL_OUT_OF_MEMORY(err);
    }
    graph_free(self);
    return signature;
}
