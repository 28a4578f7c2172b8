#include "convctl/cases/draft.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "convctl/command.h"
#include "convctl/process.h"

/* SplitMix64, so that a seed gives the same cases everywhere. */
uint64_t random_next(uint64_t *state) {
    uint64_t bits = *state += UINT64_C(0x9E3779B97F4A7C15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94D049BB133111EB);
    return bits ^ bits >> 31;
}

static json_t *pick(const draft *self, const json_t *values, int shrink) {
    size_t count = json_array_size(values);
    count = max_size((size_t)ceil_div((int64_t)count, shrink), min_size(count, 2));
    return count ? json_array_get(values, (size_t)draft_below(self, count)) : NULL;
}

static const json_t *range_of(const draft *self, const char *name) {
    return json_object_get(self->limits->ranges, name);
}

const json_t *draft_any(const draft *self, const char *name) {
    return pick(self, range_of(self, name), 1);
}

const json_t *draft_often_plain(const draft *self, const char *name) {
    return draft_below(self, 3) ? draft_any(self, name) : json_array_get(range_of(self, name), 0);
}

int64_t draft_size(const draft *self, const char *name) {
    const json_t *size = pick(self, range_of(self, name), self->shrink);
    return size ? json_integer_value(size) : 1 + draft_below(self, 9);
}

void draft_note(draft *self, bool holds, const char *trait) {
    if (holds)
        json_object_set_new(self->traits, trait, json_true());
}

draft_input *draft_add(draft *self, const char *name, shape size, bool is_data) {
    if (self->input_count == MOST_INPUTS)
        fail("the op has more than %d inputs", MOST_INPUTS);
    draft_input *added = &self->inputs[self->input_count++];
    *added = (draft_input){.info = {name, self->dtype, size}, .is_data = is_data};
    return added;
}

/* A value is a trait if there were others. That a switch is off goes without saying. */
static void note_choice(draft *self, const char *name, const json_t *values, const json_t *value) {
    char *json = allocated(json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY)), trait[128];
    snprintf(trait, sizeof trait, "%s=%s", name,
             json_is_string(value) ? json_string_value(value) : json);
    free(json);
    draft_note(self, json_array_size(values) > 1 && !json_is_false(value), trait);
}

static const char *draw_word(draft *self, const char *name, const char *fallback) {
    const json_t *word = draft_any(self, name);
    if (!word)
        return fallback;
    note_choice(self, name, range_of(self, name), word);
    return json_string_value(word);
}

static void draw_choices(draft *self) {
    const char *name;
    json_t *values;
    json_object_foreach(self->limits->choices, name, values) {
        json_t *value = pick(self, values, 1);
        note_choice(self, name, values, value);
        if (json_is_null(value))
            json_object_del(self->params, name);
        else
            json_object_set(self->params, name, value);
    }
}

static shape matrix(const draft *self, const char *swap, int64_t rows, int64_t columns) {
    bool is_swapped = json_is_true(json_object_get(self->params, swap));
    return (shape){2, {is_swapped ? columns : rows, is_swapped ? rows : columns}};
}

static void draw_gemm(draft *self) {
    int64_t rows = draft_size(self, "size"), depth = draft_size(self, "size"),
            columns = draft_size(self, "size");
    draft_add(self, "a", matrix(self, "trans_a", rows, depth), true);
    draft_add(self, "b", matrix(self, "trans_b", depth, columns), false);
    if (json_is_true(draft_any(self, "bias")))
        draft_add(self, "c", (shape){2, {rows, columns}}, false);
    draft_note(self, self->input_count == 3, "bias");
    draft_note(self, rows % 2, "odd rows");
    draft_note(self, depth % 2, "odd depth");
    draft_note(self, columns % 2, "odd columns");
    draft_note(self, rows == 1, "one row");
    draft_note(self, depth == 1, "depth of 1");
    draft_note(self, columns == 1, "one column");
}

static void draw_pad(draft *self) {
    shape size = {.rank = 2};
    json_t *amounts = allocated(json_array());
    for (int axis = size.rank; axis-- > 0;) {
        int64_t length = size.dim[axis] = draft_size(self, "size");
        json_int_t before = json_integer_value(draft_any(self, "pad"));
        json_int_t after = json_integer_value(draft_any(self, "pad"));
        json_array_append_new(amounts, json_integer(before));
        json_array_append_new(amounts, json_integer(after));
        draft_note(self, before != after, "uneven padding");
        draft_note(self, max_i64(before, after) >= length - 1, "padding as wide as the input");
    }
    json_object_set_new(self->params, "pad", amounts);
    draft_add(self, "input", size, true);
}

static bool is_all_positive(const json_t *values) {
    for (size_t i = 0; i < json_array_size(values); i++)
        if (json_number_value(json_array_get(values, i)) <= 0)
            return false;
    return true;
}

/* Any other op takes its example's shapes, in which axes of one size get one new size. Sizes that
 * a param fixes must stay, so some are left as they are, and the daemon refuses the wrong draws. */
static bool draw_like_example(draft *self) {
    int64_t sizes[16];
    for (size_t old = 0; old < COUNT_OF(sizes); old++)
        sizes[old] = draft_is_limited(self, "size") || draft_below(self, 4)
                         ? draft_size(self, "size")
                         : (int64_t)old;
    const json_t *op = self->limits->op;
    const char *name;
    json_t *tensor;
    json_object_foreach(json_object_get(json_object_get(op, "example"), "inputs"), name, tensor) {
        const json_t *data = json_object_get(tensor, "data");
        draft_input *input = draft_add(self, name, (shape){0}, self->input_count == 0);
        shape *size = &input->info.shape;
        if (!shape_from_json(json_object_get(tensor, "shape"), size))
            return false;
        input->is_positive = is_all_positive(data);
        if (*member_text(op_member(op, "inputs", name), "dtype")) {
            input->fixed = data;
            input->info.dtype = DTYPE_I64;
        }
        for (int64_t *length = size->dim; length < size->dim + size->rank; length++) {
            *length = *length < (int64_t)COUNT_OF(sizes) ? sizes[*length] : *length;
            draft_note(self, *length == 1, "axis of size 1");
        }
        draft_note(self, size->rank > 0 && size->dim[size->rank - 1] % 2, "odd size");
    }
    return true;
}

static bool draw_family(draft *self) {
    const json_t *op = self->limits->op;
    if (op_matches(op, WINDOW_OPS))
        return draft_draw_window(self);
    if (op_matches(op, "gemm"))
        draw_gemm(self);
    else if (op_matches(op, "pad"))
        draw_pad(self);
    else
        return draw_like_example(self);
    return true;
}

bool draft_draw(draft *out, const limits *within, uint64_t *random) {
    static const int shrinks[] = {1, 3, 8};
    const json_t *usual = json_object_get(json_object_get(within->op, "example"), "params");
    *out = (draft){.limits = within,
                   .random = random,
                   .params = allocated(usual ? json_deep_copy(usual) : json_object()),
                   .traits = allocated(json_object())};
    out->shrink = shrinks[draft_below(out, COUNT_OF(shrinks))];
    out->dtype = dtype_parse(draw_word(out, "dtype", "float32"));
    out->data = draw_word(out, "data", "uniform");
    draw_choices(out);
    if (!draw_family(out))
        return false;
    for (size_t i = 0; i < out->input_count; i++)
        if (shape_count(&out->inputs[i].info.shape) > MOST_ELEMENTS)
            return false;
    return true;
}

void draft_free(draft *self) {
    json_decref(self->params);
    json_decref(self->traits);
}
