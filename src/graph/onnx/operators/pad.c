/* Pad. The op takes floats, a fixed value, and amounts that PyTorch would. Other padding is put
 * together from slices, an axis at a time. */
#include <string.h>

#include "graph/onnx/lowering.h"

typedef enum { MODE_CONSTANT, MODE_REFLECT, MODE_EDGE, MODE_WRAP } padding_mode;

static const char *const onnx_modes[] = {"constant", "reflect", "edge", "wrap"};
static const char *const op_modes[] = {"constant", "reflect", "replicate", "circular"};

enum { BEFORE, AFTER };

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

static graph_value *filled(lowering *self, graph_value *value, shape size, int axis,
                           int64_t length) {
    size.dim[axis] = length;
    return EMIT(self, "expand", {value}, {INTEGERS("size", size.dim, size.rank)});
}

static graph_value *join_with_value(lowering *self, graph_value *input, int axis,
                                    const int64_t *sides, graph_value *value) {
    const int64_t size = input->shape.dim[axis], total = size + sides[BEFORE] + sides[AFTER];
    const int64_t lead = clamp_i64(sides[BEFORE], 0, total),
                  start = clamp_i64(-sides[BEFORE], 0, size);
    const int64_t kept = min_i64(size - start, total - lead);
    graph_value *const parts[] = {filled(self, value, input->shape, axis, lead),
                                  onnx_narrow(self, input, axis, start, kept),
                                  filled(self, value, input->shape, axis, total - lead - kept)};
    return EMIT(self, "cat", .params = {INTEGER("dim", axis)}, .list = parts, .list_count = 3);
}

/* What is cropped goes first. */
static graph_value *pick_copies(lowering *self, graph_value *input, int axis, const int64_t *sides,
                                padding_mode mode) {
    const int64_t start = max_i64(-sides[BEFORE], 0), lead = max_i64(sides[BEFORE], 0);
    const int64_t size = input->shape.dim[axis] - start + min_i64(sides[AFTER], 0);
    const int64_t count = input->shape.dim[axis] + sides[BEFORE] + sides[AFTER];
    if (size < 1 && count > 0)
        onnx_refuse_shape(self, "axis %d of %s is left with nothing to copy", axis,
                          shape_text(&input->shape).text);
    const int64_t period = mode == MODE_REFLECT ? max_i64(2 * size - 2, 1) : size;
    int64_t *index = onnx_allocate(self, count, sizeof *index);
    for (int64_t i = 0; index && i < count; i++) {
        const int64_t phase =
            mode == MODE_EDGE ? clamp_i64(i - lead, 0, size - 1) : floor_mod(i - lead, period);
        index[i] = start + (phase < size ? phase : period - phase);
    }
    return EMIT(self, "index_select",
                {input, onnx_literal(self, DTYPE_I64, &(shape){1, {count}}, index, DTYPE_I64)},
                {INTEGER("dim", axis)});
}

static bool suits_op(const graph_value *input, int axis, const int64_t *sides, padding_mode mode,
                     const graph_value *value) {
    const int64_t size = input->shape.dim[axis];
    const int64_t cropped = -min_i64(sides[BEFORE], 0) - min_i64(sides[AFTER], 0);
    if (!dtype_is_float(input->dtype))
        return false;
    if (mode == MODE_CONSTANT)
        return onnx_is_known(value) && cropped <= size;
    return cropped == 0 && (mode == MODE_EDGE ||
                            max_i64(sides[BEFORE], sides[AFTER]) <= size - (mode == MODE_REFLECT));
}

static graph_value *read_value(lowering *self) {
    graph_value *given = self->inputs[2];
    const dtype type = self->inputs[0]->dtype;
    if (!given)
        return onnx_scalar(self, type, onnx_float(self, "value", 0));
    if (shape_count(&given->shape) != 1)
        onnx_refuse_shape(self, "constant_value must have one element");
    if (onnx_ok(self) && onnx_is_known(given) && dtype_is_float(type))
        return onnx_scalar(self, type, onnx_known_number(given, 0));
    return onnx_cast(self, onnx_reshape(self, given, &(shape){0}), type);
}

static bool lower_pad(lowering *self) {
    padding_mode mode = MODE_CONSTANT;
    while (strcmp(onnx_modes[mode], onnx_word(self, "mode", "constant")) != 0)
        mode++;
    graph_value *padded = self->inputs[0], *value = mode == MODE_CONSTANT ? read_value(self) : NULL;
    int64_t sides[MAX_RANK][2] = {0}, amounts[MAX_PARAM_ITEMS] = {0};
    int count = 0;
    read_pads(self, sides);
    for (int axis = padded->shape.rank - 1, end = 2; axis >= 0 && onnx_ok(self); axis--, end += 2) {
        const int64_t *own = sides[axis];
        if (padded->shape.dim[axis] + own[BEFORE] + own[AFTER] < 0)
            return onnx_refuse_shape(self, "pads crops more than axis %d of %s has", axis,
                                     shape_text(&self->inputs[0]->shape).text);
        if (!own[BEFORE] && !own[AFTER])
            continue;
        if (suits_op(padded, axis, own, mode, value))
            memcpy(&amounts[(count = end) - 2], own, sizeof sides[axis]);
        else
            padded = mode == MODE_CONSTANT ? join_with_value(self, padded, axis, own, value)
                                           : pick_copies(self, padded, axis, own, mode);
    }
    if (count > 0)
        padded = EMIT(self, "pad", {padded},
                      {INTEGERS("pad", amounts, count), WORD("mode", op_modes[mode]),
                       NUMBER("value", value ? onnx_known_number(value, 0) : 0)});
    return onnx_give(self, padded);
}

const onnx_operator onnx_pad_operators[] = {
    {"Pad", lower_pad, 1, 4, "mode:s=constant|reflect|edge|wrap pads:I value:f",
     .constants = 1 << 1 | 1 << 3, .since = 2, .types = "xixi>0"},
    {0}};
