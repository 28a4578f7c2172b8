/* Has the steps before a concatenation write straight into its result. */
#include "graph/passes/passes.h"

/* A value that moves keeps the axis along which its elements are adjacent. */
static bool keeps_order(const graph_value *part, const graph_value *whole) {
    for (int axis = 0; axis < part->shape.rank; axis++)
        if (part->shape.dim[axis] > 1 && part->strides.of[axis] == 1 &&
            whole->strides.of[axis] != 1)
            return false;
    return strides_follow(&part->shape, &part->strides,
                          order_of_strides(&whole->shape, &whole->strides));
}

/* A view's strides have been worked out from those that the value has now. */
static bool all_take(const graph_value *part, const tensor_strides *strides) {
    const step *writer = &part->producer->step;
    if (!step_takes_strides(writer, writer->outputs[value_slot(part)].layouts, &part->shape,
                            strides))
        return false;
    const graph_use *use;
    LIST_FOREACH(use, &part->uses, link) {
        const step *reader = use->node ? &use->node->step : NULL;
        if (!reader || reader->traits.is_view ||
            !step_takes_strides(reader, reader->inputs[use_slot(use)].layouts, &part->shape,
                                strides))
            return false;
    }
    return true;
}

static bool move_into(graph_value *part, graph_value *whole, int64_t offset) {
    if (!part->producer || part->producer->is_folded || part->home)
        return false;
    if (!strides_equal(&part->shape, &part->strides, &whole->strides)) {
        if (!keeps_order(part, whole) || !all_take(part, &whole->strides))
            return false;
        part->strides = whole->strides;
    }
    part->home = whole;
    part->offset = offset;
    return true;
}

static void place_parts(graph_node *node) {
    graph_value *whole = node->outputs[0];
    const int axis = node->step.concat_axis;
    int64_t start = 0;
    node->is_idle = true;
    for (int slot = 0; slot < node->step.input_count; slot++) {
        graph_value *part = node->inputs[slot].value;
        if (shape_count(&part->shape) > 0)
            node->is_idle &= move_into(part, whole, start * whole->strides.of[axis]);
        start += part->shape.dim[axis];
    }
}

/* Backwards, so that a result is in its own place before its parts are put into it. */
bool concatenate_in_place(graph *self, error *err) {
    (void)err;
    graph_node *node;
    TAILQ_FOREACH_REVERSE(node, &self->nodes, node_list, link) {
        if (node->step.traits.concatenates && !node->on_device)
            place_parts(node);
    }
    return true;
}
