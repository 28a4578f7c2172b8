/* Convolutions, matrix products and Col2Im. */
#include <inttypes.h>
#include <string.h>

#include "graph/onnx/operators/window.h"

/* Leaves `items` as they are if the attribute is absent, or empty. */
static bool read_sizes(lowering *self, const char *name, int count, int64_t least, int64_t *items) {
    const integer_list given = onnx_integers(self, name, NO_INPUT);
    if (given.count > 0 && given.count != count)
        return onnx_refuse_shape(self, "%s must have %d items, but has %d", name, count,
                                 given.count);
    for (int i = 0; i < given.count; i++)
        if ((items[i] = given.items[i]) < least || items[i] > INT32_MAX)
            return onnx_refuse(self, "%s must be from %" PRId64 " to %d, but has %" PRId64, name,
                               least, INT32_MAX, items[i]);
    return onnx_ok(self);
}

bool onnx_read_window(lowering *self, int axes, const int64_t *kernel, onnx_window *out) {
    if (axes < 1 || axes > AXES)
        return onnx_refuse_shape(self, "it has %d spatial axes, and only 1 to 3 are supported",
                                 axes);
    const char *auto_pad = onnx_word(self, "auto_pad", "NOTSET");
    *out = (onnx_window){axes, .stride = {1, 1, 1}, .dilation = {1, 1, 1},
                         .auto_pad = strcmp(auto_pad, "NOTSET") == 0 ? NULL : auto_pad};
    int64_t pads[2 * AXES] = {0};
    if (!read_sizes(self, "kernel_shape", axes, 1, out->kernel) ||
        !read_sizes(self, "strides", axes, 1, out->stride) ||
        !read_sizes(self, "dilations", axes, 1, out->dilation) ||
        !read_sizes(self, "pads", 2 * axes, 0, pads))
        return false;
    for (int axis = 0; axis < axes; axis++) {
        if (kernel && out->kernel[axis] && out->kernel[axis] != kernel[axis])
            return onnx_refuse_shape(self, "kernel_shape differs from the weight's shape");
        if (out->auto_pad && (pads[axis] || pads[axes + axis]))
            return onnx_refuse(self, "it has both pads and auto_pad");
        out->kernel[axis] = kernel ? kernel[axis] : out->kernel[axis];
        out->padding[2 * (ptrdiff_t)axis] = pads[axis];
        out->padding[2 * axis + 1] = pads[axes + axis];
    }
    return true;
}

/* The message leaves out the input's other sizes, so that a PUT can tell that none would do. */
static bool read_convolution(lowering *self, bool transposed, onnx_window *window) {
    const shape *input = &self->inputs[0]->shape, *weight = &self->inputs[1]->shape;
    const int64_t groups = clamp_i64(onnx_int(self, "group", 1), 0, INT64_MAX);
    if (!onnx_read_window(self, weight->rank - 2, weight->dim + 2, window))
        return false;
    if (input->rank != weight->rank)
        return onnx_refuse_shape(self,
                                 "its weight %s needs an input of rank %d, but that has rank %d",
                                 shape_text(weight).text, weight->rank, input->rank);
    const int64_t channels = transposed ? weight->dim[0] : count_mul(weight->dim[1], groups);
    return input->dim[1] == channels ||
           onnx_refuse_shape(self,
                             "its weight %s, in %" PRId64 " groups, needs an input of %" PRId64
                             " channels, but that has %" PRId64,
                             shape_text(weight).text, groups, channels, input->dim[1]);
}

static bool lower_conv(lowering *self) {
    onnx_window window = {0};
    graph_value **in = self->inputs;
    return read_convolution(self, false, &window) &&
           onnx_give(self,
                     EMIT(self, "conv", {in[0], in[1], in[2]},
                          {WINDOW_PARAMS(window), INTEGER("groups", onnx_int(self, "group", 1))},
                          window.axes));
}

/* An output that is longer than the windows reach grows at its end. */
static void cut_to_size(onnx_window *window, int axis, int64_t input, int64_t output,
                        int64_t extra) {
    const int64_t reach = count_add(count_mul(window->kernel[axis] - 1, window->dilation[axis]), 1);
    const int64_t full =
        count_add(count_add(count_mul(max_i64(input - 1, 0), window->stride[axis]), reach), extra);
    const int64_t total = full - output, half = max_i64(total, 0) / 2;
    const bool is_upper = window->auto_pad && strcmp(window->auto_pad, "SAME_UPPER") == 0;
    int64_t *sides = &window->padding[2 * (ptrdiff_t)axis];
    sides[0] = is_upper ? half : max_i64(total, 0) - half;
    sides[1] = total - sides[0];
}

static bool lower_conv_transpose(lowering *self) {
    onnx_window window = {0};
    graph_value **in = self->inputs;
    int64_t extra[AXES] = {0}, stated[2 + AXES] = {0};
    if (!read_convolution(self, true, &window))
        return false;
    const int axes = window.axes;
    const int skipped = onnx_integers(self, "output_shape", NO_INPUT).count == axes + 2 ? 2 : 0;
    if (!read_sizes(self, "output_padding", axes, 0, extra) ||
        !read_sizes(self, "output_shape", skipped + axes, 1, stated))
        return false;
    const bool is_same = window.auto_pad && strcmp(window.auto_pad, "VALID") != 0;
    for (int axis = 0; axis < axes; axis++) {
        const int64_t size = in[0]->shape.dim[2 + axis], asked = stated[skipped + axis];
        if (asked || is_same)
            cut_to_size(&window, axis, size, asked ? asked : count_mul(size, window.stride[axis]),
                        extra[axis]);
        int64_t *after = &window.padding[2 * axis + 1];
        const int64_t cut = *after - extra[axis];
        *after = max_i64(cut, 0);
        extra[axis] = max_i64(-cut, 0);
    }
    window.auto_pad = NULL;
    return onnx_give(self, EMIT(self, "conv_transpose", {in[0], in[1], in[2]},
                                {WINDOW_PARAMS(window), INTEGERS("output_padding", extra, axes),
                                 INTEGER("groups", onnx_int(self, "group", 1))},
                                axes));
}

static bool lower_col2im(lowering *self) {
    const integer_list size = onnx_integers(self, NULL, 1), block = onnx_integers(self, NULL, 2);
    onnx_window window = {0};
    if (size.count != block.count || self->inputs[0]->shape.rank != 3)
        return onnx_refuse_shape(self, "it needs an input of rank 3, and as many sizes for the "
                                       "image as for a block");
    return onnx_read_window(self, block.count, block.items, &window) &&
           onnx_give(self,
                     EMIT(self, "col2im", {self->inputs[0]},
                          {WINDOW_PARAMS(window), INTEGERS("output_size", size.items, size.count),
                           INTEGERS("kernel_size", block.items, block.count)}));
}

/* Before opset 7, `broadcast` only allows what is now always allowed. */
static bool lower_gemm(lowering *self) {
    graph_value **in = self->inputs;
    const shape *a = &in[0]->shape;
    if (a->rank < 1 || in[1]->shape.rank != 2)
        return onnx_refuse_shape(self, "A needs an axis and B two, but they have ranks %d and %d",
                                 a->rank, in[1]->shape.rank);
    const bool is_vector = a->rank == 1;
    graph_value *rows = is_vector ? onnx_reshape(self, in[0], &(shape){2, {1, a->dim[0]}}) : in[0];
    graph_value *product = EMIT(self, "gemm", {rows, in[1], in[2]},
                                {INTEGER("trans_a", !is_vector && onnx_int(self, "transA", 0)),
                                 INTEGER("trans_b", onnx_int(self, "transB", 0) != 0),
                                 NUMBER("alpha", onnx_float(self, "alpha", 1)),
                                 NUMBER("beta", onnx_float(self, "beta", 1))});
    return onnx_give(self, is_vector ? onnx_reshape(self, product, &(shape){1, {-1}}) : product);
}

const onnx_operator onnx_convolution_operators[] = {
    {"Conv", lower_conv, 2, 3, WINDOW_ATTRIBUTES "kernel_shape:I group:i", .since = 1},
    {"ConvTranspose", lower_conv_transpose, 2, 3,
     WINDOW_ATTRIBUTES "kernel_shape:I group:i output_padding:I output_shape:I", .since = 1},
    {"Col2Im", lower_col2im, 3, 3, "strides:I dilations:I pads:I", .constants = 3 << 1,
     .types = "fi>0"},
    {"Gemm", lower_gemm, 2, 3, "alpha:f beta:f transA:i transB:i broadcast:i", .since = 1},
    {"MatMul", onnx_lower_directly, 2, 2, .op = "matmul", .since = 1},
    {0}};
