/* Chooses each value's order of axes in memory, and so keeps networks channels-last.
 *
 * A step that is free to choose, such as a convolution, writes channels last unless every reader
 * would rather have row-major. A step that keeps order follows its largest input, and a view gets
 * what its input's strides imply. A reader that can't take the result gets a copy that it can. */
#include "graph/passes/passes.h"

/* With fewer, vectors along the channels would be mostly empty. */
enum { LEAST_CHANNELS = 8 };

static bool takes_other_orders(unsigned layouts) {
    return layouts & (LAYOUT_CHANNELS_LAST | LAYOUT_ANY_ORDER);
}

/* With one pixel, or one channel, both orders are the same bytes. */
static bool order_matters(const shape *of) {
    int long_axes = 0;
    for (int axis = 1; axis < of->rank; axis++)
        long_axes += of->dim[axis] > 1;
    return long_axes > (of->rank > 2);
}

static bool reader_prefers_row_major(const graph_use *use) {
    const graph_node *reader = use->node;
    if (!reader || !takes_other_orders(reader->step.inputs[use_slot(use)].layouts))
        return true;
    const graph_value *next = reader->outputs[0];
    return reader->step.traits.keeps_order && next && next->prefers_row_major &&
           order_matters(&next->shape);
}

static void find_preference(graph_value *value) {
    value->prefers_row_major = true;
    const graph_use *use;
    LIST_FOREACH(use, &value->uses, link) {
        value->prefers_row_major &= reader_prefers_row_major(use);
    }
}

static axis_order order_of_largest_input(const graph_node *node, const graph_value *output) {
    const graph_value *leader = NULL;
    for (int slot = 0; slot < node->step.input_count; slot++) {
        const graph_value *input = node->inputs[slot].value;
        if (!input || input->shape.rank != output->shape.rank)
            continue;
        const int64_t lead = leader ? shape_count(&input->shape) - shape_count(&leader->shape) : 1;
        if (lead > 0 || (lead == 0 && value_is_row_major(input) == output->prefers_row_major))
            leader = input;
    }
    return leader ? order_of_box(&leader->shape, &leader->strides) : ROW_MAJOR;
}

static axis_order choose_order(const graph_node *node, const graph_value *output) {
    const step *inferred = &node->step;
    if (inferred->traits.keeps_order)
        return order_of_largest_input(node, output);
    const shape *image = &output->shape;
    if (output->prefers_interleaved)
        return step_channels_last(inferred, image);
    const bool has_many_channels =
        inferred->channel_axis &&
        image->dim[image->rank + inferred->channel_axis] >= LEAST_CHANNELS;
    return has_many_channels && !output->prefers_row_major ? step_channels_last(inferred, image)
                                                           : ROW_MAJOR;
}

static void lay_out_outputs(graph_node *node) {
    for (int slot = 0; slot < node->step.output_count; slot++) {
        graph_value *output = node->outputs[slot];
        const unsigned layouts = node->step.outputs[slot].layouts;
        if (!output || !takes_other_orders(layouts))
            continue;
        const tensor_strides chosen = strides_dense(&output->shape, choose_order(node, output));
        if (step_takes_strides(&node->step, layouts, &output->shape, &chosen))
            output->strides = chosen;
    }
}

/* The axis of a reshape's output that takes in the input's innermost one. */
static int innermost_after_reshape(const step_input *input, const shape *to) {
    int innermost = input->shape.rank - 1;
    for (int axis = 0; axis < input->shape.rank; axis++)
        if (input->shape.dim[axis] > 1 && input->strides.of[axis] == 1)
            innermost = axis;
    int64_t within = 1;
    for (int axis = innermost + 1; axis < input->shape.rank; axis++)
        within *= input->shape.dim[axis];
    int axis = to->rank - 1;
    for (; axis > 0 && within >= to->dim[axis]; axis--)
        within /= to->dim[axis];
    return axis;
}

/* Where the input's strides can't take the new shape, a copy's can. It keeps the channels last, as
 * after a channel shuffle, unless the readers would rather not. */
static bool lay_out_reshape(graph *self, graph_node *node, error *err) {
    node_set_input(node, 0, node->inputs[0].value);
    const step_input *input = &node->step.inputs[0];
    const graph_value *output = node->outputs[0];
    const shape *from = &input->shape, *to = &output->shape;
    tensor_strides *result = &node->step.outputs[0].strides, copied;
    if (strides_reshape(from, &input->strides, to, result))
        return true;
    *result = strides_dense(to, order_with_last(to->rank, innermost_after_reshape(input, to)));
    if (output->prefers_row_major || !strides_reshape(to, result, from, &copied)) {
        *result = strides_dense(to, ROW_MAJOR);
        copied = strides_dense(from, ROW_MAJOR);
    }
    return use_read_through(self, &node->inputs[0], &copy_op, &copied, err);
}

static bool lay_out_views(graph *self, graph_node *node, error *err) {
    step *view = &node->step;
    if (!view->op->family->view && !lay_out_reshape(self, node, err))
        return false;
    graph_value *input = node->inputs[0].value;
    node_set_input(node, 0, input); /* Which tells the step its strides. */
    if (view->op->family->view)
        view->op->family->view(view);
    for (int slot = 0; slot < view->output_count; slot++) {
        graph_value *output = node->outputs[slot];
        if (!output)
            continue;
        output->alias_of = input;
        output->offset = view->outputs[slot].offset;
        output->strides = view->outputs[slot].strides;
    }
    node->is_idle = true;
    return true;
}

/* A box of a larger tensor keeps its order, if the reader takes that. */
static bool read_dense(graph *self, graph_use *use, error *err) {
    const step *reader = &use->node->step;
    const shape *of = &use->value->shape;
    tensor_strides dense = strides_dense(of, order_of_box(of, &use->value->strides));
    if (!step_takes_strides(reader, reader->inputs[use_slot(use)].layouts, of, &dense))
        dense = strides_dense(of, ROW_MAJOR);
    return use_read_through(self, use, &copy_op, &dense, err);
}

static bool read_row_major(graph *self, graph_use *use, error *err) {
    const tensor_strides dense = strides_dense(&use->value->shape, ROW_MAJOR);
    return use_read_through(self, use, &copy_op, &dense, err);
}

/* A copy transposes faster than a kernel gathers, and what it makes can join an epilogue. */
static bool match_output(graph *self, graph_use *use, error *err) {
    const graph_node *node = use->node;
    const graph_value *input = use->value, *output = node->outputs[0];
    if (!input || !output || !shape_equal(&input->shape, &output->shape) ||
        !strides_are_dense(&input->shape, &input->strides) ||
        strides_equal(&input->shape, &input->strides, &output->strides) ||
        !step_takes_strides(&node->step, node->step.inputs[use_slot(use)].layouts, &input->shape,
                            &output->strides))
        return true;
    return use_read_through(self, use, &copy_op, &output->strides, err);
}

static bool lay_out(graph *self, graph_node *node, error *err) {
    const step *inferred = &node->step;
    for (int slot = 0; slot < inferred->input_count; slot++) {
        const graph_value *input = node->inputs[slot].value;
        if (input &&
            !step_takes_strides(inferred, inferred->inputs[slot].layouts, &input->shape,
                                &input->strides) &&
            !read_dense(self, &node->inputs[slot], err))
            return false;
    }
    if (inferred->traits.is_view)
        return lay_out_views(self, node, err);
    lay_out_outputs(node);
    for (int slot = 0; inferred->traits.keeps_order && slot < inferred->input_count; slot++)
        if (!match_output(self, &node->inputs[slot], err))
            return false;
    return true;
}

bool choose_layouts(graph *self, error *err) {
    graph_node *node;
    TAILQ_FOREACH_REVERSE(node, &self->nodes, node_list, link) {
        for (int slot = 0; slot < node->step.output_count; slot++)
            if (node->outputs[slot])
                find_preference(node->outputs[slot]);
    }
    TAILQ_FOREACH(node, &self->nodes, link) {
        if (!lay_out(self, node, err))
            return false;
    }
    for (size_t i = 0; i < self->output_count; i++) {
        graph_use *use = &self->outputs[i].use;
        if (!use->value->prefers_interleaved && !value_is_row_major(use->value) &&
            !read_row_major(self, use, err))
            return false;
    }
    return true;
}
