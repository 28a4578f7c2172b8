/* The answers to /v1/plan and to ?profile=true. */
#include <string.h>

#include "device/device.h"
#include "graph/executable.h"
#include "graph/gradient/request.h"
#include "ops/json.h"

json_t *describe_tensor(dtype type, const shape *of) {
    json_t *entry = json_with(json_object(), "dtype", json_string(dtype_name(type)));
    return json_with(entry, "shape", json_integers(of->dim, of->rank));
}

static json_t *describe_step(const graph_node *node) {
    const step *own = &node->step;
    json_t *outputs = json_object(), *padding = json_array();
    for (int slot = 0; slot < own->output_count; slot++) {
        const graph_value *output = node->outputs[slot];
        if (!output)
            continue;
        json_t *entry = describe_tensor(output->dtype, &output->shape);
        if (output->name)
            entry = json_with(entry, "name", json_string(output->name));
        outputs = json_with(outputs, op_output_name(own->op, slot).text, entry);
    }
    for (int axis = 0; axis < own->padded_axes; axis++)
        padding = json_plus(padding, json_integers(own->padding[axis], 2));
    json_t *plan = json_with(json_with(json_object(), "outputs", outputs), "padding", padding);
    plan = json_with(plan, "algorithm", json_string(own->algorithm));
    if (!node->is_removed)
        plan = json_with(plan, "kernel", json_string(own->kernel));
    return json_with(plan, "flops", json_amount(own->flops));
}

/* The plan of the op alone, and what the graph made of it. */
static json_t *describe_node(const graph_node *node) {
    json_t *plan = json_with(describe_step(node), "op", json_string(node->step.op->name));
    if (node->fused_into)
        return json_with(plan, "fused_into",
                         json_integer((json_int_t)node->fused_into->step_number));
    if (node->is_removed)
        return json_with(plan, "unused", json_true());
    plan = json_with(plan, "device", json_string(node->on_device ? device_name() : "cpu"));
    const graph_value *first = node->outputs[0];
    if (first && !strides_follow(&first->shape, &first->strides, ROW_MAJOR))
        return json_with(plan, "kept_as", json_string("channels_last"));
    return plan;
}

/* Each names the forward step that it differentiates, unless that is the loss. */
static json_t *describe_gradient_steps(const gradient_request *request) {
    json_t *steps = json_array();
    const graph_node *node;
    STAILQ_FOREACH(node, &request->steps, listed_link) {
        json_t *plan = describe_node(node);
        if (node->step_number != NO_STEP)
            plan = json_with(plan, "step", json_integer((json_int_t)node->step_number));
        steps = json_plus(steps, plan);
    }
    return steps;
}

json_t *executable_describe(const executable *self) {
    const graph *source = self->graph;
    json_t *outputs = json_object();
    for (size_t i = 0; i < source->output_count; i++) {
        const tensor_info *info = &self->output_infos[i];
        outputs = json_with(outputs, info->name, describe_tensor(info->dtype, &info->shape));
    }
    if (!source->blame)
        return json_with(describe_step(STAILQ_FIRST(&source->listed)), "outputs", outputs);
    json_t *steps = json_array();
    const graph_node *node;
    STAILQ_FOREACH(node, &source->listed, listed_link) {
        steps = json_plus(steps, describe_node(node));
    }
    json_t *plan = json_with(json_with(json_object(), "outputs", outputs), "steps", steps);
    if (source->gradients)
        plan = json_with(plan, "gradient_steps", describe_gradient_steps(source->gradients));
    return json_with(plan, "flops", json_amount(self->flops));
}

static json_t *describe_run(const graph_node *node, double seconds) {
    const step *own = &node->step;
    json_t *entry = json_with(json_object(), "op", json_string(own->op->name));
    if (node->step_number != NO_STEP)
        entry = json_with(entry, "step", json_integer((json_int_t)node->step_number));
    int slot = 0;
    while (slot + 1 < own->output_count && !node->outputs[slot])
        slot++;
    const graph_value *output = node->outputs[slot];
    if (output->name)
        entry = json_with(entry, "name", json_string(output->name));
    entry = json_with(entry, "shape", json_integers(output->shape.dim, output->shape.rank));
    entry = json_with(entry, "kernel", json_string(own->kernel));
    entry = json_with(entry, "flops", json_amount(own->flops));
    return json_with(entry, "ms", json_real(seconds * 1e3));
}

/* Adds an op's name to the entry of the node that does its work. */
static bool add_fused(json_t *entry, const graph_node *absorbed) {
    if (!json_object_get(entry, "fused") && json_object_set_new(entry, "fused", json_array()) != 0)
        return false;
    return json_array_append_new(json_object_get(entry, "fused"),
                                 json_string(absorbed->step.op->name)) == 0;
}

static bool add_all_fused(const json_t *by_position, const graph_node *first) {
    bool complete = true;
    for (const graph_node *node = first; node; node = STAILQ_NEXT(node, listed_link)) {
        const graph_node *host = node;
        while (host->fused_into)
            host = host->fused_into;
        json_t *entry = json_array_get(by_position, host->position);
        if (host != node && !host->is_removed && json_is_object(entry))
            complete &= add_fused(entry, node);
    }
    return complete;
}

json_t *executable_profile(const executable *self, const double *seconds) {
    json_t *profile = json_array(), *by_position = json_pack("[n]"); /* They start at 1. */
    const graph_node *node;
    TAILQ_FOREACH(node, &self->graph->nodes, link) {
        const bool runs = !node->is_folded && !node->is_idle;
        json_t *entry = runs ? describe_run(node, seconds[node->position]) : json_null();
        if (runs)
            profile = json_plus(profile, json_incref(entry));
        by_position = json_plus(by_position, entry);
    }
    const gradient_request *gradients = self->graph->gradients;
    const bool complete =
        by_position && add_all_fused(by_position, STAILQ_FIRST(&self->graph->listed)) &&
        (!gradients || add_all_fused(by_position, STAILQ_FIRST(&gradients->steps)));
    json_decref(by_position);
    if (complete)
        return profile;
    json_decref(profile);
    return NULL;
}

size_t executable_description_bytes(const executable *self) {
    enum { PER_STEP = 1792, PER_VALUE = 1024, COPIES_OF_A_NAME = 3 };
    const graph *source = self->graph;
    size_t bytes = source->listed_count * PER_STEP;
    if (source->gradients)
        bytes += source->gradients->step_count * (PER_STEP + PER_VALUE);
    const graph_value *value;
    SLIST_FOREACH(value, &source->values, link) {
        if (value->producer && value->name)
            bytes += PER_VALUE + COPIES_OF_A_NAME * strlen(value->name);
    }
    for (size_t i = 0; i < source->output_count; i++)
        bytes += PER_VALUE + COPIES_OF_A_NAME * strlen(source->outputs[i].name);
    return source->blame ? bytes : 0;
}
