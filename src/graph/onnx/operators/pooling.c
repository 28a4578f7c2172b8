/* The pools, MaxUnpool and Pad. */
#include <string.h>

#include "graph/onnx/internal.h"
#include "graph/onnx/operators/window.h"

/* Input 0, for an op that only picks values, in a float type that holds them all. */
static graph_value *input_as_float(lowering *self) {
    graph_value *input = self->inputs[0];
    const size_t size = dtype_size(input->dtype);
    if (dtype_is_float(input->dtype))
        return input;
    if (size == sizeof(int64_t) && !self->node->decides_shapes)
        onnx_refuse(self, "the type %s is not supported", dtype_name(input->dtype));
    return onnx_cast(self, input, size <= sizeof(int16_t) ? DTYPE_F32 : DTYPE_F64);
}

static bool read_pool(lowering *self, onnx_window *window) {
    return onnx_read_window(self, self->inputs[0]->shape.rank - 2, NULL, window);
}

#define POOL_PARAMS(self, window)                                                   \
    WINDOW_PARAMS(window), INTEGERS("kernel_size", (window).kernel, (window).axes), \
        INTEGER("ceil_mode", onnx_int(self, "ceil_mode", 0) != 0)

/* Multiples of `stride`, in a tensor of this shape. */
static graph_value *counting(lowering *self, const shape *of, int64_t stride) {
    int64_t *items = onnx_allocate(self, shape_count(of), sizeof *items);
    for (int64_t i = 0; items && i < shape_count(of); i++)
        items[i] = i * stride;
    return onnx_literal(self, DTYPE_I64, of, items, DTYPE_I64);
}

/* Looks each offset up in a table of the same positions' column-major offsets. */
static graph_value *to_column_major(lowering *self, graph_value *indices, const shape *plane) {
    shape reversed = *plane, order = *plane;
    for (int axis = 0; axis < plane->rank; axis++) {
        order.dim[axis] = plane->rank - 1 - axis;
        reversed.dim[axis] = plane->dim[order.dim[axis]];
    }
    const shape flat = {1, {-1}};
    graph_value *table = EMIT(self, "permute", {counting(self, &reversed, 1)},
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
    return EMIT(self, "add", {indices, counting(self, &planes, shape_count(&plane))});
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
    graph_value *spread = EMIT(
        self, "max_unpool1d",
        {onnx_reshape(self, self->inputs[0], &flat), onnx_reshape(self, self->inputs[1], &flat)},
        {INTEGER("kernel_size", 1), INTEGER("output_size", shape_count(&result)),
         WORD("convention", "onnx")});
    return onnx_give(self, onnx_reshape(self, spread, &result));
}

static bool lower_global_pool(lowering *self) {
    const int axes = self->inputs[0]->shape.rank - 2;
    return onnx_give(self, EMIT(self, self->node->op->op, {self->inputs[0]},
                                {INTEGERS("output_size", ((int64_t[]){1, 1, 1}), axes)}, axes));
}

/* The amounts before and after each axis. */
static bool read_pads(lowering *self, int64_t sides[MAX_RANK][2]) {
    const int rank = self->inputs[0]->shape.rank;
    const integer_list pads = onnx_integers(self, "pads", 1), axes = onnx_integers(self, NULL, 3);
    const int count = axes.items ? axes.count : rank;
    onnx_axes(self, axes, rank);
    if (!pads.items || pads.count != 2 * count)
        return onnx_refuse_shape(self, "pads must have %d items, but has %d", 2 * count,
                                 pads.count);
    for (int i = 0; i < count && onnx_ok(self); i++)
        for (int side = 0; side < 2; side++)
            sides[axes.items ? onnx_axis(self, axes.items[i], rank) : i][side] =
                clamp_i64(pads.items[side * count + i], -MAX_POSITION, MAX_POSITION);
    return onnx_ok(self);
}

static graph_value *pad_by(lowering *self, graph_value *input, int64_t sides[MAX_RANK][2],
                           const char *mode, double value) {
    const int rank = self->inputs[0]->shape.rank;
    int64_t amounts[MAX_PARAM_ITEMS];
    int count = 0;
    for (int i = 0; i < 2 * rank; i++) {
        amounts[i] = sides[rank - 1 - i / 2][i % 2];
        count = amounts[i] ? (i / 2 + 1) * 2 : count;
    }
    if (count == 0)
        return input;
    return EMIT(self, "pad", {input},
                {INTEGERS("pad", amounts, count), WORD("mode", mode), NUMBER("value", value)});
}

/* For padding that is wider than its axis, which the op refuses as PyTorch does. */
static graph_value *pad_by_indices(lowering *self, graph_value *input, int axis, int64_t *sides,
                                   bool reflects) {
    const int64_t size = input->shape.dim[axis], count = size + sides[0] + sides[1];
    const int64_t period = reflects ? max_i64(2 * size - 2, 1) : size;
    int64_t *index = onnx_allocate(self, count, sizeof *index);
    for (int64_t i = 0; index && i < count; i++) {
        const int64_t phase = floor_mod(i - sides[0], period);
        index[i] = phase < size ? phase : period - phase;
    }
    sides[0] = sides[1] = 0;
    return EMIT(self, "index_select",
                {input, onnx_literal(self, DTYPE_I64, &(shape){1, {count}}, index, DTYPE_I64)},
                {INTEGER("dim", axis)});
}

/* What is cropped goes first. */
static graph_value *pad_with_copies(lowering *self, graph_value *input, int64_t sides[MAX_RANK][2],
                                    const char *mode) {
    const bool reflects = strcmp(mode, "reflect") == 0, wraps = strcmp(mode, "wrap") == 0;
    int64_t crops[MAX_RANK][2];
    for (int i = 0; i < 2 * MAX_RANK; i++) {
        crops[i / 2][i % 2] = min_i64(sides[i / 2][i % 2], 0);
        sides[i / 2][i % 2] -= crops[i / 2][i % 2];
    }
    input = pad_by(self, input, crops, "constant", 0);
    for (int axis = 0; input && axis < input->shape.rank && (reflects || wraps); axis++) {
        const int64_t size = input->shape.dim[axis];
        if (size > 0 && max_i64(sides[axis][0], sides[axis][1]) > size - reflects)
            input = pad_by_indices(self, input, axis, sides[axis], reflects);
    }
    return pad_by(self, input, sides, reflects ? mode : wraps ? "circular" : "replicate", 0);
}

static graph_value *pad_with_value(lowering *self, graph_value *input, int64_t sides[MAX_RANK][2]) {
    graph_value *given = self->inputs[2];
    if (given && shape_count(&given->shape) != 1)
        onnx_refuse_shape(self, "constant_value must have one element");
    if (!onnx_ok(self))
        return NULL;
    if (!given || onnx_is_known(given))
        return pad_by(self, input, sides, "constant",
                      given ? onnx_known_number(given, 0) : onnx_float(self, "value", 0));
    graph_value *zeros = graph_add_fill(self->graph, DTYPE_F32, &input->shape, 0, self->err);
    graph_value *outside = onnx_cast(self, pad_by(self, zeros, sides, "constant", 1), DTYPE_BOOL);
    given = onnx_cast(self, onnx_reshape(self, given, &(shape){0}), input->dtype);
    return EMIT(self, "where", {outside, given, pad_by(self, input, sides, "constant", 0)});
}

static bool lower_pad(lowering *self) {
    const char *mode = onnx_word(self, "mode", "constant");
    int64_t sides[MAX_RANK][2] = {0};
    if (!read_pads(self, sides))
        return false;
    graph_value *padded = strcmp(mode, "constant") == 0
                              ? pad_with_value(self, input_as_float(self), sides)
                              : pad_with_copies(self, input_as_float(self), sides, mode);
    return onnx_give(self, onnx_cast(self, padded, self->inputs[0]->dtype));
}

#define POOL_ATTRIBUTES WINDOW_ATTRIBUTES "kernel_shape!I ceil_mode:i "

const onnx_operator onnx_pooling_operators[] = {
    {"MaxPool", lower_max_pool, 1, 1, POOL_ATTRIBUTES "storage_order:i", .most_outputs = 2,
     .since = 1},
    {"AveragePool", lower_average_pool, 1, 1, POOL_ATTRIBUTES "count_include_pad:i", .since = 1},
    {"LpPool", lower_lp_pool, 1, 1, POOL_ATTRIBUTES "p:i", .since = 2},
    {"MaxUnpool", lower_max_unpool, 2, 3, "kernel_shape!I strides:I pads:I", .constants = 1 << 2},
    {"GlobalMaxPool", lower_global_pool, 1, 1, .op = "adaptive_max_pool", .since = 1},
    {"GlobalAveragePool", lower_global_pool, 1, 1, .op = "adaptive_avg_pool", .since = 1},
    {"Pad", lower_pad, 1, 4, "mode:s=constant|reflect|edge|wrap pads:I value:f",
     .constants = 1 << 1 | 1 << 3, .since = 2},
    {0}};
