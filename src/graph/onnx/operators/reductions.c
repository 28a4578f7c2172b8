/* Reductions, softmax, and searches along an axis. */
#include <string.h>

#include "graph/onnx/lowering.h"

/* Axes are an attribute until opset 13 for a sum and 18 for the others, and then an input. */
static bool lower_reduction(lowering *self) {
    graph_value *input = self->inputs[0];
    const dtype type = input->dtype;
    const char *op = self->node->op->op;
    const bool is_norm = strcmp(op, "norm") == 0;
    const integer_list axes = onnx_integers(self, "axes", 1);
    onnx_axes(self, axes, input->shape.rank);
    if (axes.count == 0 && onnx_int(self, "noop_with_empty_axes", 0))
        return onnx_give(self, is_norm ? EMIT(self, "abs", {input}) : input);
    if (is_norm && !dtype_is_float(type))
        input = onnx_cast(self, input, DTYPE_F64);
    graph_value *result = EMIT(self, op, {input},
                               {INTEGER("keepdim", onnx_int(self, "keepdims", 1) != 0),
                                INTEGERS(axes.count ? "dim" : NULL, axes.items, axes.count)});
    return onnx_give(self, onnx_cast(self, result, type));
}

/* Exporters multiply sizes with this, as for a variance, so it has no kernel of its own. */
static graph_value *multiply_halves(lowering *self, graph_value *input, int axis) {
    while (input && input->shape.dim[axis] > 1) {
        const int64_t size = input->shape.dim[axis], half = size / 2;
        graph_value *first = onnx_narrow(self, input, axis, 0, half);
        graph_value *pairs = EMIT(self, "mul", {first, onnx_narrow(self, input, axis, half, half)});
        input = size % 2 ? EMIT(self, "cat", {pairs, onnx_narrow(self, input, axis, size - 1, 1)},
                                {INTEGER("dim", axis)})
                         : pairs;
    }
    return input;
}

static bool lower_product(lowering *self) {
    graph_value *result = self->inputs[0];
    const shape *input = &self->inputs[0]->shape;
    unsigned axes = onnx_axes(self, onnx_integers(self, "axes", 1), input->rank);
    if (!axes && !onnx_int(self, "noop_with_empty_axes", 0))
        axes = ~0U;
    shape to = {0};
    for (int axis = 0; axis < input->rank; axis++) {
        const bool is_reduced = axes >> axis & 1;
        result = is_reduced ? multiply_halves(self, result, axis) : result;
        if (!is_reduced || onnx_int(self, "keepdims", 1))
            to.dim[to.rank++] = is_reduced ? 1 : input->dim[axis];
    }
    if (shape_count(input) == 0)
        result = EMIT(self, "expand", {onnx_scalar(self, self->inputs[0]->dtype, 1)},
                      {INTEGERS("size", to.dim, to.rank)});
    return onnx_give(self, onnx_reshape(self, result, &to));
}

/* Before opset 13, the axes from `axis` on count as one. */
static bool lower_softmax(lowering *self) {
    graph_value *input = self->inputs[0];
    const shape whole = input->shape;
    const int axis = onnx_axis(self, onnx_int(self, "axis", self->opset < 13 ? 1 : -1), whole.rank);
    shape joined = whole;
    for (; self->opset < 13 && joined.rank > axis + 1; joined.rank--)
        joined.dim[axis] = count_mul(joined.dim[axis], joined.dim[joined.rank - 1]);
    graph_value *result = EMIT(self, self->node->op->op, {onnx_reshape(self, input, &joined)},
                               {INTEGER("dim", axis)});
    return onnx_give(self, onnx_reshape(self, result, &whole));
}

static bool lower_argmax(lowering *self) {
    const int axis = onnx_axis(self, onnx_int(self, "axis", 0), self->inputs[0]->shape.rank);
    return onnx_give(
        self, EMIT(self, "argmax", {self->inputs[0]},
                   {INTEGER("dim", axis), INTEGER("keepdim", onnx_int(self, "keepdims", 1) != 0),
                    INTEGER("select_last_index", onnx_int(self, "select_last_index", 0) != 0)}));
}

/* `k` is an attribute before opset 10. */
static bool lower_topk(lowering *self) {
    const int axis = onnx_axis(self, onnx_int(self, "axis", -1), self->inputs[0]->shape.rank);
    const integer_list k = onnx_integers(self, "k", 1);
    if (k.count != 1)
        return onnx_refuse(self, "k must be one integer, but there are %d", k.count);
    graph_value *const *found = EMIT_ALL(self, "topk", {self->inputs[0]},
                                         {INTEGER("k", k.items[0]), INTEGER("dim", axis),
                                          INTEGER("largest", onnx_int(self, "largest", 1) != 0)});
    if (found && onnx_wants(self, 1))
        self->outputs[1] = found[1];
    return found && onnx_give(self, found[0]);
}

#define REDUCTION(name, op_name)                                                 \
    {                                                                            \
        name, lower_reduction, 1, 2, "axes:I keepdims:i noop_with_empty_axes:i", \
            .op = (op_name), .constants = 1U << 1, .types = "xi>0"               \
    }

const onnx_operator onnx_reductions_operators[] = {
    REDUCTION("ReduceSum", "sum"),
    REDUCTION("ReduceMean", "mean"),
    REDUCTION("ReduceMax", "amax"),
    REDUCTION("ReduceMin", "amin"),
    REDUCTION("ReduceL2", "norm"),
    {"ReduceProd", lower_product, 1, 2, "axes:I keepdims:i noop_with_empty_axes:i",
     .constants = 1U << 1, .types = "xi>0"},
    {"Softmax", lower_softmax, 1, 1, "axis:i", .op = "softmax"},
    {"LogSoftmax", lower_softmax, 1, 1, "axis:i", .op = "log_softmax"},
    {"ArgMax", lower_argmax, 1, 1, .attributes = "axis:i keepdims:i select_last_index:i",
     .types = "x>i"},
    {"TopK", lower_topk, 1, 2, "axis:i k:i largest:i sorted:i", .most_outputs = 2,
     .constants = 1U << 1, .types = "xi>0i"},
    {0}};
