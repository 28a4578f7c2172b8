/* The pools, and MaxUnpool. */
#include <string.h>

#include "graph/onnx/internal.h"
#include "graph/onnx/operators/window.h"

/* Input 0, for an op that only picks values, in a float type that holds them all. */
static graph_value *input_as_float(lowering *self) {
    graph_value *input = self->inputs[0];
    const size_t size = dtype_size(input->dtype);
    if (dtype_is_float(input->dtype))
        return input;
    return onnx_cast(self, input, size <= sizeof(int16_t) ? DTYPE_F32 : DTYPE_F64);
}

static bool read_pool(lowering *self, onnx_window *window) {
    return onnx_read_window(self, self->inputs[0]->shape.rank - 2, NULL, window);
}

#define POOL_PARAMS(self, window)                                                   \
    WINDOW_PARAMS(window), INTEGERS("kernel_size", (window).kernel, (window).axes), \
        INTEGER("ceil_mode", onnx_int(self, "ceil_mode", 0) != 0)

/* Looks each offset up in a table of the same positions' column-major offsets. */
static graph_value *to_column_major(lowering *self, graph_value *indices, const shape *plane) {
    shape reversed = *plane, order = *plane;
    for (int axis = 0; axis < plane->rank; axis++) {
        order.dim[axis] = plane->rank - 1 - axis;
        reversed.dim[axis] = plane->dim[order.dim[axis]];
    }
    const shape flat = {1, {-1}};
    graph_value *table = EMIT(self, "permute", {onnx_counting(self, &reversed, 1)},
                              {INTEGERS("dims", order.dim, order.rank)});
    return onnx_reshape(self,
                        EMIT(self, "index_select",
                             {onnx_reshape(self, table, &flat), onnx_reshape(self, indices, &flat)},
                             {INTEGER("dim", 0)}),
                        &indices->shape);
}

/* ONNX counts through the whole tensor, and the op within one channel. */
static graph_value *number_as_onnx(lowering *self, graph_value *indices) {
    const shape *input = &self->inputs[0]->shape;
    shape plane = {.rank = input->rank - 2};
    memcpy(plane.dim, input->dim + 2, (size_t)plane.rank * sizeof *plane.dim);
    if (onnx_int(self, "storage_order", 0))
        indices = to_column_major(self, indices, &plane);
    const shape planes = {input->rank, {input->dim[0], input->dim[1], 1, 1, 1}};
    return EMIT(self, "add", {indices, onnx_counting(self, &planes, shape_count(&plane))});
}

static bool lower_max_pool(lowering *self) {
    onnx_window window;
    if (!read_pool(self, &window))
        return false;
    graph_value *const *results =
        EMIT_ALL(self, "max_pool", {input_as_float(self)}, {POOL_PARAMS(self, window)}, window.axes,
                 .wanted = onnx_wants(self, 1) ? 3 : 1);
    if (results && onnx_wants(self, 1))
        self->outputs[1] = number_as_onnx(self, results[1]);
    return results && onnx_give(self, onnx_cast(self, results[0], self->inputs[0]->dtype));
}

static bool lower_average_pool(lowering *self) {
    onnx_window window;
    const bool counts_padding = onnx_int(self, "count_include_pad", 0) != 0;
    return read_pool(self, &window) &&
           onnx_give(self,
                     EMIT(self, "avg_pool", {self->inputs[0]},
                          {POOL_PARAMS(self, window), INTEGER("count_include_pad", counts_padding)},
                          window.axes));
}

static bool lower_lp_pool(lowering *self) {
    onnx_window window;
    return read_pool(self, &window) &&
           onnx_give(self, EMIT(self, "lp_pool", {self->inputs[0]},
                                {POOL_PARAMS(self, window), WORD("convention", "onnx"),
                                 NUMBER("norm_type", (double)onnx_int(self, "p", 2))},
                                window.axes));
}

static bool read_unpooled_shape(lowering *self, shape *result) {
    const integer_list stated = onnx_integers(self, NULL, 2);
    onnx_window window;
    *result = self->inputs[0]->shape;
    if (!read_pool(self, &window))
        return false;
    for (int i = 0; i < window.axes; i++)
        result->dim[2 + i] =
            count_add(count_mul(max_i64(result->dim[2 + i] - 1, 0), window.stride[i]),
                      window.kernel[i]) -
            window.padding[2 * (ptrdiff_t)i] - window.padding[2 * i + 1];
    if (stated.items && stated.count != result->rank)
        return onnx_refuse_shape(self, "output_shape must have %d items, but has %d", result->rank,
                                 stated.count);
    for (int axis = 0; axis < result->rank; axis++)
        if ((result->dim[axis] = stated.items ? stated.items[axis] : result->dim[axis]) < 0)
            return onnx_refuse_shape(self, "the output's axis %d has a negative size", axis);
    return true;
}

/* ONNX's indices count through the whole output, so that is unpooled as one channel. */
static bool lower_max_unpool(lowering *self) {
    const shape flat = {1, {shape_count(&self->inputs[0]->shape)}};
    shape result;
    if (!read_unpooled_shape(self, &result))
        return false;
    if (!shape_equal(&self->inputs[0]->shape, &self->inputs[1]->shape))
        return onnx_refuse_shape(self, "the indices must have the input's shape");
    graph_value *spread =
        EMIT(self, "max_unpool1d",
             {onnx_reshape(self, self->inputs[0], &flat),
              onnx_cast(self, onnx_reshape(self, self->inputs[1], &flat), DTYPE_I64)},
             {INTEGER("kernel_size", 1), INTEGER("output_size", shape_count(&result)),
              WORD("convention", "onnx")});
    return onnx_give(self, onnx_reshape(self, spread, &result));
}

static bool lower_global_pool(lowering *self) {
    const int axes = self->inputs[0]->shape.rank - 2;
    return onnx_give(self, EMIT(self, self->node->op->op, {self->inputs[0]},
                                {INTEGERS("output_size", ((int64_t[]){1, 1, 1}), axes)}, axes));
}

#define POOL_ATTRIBUTES WINDOW_ATTRIBUTES "kernel_shape!I ceil_mode:i "

const onnx_operator onnx_pooling_operators[] = {
    {"MaxPool", lower_max_pool, 1, 1, POOL_ATTRIBUTES "storage_order:i", .most_outputs = 2,
     .since = 1, .types = "p>0i"},
    {"AveragePool", lower_average_pool, 1, 1, POOL_ATTRIBUTES "count_include_pad:i", .since = 1},
    {"LpPool", lower_lp_pool, 1, 1, POOL_ATTRIBUTES "p:i", .since = 2},
    {"MaxUnpool", lower_max_unpool, 2, 3, "kernel_shape!I strides:I pads:I", .constants = 1 << 2,
     .types = "fi>0"},
    {"GlobalMaxPool", lower_global_pool, 1, 1, .op = "adaptive_max_pool", .since = 1},
    {"GlobalAveragePool", lower_global_pool, 1, 1, .op = "adaptive_avg_pool", .since = 1},
    {0}};
