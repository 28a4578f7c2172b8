/* Operators that make values from nothing, or pass them on. */
#include <inttypes.h>
#include <math.h>

#include "graph/onnx/internal.h"

static graph_value *literal_of(lowering *self, const wire_tensor *tensor, const shape *of) {
    return onnx_literal(self, tensor->dtype, of, tensor->values.data, tensor->dtype);
}

static bool lower_constant(lowering *self) {
    if (self->node->attribute_count != 1)
        return onnx_refuse(self, "it must have exactly one attribute");
    const wire_tensor *tensor = &self->node->attributes[0].tensor;
    const bool is_small = shape_count(&tensor->shape) <= 2 * (int64_t)MAX_RANK;
    return onnx_give(self, is_small ? literal_of(self, tensor, &tensor->shape)
                                    : onnx_stored(self, tensor));
}

static graph_value *filled(lowering *self, graph_value *scalar, const int64_t *sizes, int rank) {
    return EMIT(self, "expand", {scalar}, {INTEGERS("size", sizes, rank)});
}

static bool lower_constant_of_shape(lowering *self) {
    const onnx_attribute *value = onnx_attribute_find(self->node, "value");
    if (value && shape_count(&value->tensor.shape) != 1)
        return onnx_refuse(self, "its value must have one element");
    const integer_list sizes = onnx_integers(self, NULL, 0);
    graph_value *scalar =
        value ? literal_of(self, &value->tensor, &(shape){0}) : onnx_scalar(self, DTYPE_F32, 0);
    return onnx_give(self, filled(self, scalar, sizes.items, sizes.count));
}

static int64_t clamp_axis(int64_t axis, int rank) {
    return clamp_i64(axis < 0 ? axis + rank : axis, 0, rank);
}

static bool lower_shape(lowering *self) {
    const shape *of = &self->inputs[0]->shape;
    const int64_t start = clamp_axis(onnx_int(self, "start", 0), of->rank);
    const int64_t end = clamp_axis(onnx_int(self, "end", of->rank), of->rank);
    return onnx_give(self, onnx_literal(self, DTYPE_I64, &(shape){1, {max_i64(end - start, 0)}},
                                        of->dim + start, DTYPE_I64));
}

static bool lower_size(lowering *self) {
    const int64_t count = shape_count(&self->inputs[0]->shape);
    return onnx_give(self, onnx_literal(self, DTYPE_I64, &(shape){0}, &count, DTYPE_I64));
}

static graph_value *float_range(lowering *self, dtype type) {
    const double start = onnx_known_number(self->inputs[0], 0);
    const double delta = onnx_known_number(self->inputs[2], 0);
    double extent = onnx_known_number(self->inputs[1], 0) - start;
    extent = type == DTYPE_F64 ? extent : (float)extent; /* As ONNX Runtime counts. */
    const int64_t count = (int64_t)fmin(fmax(ceil(extent / delta), 0), 0x1p62);
    double *values = onnx_allocate(self, count, sizeof *values);
    for (int64_t i = 0; values && i < count; i++)
        values[i] = start + (double)i * delta;
    return onnx_literal(self, type, &(shape){1, {count}}, values, DTYPE_F64);
}

/* Unsigned, since the distance between two int64 may not be one. */
static graph_value *integer_range(lowering *self, dtype type) {
    int64_t start, limit, delta;
    onnx_copy_known(&start, DTYPE_I64, self->inputs[0]);
    onnx_copy_known(&limit, DTYPE_I64, self->inputs[1]);
    onnx_copy_known(&delta, DTYPE_I64, self->inputs[2]);
    const uint64_t sign = delta < 0 ? UINT64_MAX : 1;
    const uint64_t distance = sign * ((uint64_t)limit - (uint64_t)start);
    const bool is_empty = delta < 0 ? limit >= start : limit <= start;
    const int64_t count =
        is_empty ? 0 : (int64_t)min_size((distance - 1) / (sign * (uint64_t)delta) + 1, INT64_MAX);
    uint64_t *values = onnx_allocate(self, count, sizeof *values);
    for (int64_t i = 0; values && i < count; i++)
        values[i] = (uint64_t)start + (uint64_t)i * (uint64_t)delta;
    return onnx_literal(self, type, &(shape){1, {count}}, values, DTYPE_I64);
}

static bool lower_range(lowering *self) {
    const dtype type = self->inputs[0]->dtype;
    for (int slot = 0; slot < 3; slot++)
        if (shape_count(&self->inputs[slot]->shape) != 1)
            return onnx_refuse(self, "start, limit and delta must be scalars");
    if (onnx_known_number(self->inputs[2], 0) == 0)
        return onnx_refuse_shape(self, "delta is 0");
    return onnx_give(self,
                     dtype_is_float(type) ? float_range(self, type) : integer_range(self, type));
}

static bool lower_identity(lowering *self) {
    return onnx_give(self, self->inputs[0]);
}

static bool is_nonzero(const graph_value *known) {
    return shape_count(&known->shape) > 0 && onnx_known_number(known, 0) != 0;
}

static bool lower_dropout(lowering *self) {
    graph_value *input = self->inputs[0];
    const graph_value *ratio = self->inputs[1], *training = self->inputs[2];
    if (training && is_nonzero(training) && (!onnx_is_known(ratio) || is_nonzero(ratio)))
        return onnx_refuse(self, "training_mode is not supported: export the model for inference");
    if (onnx_wants(self, 1))
        self->outputs[1] =
            filled(self, onnx_scalar(self, self->opset < 10 ? input->dtype : DTYPE_BOOL, 1),
                   input->shape.dim, input->shape.rank);
    return onnx_give(self, input);
}

/* saturate and round_mode speak only of 8-bit floats. */
static bool lower_cast(lowering *self) {
    const graph_value *like = self->inputs[1];
    const dtype to = like ? like->dtype : onnx_dtype(onnx_int(self, "to", 0), self->err);
    return to && onnx_give(self, onnx_cast(self, self->inputs[0], to));
}

const onnx_operator onnx_constants_operators[] = {
    {"Constant", lower_constant, 0, 0,
     "value:t value_float:f value_floats:F value_int:i value_ints:I", .since = 1, .types = "x>v"},
    {"ConstantOfShape", lower_constant_of_shape, 1, 1, "value:t", .constants = 1, .types = "i>v"},
    {"Shape", lower_shape, 1, 1, "start:i end:i", .since = 1, .reads_only_shapes = true,
     .types = "x>i"},
    {"Size", lower_size, 1, 1, .since = 1, .reads_only_shapes = true, .types = "x>i"},
    {"Range", lower_range, 3, 3, "stash_type:i", .constants = 7, .types = "t>0"},
    {"Identity", lower_identity, 1, 1, .since = 1, .types = "x>0"},
    {"Dropout", lower_dropout, 1, 3, "ratio:f seed:i", .most_outputs = 2, .constants = 4,
     .types = "x>0m"},
    {"Cast", lower_cast, 1, 1, "to!i saturate:i round_mode:s", .since = 6, .types = "x>c"},
    {"CastLike", lower_cast, 2, 2, .attributes = "saturate:i round_mode:s", .types = "x>1"},
    {0}};
