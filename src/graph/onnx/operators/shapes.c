/* Operators that rearrange values. */
#include <inttypes.h>
#include <stdlib.h>

#include "graph/onnx/internal.h"

static bool check_rank(lowering *self, int64_t rank) {
    return onnx_ok(self) &&
           (rank <= MAX_RANK ||
            onnx_refuse_shape(self, "its result has %" PRId64 " axes, but the limit on rank is %d",
                              rank, MAX_RANK));
}

static bool read_shape(lowering *self, int input, shape *out) {
    const integer_list sizes = onnx_integers(self, NULL, input);
    if (!check_rank(self, sizes.count))
        return false;
    *out = (shape){.rank = sizes.count};
    for (int axis = 0; axis < sizes.count; axis++)
        out->dim[axis] = sizes.items[axis];
    return true;
}

static bool lower_reshape(lowering *self) {
    const shape *from = &self->inputs[0]->shape;
    shape to;
    if (!read_shape(self, 1, &to))
        return false;
    for (int axis = 0; axis < to.rank && !onnx_int(self, "allowzero", 0); axis++) {
        if (to.dim[axis] == 0 && axis >= from->rank)
            return onnx_refuse_shape(self, "a 0 in the shape %s copies an axis that %s lacks",
                                     shape_text(&to).text, shape_text(from).text);
        to.dim[axis] = to.dim[axis] ? to.dim[axis] : from->dim[axis];
    }
    return onnx_give(self, onnx_reshape(self, self->inputs[0], &to));
}

static bool lower_flatten(lowering *self) {
    const shape *from = &self->inputs[0]->shape;
    const int64_t given = onnx_int(self, "axis", 1);
    const int split = given == from->rank ? from->rank : onnx_axis(self, given, from->rank);
    shape to = {2, {1, 1}};
    for (int axis = 0; axis < from->rank; axis++)
        to.dim[axis >= split] = count_mul(to.dim[axis >= split], from->dim[axis]);
    return onnx_give(self, onnx_reshape(self, self->inputs[0], &to));
}

static bool lower_squeeze(lowering *self) {
    const shape *from = &self->inputs[0]->shape;
    const unsigned listed = onnx_axes(self, onnx_integers(self, "axes", 1), from->rank);
    shape to = {0};
    for (int axis = 0; axis < from->rank; axis++) {
        const bool is_listed = listed >> axis & 1;
        if (is_listed && from->dim[axis] != 1)
            return onnx_refuse_shape(self, "axis %d of %s doesn't have the size 1", axis,
                                     shape_text(from).text);
        if (listed ? !is_listed : from->dim[axis] != 1)
            to.dim[to.rank++] = from->dim[axis];
    }
    return onnx_give(self, onnx_reshape(self, self->inputs[0], &to));
}

static bool lower_unsqueeze(lowering *self) {
    const shape *from = &self->inputs[0]->shape;
    const integer_list axes = onnx_integers(self, "axes", 1);
    if (!axes.items)
        return onnx_refuse(self, "it has no axes");
    if (!check_rank(self, from->rank + axes.count))
        return false;
    shape to = {.rank = from->rank + axes.count};
    const unsigned added = onnx_axes(self, axes, to.rank);
    for (int axis = 0, own = 0; axis < to.rank; axis++)
        to.dim[axis] = added >> axis & 1 ? 1 : from->dim[own++];
    return onnx_give(self, onnx_reshape(self, self->inputs[0], &to));
}

static bool lower_transpose(lowering *self) {
    shape reversed = {.rank = self->inputs[0]->shape.rank};
    for (int axis = 0; axis < reversed.rank; axis++)
        reversed.dim[axis] = reversed.rank - 1 - axis;
    integer_list order = onnx_integers(self, "perm", NO_INPUT);
    order = order.items ? order : (integer_list){reversed.dim, reversed.rank};
    return onnx_give(self, EMIT(self, "permute", {self->inputs[0]},
                                {INTEGERS("dims", order.items, order.count)}));
}

/* Exporters join an empty vector to tensors of any rank, as PyTorch allows. */
static bool lower_concat(lowering *self) {
    int count = 0;
    for (int slot = 0; slot < self->input_count; slot++)
        if (!shape_equal(&self->inputs[slot]->shape, &(shape){1, {0}}))
            self->inputs[count++] = self->inputs[slot];
    if (count <= 1)
        return onnx_give(self, self->inputs[0]);
    return onnx_give(self, EMIT(self, "cat", .params = {INTEGER("dim", onnx_int(self, "axis", 0))},
                                .list = self->inputs, .list_count = count));
}

static bool lower_split(lowering *self) {
    graph_value *input = self->inputs[0];
    const int axis = onnx_axis(self, onnx_int(self, "axis", 0), input->shape.rank);
    const integer_list lengths = onnx_integers(self, "split", 1);
    const int count = self->node->output_count;
    const int64_t size = input->shape.dim[axis];
    if (onnx_int(self, "num_outputs", count) != count || (lengths.count && lengths.count != count))
        return onnx_refuse(self, "it has %d outputs, but asks for another number of parts", count);
    if (!lengths.count && size % count != 0 && !onnx_attribute_find(self->node, "num_outputs"))
        return onnx_refuse_shape(self, "axis %d of %s doesn't split into %d equal parts", axis,
                                 shape_text(&input->shape).text, count);
    int64_t start = 0;
    for (int part = 0; part < count && start <= size; part++) {
        const int64_t length =
            lengths.count ? lengths.items[part] : min_i64(ceil_div(size, count), size - start);
        if (onnx_wants(self, part))
            self->outputs[part] = onnx_narrow(self, input, axis, start, length);
        start = length < 0 ? INT64_MAX : count_add(start, length);
    }
    return start == size || onnx_refuse_shape(self, "its parts don't add up to axis %d of %s", axis,
                                              shape_text(&input->shape).text);
}

static graph_value *slice_axis(lowering *self, graph_value *input, int axis, int64_t start,
                               int64_t end, int64_t stride) {
    const int64_t size = input->shape.dim[axis];
    const bool backwards = stride < 0;
    const int64_t distance = llabs(clamp_i64(stride, -MAX_POSITION, MAX_POSITION));
    if (size == 0)
        return input;
    start = clamp_i64(start < 0 ? start + size : start, 0, size - backwards);
    end = clamp_i64(end < 0 ? end + size : end, -backwards, size - backwards);
    const int64_t count = max_i64(ceil_div(backwards ? start - end : end - start, distance), 0);
    const int64_t first = backwards && count > 0 ? start - (count - 1) * distance : start;
    graph_value *part =
        distance == 1 || count <= 1
            ? onnx_narrow(self, input, axis, first, count)
            : EMIT(self, "slice", {input},
                   {INTEGER("dim", axis), INTEGER("start", first),
                    INTEGER("end", first + (count - 1) * distance + 1), INTEGER("step", distance)});
    return backwards && count > 1 ? EMIT(self, "flip", {part}, {INTEGER("dims", axis)}) : part;
}

static bool lower_slice(lowering *self) {
    const integer_list starts = onnx_integers(self, "starts", 1),
                       ends = onnx_integers(self, "ends", 2);
    const integer_list axes = onnx_integers(self, "axes", 3), steps = onnx_integers(self, NULL, 4);
    if (!starts.items || !ends.items || ends.count != starts.count ||
        (axes.items && axes.count != starts.count) || (steps.items && steps.count != starts.count))
        return onnx_refuse(self,
                           "it needs starts and ends, and as many of those as of axes and steps");
    graph_value *part = self->inputs[0];
    onnx_axes(self, axes, part->shape.rank);
    for (int i = 0; i < starts.count && onnx_ok(self); i++) {
        const int axis = onnx_axis(self, axes.items ? axes.items[i] : i, part->shape.rank);
        if (steps.items && steps.items[i] == 0)
            return onnx_refuse_shape(self, "a step is 0");
        part = slice_axis(self, part, axis, starts.items[i], ends.items[i],
                          steps.items ? steps.items[i] : 1);
    }
    return onnx_give(self, part);
}

static bool lower_expand(lowering *self) {
    graph_value *input = self->inputs[0];
    shape asked, both;
    if (!read_shape(self, 1, &asked))
        return false;
    for (int axis = 0; axis < asked.rank; axis++)
        if (asked.dim[axis] < 0)
            return onnx_refuse_shape(self, "the shape %s has a negative size",
                                     shape_text(&asked).text);
    if (!shape_broadcast(&input->shape, &asked, &both))
        return onnx_refuse_shape(self, "%s and the shape %s don't broadcast",
                                 shape_text(&input->shape).text, shape_text(&asked).text);
    return onnx_give(self,
                     shape_equal(&both, &input->shape)
                         ? input
                         : EMIT(self, "expand", {input}, {INTEGERS("size", both.dim, both.rank)}));
}

static bool lower_tile(lowering *self) {
    shape copies;
    if (!read_shape(self, 1, &copies))
        return false;
    if (copies.rank != self->inputs[0]->shape.rank)
        return onnx_refuse_shape(self, "it has %d repeats for a tensor of rank %d", copies.rank,
                                 self->inputs[0]->shape.rank);
    return onnx_give(
        self, EMIT(self, "tile", {self->inputs[0]}, {INTEGERS("dims", copies.dim, copies.rank)}));
}

/* Those that are known are checked now, so that a model with a bad one isn't stored. */
static graph_value *read_indices(lowering *self) {
    graph_value *given = self->inputs[1];
    const shape *of = &self->inputs[0]->shape;
    const int axis = onnx_axis(self, onnx_int(self, "axis", 0), of->rank);
    const int64_t known = onnx_is_known(given) ? shape_count(&given->shape) : 0;
    for (int64_t i = 0; i < known && onnx_ok(self); i++) {
        const double index = onnx_known_number(given, i), size = (double)of->dim[axis];
        self->graph->failed = !checkpoint_count(self->graph->options.checkpoint, 8, self->err);
        if (index < -size || index >= size)
            onnx_refuse_shape(self, "the index %.0f is out of range for axis %d of %s", index, axis,
                              shape_text(of).text);
    }
    return onnx_cast(self, given, DTYPE_I64);
}

static bool lower_gather(lowering *self) {
    graph_value *input = self->inputs[0], *index = read_indices(self);
    const shape *from = &input->shape, *picks = &self->inputs[1]->shape;
    const int along = onnx_axis(self, onnx_int(self, "axis", 0), from->rank);
    if (!check_rank(self, from->rank - 1 + picks->rank))
        return false;
    shape to = {0};
    for (int axis = 0; axis < from->rank; axis++)
        for (int i = 0; i < (axis == along ? picks->rank : 1); i++)
            to.dim[to.rank++] = axis == along ? picks->dim[i] : from->dim[axis];
    graph_value *picked;
    if (onnx_is_known(index) && shape_count(picks) == 1) {
        int64_t position;
        onnx_copy_known(&position, DTYPE_I64, index);
        picked = EMIT(self, "select", {input}, {INTEGER("dim", along), INTEGER("index", position)});
    } else {
        picked = EMIT(self, "index_select",
                      {input, onnx_reshape(self, index, &(shape){1, {shape_count(picks)}})},
                      {INTEGER("dim", along)});
    }
    return onnx_give(self, onnx_reshape(self, picked, &to));
}

static bool lower_gather_elements(lowering *self) {
    return onnx_give(self, EMIT(self, "gather", {self->inputs[0], read_indices(self)},
                                {INTEGER("dim", onnx_int(self, "axis", 0))}));
}

/* An element's diagonal is its column less its row. */
static bool lower_trilu(lowering *self) {
    graph_value *input = self->inputs[0], *k = self->inputs[1];
    const int rank = input->shape.rank;
    if (rank < 2 || (k && shape_count(&k->shape) != 1))
        return onnx_refuse_shape(self, "it needs an input of rank 2 or more, and one k");
    graph_value *rows = onnx_counting(self, &(shape){2, {input->shape.dim[rank - 2], 1}}, 1);
    graph_value *columns = onnx_counting(self, &(shape){1, {input->shape.dim[rank - 1]}}, 1);
    k = k ? onnx_reshape(self, k, &(shape){0}) : onnx_scalar(self, DTYPE_I64, 0);
    graph_value *dropped = EMIT(self, onnx_int(self, "upper", 1) ? "lt" : "gt",
                                {EMIT(self, "sub", {columns, rows}), k});
    return onnx_give(self,
                     EMIT(self, "where", {dropped, onnx_scalar(self, input->dtype, 0), input}));
}

const onnx_operator onnx_shapes_operators[] = {
    {"Reshape", lower_reshape, 2, 2, "allowzero:i", .constants = 1 << 1, .since = 5,
     .types = "xi>0"},
    {"Flatten", lower_flatten, 1, 1, "axis:i", .since = 1, .types = "xi>0"},
    {"Squeeze", lower_squeeze, 1, 2, "axes:I", .constants = 1 << 1, .since = 1, .types = "xi>0"},
    {"Unsqueeze", lower_unsqueeze, 1, 2, "axes:I", .constants = 1 << 1, .since = 1,
     .types = "xi>0"},
    {"Transpose", lower_transpose, 1, 1, "perm:I", .since = 1, .types = "xi>0"},
    {"Concat", lower_concat, 1, MAX_LIST_ITEMS, "axis!i", .since = 4, .types = "t>0"},
    {"Split", lower_split, 1, 2, "axis:i split:I num_outputs:i", .most_outputs = MAX_LIST_ITEMS,
     .constants = 1 << 1, .since = 2, .types = "xi>0"},
    {"Slice", lower_slice, 1, 5, "starts:I ends:I axes:I", .constants = 15 << 1, .since = 1,
     .types = "xi>0"},
    {"Expand", lower_expand, 2, 2, .constants = 1 << 1, .types = "xi>0"},
    {"Tile", lower_tile, 2, 2, .constants = 1 << 1, .since = 6, .types = "xi>0"},
    {"Gather", lower_gather, 2, 2, "axis:i", .since = 1, .types = "xi>0"},
    {"GatherElements", lower_gather_elements, 2, 2, .attributes = "axis:i", .types = "xi>0"},
    {"Trilu", lower_trilu, 1, 2, "upper:i", .types = "xi>0"},
    {0}};
