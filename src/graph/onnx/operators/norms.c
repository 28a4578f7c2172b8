#include "graph/onnx/lowering.h"

/* The attribute is a float32, and so is its default. */
static onnx_param epsilon_of(const lowering *self) {
    return (onnx_param)NUMBER("eps", onnx_float(self, "epsilon", 1e-5F));
}

static bool has_rank(lowering *self, int least) {
    const shape *input = &self->inputs[0]->shape;
    return input->rank >= least ||
           onnx_refuse_shape(self, "the input must have rank %d or more, but is %s", least,
                             shape_text(input).text);
}

/* Statistics are taken in float32 or better, so that meets every stash_type but float64. */
static dtype working_type(lowering *self) {
    const dtype stash = onnx_dtype(onnx_int(self, "stash_type", 1), self->err);
    dtype widest = stash == DTYPE_F64 ? stash : self->inputs[0]->dtype;
    self->graph->failed |= stash == DTYPE_NONE;
    for (int slot = 0; slot < self->input_count; slot++) {
        const dtype own = self->inputs[slot] ? self->inputs[slot]->dtype : widest;
        if (own != widest && widest != DTYPE_F64)
            widest = dtype_held(own);
    }
    return widest;
}

static graph_value *input_as(lowering *self, int slot, dtype type, const shape *of) {
    graph_value *input = self->inputs[slot];
    return input ? onnx_reshape(self, onnx_cast(self, input, type), of ? of : &input->shape) : NULL;
}

static bool give_like_input(lowering *self, graph_value *result) {
    const graph_value *input = self->inputs[0];
    return result && onnx_give(self, onnx_cast(self, onnx_reshape(self, result, &input->shape),
                                               input->dtype));
}

enum { SCALE = 1, BIAS, MEAN, VARIANCE };

/* batch_norm moves the running variance towards the unbiased one, and ONNX towards the other. */
static void give_running(lowering *self, graph_value *const *made, graph_value *old_variance,
                         double kept) {
    const shape *input = &made[0]->shape;
    const double count = (double)shape_count(input) / (double)max_i64(input->dim[1], 1);
    if (made[1])
        self->outputs[1] = onnx_cast(self, made[1], self->inputs[MEAN]->dtype);
    if (!made[2])
        return;
    graph_value *share = onnx_scalar(self, made[2]->dtype, (count - 1) / count);
    graph_value *biased = EMIT(self, "add", {EMIT(self, "mul", {made[2], share}), old_variance},
                               {NUMBER("alpha", kept / count)});
    self->outputs[2] = onnx_cast(self, biased, self->inputs[VARIANCE]->dtype);
}

static bool lower_batch_norm(lowering *self) {
    /* Before there was an attribute, the outputs said whether it was training. */
    const bool training =
        self->opset < 14 ? self->node->output_count > 1 : onnx_int(self, "training_mode", 0) != 0;
    if (onnx_wants(self, 3) || onnx_wants(self, 4))
        return onnx_refuse(self, "the outputs saved_mean and saved_var are not supported");
    if (!has_rank(self, 1))
        return false;
    /* Without `spatial`, each value of an item has statistics of its own. */
    shape seen = self->inputs[0]->shape;
    const bool flattens = seen.rank == 1 || !onnx_int(self, "spatial", 1);
    if (flattens)
        seen = (shape){2, {seen.dim[0], shape_count(&self->inputs[SCALE]->shape)}};
    const shape *vector = flattens ? &(shape){1, {seen.dim[1]}} : NULL;
    const dtype type = working_type(self);
    const double kept = onnx_float(self, "momentum", 0.9F);
    graph_value *variance = input_as(self, VARIANCE, type, vector);
    graph_value *const *made = EMIT_ALL(
        self, "batch_norm",
        {input_as(self, 0, type, &seen), input_as(self, MEAN, type, vector), variance,
         input_as(self, SCALE, type, vector), input_as(self, BIAS, type, vector)},
        {epsilon_of(self), INTEGER("training", training), NUMBER("momentum", 1 - kept)},
        .wanted = 1 | (unsigned)onnx_wants(self, 1) << 1 | (unsigned)onnx_wants(self, 2) << 2);
    if (made)
        give_running(self, made, variance, kept);
    return made && give_like_input(self, made[0]);
}

/* instance_norm refuses an image of one pixel, as PyTorch does. */
static bool lower_instance_norm(lowering *self) {
    graph_value **inputs = self->inputs;
    const shape *input = &inputs[0]->shape;
    if (!has_rank(self, 2))
        return false;
    if (shape_count(input) == input->dim[0] * input->dim[1])
        return onnx_give(self, EMIT(self, "group_norm", {inputs[0], inputs[SCALE], inputs[BIAS]},
                                    {epsilon_of(self), INTEGER("num_groups", input->dim[1])}));
    return onnx_give(self, EMIT(self, "instance_norm",
                                {inputs[0], NULL, NULL, inputs[SCALE], inputs[BIAS]},
                                {epsilon_of(self)}));
}

/* Before opset 21, the scale and the bias have a value for each group. */
static graph_value *for_each_channel(lowering *self, int slot, dtype type, int64_t groups) {
    const int64_t channels = self->inputs[0]->shape.dim[1];
    if (self->opset >= 21 || groups < 1 || groups == channels || channels % groups != 0 ||
        shape_count(&self->inputs[slot]->shape) != groups)
        return input_as(self, slot, type, NULL);
    graph_value *spread = EMIT(self, "tile", {input_as(self, slot, type, &(shape){2, {groups, 1}})},
                               {INTEGERS("dims", &(int64_t){channels / groups}, 1)});
    return onnx_reshape(self, spread, &(shape){1, {channels}});
}

static bool lower_group_norm(lowering *self) {
    const int64_t groups = onnx_int(self, "num_groups", 0);
    const dtype type = working_type(self);
    return has_rank(self, 2) &&
           give_like_input(self, EMIT(self, "group_norm",
                                      {input_as(self, 0, type, NULL),
                                       for_each_channel(self, SCALE, type, groups),
                                       for_each_channel(self, BIAS, type, groups)},
                                      {epsilon_of(self), INTEGER("num_groups", groups)}));
}

static void give_layer_statistics(lowering *self, int first_axis) {
    const dtype stash = onnx_dtype(onnx_int(self, "stash_type", 1), self->err);
    graph_value *input = onnx_cast(self, self->inputs[0], dtype_held(stash));
    const int rank = self->inputs[0]->shape.rank;
    static const int64_t axes[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    const onnx_param over = INTEGERS("dim", axes + first_axis, rank - first_axis);
    graph_value *mean = EMIT(self, "mean", {input}, {over, INTEGER("keepdim", true)});
    self->outputs[1] = onnx_cast(self, mean, stash);
    if (!onnx_wants(self, 2))
        return;
    graph_value *centred = EMIT(self, "sub", {input, mean});
    graph_value *variance = EMIT(self, "mean", {EMIT(self, "mul", {centred, centred})},
                                 {over, INTEGER("keepdim", true)});
    graph_value *eps = onnx_scalar(self, dtype_held(stash), epsilon_of(self).number);
    graph_value *deviation = EMIT(self, "sqrt", {EMIT(self, "add", {variance, eps})});
    self->outputs[2] = onnx_cast(self, EMIT(self, "reciprocal", {deviation}), stash);
}

/* Whether it has these last axes, and any others have size 1. */
static bool spans(const graph_value *vector, const shape *last_axes) {
    shape both;
    return !vector || (shape_broadcast(&vector->shape, last_axes, &both) &&
                       shape_count(&both) == shape_count(last_axes) &&
                       shape_count(&both) == shape_count(&vector->shape));
}

static bool lower_layer_norm(lowering *self) {
    const shape *input = &self->inputs[0]->shape;
    const int first = onnx_axis(self, onnx_int(self, "axis", -1), input->rank);
    const dtype type = working_type(self);
    if (!onnx_ok(self))
        return false;
    shape last_axes = {.rank = input->rank - first};
    for (int axis = 0; axis < last_axes.rank; axis++)
        last_axes.dim[axis] = input->dim[first + axis];
    if (onnx_wants(self, 1) || onnx_wants(self, 2))
        give_layer_statistics(self, first);
    const bool fits =
        spans(self->inputs[SCALE], &last_axes) && spans(self->inputs[BIAS], &last_axes);
    graph_value *scale = input_as(self, SCALE, type, fits ? &last_axes : NULL);
    graph_value *bias = input_as(self, BIAS, type, fits ? &last_axes : NULL);
    graph_value *result =
        EMIT(self, "layer_norm",
             {input_as(self, 0, type, NULL), fits ? scale : NULL, fits ? bias : NULL},
             {epsilon_of(self), INTEGERS("normalized_shape", last_axes.dim, last_axes.rank)});
    if (!fits)
        result = EMIT(self, "mul", {result, scale});
    return give_like_input(self, !fits && bias ? EMIT(self, "add", {result, bias}) : result);
}

static bool lower_lrn(lowering *self) {
    return onnx_give(self,
                     EMIT(self, "local_response_norm", {self->inputs[0]},
                          {INTEGER("size", onnx_int(self, "size", 0)),
                           NUMBER("alpha", onnx_float(self, "alpha", 1e-4F)),
                           NUMBER("beta", onnx_float(self, "beta", 0.75)),
                           NUMBER("k", onnx_float(self, "bias", 1)), WORD("convention", "onnx")}));
}

const onnx_operator onnx_norms_operators[] = {
    {"LRN", lower_lrn, 1, 1, "size!i alpha:f beta:f bias:f", .since = 1},
    {"BatchNormalization", lower_batch_norm, 5, 5, "epsilon:f momentum:f spatial:i training_mode:i",
     .most_outputs = 5, .types = "F>034"},
    {"InstanceNormalization", lower_instance_norm, 3, 3, "epsilon:f", .since = 6},
    {"GroupNormalization", lower_group_norm, 3, 3,
     .attributes = "epsilon:f num_groups!i stash_type:i", .types = "F>0"},
    {"LayerNormalization", lower_layer_norm, 2, 3, "axis:i epsilon:f stash_type:i",
     .most_outputs = 3, .types = "F>0s"},
    {0}};
