/* The answer to /v1/plan/graph. */
#include "ops/graph/graph.h"
#include "ops/json.h"

/* The plan of the op alone, with the names of its outputs and what the graph made of it. */
static json_t *describe_node(const graph *self, const node *one) {
    const op_def *op = one->step->op;
    json_t *plan = json_with(step_describe(one->step), "op", json_string(op->name));
    for (int slot = 0; plan && slot < STEP_OUTPUTS; slot++) {
        if (!one->outputs[slot])
            continue;
        json_t *output =
            json_object_get(json_object_get(plan, "outputs"), op->family->outputs[slot].name);
        if (json_object_set_new(output, "name", json_string(one->outputs[slot]->name)) != 0) {
            json_decref(plan);
            return NULL;
        }
    }
    if (one->fused_into)
        return json_with(plan, "fused_into", json_integer(one->fused_into - self->nodes));
    if (one->writes[0] && one->writes[0]->channels_last)
        return json_with(plan, "kept_as", json_string("channels_last"));
    return plan;
}

size_t graph_description_bytes(const graph *self) {
    enum { PER_STEP = 1536, PER_VALUE = 1024, COPIES_OF_A_NAME = 3 };
    size_t bytes = self->node_count * PER_STEP;
    for (size_t i = 0; i < self->value_count; i++) {
        const graph_value *value = &self->values[i];
        size_t mentions = (size_t)(value->producer != NULL) + value->is_output;
        bytes += mentions * (PER_VALUE + COPIES_OF_A_NAME * strlen(value->name));
    }
    return bytes;
}

json_t *graph_describe(const program *base) {
    const graph *self = (const graph *)base;
    json_t *outputs = json_object(), *steps = json_array();
    for (size_t i = 0; i < self->output_count; i++) {
        const tensor_info *info = &self->output_infos[i];
        json_t *entry = json_with(json_object(), "dtype", json_string(dtype_name(info->dtype)));
        entry = json_with(entry, "shape", json_integers(info->shape.dim, info->shape.rank));
        outputs = json_with(outputs, info->name, entry);
    }
    for (size_t i = 0; i < self->node_count; i++)
        steps = json_plus(steps, describe_node(self, &self->nodes[i]));
    json_t *plan = json_with(json_with(json_object(), "outputs", outputs), "steps", steps);
    return json_with(plan, "flops", json_amount(base->flops));
}
