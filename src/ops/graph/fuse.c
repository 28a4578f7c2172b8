/* Folds a bias, an `add` and a `relu`, in that order, into the convolution before them. */
#include "ops/graph/graph.h"

enum { CONV_BIAS = 2 };

/* The convolution that makes this value for one reader alone, and has not ended in a relu. */
static node *open_convolution(const graph_value *made) {
    node *maker = made->producer;
    bool is_private = maker && made->reads == 1 && !made->is_output;
    return is_private && step_takes_epilogue(maker->step) && !maker->operands.relu ? maker : NULL;
}

static void absorb(graph *self, node *convolution, node *follower) {
    self->schedule[follower->turn] = NULL;
    follower->fused_into = convolution;
    convolution->writes[0] = follower->outputs[0];
    follower->outputs[0]->producer = convolution;
}

/* The count of channels, if `other` holds one value for each and broadcasts along them; else 0. */
static int64_t bias_length(const step *convolution, const shape *other) {
    const shape *image = &convolution->outputs[0].shape;
    int from_end = step_is_channels_last(convolution) ? 1 : convolution->op->axes + 1;
    if (image->rank <= convolution->op->axes || other->rank < from_end)
        return 0;
    int64_t channels = image->dim[image->rank - from_end];
    bool fits = other->dim[other->rank - from_end] == channels && shape_count(other) == channels;
    return fits ? channels : 0;
}

static bool take_as_bias(const graph *self, node *convolution, graph_value *other) {
    const step *before = convolution->step;
    shape bias = {1, {bias_length(before, &other->shape)}};
    if (bias.dim[0] == 0 || convolution->reads[CONV_BIAS])
        return false;
    const shape *inputs[STEP_INPUTS] = {&before->inputs[0].shape, &before->inputs[1].shape, &bias};
    error ignored; /* The add then runs as a step of its own. */
    step *biased =
        step_create(before->op, &(param_sources){.object = convolution->params}, &ignored);
    if (!biased || !node_plan(convolution, biased, inputs, self->dtype, &ignored)) {
        step_free(biased);
        return false;
    }
    step_free(convolution->step);
    convolution->step = biased;
    convolution->reads[CONV_BIAS] = other;
    return true;
}

static bool fuse_sum(graph *self, node *sum, const graph_value *made, graph_value *other) {
    node *convolution = open_convolution(made);
    if (!convolution || convolution->reads[READ_ADDEND] ||
        !shape_equal(&made->shape, &sum->outputs[0]->shape))
        return false;
    if (shape_equal(&made->shape, &other->shape))
        convolution->reads[READ_ADDEND] = other;
    else if (!take_as_bias(self, convolution, other))
        return false;
    absorb(self, convolution, sum);
    if (other->producer && other->producer->turn > convolution->turn) {
        self->schedule[convolution->turn] = NULL;
        convolution->turn = sum->turn;
        self->schedule[convolution->turn] = convolution;
    }
    return true;
}

static size_t turn_of(const graph_value *made) {
    return made->producer ? made->producer->turn : 0;
}

static void fuse_add(graph *self, node *sum) {
    const step *planned = sum->step;
    /* In 16 bits, the convolution's result is rounded before it is added to. */
    if (graph_rounds(self) ||
        param_number(&planned->params, op_param(planned->op, "alpha", NULL)) != 1)
        return;
    /* The later operand first, since its convolution needn't wait for the other. */
    bool second_is_later = turn_of(sum->reads[1]) > turn_of(sum->reads[0]);
    graph_value *later = sum->reads[second_is_later], *earlier = sum->reads[!second_is_later];
    if (!fuse_sum(self, sum, later, earlier))
        fuse_sum(self, sum, earlier, later);
}

static void fuse_relu(graph *self, node *relu) {
    node *convolution = open_convolution(relu->reads[0]);
    if (!convolution)
        return;
    convolution->operands.relu = true;
    absorb(self, convolution, relu);
}

bool graph_fuse(graph *self, error *err) {
    for (size_t i = 0; i < self->node_count; i++) {
        if (!graph_count_step(self, err))
            return false;
        node *one = &self->nodes[i];
        if (node_is(one, "add"))
            fuse_add(self, one);
        else if (node_is(one, "relu"))
            fuse_relu(self, one);
    }
    return true;
}
