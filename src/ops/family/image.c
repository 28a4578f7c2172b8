#include "ops/family/image.h"

#include <string.h>

static const param_word layout_words[] = {{"channels_first", false},
                                          {"channels_last", true},
                                          {"NCW", false},
                                          {"NCL", false},
                                          {"NCHW", false},
                                          {"NCDHW", false},
                                          {"NWC", true},
                                          {"NLC", true},
                                          {"NHWC", true},
                                          {"NDHWC", true},
                                          {0}};

const param_def layout_param = {
    .name = "layout",
    .type = PARAM_WORD,
    .about = "Where the channel axis is, in all activations, their gradients and indices.",
    .default_json = "\"channels_first\"",
    .words = layout_words};

const param_def input_shape_param = {
    .name = "input_shape",
    .type = PARAM_INTEGERS,
    .about = "The forward input's shape, in place of `input` when its values aren't needed."};

const param_word convention_words[] = {{"pytorch", false}, {"onnx", true}, {0}};

bool step_set_gradients(step *self, error *err) {
    for (int slot = 0; slot < self->output_count; slot++)
        if (step_wants(self, slot) &&
            !step_set_output(self, slot, &self->inputs[1 + slot].shape, err))
            return false;
    return true;
}

bool step_is_channels_last(const step *self) {
    return param_flag(&self->params, &layout_param);
}

named_shape shape_of_input(const step *self, int input) {
    return (named_shape){self->inputs[input].given, self->inputs[input].shape, "inputs",
                         self->op->family->inputs[input].name};
}

bool shape_or_stand_in(const step *self, int input, const param_def *stand_in, named_shape *out,
                       error *err) {
    *out = shape_of_input(self, input);
    const param_value *value = param_find(&self->params, stand_in);
    if (!value)
        return true;
    named_shape stated = {.given = true, .section = "params", .name = stand_in->name};
    if (!shape_from_param(value, &stated.shape, err) ||
        !check_indexable(stated.name, &stated.shape, err))
        return false;
    if (!out->given)
        *out = stated;
    return shape_equal(&out->shape, &stated.shape) ||
           FAIL_NAMED(err, &stated, "%s is %s, but %s has the shape %s", stated.name,
                      shape_text(&stated.shape).text, out->name, shape_text(&out->shape).text);
}

bool find_forward_input(const step *self, int slot, named_shape *out, error *err) {
    return shape_or_stand_in(self, slot, &input_shape_param, out, err) &&
           (out->given || FAIL_PARAM(err, &input_shape_param,
                                     "%s needs \"input\", or its shape as the param "
                                     "\"input_shape\", but has neither",
                                     self->op->name));
}

static image image_of(const shape *of, int axes, bool channels_last) {
    image read = {.axes = axes,
                  .has_batch = of->rank == axes + 2,
                  .has_channels = of->rank > axes,
                  .channels_last = channels_last,
                  .batch = 1,
                  .channels = 1,
                  .size = {1, 1, 1}};
    const int64_t *next = of->dim;
    if (read.has_batch)
        read.batch = *next++;
    if (read.has_channels)
        read.channels = channels_last ? of->dim[of->rank - 1] : *next++;
    for (int axis = AXES - axes; axis < AXES; axis++)
        read.size[axis] = *next++;
    return read;
}

bool image_read(const step *self, const named_shape *given, int axes, image *out, error *err) {
    const shape *of = &given->shape;
    if (of->rank < axes || of->rank > axes + 2) {
        (void)FAIL_NAMED(err, given,
                         "%s needs %s of rank %d (with batch and channels), %d (with channels) or "
                         "%d (one channel), but %s has rank %d",
                         self->op->name, given->name, axes + 2, axes + 1, axes, shape_text(of).text,
                         of->rank);
        hint_sibling_op(self, of->rank, err);
        return false;
    }
    *out = image_of(of, axes, step_is_channels_last(self));
    for (int axis = out->has_batch; axis < of->rank; axis++)
        if (of->dim[axis] == 0)
            return FAIL_NAMED(err, given, "only the batch axis of %s may have size 0, but it is %s",
                              given->name, shape_text(of).text);
    return true;
}

shape image_shape(const image *of) {
    shape out = {0};
    if (of->has_batch)
        out.dim[out.rank++] = of->batch;
    if (of->has_channels && !of->channels_last)
        out.dim[out.rank++] = of->channels;
    for (int axis = AXES - of->axes; axis < AXES; axis++)
        out.dim[out.rank++] = of->size[axis];
    if (of->has_channels && of->channels_last)
        out.dim[out.rank++] = of->channels;
    return out;
}

shape image_grid(const image *of) {
    image full = *of;
    full.axes = AXES;
    full.has_batch = full.has_channels = true;
    return image_shape(&full);
}

image_box image_box_of_grid(const box *part, bool channels_last) {
    image_box same = {.items = part->axis[0],
                      .channels = part->axis[image_grid_channels(channels_last)]};
    for (int axis = 0; axis < AXES; axis++)
        same.axis[axis] = part->axis[image_grid_axis(channels_last, axis)];
    return same;
}

image_strides image_take_strides(image *of, const tensor_strides *strides, bool prefers_last) {
    enum { BATCH, CHANNEL, SPACE, RANK = SPACE + AXES };
    const shape sizes = {RANK, {of->batch, of->channels, of->size[0], of->size[1], of->size[2]}};
    tensor_strides all = {0};
    const int64_t *next = strides->of;
    all.of[BATCH] = of->has_batch ? *next++ : 0;
    all.of[CHANNEL] = !of->has_channels ? 0 : of->channels_last ? next[of->axes] : *next++;
    for (int axis = RANK - of->axes; axis < RANK; axis++)
        all.of[axis] = *next++;

    const axis_order orders[] = {ROW_MAJOR, order_with_last(RANK, CHANNEL)};
    of->channels_last = strides_follow(&sizes, &all, orders[prefers_last]) == prefers_last;
    /* Kernels tell the order, and what is contiguous, by the strides of axes of size 1 too. */
    int64_t extent = 1;
    for (int place = RANK - 1; place >= 0; place--) {
        const int axis = orders[of->channels_last].axis[place];
        all.of[axis] = sizes.dim[axis] == 1 ? extent : all.of[axis];
        extent = count_mul(all.of[axis], sizes.dim[axis]);
    }
    return (image_strides){
        all.of[BATCH], all.of[CHANNEL], {all.of[SPACE], all.of[SPACE + 1], all.of[SPACE + 2]}};
}

image image_reread(const image *of) {
    shape same = image_shape(of);
    return image_of(&same, of->axes, !of->channels_last);
}

void hint_other_layout(const image *of, error *err) {
    error_append(err, "; it would fit with layout \"%s\"",
                 param_word_text(&layout_param, !of->channels_last));
}

void hint_sibling_op(const step *self, int rank, error *err) {
    const char *name = self->op->name, *digit = strpbrk(name, "123");
    int axes = rank - 2 < 1 ? rank : rank - 2;
    if (digit && axes >= 1 && axes <= AXES && axes != self->op->axes)
        error_append(err, "; rank %d belongs to %.*s%d%s", rank, (int)(digit - name), name, axes,
                     digit + 1);
}
