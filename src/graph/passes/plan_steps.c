/* Picks each step's kernel, now that the strides are settled. */
#include "graph/passes/passes.h"

static bool plan(graph_node *node, error *err) {
    step *own = &node->step;
    for (int slot = 0; slot < own->input_count; slot++)
        node_set_input(node, slot, node->inputs[slot].value);
    for (int slot = 0; slot < own->output_count; slot++)
        if (node->outputs[slot])
            own->outputs[slot].strides = node->outputs[slot]->strides;
    if (node->is_idle)
        own->kernel = "none";
    return node->is_idle || node->on_device || step_plan(own, err);
}

/* Planning a step takes from microseconds to milliseconds, so it stops as soon as it can. */
bool plan_steps(graph *self, error *err) {
    const double limit = self->options.max_flops;
    double flops = 0;
    graph_node *node;
    TAILQ_FOREACH(node, &self->nodes, link) {
        if (limit > 0 && flops > limit && node->step_number != NO_STEP && self->listed_count > 1)
            return FAIL(err, ERR_TOO_LARGE, NULL,
                        "the job has %.0f flops in %zu of its %zu steps, but --max-flops is %.0f",
                        flops, node->step_number, self->listed_count, limit);
        if (!plan(node, err))
            return graph_blame(self, node, err);
        if (!graph_pace(self, CHECKPOINT_STRIDE / 8, err))
            return false;
        flops += node->step.flops - node->step.saved_flops;
    }
    return true;
}
