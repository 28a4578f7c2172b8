/* Reverse-mode differentiation. It goes back through the nodes that lie between the values whose
 * gradients are asked for and the seeds, and has each op's rule add its steps at the graph's end.
 *
 * It follows the passes that rewrite what is computed. Those write their own work as steps, so the
 * gradient of a folded weight passes through them to the tensors as they were stored. */
#include <stdio.h>
#include <string.h>

#include "graph/gradient/request.h"
#include "graph/gradient/rule.h"
#include "graph/gradient/ties.h"
#include "graph/passes/passes.h"

static bool has_input_in_need(const graph_node *node) {
    for (int slot = 0; slot < node->step.input_count; slot++)
        if (node_passes_gradient(node, slot) && node->inputs[slot].value->needs_gradient)
            return true;
    return false;
}

void mark_gradient_targets(graph *self) {
    if (!self->gradients)
        return;
    const gradient_target *target;
    STAILQ_FOREACH(target, &self->gradients->targets, link) {
        target->value.value->needs_gradient = true;
    }
}

static void mark_needs(graph *self) {
    mark_gradient_targets(self);
    const graph_node *node;
    TAILQ_FOREACH(node, &self->nodes, link) {
        if (!has_input_in_need(node))
            continue;
        for (int slot = 0; slot < node->step.output_count; slot++)
            if (node->outputs[slot] && dtype_is_float(node->outputs[slot]->dtype))
                node->outputs[slot]->needs_gradient = true;
    }
}

static bool makes_floats(const graph_node *node) {
    for (int slot = 0; slot < node->step.output_count; slot++)
        if (node->outputs[slot] && dtype_is_float(node->outputs[slot]->dtype))
            return true;
    return false;
}

static void meet_obstacle(graph_value *value, gradient_obstacle obstacle) {
    if (obstacle.node && !value->obstacle.hides_a_term)
        value->obstacle = obstacle;
}

/* Takes `affects_seeds` and the obstacles from the node's outputs to its inputs. */
static void trace_obstacles(const graph_node *node) {
    graph_value results = {0};
    for (int slot = 0; slot < node->step.output_count; slot++) {
        const graph_value *output = node->outputs[slot];
        if (!output)
            continue;
        results.affects_seeds |= output->affects_seeds;
        meet_obstacle(&results, output->obstacle);
    }
    for (int slot = 0; slot < node->step.input_count; slot++) {
        graph_value *input = node->inputs[slot].value;
        if (!input)
            continue;
        const bool is_float = dtype_is_float(input->dtype);
        if (results.affects_seeds && node_passes_gradient(node, slot) &&
            node->step.op->family->gradient)
            input->affects_seeds = true;
        else if (results.affects_seeds)
            meet_obstacle(input, (gradient_obstacle){node, slot, is_float});
        if (is_float && results.obstacle.node && !makes_floats(node))
            meet_obstacle(input, (gradient_obstacle){node, slot, false});
        else
            meet_obstacle(input, results.obstacle);
    }
}

static bool has_gradient(const graph_node *node) {
    for (int slot = 0; slot < node->step.output_count; slot++)
        if (node->outputs[slot] && node->outputs[slot]->gradient)
            return true;
    return false;
}

static bool go_back_through(graph *self, const graph_node *node, error *err) {
    trace_obstacles(node);
    if (!node->step.op->family->gradient || !has_gradient(node) || !has_input_in_need(node))
        return true;
    graph_node *last = TAILQ_LAST(&self->nodes, node_list);
    if (!backpropagate_node(self, node, err)) {
        error_prepend(err, "in its gradient, ");
        return graph_blame(self, node, err);
    }
    while ((last = TAILQ_NEXT(last, link)))
        last->step_number = node->step_number;
    return true;
}

static bool plant_seeds(graph *self, error *err) {
    gradient_seed *seed;
    STAILQ_FOREACH(seed, &self->gradients->seeds, link) {
        seed->value.value->affects_seeds = true;
        accumulate_gradient(self, seed->value.value, seed->weight.value, err);
        use_set(&seed->value, NULL);
        use_set(&seed->weight, NULL);
    }
    return !self->failed;
}

static bool refuse_obstacle(const graph *self, const gradient_target *target, error *err) {
    const gradient_obstacle *obstacle = &target->value.value->obstacle;
    const op_def *op = obstacle->node->step.op;
    error_set(err, ERR_INVALID_INPUT, NULL,
              "\"%.128s\" has no gradient, since %s has none for its input %s", target->name,
              op->name, op_input_name(op, obstacle->slot).text);
    return graph_blame(self, obstacle->node, err);
}

static bool add_gradient_output(graph *self, graph_value *gradient, const char *of, error *err) {
    const size_t size = sizeof GRADIENT_PREFIX + strlen(of);
    char *name = region_take(&self->memory, 1, size, err);
    if (!name)
        return false;
    snprintf(name, size, GRADIENT_PREFIX "%s", of);
    return graph_add_output(self, gradient, name, err);
}

/* A value that the seeds don't depend on has a gradient of zero. */
static bool answer(graph *self, const gradient_target *target, error *err) {
    const graph_value *value = target->value.value;
    const bool is_blocked =
        value->obstacle.hides_a_term || (value->obstacle.node && !value->affects_seeds);
    if (target->is_optional && (is_blocked || !value->affects_seeds))
        return true;
    if (is_blocked)
        return refuse_obstacle(self, target, err);
    graph_value *gradient = value->gradient
                                ? value->gradient
                                : graph_add_fill(self, value->dtype, &value->shape, 0, err);
    return add_gradient_output(self, gradient, target->name, err);
}

static bool answer_all(graph *self, error *err) {
    if (!graph_reserve_outputs(self, self->gradients->target_count, err))
        return false;
    gradient_target *target;
    STAILQ_FOREACH(target, &self->gradients->targets, link) {
        if (!answer(self, target, err))
            return false;
        use_set(&target->value, NULL);
    }
    return true;
}

static bool list_steps(graph *self, graph_node *first, error *err) {
    gradient_request *request = self->gradients;
    for (graph_node *node = first; node; node = TAILQ_NEXT(node, link))
        node->is_backward = true;
    remove_dead_nodes(self, err);
    graph_node *node;
    TAILQ_FOREACH(node, &self->nodes, link) {
        if (!node->is_backward)
            continue;
        STAILQ_INSERT_TAIL(&request->steps, node, listed_link);
        request->step_count++;
    }
    return true;
}

bool differentiate(graph *self, error *err) {
    if (!self->gradients)
        return true;
    self->cursor = NULL;
    mark_needs(self);
    graph_node *const last = TAILQ_LAST(&self->nodes, node_list);
    if (!plant_seeds(self, err))
        return false;
    for (const graph_node *node = last; node; node = TAILQ_PREV(node, node_list, link))
        if (!go_back_through(self, node, err))
            return false;
    keep_pooling_ties(self);
    return answer_all(self, err) &&
           list_steps(self, last ? TAILQ_NEXT(last, link) : TAILQ_FIRST(&self->nodes), err);
}
