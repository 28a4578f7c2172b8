/* Moves elementwise steps into the epilogue of the step before them: a bias, an addend and a clamp,
 * in that order, and then a chain of any others. */
#include "graph/passes/passes.h"

/* With fewer, a pass over the whole tensor is quicker than one over each pixel. */
enum { LEAST_CHAINED_CHANNELS = 16 };

typedef struct {
    graph_node *node, *follower;
    step_epilogue *epilogue;
    graph_value *sums; /* What the node writes, and only the follower reads. */
} fusion;

static bool is_per_channel(const fusion *self, const graph_value *operand) {
    const int axis = operand->shape.rank + self->node->step.channel_axis;
    if (self->node->step.channel_axis == 0 || axis < 0)
        return false;
    const shape *image = &self->sums->shape;
    const int64_t channels = image->dim[image->rank + self->node->step.channel_axis];
    return operand->shape.dim[axis] == channels && shape_count(&operand->shape) == channels &&
           value_is_row_major(operand);
}

static bool has_same_layout(const fusion *self, const graph_value *operand) {
    return shape_equal(&operand->shape, &self->sums->shape) &&
           strides_equal(&operand->shape, &operand->strides, &self->sums->strides);
}

/* No later pass may spread the operand out, or the result either if the two must match. */
static void attach(const fusion *self, int slot, graph_value *operand, bool same_layout) {
    step *fused = &self->node->step;
    node_set_input(self->node, slot, operand);
    fused->inputs[slot].layouts = LAYOUT_ANY_ORDER;
    if (same_layout)
        fused->outputs[0].layouts &= ~(unsigned)LAYOUT_STRIDED;
}

static bool fuse_sum(const fusion *self) {
    const step *sum = &self->follower->step, *fused = &self->node->step;
    if (sum->call.function != FUNCTION_add || sum->call.params[0] != 1 ||
        fused->inputs[self->epilogue->addend].given)
        return false;
    const graph_use *terms = self->follower->inputs;
    graph_value *other = terms[terms[0].value == self->sums].value;
    if (is_per_channel(self, other) && !fused->inputs[self->epilogue->bias].given)
        attach(self, self->epilogue->bias, other, false);
    else if (has_same_layout(self, other))
        attach(self, self->epilogue->addend, other, true);
    else
        return false;
    return true;
}

static bool fuse_clamp(const fusion *self) {
    const step *clamp = &self->follower->step;
    if (!clamp->op->family->elementwise.clamps)
        return false;
    self->epilogue->clamps = true;
    self->epilogue->low = clamp->call.params[0];
    self->epilogue->high = clamp->call.params[1];
    return true;
}

static bool takes_chain(const fusion *self) {
    const step *fused = &self->node->step;
    const shape *image = &self->sums->shape;
    return !self->node->on_device && self->follower->step.requested != ALGORITHM_REFERENCE &&
           self->epilogue->chain.link_count < MAX_CHAIN_LINKS && fused->channel_axis != 0 &&
           image->dim[image->rank + fused->channel_axis] >= LEAST_CHAINED_CHANNELS &&
           strides_follow(image, &self->sums->strides, step_channels_last(fused, image));
}

static bool classify(const fusion *self, const graph_value *operand, operand_kind *kind) {
    *kind = shape_count(&operand->shape) == 1 ? OPERAND_SCALAR
            : is_per_channel(self, operand)   ? OPERAND_PER_CHANNEL
                                              : OPERAND_SAME_LAYOUT;
    return *kind != OPERAND_SAME_LAYOUT || has_same_layout(self, operand);
}

static bool fuse_link(const fusion *self) {
    step_epilogue *after = self->epilogue;
    const graph_node *follower = self->follower;
    chain_link link = {.call = follower->step.call};
    int operands = after->chain.operand_count;
    for (int slot = 0; slot < follower->step.input_count; slot++) {
        const graph_value *input = follower->inputs[slot].value;
        if (input == self->sums)
            continue;
        if (operands == MAX_CHAIN_OPERANDS || !classify(self, input, &after->kinds[operands]))
            return false;
        link.arguments[slot] = ++operands;
    }
    for (int slot = 0; slot < follower->step.input_count; slot++) {
        const int operand = link.arguments[slot] - 1;
        if (operand >= 0)
            attach(self, after->first_operand + operand, follower->inputs[slot].value,
                   after->kinds[operand] == OPERAND_SAME_LAYOUT);
    }
    after->chain.operand_count = operands;
    after->chain.links[after->chain.link_count++] = link;
    return true;
}

static bool take_on(const fusion *self) {
    const bool in_registers = !self->epilogue->clamps && self->epilogue->chain.link_count == 0;
    /* In 16 bits the sums are rounded first, which only a clamp can't tell. */
    if (value_is_rounded(self->sums))
        return in_registers && fuse_clamp(self);
    return (in_registers && (fuse_sum(self) || fuse_clamp(self))) ||
           (takes_chain(self) && fuse_link(self));
}

static bool can_fuse(const graph_node *follower, const graph_value *sums) {
    const graph_node *node = sums->producer;
    const graph_value *result = follower->outputs[0];
    return node && node->step.traits.has_epilogue && node->on_device == follower->on_device &&
           value_has_one_use(sums) && shape_equal(&sums->shape, &result->shape) &&
           strides_equal(&sums->shape, &sums->strides, &result->strides);
}

/* The latest input is tried first, since its step needn't wait for the others. */
static void fuse_into_producer(graph *self, graph_node *follower) {
    size_t before = SIZE_MAX;
    for (;;) {
        graph_node *latest = NULL;
        for (int slot = 0; slot < follower->step.input_count; slot++) {
            const graph_value *input = follower->inputs[slot].value;
            if (can_fuse(follower, input) && input->producer->position < before &&
                (!latest || input->producer->position > latest->position))
                latest = input->producer;
        }
        if (!latest)
            return;
        if (take_on(&(fusion){latest, follower, latest->step.epilogue, latest->outputs[0]})) {
            graph_absorb_node(self, latest, follower);
            return;
        }
        before = latest->position;
    }
}

bool fuse_epilogues(graph *self, error *err) {
    (void)err;
    graph_number_nodes(self);
    for (graph_node *node = TAILQ_FIRST(&self->nodes), *next; node; node = next) {
        next = TAILQ_NEXT(node, link);
        if (node->step.call.function != FUNCTION_NONE)
            fuse_into_producer(self, node);
    }
    return true;
}
