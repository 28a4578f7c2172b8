/* Has the steps before a concatenation write straight into its result. */
#include "graph/passes/passes.h"

/* A value that moves keeps the axis along which its elements are adjacent. */
static bool keeps_order(const graph_value *part, const tensor_strides *strides, const shape *of) {
    for (int axis = 0; axis < part->shape.rank; axis++)
        if (part->shape.dim[axis] > 1 && part->strides.of[axis] == 1 && strides->of[axis] != 1)
            return false;
    return strides_follow(&part->shape, &part->strides, order_of_strides(of, strides));
}

/* Whether a view is a run of its source's positions on `axis`, and all of the other axes. */
static bool is_slice(const graph_value *view, const graph_value *source, int axis) {
    shape widened = view->shape;
    widened.dim[axis] = source->shape.dim[axis];
    const int64_t pitch = source->strides.of[axis];
    return shape_equal(&widened, &source->shape) && view->alias_of == source && pitch > 0 &&
           view->shape.dim[axis] < source->shape.dim[axis] && view->offset % pitch == 0 &&
           strides_equal(&view->shape, &view->strides, &source->strides);
}

/* A view's strides have been worked out from those that its source has now. Only slices along
 * `axis`, unless that is -1, can follow it. */
static bool readers_take(const graph_value *value, const tensor_strides *strides, int axis) {
    const graph_use *use;
    LIST_FOREACH(use, &value->uses, link) {
        const step *reader = use->node ? &use->node->step : NULL;
        if (!reader || (!reader->traits.is_view &&
                        !step_takes_strides(reader, reader->inputs[use_slot(use)].layouts,
                                            &value->shape, strides)))
            return false;
        for (int slot = 0; reader->traits.is_view && slot < reader->output_count; slot++) {
            const graph_value *view = use->node->outputs[slot];
            if (view &&
                (axis < 0 || !is_slice(view, value, axis) || !readers_take(view, strides, -1)))
                return false;
        }
    }
    return true;
}

static void set_strides(graph_value *value, const tensor_strides *strides, int axis) {
    const graph_use *use;
    LIST_FOREACH(use, &value->uses, link) {
        const graph_node *reader = use->node;
        for (int slot = 0; reader->step.traits.is_view && slot < reader->step.output_count;
             slot++) {
            graph_value *slice = reader->outputs[slot];
            if (!slice)
                continue;
            slice->offset = slice->offset / value->strides.of[axis] * strides->of[axis];
            slice->strides = *strides;
        }
    }
    value->strides = *strides;
}

static void move_into(graph_value *part, graph_value *whole, int axis, int64_t offset) {
    if (!part->producer || part->producer->is_folded || part->alias_of)
        return;
    if (!strides_equal(&part->shape, &part->strides, &whole->strides)) {
        const step *writer = &part->producer->step;
        if (!keeps_order(part, &whole->strides, &whole->shape) ||
            !step_takes_strides(writer, writer->outputs[value_slot(part)].layouts, &part->shape,
                                &whole->strides) ||
            !readers_take(part, &whole->strides, axis))
            return;
        set_strides(part, &whole->strides, axis);
    }
    part->alias_of = whole;
    part->offset = offset;
}

/* The value that was split into the inputs from this slot on, or else that input. */
static graph_value *before_splitting(const graph_node *node, int slot) {
    const int axis = node->step.concat_axis;
    graph_value *first = node->inputs[slot].value;
    graph_value *source =
        first->producer && first->producer->step.traits.is_view ? first->alias_of : NULL;
    int64_t length = 0;
    for (; source && slot < node->step.input_count; slot++) {
        const graph_value *part = node->inputs[slot].value;
        if (!is_slice(part, source, axis) || part->offset != length * source->strides.of[axis])
            break;
        if ((length += part->shape.dim[axis]) == source->shape.dim[axis])
            return source;
    }
    return first;
}

/* Whether each input is where it would be in a result that has these strides and this place. */
static bool parts_lie_at(const graph_node *node, const graph_value *root, int64_t offset,
                         const tensor_strides *strides) {
    const int axis = node->step.concat_axis;
    for (int slot = 0; slot < node->step.input_count; slot++) {
        graph_value *part = node->inputs[slot].value;
        int64_t own;
        if (shape_count(&part->shape) > 0 &&
            (value_root(part, &own) != root || own != offset ||
             !strides_equal(&part->shape, &part->strides, strides)))
            return false;
        offset += part->shape.dim[axis] * strides->of[axis];
    }
    return true;
}

/* As in a DenseNet, where each concatenation is the start of the next. */
static bool find_within_later(graph_node *node) {
    graph_value *whole = node->outputs[0], *first = node->inputs[0].value;
    int64_t offset;
    graph_value *root = value_root(first, &offset);
    if (whole->alias_of || !root->producer || !root->producer->step.traits.concatenates ||
        root->producer->position < node->position || root->shape.rank != whole->shape.rank ||
        !parts_lie_at(node, root, offset, &root->strides) ||
        !keeps_order(whole, &root->strides, &root->shape) ||
        !readers_take(whole, &root->strides, -1))
        return false;
    whole->strides = root->strides;
    whole->alias_of = root;
    whole->offset = offset;
    return true;
}

static bool place_parts(const graph_node *node) {
    graph_value *whole = node->outputs[0];
    const int axis = node->step.concat_axis;
    int64_t start = 0, offset;
    for (int slot = 0; slot < node->step.input_count; slot++) {
        const shape *size = &node->inputs[slot].value->shape;
        if (shape_count(size) > 0)
            move_into(before_splitting(node, slot), whole, axis, start * whole->strides.of[axis]);
        start += size->dim[axis];
    }
    const graph_value *root = value_root(whole, &offset);
    return parts_lie_at(node, root, offset, &whole->strides);
}

/* Backwards, so that a result is in its own place before its parts are put into it. */
bool concatenate_in_place(graph *self, error *err) {
    (void)err;
    graph_number_nodes(self);
    graph_node *node;
    TAILQ_FOREACH_REVERSE(node, &self->nodes, node_list, link) {
        if (node->step.traits.concatenates && !node->on_device)
            node->is_idle = find_within_later(node) || place_parts(node);
    }
    return true;
}
