/* Makes one step of a norm that an exporter spelled out: a layer norm as means and arithmetic, or a
 * group norm as an instance norm between two reshapes. A scale and a shift that follow join it. */
#include <string.h>

#include "graph/passes/passes.h"
#include "kernels/reduce/reduce.h"
#include "ops/family/batch_norm.h"
#include "ops/family/elementwise.h"

enum { MAX_STEPS = 16 };

typedef struct {
    graph_node *steps[MAX_STEPS]; /* All but `last`. */
    int step_count;
    graph_node *last;
    graph_value *input, *weight, *bias;
    unsigned axes;  /* Those along which the weight lies: a layer norm's own, or the channels. */
    int64_t groups; /* 0 for a layer norm. */
    double eps;
} spelled_norm;

/* In 16 bits each step rounds, which one step wouldn't. */
static bool is_plain(const graph_node *node, const char *op) {
    return node && strcmp(node->step.op->name, op) == 0 && node->step.requested == ALGORITHM_AUTO &&
           node->outputs[0] && node->outputs[0]->dtype == node->step.dtype &&
           (node->step.dtype == DTYPE_F32 || node->step.dtype == DTYPE_F64);
}

/* Without an `alpha` or a rounding mode. */
static bool is_function(const graph_node *node, elementwise_function function) {
    const bool has_alpha = function == FUNCTION_add || function == FUNCTION_sub;
    return node && node->step.call.function == function && is_plain(node, node->step.op->name) &&
           elementwise_is_uniform(&node->step) && node->step.call.params[0] == has_alpha;
}

static graph_value *input_of(const graph_node *node, int slot) {
    return node->inputs[slot].value;
}

/* A value whose own gradient is asked for must stay on the path. */
static bool take(spelled_norm *self, const graph_value *inner) {
    if (inner->needs_gradient || self->step_count == MAX_STEPS)
        return false;
    self->steps[self->step_count++] = inner->producer;
    return true;
}

static bool take_function(spelled_norm *self, const graph_value *inner,
                          elementwise_function function) {
    return is_function(inner->producer, function) && take(self, inner);
}

static bool is_number(const graph_value *any, double number) {
    double held;
    return value_read_uniform(any, &held) && held == number;
}

/* What it is the mean of, over the norm's axes; or NULL. */
static graph_value *take_mean(spelled_norm *self, const graph_value *mean) {
    if (!is_plain(mean->producer, "mean") || !take(self, mean))
        return NULL;
    const reduction_problem *reduction = mean->producer->step.state;
    self->axes = self->axes ? self->axes : reduction->axes;
    const bool keeps_axes = mean->shape.rank == reduction->shape.rank && mean->shape.rank > 0;
    return keeps_axes && reduction->axes == self->axes ? input_of(mean->producer, 0) : NULL;
}

static bool take_centred(spelled_norm *self, const graph_value *centred) {
    if (!take_function(self, centred, FUNCTION_sub))
        return false;
    self->input = self->input ? self->input : input_of(centred->producer, 0);
    return input_of(centred->producer, 0) == self->input &&
           take_mean(self, input_of(centred->producer, 1)) == self->input;
}

static bool take_variance(spelled_norm *self, const graph_value *variance) {
    const graph_value *square = take_mean(self, variance);
    if (!square ||
        !(take_function(self, square, FUNCTION_pow) || take_function(self, square, FUNCTION_mul)))
        return false;
    const graph_value *base = input_of(square->producer, 0), *other = input_of(square->producer, 1);
    return (square->producer->step.call.function == FUNCTION_pow ? is_number(other, 2)
                                                                 : other == base) &&
           shape_equal(&square->shape, &base->shape) && take_centred(self, base);
}

/* (variance + eps) to the power 1/2, or else -1/2. */
static bool take_deviation(spelled_norm *self, const graph_value *root, bool inverse) {
    const graph_node *maker = root->producer;
    if (inverse && take_function(self, root, FUNCTION_reciprocal))
        return take_deviation(self, input_of(maker, 0), false);
    if (inverse && take_function(self, root, FUNCTION_div))
        return is_number(input_of(maker, 0), 1) && take_deviation(self, input_of(maker, 1), false);
    if (take_function(self, root, FUNCTION_pow)
            ? !is_number(input_of(maker, 1), inverse ? -0.5 : 0.5)
            : inverse || !take_function(self, root, FUNCTION_sqrt))
        return false;
    const graph_value *sum = input_of(maker, 0);
    if (!take_function(self, sum, FUNCTION_add))
        return false;
    const int slot = value_read_uniform(input_of(sum->producer, 1), &self->eps);
    return value_read_uniform(input_of(sum->producer, slot), &self->eps) &&
           take_variance(self, input_of(sum->producer, !slot));
}

static bool match_layer_norm(spelled_norm *self, graph_node *last) {
    const bool multiplies = is_function(last, FUNCTION_mul);
    for (int slot = 0; slot < (multiplies ? 2 : is_function(last, FUNCTION_div)); slot++) {
        *self = (spelled_norm){.last = last};
        if (take_centred(self, input_of(last, slot)) &&
            take_deviation(self, input_of(last, !slot), multiplies))
            return shape_equal(&last->outputs[0]->shape, &self->input->shape);
    }
    return false;
}

static bool match_group_norm(spelled_norm *self, graph_node *last) {
    *self = (spelled_norm){.last = last, .axes = 1U << 1};
    if (!is_plain(last, "reshape"))
        return false;
    const graph_node *norm = input_of(last, 0)->producer;
    if (!is_plain(norm, "instance_norm") || !take(self, input_of(last, 0)))
        return false;
    const norm_problem *problem = norm->step.state;
    const graph_value *grouped = input_of(norm, NORM_INPUT);
    const graph_value *weight = input_of(norm, NORM_WEIGHT), *bias = input_of(norm, NORM_BIAS);
    if (input_of(last, 0) != norm->outputs[0] || problem->statistics != STATISTICS_OF_GROUPS ||
        norm->step.channel_axis != 1 - grouped->shape.rank || (weight && !is_number(weight, 1)) ||
        (bias && !is_number(bias, 0)) || !is_plain(grouped->producer, "reshape") ||
        !take(self, grouped))
        return false;
    self->input = input_of(grouped->producer, 0);
    self->groups = problem->channels;
    self->eps = problem->eps;
    const shape *whole = &self->input->shape;
    return shape_equal(whole, &last->outputs[0]->shape) && whole->rank >= 2 && self->groups > 0 &&
           whole->dim[0] == problem->items && whole->dim[1] % self->groups == 0;
}

/* Whether it has the input's size on the norm's axes, and size 1 on the others. */
static bool lies_along_axes(const spelled_norm *self, const graph_value *vector) {
    const shape *whole = &self->input->shape;
    const int lacking = whole->rank - vector->shape.rank;
    for (int axis = 0; axis < whole->rank && lacking >= 0; axis++)
        if ((axis < lacking ? 1 : vector->shape.dim[axis - lacking]) !=
            (self->axes >> axis & 1 ? whole->dim[axis] : 1))
            return false;
    return lacking >= 0;
}

/* Takes on the one step that reads the result, and gives its other operand; or NULL. */
static graph_value *take_follower(spelled_norm *self, elementwise_function function) {
    const graph_value *result = self->last->outputs[0];
    const graph_use *use = LIST_FIRST(&result->uses);
    if (!value_has_one_use(result) || !is_function(use->node, function))
        return NULL;
    graph_value *vector = input_of(use->node, !use_slot(use));
    if (!lies_along_axes(self, vector) || !take(self, result))
        return NULL;
    self->last = use->node;
    return vector;
}

static graph_value *permuted(graph *self, graph_value *input, const shape *order, error *err) {
    node_spec spec = {op_find("permute", NULL), .inputs = &input, .input_count = 1};
    bool changes = false;
    for (int axis = 0; axis < order->rank; axis++)
        changes |= order->dim[axis] != axis;
    self->failed = self->failed || !param_set_integers(&spec.params, &self->memory, spec.op, "dims",
                                                       order->dim, order->rank, err);
    return changes ? graph_apply(self, &spec, err) : input;
}

/* A layer norm's axes move to the end, which for the channels of a network is where they lie. */
typedef struct {
    shape there, back, sizes;
} axis_move;

static axis_move move_axes(const spelled_norm *found) {
    const shape *whole = &found->input->shape;
    axis_move move = {.back.rank = whole->rank};
    for (unsigned last = 0; last < 2; last++) {
        for (int axis = 0; axis < whole->rank; axis++) {
            const bool own = found->axes >> axis & 1;
            if (own && last)
                move.sizes.dim[move.sizes.rank++] = whole->dim[axis];
            if ((own && !found->groups) == last) {
                move.back.dim[axis] = move.there.rank;
                move.there.dim[move.there.rank++] = axis;
            }
        }
    }
    return move;
}

static graph_node *add_norm(graph *self, const spelled_norm *found, const axis_move *move,
                            error *err) {
    graph_value *inputs[] = {permuted(self, found->input, &move->there, err), found->weight,
                             found->bias};
    for (size_t slot = 1; slot < COUNT_OF(inputs); slot++)
        if (inputs[slot] && !shape_equal(&inputs[slot]->shape, &move->sizes))
            inputs[slot] = graph_reshape(self, inputs[slot], &move->sizes, err);
    node_spec spec = {op_find(found->groups ? "group_norm" : "layer_norm", NULL), .inputs = inputs,
                      .input_count = COUNT_OF(inputs)};
    const shape *sizes = found->groups ? &(shape){1, {found->groups}} : &move->sizes;
    if (self->failed ||
        !param_set_number(&spec.params, &self->memory, spec.op, eps_param.name, found->eps, err) ||
        !param_set_integers(&spec.params, &self->memory, spec.op,
                            found->groups ? "num_groups" : "normalized_shape", sizes->dim,
                            sizes->rank, err))
        return NULL;
    return graph_add_node(self, &spec, err);
}

/* The last step becomes the norm, and so keeps its place in the plan. */
static bool replace(graph *self, const spelled_norm *found, error *err) {
    graph_node *last = found->last;
    graph_value *old = last->outputs[0];
    const axis_move move = move_axes(found);
    self->cursor = last;
    graph_node *norm = add_norm(self, found, &move, err);
    graph_value *result = norm ? permuted(self, norm->outputs[0], &move.back, err) : NULL;
    if (!result)
        return false;
    result->name = old->name;
    result->needs_gradient = old->needs_gradient;
    value_replace_uses(old, result);
    old->producer = NULL;
    graph_recast_node(self, last, norm);
    for (int i = 0; i < found->step_count; i++)
        found->steps[i]->fused_into = last;
    return true;
}

bool recognise_norms(graph *self, error *err) {
    mark_gradient_targets(self);
    graph_node *node;
    TAILQ_FOREACH(node, &self->nodes, link) {
        spelled_norm found;
        if (node->fused_into || !(match_layer_norm(&found, node) || match_group_norm(&found, node)))
            continue;
        found.weight = take_follower(&found, FUNCTION_mul);
        found.bias = take_follower(&found, FUNCTION_add);
        if (!replace(self, &found, err))
            return false;
    }
    remove_dead_nodes(self, err);
    /* A step that something else reads too still runs. */
    TAILQ_FOREACH(node, &self->nodes, link) {
        node->fused_into = NULL;
    }
    return true;
}
