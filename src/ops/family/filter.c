#include "ops/family/filter.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define ABOUT_WEIGHT_LAYOUT                                                                    \
    "The order of the weight's axes: `o` and `i` for the output and input channels, and `w`, " \
    "`hw` or `dhw`. By default "

const param_def weight_layout_param = {.name = "weight_layout",
                                       .type = PARAM_LETTERS,
                                       .about = ABOUT_WEIGHT_LAYOUT "`oiw`, `oihw` or `oidhw`."};

const param_def transposed_weight_layout_param = {.name = "weight_layout",
                                                  .type = PARAM_LETTERS,
                                                  .about = ABOUT_WEIGHT_LAYOUT
                                                  "`iow`, `iohw` or `iodhw`."};

const param_def groups_param = {.name = "groups",
                                .type = PARAM_INTEGER,
                                .about = "Splits the channels into groups that don't mix.",
                                .default_json = "1",
                                .fallback = 1,
                                .least = 1};

typedef struct {
    char text[FILTER_AXES + 1];
} letters;

/* Writes out a pattern in which '*' stands for the spatial letters. */
static letters expand(const char *pattern, int axes) {
    const char *star = strchr(pattern, '*');
    letters out;
    snprintf(out.text, sizeof out.text, "%.*s%s%s", (int)(star - pattern), pattern,
             &"dhw"[AXES - axes], star + 1);
    return out;
}

/* False unless the order has each letter once. */
static bool apply_order(filter *of, const char *order, int axes, const shape *given) {
    const char *alphabet = of->transposed ? "dhwio" : "dhwoi";
    int count = 0;
    unsigned seen = 0;
    for (; count < AXES - axes; count++) {
        of->order[count] = count;
        of->size[count] = 1;
        seen |= 1U << count;
    }
    for (int i = 0; order[i]; i++) {
        const char *letter = strchr(alphabet, order[i]);
        if (!letter || seen & 1U << (letter - alphabet))
            return false;
        int axis = (int)(letter - alphabet);
        seen |= 1U << axis;
        of->order[count++] = axis;
        of->size[axis] = given->dim[i];
    }
    return count == FILTER_AXES;
}

static const char *default_order(bool transposed, int axes) {
    static const char *const orders[2][AXES] = {{"oiw", "oihw", "oidhw"}, {"iow", "iohw", "iodhw"}};
    return orders[transposed][axes - 1];
}

static bool check_rank(const step *self, const named_shape *given, const filter *of, error *err) {
    int axes = self->op->axes, rank = given->shape.rank;
    if (rank == axes + 2 || of->bare)
        return true;
    (void)FAIL_NAMED(err, given, "%s needs %s of rank %d (%s)", self->op->name, given->name,
                     axes + 2, default_order(of->transposed, axes));
    error_append(err, " or %d (one filter for every channel), but %s has rank %d", axes,
                 shape_text(&given->shape).text, rank);
    hint_sibling_op(self, rank, err);
    return false;
}

static bool refuse_for_bare(const param_def *def, const named_shape *given, error *err) {
    return FAIL_PARAM(err, def,
                      "%s %s has only spatial axes, so it is one filter for every channel, which "
                      "takes no %s",
                      given->name, shape_text(&given->shape).text, def->name);
}

bool filter_read(const step *self, const named_shape *given, bool transposed, filter *out,
                 error *err) {
    int axes = self->op->axes;
    const param_def *order_param =
        transposed ? &transposed_weight_layout_param : &weight_layout_param;
    const param_value *order = param_find(&self->params, order_param);
    *out = (filter){.transposed = transposed,
                    .bare = given->shape.rank == axes,
                    .groups = param_integer(&self->params, &groups_param)};
    if (!check_rank(self, given, out, err))
        return false;
    if (shape_count(&given->shape) == 0)
        return FAIL_NAMED(err, given, "no axis of %s may have size 0, but it is %s", given->name,
                          shape_text(&given->shape).text);
    if (out->bare && (order || param_find(&self->params, &groups_param)))
        return refuse_for_bare(order ? order_param : &groups_param, given, err);

    shape full = {.rank = axes + 2, .dim = {1, 1}};
    memcpy(full.dim + full.rank - given->shape.rank, given->shape.dim,
           (size_t)given->shape.rank * sizeof full.dim[0]);
    const char *usual = default_order(transposed, axes), *used = order ? order->letters : usual;
    if (!apply_order(out, used, axes, &full))
        return FAIL_PARAM(
            err, order_param,
            "weight_layout must be an order of the letters \"%s\", such as \"%s\", but "
            "is \"%s\"",
            usual, expand("*io", axes).text, used);
    if (out->size[FILTER_OUT] % out->groups != 0) {
        (void)FAIL_NAMED(err, given,
                         "groups=%" PRId64 " must divide the %" PRId64 " %s channels of %s %s",
                         out->groups, out->size[FILTER_OUT], transposed ? "input" : "output",
                         given->name, shape_text(&given->shape).text);
        return false;
    }
    return true;
}

static int64_t channels_of(const filter *of, int axis) {
    return axis == FILTER_OUT ? of->size[axis] : count_mul(of->size[axis], of->groups);
}

static int64_t filter_input_channels(const filter *of) {
    return channels_of(of, of->transposed ? FILTER_OUT : FILTER_IN);
}

int64_t filter_output_channels(const filter *of) {
    return channels_of(of, of->transposed ? FILTER_IN : FILTER_OUT);
}

static int64_t tap_count(const filter *of) {
    return of->size[AXIS_D] * of->size[AXIS_H] * of->size[AXIS_W];
}

static bool is_square(const filter *of, int axes) {
    for (int axis = AXES - axes; axis < AXIS_W; axis++)
        if (of->size[axis] != of->size[AXIS_W])
            return false;
    return true;
}

bool hint_weight_order(const step *self, const filter *of, const named_shape *weight,
                       int64_t channels, error *err) {
    static const char *const patterns[] = {"oi*", "io*", "*io", "*oi", "o*i"};
    int axes = self->op->axes;
    letters best = {""};
    int64_t fewest_taps = INT64_MAX;
    for (size_t i = 0; i < COUNT_OF(patterns) && !of->bare; i++) {
        letters order = expand(patterns[i], axes);
        filter trial = *of;
        apply_order(&trial, order.text, axes, &weight->shape);
        bool fits = filter_input_channels(&trial) == channels &&
                    trial.size[FILTER_OUT] % trial.groups == 0 &&
                    memcmp(trial.size, of->size, sizeof trial.size) != 0;
        /* Real kernels are small or square. */
        bool likely = tap_count(&trial) <= tap_count(of) || is_square(&trial, axes);
        if (fits && likely && tap_count(&trial) < fewest_taps) {
            best = order;
            fewest_taps = tap_count(&trial);
        }
    }
    if (best.text[0])
        error_append(err, "; the weight would fit with weight_layout \"%s\"", best.text);
    return best.text[0];
}

static void hint_groups(const filter *of, int64_t channels, error *err) {
    int64_t groups = channels / of->size[FILTER_IN];
    if (!of->transposed && channels % of->size[FILTER_IN] == 0 &&
        of->size[FILTER_OUT] % groups == 0)
        error_append(err, "; the channels would fit with groups=%" PRId64, groups);
}

bool filter_check_input(const step *self, const filter *of, const named_shape *weight,
                        const image *input, const named_shape *named_input, error *err) {
    if (of->bare) {
        if (!input->has_channels || param_find(&self->params, &layout_param))
            return true;
        (void)FAIL_PARAM(err, &layout_param,
                         "%s %s is one filter for every channel, so %s %s needs a layout that says "
                         "where its channels are: \"channels_last\", as in a photo, or "
                         "\"channels_first\"",
                         weight->name, shape_text(&weight->shape).text, named_input->name,
                         shape_text(&named_input->shape).text);
        return false;
    }
    int64_t needed = filter_input_channels(of);
    if (input->channels == needed)
        return true;
    (void)FAIL_NAMED(err, weight,
                     "%s %s with groups=%" PRId64 " needs an input with %" PRId64
                     " channels, but %s %s has %" PRId64,
                     weight->name, shape_text(&weight->shape).text, of->groups, needed,
                     named_input->name, shape_text(&named_input->shape).text, input->channels);
    int64_t reread_channels = image_reread(input).channels;
    if (reread_channels == needed)
        hint_other_layout(input, err);
    bool reordered = hint_weight_order(self, of, weight, input->channels, err);
    /* As in TensorFlow, both may be in another order. */
    if (!reordered && reread_channels != needed &&
        hint_weight_order(self, of, weight, reread_channels, err))
        error_append(err, " and layout \"%s\"",
                     param_word_text(&layout_param, !input->channels_last));
    hint_groups(of, input->channels, err);
    return false;
}

int64_t filter_whole_strides(const filter *of, bool flip, filter_strides *out) {
    int64_t strides[FILTER_AXES], stride = 1, start = 0;
    for (int i = FILTER_AXES - 1; i >= 0; i--) {
        strides[of->order[i]] = stride;
        stride *= of->size[of->order[i]];
    }
    out->out_channel = strides[FILTER_OUT];
    out->in_channel = strides[FILTER_IN];
    for (int axis = 0; axis < AXES; axis++) {
        out->axis[axis] = flip ? -strides[axis] : strides[axis];
        start += flip ? (of->size[axis] - 1) * strides[axis] : 0;
    }
    return start;
}
