#include "graph/passes/passes.h"

#include "tensor/convert.h"

bool value_read_uniform(const graph_value *any, double *number) {
    enum { LONGEST = 4096 };
    const void *values = any->stored ? any->stored->values.data : any->data;
    const dtype type = any->stored ? any->stored->dtype : dtype_held(any->dtype);
    const int64_t count = shape_count(&any->shape);
    if (!values || any->needs_gradient || count == 0 || count > LONGEST)
        return false;
    *number = value_at(values, type, 0);
    const size_t held = any->stored ? (size_t)count : any->literal_bytes / dtype_size(type);
    for (size_t i = 1; i < held; i++)
        if (value_at(values, type, i) != *number)
            return false;
    return true;
}

static graph_value *find_transfer(const graph_value *source, const op_def *transfer,
                                  const tensor_strides *strides) {
    const graph_use *use;
    LIST_FOREACH(use, &source->uses, link) {
        if (use->node && use->node->step.op == transfer &&
            strides_equal(&source->shape, &use->node->outputs[0]->strides, strides))
            return use->node->outputs[0];
    }
    return NULL;
}

bool use_read_through(graph *self, graph_use *use, const op_def *transfer,
                      const tensor_strides *strides, error *err) {
    graph_value *source = use->value, *moved = find_transfer(source, transfer, strides);
    if (!moved) {
        self->cursor = use->node;
        moved = graph_apply(self, &(node_spec){transfer, .inputs = &source, .input_count = 1}, err);
        if (!moved)
            return false;
        moved->strides = *strides;
        moved->on_device = transfer == &upload_op;
        moved->is_constant = moved->producer->is_folded =
            transfer == &copy_op && source->is_constant;
    }
    use_set(use, moved);
    return true;
}
