#include "ops/family/window.h"

#include <inttypes.h>

typedef enum {
    PADDING_NUMBERS,
    PADDING_VALID,
    PADDING_SAME,
    PADDING_SAME_LOWER,
    PADDING_PRESERVE,
    PADDING_FULL,
    PADDING_CAUSAL
} padding_word;

static const param_word padding_words[] = {
    {"valid", PADDING_VALID},       {"same", PADDING_SAME},
    {"same_upper", PADDING_SAME},   {"same_lower", PADDING_SAME_LOWER},
    {"preserve", PADDING_PRESERVE}, {"full", PADDING_FULL},
    {"causal", PADDING_CAUSAL},     {0}};

static const param_word transposed_padding_words[] = {{"valid", PADDING_VALID},
                                                      {"same", PADDING_SAME},
                                                      {"same_upper", PADDING_SAME},
                                                      {"same_lower", PADDING_SAME_LOWER},
                                                      {0}};

const param_def kernel_size_param = {.name = "kernel_size",
                                     .type = PARAM_PER_AXIS,
                                     .about = "The window's size.",
                                     .required = true,
                                     .least = 1};

const param_def stride_param = {.name = "stride",
                                .type = PARAM_PER_AXIS,
                                .about = "The step between windows.",
                                .default_json = "1",
                                .least = 1};

const param_def pool_stride_param = {.name = "stride",
                                     .type = PARAM_PER_AXIS,
                                     .about = "The step between windows; by default `kernel_size`.",
                                     .least = 1,
                                     .may_be_empty = true};

const param_def dilation_param = {.name = "dilation",
                                  .type = PARAM_PER_AXIS,
                                  .about = "The step between a window's elements.",
                                  .default_json = "1",
                                  .least = 1};

const param_def padding_param = {.name = "padding",
                                 .type = PARAM_PADDING,
                                 .about = "What is added before and after each spatial axis.",
                                 .default_json = "0",
                                 .words = padding_words};

const param_def transposed_padding_param = {
    .name = "padding",
    .type = PARAM_PADDING,
    .about = "What is cut from before and after each spatial axis of the output.",
    .default_json = "0",
    .words = transposed_padding_words};

const param_def output_padding_param = {
    .name = "output_padding",
    .type = PARAM_PER_AXIS,
    .about = "Extends the output's end; less than `stride` or `dilation`.",
    .default_json = "0"};

const param_def ceil_mode_param = {.name = "ceil_mode",
                                   .type = PARAM_BOOLEAN,
                                   .about = "Rounds the output size up, keeping a partial window.",
                                   .default_json = "false"};

static bool check_item_count(const step *self, const param_value *value, int axes, error *err) {
    if (value->count == PARAM_SCALAR || value->count == axes)
        return true;
    (void)FAIL_PARAM(err, value->def,
                     "%s must be one integer or a list of %d, one for each spatial axis of %s, but "
                     "has %d",
                     value->def->name, axes, self->op->name, value->count);
    if (value->def->type == PARAM_PADDING && value->count == 2 * axes)
        error_append(err, "; uneven padding is a list of pairs, [[before, after], ...]");
    else if (value->count == axes + 2)
        error_append(err, "; leave out the batch and channel axes");
    return false;
}

bool read_per_axis(const step *self, const param_def *def, int axes, int64_t values[AXES],
                   error *err) {
    const param_value *value = param_find(&self->params, def);
    if (!value)
        return true;
    if (!check_item_count(self, value, axes, err))
        return false;
    for (int i = 0; i < axes; i++)
        values[AXES - axes + i] = value->items[i];
    return true;
}

static bool read_padding(const step *self, window *out, error *err) {
    const param_value *value = param_find(&self->params, op_param(self->op, "padding", NULL));
    if (!value)
        return true;
    if (!check_item_count(self, value, out->axes, err))
        return false;
    out->padding_word = value->word;
    const int64_t *next = value->items;
    for (int axis = AXES - out->axes; axis < AXES; axis++) {
        out->axis[axis].pad = *next++;
        out->pad_after[axis] = *next++;
    }
    return true;
}

bool window_read(const step *self, int axes, const int64_t *kernel, window *out, error *err) {
    int64_t size[AXES] = {1, 1, 1}, stride[AXES] = {1, 1, 1}, dilation[AXES] = {1, 1, 1};
    const param_def *own_stride = op_param(self->op, "stride", NULL);
    if (!read_per_axis(self, op_param(self->op, "kernel_size", NULL), axes, size, err))
        return false;
    for (int axis = 0; axis < AXES && own_stride == &pool_stride_param; axis++)
        stride[axis] = kernel ? kernel[axis] : size[axis];
    if (!read_per_axis(self, own_stride, axes, stride, err) ||
        !read_per_axis(self, &dilation_param, axes, dilation, err))
        return false;

    *out = (window){.axes = axes};
    for (int axis = 0; axis < AXES; axis++)
        out->axis[axis] = (window_axis){.in = 1,
                                        .out = 1,
                                        .kernel = kernel ? kernel[axis] : size[axis],
                                        .stride = stride[axis],
                                        .dilation = dilation[axis]};
    return read_padding(self, out, err);
}

/* Saturates. */
static int64_t reach_of(const window_axis *axis) {
    return count_add(count_mul(axis->kernel - 1, axis->dilation), 1);
}

static bool check_extent(const window *made, int axis, int64_t extent, error *err) {
    if (extent <= MAX_POSITION)
        return true;
    return FAIL(
        err, ERR_TOO_LARGE, NULL,
        "with its padding and window, spatial axis %d spans %s%" PRId64 " positions, but the "
        "limit is %" PRId64 ", whatever --max-result allows",
        axis - (AXES - made->axes), extent == INT64_MAX ? "more than " : "", extent, MAX_POSITION);
}

/* The windows' span, from the first one's start to the last one's end. Saturates. */
static int64_t span_of(const window_axis *axis, int64_t windows) {
    return count_add(count_mul(windows - 1, axis->stride), reach_of(axis));
}

static void resolve_word(window *made, int axis) {
    window_axis *along = &made->axis[axis];
    padding_word word = (padding_word)made->padding_word;
    if (word == PADDING_FULL || word == PADDING_CAUSAL) {
        along->pad = reach_of(along) - 1;
        made->pad_after[axis] = word == PADDING_FULL ? along->pad : 0;
    } else if (word > PADDING_VALID) {
        int64_t windows = word == PADDING_PRESERVE ? along->in : ceil_div(along->in, along->stride);
        int64_t total = max_i64(span_of(along, windows) - along->in, 0);
        along->pad = word == PADDING_SAME ? total / 2 : total - total / 2;
        made->pad_after[axis] = total - along->pad;
    }
}

/* Records the padding for the plan, and shrinks steps that are never taken, so that a kernel can
 * multiply them by a tensor's strides. */
static void finish_axis(step *self, window *made, int axis) {
    window_axis *along = &made->axis[axis];
    self->padded_axes = made->axes;
    self->padding[axis - (AXES - made->axes)][0] = along->pad;
    self->padding[axis - (AXES - made->axes)][1] = made->pad_after[axis];
    if (along->kernel == 1)
        along->dilation = 1;
    if (along->out == 1)
        along->stride = min_i64(along->stride, along->in + along->pad + made->pad_after[axis]);
}

static int64_t padded_size(const window *made, int axis) {
    return count_add(count_add(made->axis[axis].in, made->axis[axis].pad), made->pad_after[axis]);
}

static int64_t count_windows(const window *made, int axis, bool ceil_mode) {
    const window_axis *along = &made->axis[axis];
    int64_t room = padded_size(made, axis) - reach_of(along);
    if (!ceil_mode ||
        (made->padding_word >= PADDING_SAME && made->padding_word <= PADDING_PRESERVE))
        return floor_div(room, along->stride) + 1;
    int64_t last = ceil_div(room, along->stride);
    return last + (last * along->stride < along->in + along->pad);
}

static bool fits_other_layout(const window *made, const image *input) {
    image other = image_reread(input);
    window trial = *made;
    for (int axis = AXES - made->axes; axis < AXES; axis++) {
        trial.axis[axis].in = other.size[axis];
        if (padded_size(&trial, axis) < reach_of(&trial.axis[axis]))
            return false;
    }
    return true;
}

static bool refuse_no_output(const step *self, const window *made, int axis, const image *input,
                             const named_shape *over, error *err) {
    const window_axis *along = &made->axis[axis];
    (void)FAIL_NAMED(err, over,
                     "the kernel leaves no output: on spatial axis %d it spans %" PRId64
                     " (size %" PRId64 ", dilation %" PRId64 "), but %s %s has %" PRId64
                     " there, or %" PRId64 " with padding",
                     axis - (AXES - made->axes), reach_of(along), along->kernel, along->dilation,
                     over->name, shape_text(&over->shape).text, along->in, padded_size(made, axis));
    /* A convolution's channels have already confirmed its layout. */
    if (!self->op->family->convolves && op_param(self->op, "layout", NULL) &&
        fits_other_layout(made, input))
        hint_other_layout(input, err);
    return false;
}

bool window_slide(step *self, window *made, const image *input, const named_shape *over,
                  error *err) {
    bool ceil_mode = param_flag(&self->params, &ceil_mode_param);
    for (int axis = AXES - made->axes; axis < AXES; axis++) {
        window_axis *along = &made->axis[axis];
        along->in = input->size[axis];
        resolve_word(made, axis);
        if (!check_extent(made, axis, padded_size(made, axis), err))
            return false;
        along->out = reach_of(along) > MAX_POSITION ? 0 : count_windows(made, axis, ceil_mode);
        if (along->out < 1)
            return refuse_no_output(self, made, axis, input, over, err);
        if (!check_extent(made, axis, span_of(along, along->out), err))
            return false;
    }
    for (int axis = AXES - made->axes; axis < AXES; axis++)
        finish_axis(self, made, axis);
    return true;
}

static bool check_output_padding(const window *made, int axis, int64_t extra, error *err) {
    const window_axis *along = &made->axis[axis];
    if (extra > 0 && made->padding_word > PADDING_VALID)
        return FAIL_PARAM(err, &output_padding_param,
                          "output_padding must be 0 with padding \"%s\", but is %" PRId64,
                          param_word_text(&padding_param, made->padding_word), extra);
    if (extra >= along->stride && extra >= along->dilation)
        return FAIL_PARAM(err, &output_padding_param,
                          "output_padding must be less than the stride (%" PRId64
                          ") or the dilation (%" PRId64 "), but is %" PRId64,
                          along->stride, along->dilation, extra);
    return true;
}

bool window_spread(step *self, window *made, const image *input, error *err) {
    int64_t extra[AXES] = {0};
    if (!read_per_axis(self, &output_padding_param, made->axes, extra, err))
        return false;
    for (int axis = AXES - made->axes; axis < AXES; axis++) {
        window_axis *along = &made->axis[axis];
        along->out = input->size[axis];
        int64_t full = count_add(span_of(along, along->out), extra[axis]);
        if (!check_output_padding(made, axis, extra[axis], err) ||
            !check_extent(made, axis, full, err))
            return false;
        along->in = made->padding_word > PADDING_VALID ? along->out * along->stride
                                                       : full - along->pad - made->pad_after[axis];
        if (along->in < 1)
            return FAIL(err, ERR_INVALID_SHAPE, "params.padding",
                        "padding leaves no output: on spatial axis %d it cuts %" PRId64
                        " and %" PRId64 " from a size of %" PRId64,
                        axis - (AXES - made->axes), along->pad, made->pad_after[axis], full);
        resolve_word(made, axis);
        finish_axis(self, made, axis);
    }
    return true;
}

bool window_check_pool_padding(const window *made, error *err) {
    for (int axis = AXES - made->axes; axis < AXES; axis++) {
        int64_t wider = max_i64(made->axis[axis].pad, made->pad_after[axis]);
        if (wider >= reach_of(&made->axis[axis]))
            return FAIL_PARAM(err, &padding_param,
                              "padding must be less than the window, which spans %" PRId64
                              " on spatial axis %d, but is %" PRId64,
                              reach_of(&made->axis[axis]), axis - (AXES - made->axes), wider);
    }
    return true;
}

double window_tap_count(const window *of) {
    double taps = 1;
    for (int axis = 0; axis < AXES; axis++)
        taps *= (double)of->axis[axis].kernel;
    return taps;
}
