/* Keeps activations channels-last between steps, where kernels need not transpose them.
 *
 * A convolution reads and writes either order. Pooling and elementwise steps take either too, but
 * the same on both sides, which joins their values into a group. Everything else, the request and
 * the response included, pins a value, and so its group, to the order of its shape. */
#include "ops/graph/graph.h"

/* With fewer, vectors along the channels would be mostly empty. */
enum { LEAST_CHANNELS = 16 };

static graph_value *group_of(graph_value *member) {
    while (member->peer) {
        if (member->peer->peer)
            member->peer = member->peer->peer;
        member = member->peer;
    }
    return member;
}

static void pin(graph_value *member) {
    if (member)
        group_of(member)->pinned = true;
}

static void join(graph_value *a, graph_value *b) {
    a = group_of(a);
    b = group_of(b);
    if (a == b)
        return;
    b->peer = a;
    a->pinned |= b->pinned;
}

/* With one pixel, both orders are the same bytes. */
static bool is_one_pixel(const shape *image) {
    return image->rank > 2 && shape_count(image) == count_mul(image->dim[0], image->dim[1]);
}

static bool is_worth_reordering(const shape *image) {
    return image->rank > 2 && image->dim[1] >= LEAST_CHANNELS && !is_one_pixel(image);
}

static bool is_elementwise(const node *one) {
    if (!node_is(one, "relu") && !node_is(one, "relu_backward") && !node_is(one, "add"))
        return false;
    return !one->reads[1] || shape_equal(&one->reads[0]->shape, &one->reads[1]->shape);
}

/* Without a batch axis, two steps could disagree on which axis holds a value's channels. */
static bool can_reorder(const node *one) {
    int rank = one->step->op->axes + 2;
    return one->reads[0] && one->writes[0] && !one->writes[1] &&
           one->reads[0]->shape.rank == rank && one->writes[0]->shape.rank == rank &&
           one->step->op->family->set_layout && !step_is_channels_last(one->step) &&
           step_set_layout(one->step, true, true);
}

static void constrain(node *one) {
    graph_value *input = one->reads[0], *output = one->writes[0];
    if (is_elementwise(one)) {
        join(output, input);
        join(output, one->reads[1] ? one->reads[1] : input);
        return;
    }
    one->reorders = can_reorder(one);
    for (int slot = one->reorders; slot < STEP_INPUTS; slot++)
        pin(one->reads[slot]);
    for (int slot = one->reorders; slot < STEP_OUTPUTS; slot++)
        pin(one->writes[slot]);
    if (one->reads[READ_ADDEND])
        join(output, one->reads[READ_ADDEND]);
    bool pools = one->reorders && !step_takes_epilogue(one->step);
    if (pools && !is_one_pixel(&input->shape) && !is_one_pixel(&output->shape))
        join(output, input);
}

/* `*taken` says whether every step has a kernel for the orders of its values. */
static bool set_layouts(const graph *self, bool *taken, error *err) {
    *taken = true;
    for (size_t i = 0; *taken && i < self->node_count; i++) {
        const node *one = &self->nodes[i];
        if (!one->reorders)
            continue;
        if (!graph_count_step(self, err))
            return false;
        bool input = one->reads[0]->channels_last, output = one->writes[0]->channels_last;
        if (!step_takes_epilogue(one->step))
            input = output = input || output;
        bool as_tried = input && output; /* By can_reorder. */
        *taken = as_tried || step_set_layout(one->step, input, output);
    }
    return true;
}

bool graph_choose_layouts(graph *self, error *err) {
    for (size_t i = 0; i < self->value_count; i++) {
        graph_value *one = &self->values[i];
        one->pinned = !one->producer || one->is_output || !is_worth_reordering(&one->shape);
    }
    for (size_t turn = 0; turn < self->node_count; turn++) {
        if (!graph_count_step(self, err))
            return false;
        if (self->schedule[turn])
            constrain(self->schedule[turn]);
    }
    for (size_t i = 0; i < self->value_count; i++)
        self->values[i].channels_last = !group_of(&self->values[i])->pinned;
    bool taken;
    if (!set_layouts(self, &taken, err))
        return false;
    if (taken)
        return true;

    /* A step's named algorithm has no kernel for that mix. Every step takes its own order. */
    for (size_t i = 0; i < self->value_count; i++)
        self->values[i].channels_last = false;
    return set_layouts(self, &taken, err);
}
