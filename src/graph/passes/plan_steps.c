/* Picks each step's kernel, now that the strides are settled. */
#include "graph/passes/passes.h"

/* A ReLU's derivative leaves zeros where the ReLU did. */
static bool masks_a_gradient(const elementwise_call *call) {
    return call->function == FUNCTION_relu_backward || call->function == FUNCTION_relu6_backward;
}

static bool ends_in_relu(const step *maker) {
    const step_epilogue *after = maker->epilogue;
    if (after && after->chain.link_count > 0)
        return masks_a_gradient(&after->chain.links[after->chain.link_count - 1].call);
    if (after)
        return after->clamps && after->low == 0;
    return masks_a_gradient(&maker->call) ||
           (maker->op->family->elementwise.clamps && maker->call.params[0] == 0);
}

/* A graph of several steps is planned as a stored network. That can't depend on whether its weights
 * are stored, since both must give the same bytes. */
static unsigned hints_for(const graph *self, const graph_node *node) {
    if (self->listed_count == 1 || node->step.input_count == 0)
        return 0;
    const bool is_weight_gradient = node->step.op->family->convolves && !node->outputs[0];
    const graph_value *image = node->inputs[is_weight_gradient].value;
    const bool rectified = image && image->producer && ends_in_relu(&image->producer->step);
    return HINT_PACKED | (rectified ? HINT_RECTIFIED : 0);
}

static bool plan(const graph *self, graph_node *node, error *err) {
    step *own = &node->step;
    own->hints = hints_for(self, node);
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
        if (!plan(self, node, err))
            return graph_blame(self, node, err);
        if (!graph_pace(self, CHECKPOINT_STRIDE / 8, err))
            return false;
        flops += node->step.flops - node->step.saved_flops;
    }
    return true;
}
