/* Draws a convolution, a pool, im2col or col2im, and names the edges that it has. */
#include <ctype.h>
#include <string.h>

#include "base/arith.h"
#include "convctl/cases/draft.h"
#include "convctl/order.h"
#include "convctl/process.h"

enum { MOST_AXES = 3, REDRAWS = 64 };

/* One value for each spatial axis. */
typedef int64_t per_axis[MOST_AXES];

typedef struct {
    draft *draft;
    bool is_conv, is_transposed, is_pool, is_square, rounds_up;
    int rank;
    int64_t batch, channels, out_channels, groups;
    per_axis size, kernel, stride, dilation, before, after, output_padding, output;
} window;

static bool is_op(const window *self, const char *pattern) {
    return op_matches(self->draft->limits->op, pattern);
}

static bool is_word(const json_t *value, const char *word) {
    return json_is_string(value) && strcmp(json_string_value(value), word) == 0;
}

static bool has_limit(const window *self, const char *name) {
    return json_object_get(self->draft->limits->ranges, name) != NULL;
}

static int64_t span_on(const window *self, int axis) {
    return self->dilation[axis] * (self->kernel[axis] - 1) + 1;
}

typedef const json_t *picker(const draft *self, const char *name);

static void draw_axes(window *self, const char *name, picker *pick, per_axis out, int64_t usual) {
    for (int axis = 0; axis < self->rank; axis++) {
        const json_t *value = pick(self->draft, name);
        out[axis] = !value                        ? usual
                    : axis > 0 && self->is_square ? out[0]
                                                  : json_integer_value(value);
    }
}

/* Without a limit of the user's, any multiple will do. */
static int64_t draw_multiple(const window *self, const char *name) {
    int64_t count = draft_size(self->draft, name);
    if (!draft_is_limited(self->draft, name))
        return round_up(count, self->groups);
    for (int tries = 0; tries < REDRAWS && count % self->groups; tries++)
        count = json_integer_value(draft_any(self->draft, name));
    return count;
}

static bool draw_channels(window *self) {
    const json_t *groups = draft_often_plain(self->draft, "groups");
    bool is_depthwise = is_word(groups, "depthwise");
    self->batch = draft_size(self->draft, "batch");
    self->groups = json_is_integer(groups) ? json_integer_value(groups) : 1;
    self->out_channels = self->channels = draw_multiple(self, "channels");
    if (is_depthwise) {
        self->groups = self->channels;
        self->out_channels *= json_integer_value(draft_any(self->draft, "multiplier"));
    }
    int64_t multiplied = self->out_channels;
    if (self->is_conv && (!is_depthwise || draft_is_limited(self->draft, "out_channels")))
        self->out_channels = draw_multiple(self, "out_channels");
    return self->channels % self->groups == 0 && self->out_channels % self->groups == 0 &&
           (!is_depthwise || self->out_channels == multiplied);
}

static int64_t padding_amount(const window *self, int axis, const json_t *drawn) {
    if (is_word(drawn, "half"))
        return draft_below(self->draft, (size_t)self->kernel[axis] / 2 + 1);
    int64_t amount = json_integer_value(drawn);
    bool may_shrink = self->is_pool && !draft_is_limited(self->draft, "padding");
    return may_shrink ? amount % span_on(self, axis) : amount;
}

static void pad_same(window *self, int axis) {
    int64_t size = self->size[axis], stride = self->stride[axis];
    int64_t covered = self->is_transposed ? 0 : round_up(size, stride) - size;
    int64_t total = max_i64(covered + span_on(self, axis) - stride, 0);
    self->output_padding[axis] = self->is_transposed ? max_i64(stride - span_on(self, axis), 0) : 0;
    self->before[axis] = total / 2;
    self->after[axis] = total - total / 2;
}

static bool draw_padding(window *self) {
    const json_t *first = draft_often_plain(self->draft, "padding");
    bool may_be_uneven = json_is_true(draft_any(self->draft, "uneven_padding"));
    for (int axis = 0; axis < self->rank && first; axis++) {
        const json_t *before = axis == 0 ? first : draft_any(self->draft, "padding");
        const json_t *after = draft_any(self->draft, "padding");
        if (is_word(first, "same")) {
            pad_same(self, axis);
        } else if (axis > 0 && self->is_square) {
            self->before[axis] = self->before[0];
            self->after[axis] = self->after[0];
        } else if (is_word(before, "same") || is_word(after, "same")) {
            return false;
        } else {
            self->before[axis] = padding_amount(self, axis, before);
            self->after[axis] =
                may_be_uneven ? padding_amount(self, axis, after) : self->before[axis];
        }
        if ((!may_be_uneven && self->before[axis] != self->after[axis]) ||
            (self->is_pool &&
             max_i64(self->before[axis], self->after[axis]) >= span_on(self, axis)))
            return false;
    }
    return true;
}

static bool find_transposed_output(window *self, int axis) {
    int64_t stride = self->stride[axis];
    if (self->output_padding[axis] >= max_i64(stride, self->dilation[axis]))
        return false;
    self->output[axis] = (self->size[axis] - 1) * stride + span_on(self, axis) +
                         self->output_padding[axis] - self->before[axis] - self->after[axis];
    return self->output[axis] > 0;
}

static bool find_output(window *self, int axis) {
    int64_t stride = self->stride[axis], end = self->before[axis] + self->size[axis];
    int64_t slack = end + self->after[axis] - span_on(self, axis);
    if (slack < 0)
        return false;
    self->output[axis] = slack / stride + 1;
    bool is_uneven = slack % stride != 0, starts_inside = self->output[axis] * stride < end;
    self->output[axis] += self->rounds_up && is_uneven && starts_inside;
    draft_note(self->draft, is_uneven && !self->rounds_up, "remainder that the stride leaves");
    draft_note(self->draft, is_uneven && self->rounds_up,
               starts_inside ? "partial last window" : "last window that ceil_mode drops");
    return true;
}

static bool draw_windows(window *self) {
    draw_axes(self, "kernel_size", draft_any, self->kernel, 1);
    draw_axes(self, "stride", draft_often_plain, self->stride, 1);
    draw_axes(self, "dilation", draft_often_plain, self->dilation, 1);
    draw_axes(self, "output_padding", draft_often_plain, self->output_padding, 0);
    /* So that a large kernel gets an input to match. */
    bool grows = !self->is_transposed && !draft_is_limited(self->draft, "size") &&
                 draft_below(self->draft, 2);
    for (int axis = 0; axis < self->rank && grows; axis++)
        self->size[axis] += self->size[axis] < span_on(self, axis) ? span_on(self, axis) - 1 : 0;
    if (!draw_padding(self))
        return false;
    for (int axis = 0; axis < self->rank; axis++)
        if (max_i64(self->size[axis], span_on(self, axis)) > MOST_ELEMENTS ||
            !(self->is_transposed ? find_transposed_output : find_output)(self, axis))
            return false;
    return true;
}

static bool reads_input(const window *self, int axis, int64_t output) {
    int64_t stride = self->stride[axis], before = self->before[axis];
    for (int64_t tap = 0; tap < span_on(self, axis); tap += self->dilation[axis]) {
        int64_t at = self->is_transposed ? output + before - tap : output * stride - before + tap;
        int64_t step = self->is_transposed ? stride : 1;
        if (at >= 0 && at % step == 0 && at / step < self->size[axis])
            return true;
    }
    return false;
}

static bool has_empty_window(const window *self, int axis) {
    enum { NEAR_AN_END = 256 };
    int64_t count = self->output[axis];
    for (int64_t i = 0; i < min_i64(count, NEAR_AN_END); i++)
        if (!reads_input(self, axis, i) || !reads_input(self, axis, count - 1 - i))
            return true;
    return false;
}

static void note_window(const window *self, int axis) {
    draft *to = self->draft;
    int64_t extent = span_on(self, axis), kernel = self->kernel[axis];
    draft_note(to, self->stride[axis] > 1, "stride > 1");
    draft_note(to, self->dilation[axis] > 1 && kernel > 1, "dilation > 1");
    draft_note(to, self->before[axis] + self->after[axis] > 0, "padding");
    draft_note(to, self->before[axis] != self->after[axis], "uneven padding");
    draft_note(to, self->output_padding[axis] > 0, "output_padding > 0");
    draft_note(to, kernel % 2 == 0, "even kernel");
    draft_note(to, kernel == 1, "kernel of 1");
    draft_note(to, extent > self->size[axis], "window larger than the input");
    draft_note(to, self->stride[axis] > extent, "stride larger than the window");
    draft_note(to, has_empty_window(self, axis), "empty window");
    draft_note(to, kernel != self->kernel[0], "kernel that differs by axis");
    draft_note(to, self->stride[axis] != self->stride[0], "stride that differs by axis");
    draft_note(to, self->dilation[axis] != self->dilation[0], "dilation that differs by axis");
    draft_note(to, self->before[axis] != self->before[0], "padding that differs by axis");
}

static void note_sizes(const window *self) {
    draft *to = self->draft;
    draft_note(to, self->batch > 1, "batch > 1");
    draft_note(to, self->channels > 1, "channels > 1");
    draft_note(to, self->channels % 4 != 0, "channels not a multiple of 4");
    draft_note(to, self->is_conv && self->out_channels % 4, "out_channels not a multiple of 4");
    draft_note(to, self->groups > 1, "groups > 1");
    draft_note(to, self->groups > 1 && self->groups == self->channels, "depthwise");
    draft_note(to, self->output[self->rank - 1] > 16, "output wider than 16");
    for (int axis = 0; axis < self->rank; axis++) {
        draft_note(to, self->size[axis] % 2, "odd size");
        draft_note(to, self->size[axis] == 1, "input size of 1");
        draft_note(to, self->output[axis] == 1, "output size of 1");
        draft_note(to, self->size[axis] != self->size[0], "size that differs by axis");
    }
}

static void set_axes(const window *self, const char *name, const per_axis values) {
    if (!op_member(self->draft->limits->op, "params", name))
        return;
    shape list = {.rank = self->rank};
    memcpy(list.dim, values, sizeof(per_axis));
    json_object_set_new(self->draft->params, name, shape_json(&list));
}

static void set_window_params(const window *self) {
    json_t *params = self->draft->params, *pairs = allocated(json_array());
    set_axes(self, "kernel_size", self->kernel);
    set_axes(self, "stride", self->stride);
    set_axes(self, "dilation", self->dilation);
    set_axes(self, "output_padding", self->output_padding);
    set_axes(self, "output_size", self->size);
    for (int axis = 0; axis < self->rank; axis++) {
        json_array_append_new(pairs,
                              shape_json(&(shape){2, {self->before[axis], self->after[axis]}}));
        note_window(self, axis);
    }
    if (has_limit(self, "padding"))
        json_object_set(params, "padding", pairs);
    json_decref(pairs);
    if (self->is_conv)
        json_object_set_new(params, "groups", json_integer(self->groups));
}

static void draw_adaptive(window *self) {
    draw_axes(self, "output_size", draft_any, self->output, 1);
    set_axes(self, "output_size", self->output);
    for (int axis = 0; axis < self->rank; axis++) {
        draft_note(self->draft, self->size[axis] % self->output[axis], "windows that overlap");
        draft_note(self->draft, self->size[axis] < self->output[axis],
                   "output larger than the input");
    }
}

static shape activation(const window *self, int64_t channels, const per_axis size) {
    bool is_last = order_is_channels_last(&(order){.params = self->draft->params});
    shape out = {self->rank + 2, {self->batch}};
    memcpy(out.dim + (is_last ? 1 : 2), size, sizeof(per_axis));
    out.dim[is_last ? self->rank + 1 : 1] = channels;
    return out;
}

/* The daemon refuses a layout that makes no sense. */
static shape weight_shape(const window *self) {
    const char *axes = &"dhw"[MOST_AXES - self->rank];
    char usual[MOST_AXES + 3];
    snprintf(usual, sizeof usual, "%s%s", self->is_transposed ? "io" : "oi", axes);
    const char *given = member_text(self->draft->params, "weight_layout");
    const char *layout = strlen(given) == strlen(usual) ? given : usual;
    shape out = {.rank = self->rank + 2};
    for (int i = 0; i < out.rank; i++) {
        int letter = tolower((unsigned char)layout[i]);
        const char *spatial = strchr(axes, letter);
        int64_t channels = letter == 'o' ? self->out_channels : self->channels;
        out.dim[i] = spatial ? self->kernel[spatial - axes]
                             : channels / (letter == usual[0] ? 1 : self->groups);
    }
    return out;
}

static shape columns_shape(const window *self) {
    shape out = {3, {self->batch, self->channels, 1}};
    for (int axis = 0; axis < self->rank; axis++) {
        out.dim[1] = count_mul(out.dim[1], self->kernel[axis]);
        out.dim[2] = count_mul(out.dim[2], self->output[axis]);
    }
    return out;
}

static void add_inputs(const window *self) {
    draft *to = self->draft;
    shape input = activation(self, self->channels, self->size);
    draft_add(to, "input", is_op(self, "col2im") ? columns_shape(self) : input, true);
    if (self->is_conv)
        draft_add(to, "weight", weight_shape(self), false);
    if (json_is_true(draft_any(to, "bias"))) {
        draft_add(to, "bias", (shape){1, {self->out_channels}}, false);
        draft_note(to, true, "bias");
    }
    if (is_op(self, "*_double_backward"))
        draft_add(to, "grad_grad_input", input, false);
    else if (is_op(self, "*_backward"))
        draft_add(to, "grad_output", activation(self, self->out_channels, self->output), false);
}

bool draft_draw_window(draft *self) {
    const json_t *axes = json_object_get(self->limits->op, "spatial_axes");
    window drawn = {.draft = self, .is_square = json_is_true(draft_any(self, "square"))};
    drawn.rank = (int)clamp_i64(json_integer_value(axes ? axes : draft_any(self, "axes")), 1, 3);
    drawn.is_conv = is_op(&drawn, CONV_OPS);
    drawn.is_transposed = is_op(&drawn, "conv_transpose*");
    drawn.is_pool = is_op(&drawn, POOL_OPS);
    drawn.rounds_up = json_is_true(json_object_get(self->params, "ceil_mode"));
    for (int axis = 0; axis < drawn.rank; axis++)
        drawn.size[axis] = draft_size(self, "size");
    if (!draw_channels(&drawn))
        return false;
    if (has_limit(&drawn, "output_size"))
        draw_adaptive(&drawn);
    else if (draw_windows(&drawn))
        set_window_params(&drawn);
    else
        return false;
    note_sizes(&drawn);
    add_inputs(&drawn);
    return true;
}
