#include <math.h>
#include <string.h>

#include "graph/onnx/operators/window.h"

/* What Resize does to each of its input's axes. */
typedef struct {
    shape size;
    bool by_scales; /* Else the sizes alone place the outputs. */
    double scales[MAX_RANK], starts[MAX_RANK], ends[MAX_RANK];
    const char *coordinates;
} resizing;

enum { OLD_SCALES = 1, ROI = 1, SCALES, SIZES };

static bool crops(const resizing *how) {
    return strcmp(how->coordinates, "tf_crop_and_resize") == 0;
}

static bool has_length(lowering *self, const char *name, int count, int expected) {
    return count == expected ||
           onnx_refuse_shape(self, "%s must have %d values for this input, but has %d", name,
                             expected, count);
}

/* ONNX Runtime multiplies in float32, which takes 10 by 0.7 to 7, as the exporter meant. */
static int64_t scaled_size(lowering *self, int64_t size, double scale) {
    const double exact = (double)size * scale;
    if (scale > 0 && exact <= (double)MAX_POSITION)
        return (int64_t)(exact < 0x1p24 ? (float)exact : exact);
    onnx_refuse_shape(
        self, "a scale must be positive and give a size that can be indexed, but one is %g", scale);
    return 0;
}

static void keep_aspect_ratio(lowering *self, resizing *how, const int *axes, int count) {
    const char *policy = onnx_word(self, "keep_aspect_ratio_policy", "stretch");
    const int64_t *from = self->inputs[0]->shape.dim;
    if (strcmp(policy, "stretch") == 0)
        return;
    double scale = NAN;
    for (int i = 0; i < count; i++)
        scale = (strcmp(policy, "not_larger") == 0 ? fmin : fmax)(
            scale, (double)how->size.dim[axes[i]] / (double)max_i64(from[axes[i]], 1));
    how->by_scales = true;
    for (int i = 0; i < count; i++) {
        how->scales[axes[i]] = scale;
        how->size.dim[axes[i]] =
            (int64_t)fmax(fmin(scale * (double)from[axes[i]] + 0.5, 2 * (double)MAX_POSITION), 0);
    }
}

static bool read_resizing(lowering *self, resizing *how) {
    const bool is_old = self->opset < 11;
    const shape *input = &self->inputs[0]->shape;
    const integer_list named = onnx_integers(self, "axes", NO_INPUT);
    const number_list scales = onnx_numbers(self, "scales", is_old ? OLD_SCALES : SCALES);
    const integer_list sizes = onnx_integers(self, NULL, is_old ? NO_INPUT : SIZES);
    *how = (resizing){*input, scales.count > 0,
                      .coordinates = onnx_word(self, "coordinate_transformation_mode",
                                               is_old ? "asymmetric" : "half_pixel")};
    const number_list roi = onnx_numbers(self, NULL, crops(how) && !is_old ? ROI : NO_INPUT);
    const int count = named.count ? named.count : input->rank;
    onnx_axes(self, named, input->rank);
    if ((scales.count > 0) == (sizes.count > 0))
        return onnx_refuse(self, "it needs scales or sizes, but not both");
    if (!onnx_ok(self) || (crops(how) && !has_length(self, "roi", roi.count, 2 * count)) ||
        !has_length(self, how->by_scales ? "scales" : "sizes", scales.count + sizes.count, count))
        return false;
    int axes[MAX_RANK];
    for (int axis = 0; axis < input->rank; axis++)
        how->scales[axis] = how->ends[axis] = 1;
    for (int i = 0; i < count; i++) {
        const int axis = axes[i] = named.count ? onnx_axis(self, named.items[i], input->rank) : i;
        how->scales[axis] = how->by_scales ? scales.items[i] : 1;
        how->size.dim[axis] =
            how->by_scales ? scaled_size(self, input->dim[axis], scales.items[i]) : sizes.items[i];
        how->starts[axis] = roi.count ? roi.items[i] : 0;
        how->ends[axis] = roi.count ? roi.items[count + i] : 1;
    }
    if (!how->by_scales)
        keep_aspect_ratio(self, how, axes, count);
    return onnx_ok(self);
}

static const char *mode_of(const lowering *self) {
    return onnx_word(self, "mode", "nearest");
}

/* Opset 10 takes the later input where an axis shrinks. */
static const char *nearest_mode_of(const lowering *self, double scale) {
    return onnx_word(self, "nearest_mode",
                     self->opset >= 11 ? "round_prefer_floor"
                     : scale < 1       ? "ceil"
                                       : "floor");
}

/* Resizes the node's axes from `first` on, which are the spatial ones of `image`. */
static graph_value *resize(lowering *self, const resizing *how, graph_value *image, int first,
                           int count, bool channels_last) {
    double roi[2 * AXES];
    for (int i = 0; i < count; i++) {
        roi[i] = how->starts[first + i];
        roi[count + i] = how->ends[first + i];
    }
    const bool filters = strcmp(mode_of(self), "nearest") != 0;
    return EMIT(self, "interpolate", {image},
                {INTEGERS("size", how->size.dim + first, count),
                 NUMBERS(how->by_scales ? "scale_factor" : NULL, how->scales + first, count),
                 WORD("mode", mode_of(self)),
                 WORD("layout", channels_last ? "channels_last" : "channels_first"),
                 WORD("coordinate_transformation_mode", how->coordinates),
                 WORD("nearest_mode", nearest_mode_of(self, how->scales[first])),
                 INTEGER("antialias", filters && onnx_int(self, "antialias", 0)),
                 INTEGER("exclude_outside", onnx_int(self, "exclude_outside", 0) != 0),
                 NUMBER("cubic_coeff_a", onnx_float(self, "cubic_coeff_a", -0.75)),
                 NUMBERS(crops(how) ? "roi" : NULL, roi, 2 * count),
                 NUMBER("extrapolation_value", onnx_float(self, "extrapolation_value", 0))});
}

static graph_value *resize_one_axis(lowering *self, const resizing *how, graph_value *input,
                                    int axis) {
    shape around = {3, {1, 1, 1}}, result = input->shape;
    for (int each = 0; each < result.rank; each++)
        around.dim[(each >= axis) + (each > axis)] *= result.dim[each];
    result.dim[axis] = how->size.dim[axis];
    return onnx_reshape(self, resize(self, how, onnx_reshape(self, input, &around), axis, 1, true),
                        &result);
}

/* An image in either layout takes one step, and anything else a step for each axis. */
static graph_value *resize_axes(lowering *self, const resizing *how, graph_value *input) {
    const int rank = how->size.rank;
    unsigned changed = 0;
    for (int axis = 0; axis < rank; axis++)
        if (how->size.dim[axis] != input->shape.dim[axis] || how->scales[axis] != 1 ||
            how->starts[axis] != 0 || how->ends[axis] != 1)
            changed |= 1U << axis;
    for (int first = 2; changed && rank > 2 && rank <= 2 + AXES && first >= 1; first--) {
        const unsigned spatial = ((1U << (rank - 2)) - 1) << first;
        bool alike = !(changed & ~spatial) &&
                     (changed == spatial || strcmp(how->coordinates, "tf_half_pixel_for_nn") != 0);
        for (int axis = first; axis < first + rank - 2; axis++)
            alike &= strcmp(nearest_mode_of(self, how->scales[axis]),
                            nearest_mode_of(self, how->scales[first])) == 0;
        if (alike)
            return resize(self, how, input, first, rank - 2, first == 1);
    }
    for (int axis = 0; input && axis < rank; axis++)
        if (changed >> axis & 1)
            input = resize_one_axis(self, how, input, axis);
    return input;
}

/* `nearest` only moves values, so integers can pass through a float type that holds them. */
static bool lower_resize(lowering *self) {
    const dtype type = self->inputs[0]->dtype;
    resizing how;
    if (!read_resizing(self, &how))
        return false;
    dtype through = type;
    if (!dtype_is_float(type))
        through = dtype_size(type) < 4 ? DTYPE_F32 : DTYPE_F64;
    graph_value *input = onnx_cast(self, self->inputs[0], through);
    return input && onnx_give(self, onnx_cast(self, resize_axes(self, &how, input), type));
}

static bool lower_upsample(lowering *self) {
    self->opset = (int)min_i64(self->opset, 10);
    return lower_resize(self);
}

static bool lower_shuffle(lowering *self) {
    const shape *input = &self->inputs[0]->shape;
    const char *op = self->node->op->op;
    if (input->rank != 4)
        return onnx_refuse_shape(self, "the input must have rank 4, but is %s",
                                 shape_text(input).text);
    const char *factor = strcmp(op, "pixel_shuffle") == 0 ? "upscale_factor" : "downscale_factor";
    return onnx_give(self, EMIT(self, op, {self->inputs[0]},
                                {INTEGER(factor, onnx_int(self, "blocksize", 0)),
                                 WORD("mode", onnx_word(self, "mode", "DCR"))}));
}

static bool lower_grid_sample(lowering *self) {
    graph_value *input = self->inputs[0], *grid = self->inputs[1];
    const dtype both = input->dtype == grid->dtype ? input->dtype
                       : grid->dtype == DTYPE_F64  ? DTYPE_F64
                                                   : dtype_held(input->dtype);
    graph_value *samples =
        EMIT(self, "grid_sample", {onnx_cast(self, input, both), onnx_cast(self, grid, both)},
             {WORD("mode", onnx_word(self, "mode", "linear")),
              WORD("padding_mode", onnx_word(self, "padding_mode", "zeros")),
              INTEGER("align_corners", onnx_int(self, "align_corners", 0) != 0)});
    return onnx_give(self, onnx_cast(self, samples, input->dtype));
}

/* The op takes its groups from the shapes, so the attributes must agree with those. */
static bool lower_deform_conv(lowering *self) {
    graph_value **in = self->inputs;
    const shape *input = &in[0]->shape, *weight = &in[1]->shape, *offset = &in[2]->shape;
    onnx_window window;
    if (input->rank != 4 || weight->rank != 4 || offset->rank != 4)
        return onnx_refuse(
            self, "only 2 spatial axes are supported, so X, W and offset must have rank 4");
    if (!onnx_read_window(self, 2, weight->dim + 2, &window))
        return false;
    const int64_t pairs = count_mul(count_mul(weight->dim[2], weight->dim[3]), 2);
    if (input->dim[1] != count_mul(weight->dim[1], max_i64(onnx_int(self, "group", 1), 0)) ||
        offset->dim[1] != count_mul(pairs, max_i64(onnx_int(self, "offset_group", 1), 0)))
        return onnx_refuse_shape(self,
                                 "group and offset_group don't fit the channels of X and "
                                 "offset, for the weight %s",
                                 shape_text(weight).text);
    return onnx_give(self, EMIT(self, "deform_conv2d", {in[0], in[2], in[1], in[3], in[4]},
                                {WINDOW_PARAMS(window)}));
}

const onnx_operator onnx_resampling_operators[] = {
    {"GridSample", lower_grid_sample, 2, 2,
     .attributes = "align_corners:i mode:s=linear|bilinear|nearest|cubic|bicubic "
                   "padding_mode:s=zeros|border|reflection",
     .types = "F>0"},
    {"DeformConv", lower_deform_conv, 3, 5,
     .attributes = "strides:I dilations:I pads:I kernel_shape:I group:i offset_group:i"},
    {"Resize", lower_resize, 1, 4,
     "antialias:i axes:I coordinate_transformation_mode:s=half_pixel|half_pixel_symmetric|"
     "pytorch_half_pixel|align_corners|asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize "
     "cubic_coeff_a:f exclude_outside:i extrapolation_value:f "
     "keep_aspect_ratio_policy:s=stretch|not_larger|not_smaller mode:s=nearest|linear|cubic "
     "nearest_mode:s=round_prefer_floor|round_prefer_ceil|floor|ceil",
     .constants = 1 << ROI | 1 << SCALES | 1 << SIZES, .since = 10, .types = "pxxi>0"},
    {"Upsample", lower_upsample, 1, 2, "mode:s=nearest|linear scales:F",
     .constants = 1 << OLD_SCALES, .types = "px>0"},
    {"DepthToSpace", lower_shuffle, 1, 1, "blocksize!i mode:s=DCR|CRD", "pixel_shuffle", .since = 1,
     .types = "x>0"},
    {"SpaceToDepth", lower_shuffle, 1, 1, "blocksize!i mode:s=DCR|CRD", "pixel_unshuffle",
     .since = 1, .types = "x>0"},
    {0}};
