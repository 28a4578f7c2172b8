#include "graph/gradient/ties.h"

#include "graph/gradient/request.h"

/* As opposed to a weight. */
static bool is_image_input(const graph_node *node, int slot) {
    const graph_value *input = node->inputs[slot].value, *output = node->outputs[0];
    if (!input || !output)
        return false;
    if (node->step.call.function != FUNCTION_NONE)
        return shape_equal(&input->shape, &output->shape);
    return slot == 0 || node->step.traits.concatenates;
}

static void mark_images_of_targets(graph *self) {
    const gradient_target *target;
    STAILQ_FOREACH(target, &self->gradients->targets, link) {
        target->value.value->follows_target = true;
    }
    const graph_node *node;
    TAILQ_FOREACH(node, &self->nodes, link) {
        for (int slot = 0; slot < node->step.input_count; slot++)
            if (is_image_input(node, slot) && node->inputs[slot].value->follows_target)
                node->outputs[0]->follows_target = true;
    }
}

static bool selects_in_windows(const op_def *op) {
    return op_param(op, "return_indices", NULL) && op_param(op, "kernel_size", NULL);
}

void keep_pooling_ties(graph *self) {
    mark_images_of_targets(self);
    graph_node *node;
    TAILQ_FOREACH_REVERSE(node, &self->nodes, node_list, link) {
        const graph_value *output = node->outputs[0];
        step *own = &node->step;
        if (!output || !output->affects_seeds ||
            !(output->feeds_max_pool || selects_in_windows(own->op)))
            continue;
        for (int slot = 0; slot < own->input_count; slot++)
            if (is_image_input(node, slot))
                node->inputs[slot].value->feeds_max_pool = true;
        if (own->op->family->convolves && own->requested == ALGORITHM_AUTO &&
            node->inputs[0].value->follows_target)
            own->requested = ALGORITHM_DIRECT;
    }
}
