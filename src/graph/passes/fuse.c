/* Moves elementwise steps into the epilogue of the step before them: a bias, an addend and a clamp,
 * in that order, and then a chain of any others. Views that only rearrange the axes may come
 * between the two. */
#include <math.h>

#include "graph/passes/passes.h"
#include "ops/family/elementwise.h"

/* With fewer, a pass over the whole tensor is quicker than one over each pixel. */
enum { LEAST_CHAINED_CHANNELS = 16 };

typedef struct {
    graph_node *node, *follower;
    step_epilogue *epilogue;
    graph_value *sums; /* What the node writes, as the follower sees it. Nothing else reads it. */
} fusion;

/* Of the follower's input in this slot. A dense tensor has one axis with a given size and stride.
 */
static bool is_per_channel(const fusion *self, int slot) {
    const graph_value *image = self->node->outputs[0],
                      *operand = self->follower->inputs[slot].value;
    const int channel_axis = image->shape.rank + self->node->step.channel_axis;
    if (self->node->step.channel_axis == 0 || !value_is_row_major(operand) ||
        shape_count(&operand->shape) != image->shape.dim[channel_axis])
        return false;
    const shape aligned = elementwise_input_shape(&self->follower->step, slot);
    const int64_t *strides = self->sums->strides.of + self->sums->shape.rank - aligned.rank;
    for (int axis = 0; axis < aligned.rank; axis++)
        if (aligned.dim[axis] != 1 && (aligned.dim[axis] != image->shape.dim[channel_axis] ||
                                       strides[axis] != image->strides.of[channel_axis]))
            return false;
    return true;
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
    const int slot = terms[0].value == self->sums;
    graph_value *other = terms[slot].value;
    if (is_per_channel(self, slot) && !fused->inputs[self->epilogue->bias].given)
        attach(self, self->epilogue->bias, other, false);
    else if (has_same_layout(self, other))
        attach(self, self->epilogue->addend, other, true);
    else
        return false;
    return true;
}

static bool fuse_clamp(const fusion *self) {
    const step *clamp = &self->follower->step;
    if (!clamp->op->family->elementwise.clamps || isnan(clamp->call.params[0]) ||
        isnan(clamp->call.params[1]))
        return false;
    self->epilogue->clamps = true;
    self->epilogue->low = clamp->call.params[0];
    self->epilogue->high = clamp->call.params[1];
    return true;
}

static bool takes_chain(const fusion *self) {
    const step *fused = &self->node->step;
    const graph_value *written = self->node->outputs[0];
    const shape *image = &written->shape;
    return !self->node->on_device && self->follower->step.requested != ALGORITHM_REFERENCE &&
           self->epilogue->chain.link_count < MAX_CHAIN_LINKS && fused->channel_axis != 0 &&
           image->dim[image->rank + fused->channel_axis] >= LEAST_CHAINED_CHANNELS &&
           strides_follow(image, &written->strides, step_channels_last(fused, image));
}

static bool classify(const fusion *self, int slot, operand_kind *kind) {
    const graph_value *operand = self->follower->inputs[slot].value;
    *kind = shape_count(&operand->shape) == 1 ? OPERAND_SCALAR
            : is_per_channel(self, slot)      ? OPERAND_PER_CHANNEL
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
        if (operands == MAX_CHAIN_OPERANDS || !classify(self, slot, &after->kinds[operands]))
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

/* The step whose whole result this value is, if nothing else sees any of it; or NULL. */
static graph_node *sole_writer(const graph_value *sums) {
    const graph_value *seen = sums;
    for (; seen->producer && value_has_one_use(seen); seen = seen->producer->inputs[0].value) {
        const graph_node *node = seen->producer;
        if (!node->step.traits.is_view)
            return seen == sums || !node->on_device ? seen->producer : NULL;
        if (node->step.output_count != 1 || !strides_are_dense(&seen->shape, &seen->strides) ||
            shape_count(&seen->shape) != shape_count(&node->step.inputs[0].shape))
            break;
    }
    return NULL;
}

static graph_node *fusible_writer(const graph_node *follower, const graph_value *sums) {
    graph_node *node = sole_writer(sums);
    const graph_value *result = follower->outputs[0];
    return node && node->step.traits.has_epilogue && node->on_device == follower->on_device &&
                   shape_equal(&sums->shape, &result->shape) &&
                   strides_equal(&sums->shape, &sums->strides, &result->strides)
               ? node
               : NULL;
}

/* The node and its views take the follower's place. */
static void absorb(graph *self, const fusion *done) {
    graph_node *moved = done->sums->producer;
    graph_absorb_node(self, moved, done->follower);
    done->follower->fused_into = done->node;
    while (moved != done->node) {
        graph_node *before = moved->inputs[0].value->producer;
        graph_move_node(self, before, moved);
        before->position = moved->position;
        moved = before;
    }
}

/* The latest input is tried first, since its step needn't wait for the others. */
static void fuse_into_producer(graph *self, graph_node *follower) {
    size_t before = SIZE_MAX;
    for (;;) {
        fusion latest = {0};
        for (int slot = 0; slot < follower->step.input_count; slot++) {
            graph_value *input = follower->inputs[slot].value;
            graph_node *node = fusible_writer(follower, input);
            if (node && node->position < before &&
                (!latest.node || node->position > latest.node->position))
                latest = (fusion){node, follower, node->step.epilogue, input};
        }
        if (!latest.node)
            return;
        if (take_on(&latest)) {
            absorb(self, &latest);
            return;
        }
        before = latest.node->position;
    }
}

bool fuse_epilogues(graph *self, error *err) {
    (void)err;
    graph_number_nodes(self);
    for (graph_node *node = TAILQ_FIRST(&self->nodes), *next; node; node = next) {
        next = TAILQ_NEXT(node, link);
        if (node->step.call.function != FUNCTION_NONE && elementwise_is_uniform(&node->step))
            fuse_into_producer(self, node);
    }
    return true;
}
