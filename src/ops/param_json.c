/* Reads one param's value from JSON, by its declared type. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "ops/op.h"

typedef struct {
    const op_def *op;
    const param_def *def;
    const json_t *given; /* The whole value. */
    param_value *out;
    error *err;
} reading;

static void append_given(const reading *in) {
    char text[96];
    size_t size = json_dumpb(in->given, text, sizeof text, JSON_ENCODE_ANY | JSON_COMPACT);
    if (size > 0 && size <= sizeof text)
        error_append(in->err, ", but is %.*s", (int)size, text);
    else
        error_append(in->err, ", but is a value too long to repeat");
}

static bool refuse(const reading *in, const char *expected) {
    (void)FAIL_PARAM(in->err, in->def, "%s must be %s", in->def->name, expected);
    for (const param_word *word = in->def->words; word && word->text; word++)
        error_append(in->err, "%s %s", word == in->def->words ? "" : ",", word->text);
    append_given(in);
    return false;
}

static bool refuse_type(const reading *in) {
    static const char *const expected[PARAM_TYPE_COUNT] = {
        [PARAM_BOOLEAN] = "true or false",
        [PARAM_INTEGER] = "an integer",
        [PARAM_NUMBER] = "a number",
        [PARAM_WORD] = "one of",
        [PARAM_LETTERS] = "a word of at most 5 letters",
        [PARAM_DTYPE] = "float32, float64, float16 or bfloat16",
        [PARAM_PER_AXIS] = "an integer, or a list with one integer for each spatial axis",
        [PARAM_PADDING] = ("an integer, a list with an integer or a [before, after] pair for each "
                           "spatial axis, or one of"),
        [PARAM_INTEGERS] = "a list of at most 16 integers",
        [PARAM_AXES] = "an integer, or a list of at most 16 integers",
        [PARAM_NUMBERS] = "a number, or a list of at most 16 numbers",
        [PARAM_OUTPUTS] = "a list of one or more names of outputs",
    };
    return refuse(in, expected[in->def->type]);
}

static bool refuse_range(const reading *in, const char *bound, int64_t limit) {
    (void)FAIL_PARAM(in->err, in->def, "%s must be at %s %" PRId64, in->def->name, bound, limit);
    append_given(in);
    return false;
}

/* A whole number counts as an integer however it is written. */
static bool read_integer(const reading *in, const json_t *item, int64_t *out) {
    if (json_is_null(item) && in->def->null_items) {
        *out = PARAM_NULL_ITEM;
        return true;
    }
    double value = json_number_value(item);
    if (!json_is_number(item) || value != floor(value))
        return refuse_type(in);
    if (value < (double)in->def->least)
        return refuse_range(in, "least", in->def->least);
    if (value > (double)MAX_POSITION)
        return refuse_range(in, "most", MAX_POSITION);
    *out = (int64_t)value;
    return true;
}

/* Gives every axis the first one's items. */
static void broadcast(param_value *value, int items_per_axis) {
    value->count = PARAM_SCALAR;
    for (int i = items_per_axis; i < MAX_PARAM_ITEMS; i++)
        value->items[i] = value->items[i - items_per_axis];
}

static bool read_scalar(const reading *in) {
    if (!read_integer(in, in->given, &in->out->items[0]))
        return false;
    broadcast(in->out, 1);
    return true;
}

static bool read_list(const reading *in) {
    size_t count = json_array_size(in->given);
    if (!json_is_array(in->given) || count > MAX_PARAM_ITEMS)
        return refuse_type(in);
    in->out->count = (int)count;
    for (size_t i = 0; i < count; i++)
        if (!read_integer(in, json_array_get(in->given, i), &in->out->items[i]))
            return false;
    return true;
}

static bool read_per_axis(const reading *in) {
    if (!json_is_array(in->given))
        return read_scalar(in);
    if (!read_list(in))
        return false;
    if (in->out->count == 1)
        broadcast(in->out, 1);
    return true;
}

/* NULL for anything but a string without NUL bytes. */
static const char *text_of(const json_t *value) {
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text : NULL;
}

static bool read_word(const reading *in) {
    const char *text = text_of(in->given);
    for (const param_word *word = in->def->words; text && word->text; word++) {
        if (strcasecmp(word->text, text) == 0) {
            in->out->word = word->value;
            return true;
        }
    }
    return refuse_type(in);
}

static bool read_padding(const reading *in) {
    if (json_is_string(in->given))
        return read_word(in);
    if (!json_is_array(in->given))
        return read_scalar(in);
    size_t count = json_array_size(in->given);
    if (count > MAX_PARAM_ITEMS / 2)
        return refuse_type(in);
    in->out->count = (int)count;
    for (size_t i = 0; i < 2 * count; i++) {
        const json_t *item = json_array_get(in->given, i / 2);
        const json_t *side = json_array_size(item) == 2 ? json_array_get(item, i % 2) : item;
        if (!read_integer(in, side, &in->out->items[i]))
            return false;
    }
    if (count == 1)
        broadcast(in->out, 2);
    return true;
}

/* ONNX writes its flags as 0 and 1. */
static bool read_boolean(const reading *in) {
    json_int_t number = json_is_integer(in->given) ? json_integer_value(in->given) : -1;
    in->out->word = json_is_true(in->given) || number == 1;
    return json_is_boolean(in->given) || number == 0 || number == 1 || refuse_type(in);
}

static bool read_number(const reading *in) {
    in->out->number = json_number_value(in->given);
    in->out->whole = json_integer_value(in->given);
    if (json_is_number(in->given))
        return true;
    const char *text = text_of(in->given);
    if (!text)
        return refuse_type(in);
    const char *magnitude = text + (text[0] == '-' || text[0] == '+');
    if (strcasecmp(magnitude, "NaN") == 0)
        in->out->number = NAN;
    else if (strcasecmp(magnitude, "Infinity") == 0 || strcasecmp(magnitude, "inf") == 0)
        in->out->number = text[0] == '-' ? -INFINITY : INFINITY;
    else
        return refuse_type(in);
    return true;
}

static bool read_numbers(const reading *in) {
    const bool list = json_is_array(in->given);
    const size_t count = list ? json_array_size(in->given) : 1;
    if (count > MAX_PARAM_ITEMS)
        return refuse_type(in);
    in->out->count = (int)count;
    for (size_t i = 0; i < count; i++) {
        const json_t *item = list ? json_array_get(in->given, i) : in->given;
        if (!json_is_number(item))
            return refuse_type(in);
        in->out->numbers[i] = json_number_value(item);
    }
    if (count == 1)
        broadcast(in->out, 1);
    return true;
}

static bool read_letters(const reading *in) {
    const char *text = text_of(in->given);
    if (!text || strlen(text) > 2 + AXES)
        return refuse_type(in);
    for (size_t i = 0; text[i]; i++)
        in->out->letters[i] = (char)tolower((unsigned char)text[i]);
    return true;
}

static bool read_dtype(const reading *in) {
    const char *text = text_of(in->given);
    dtype type = text ? dtype_parse(text) : DTYPE_NONE;
    in->out->word = (int)type;
    return dtype_is_float(type) || refuse_type(in);
}

static bool read_outputs(const reading *in) {
    bool list = json_is_array(in->given);
    size_t count = list ? json_array_size(in->given) : 1;
    for (size_t i = 0; i < count; i++) {
        const char *name = text_of(list ? json_array_get(in->given, i) : in->given);
        if (!name)
            return refuse_type(in);
        int slot = op_output_slot(in->op, name, in->err);
        if (slot < 0) {
            error_set_field(in->err, "params.%s", in->def->name);
            return false;
        }
        in->out->word |= 1 << slot;
    }
    return count > 0 || refuse_type(in);
}

bool param_read_json(param_value *out, const op_def *op, const param_def *def, const json_t *given,
                     error *err) {
    static bool (*const readers[PARAM_TYPE_COUNT])(const reading *) = {
        [PARAM_BOOLEAN] = read_boolean,   [PARAM_INTEGER] = read_scalar,
        [PARAM_NUMBER] = read_number,     [PARAM_WORD] = read_word,
        [PARAM_LETTERS] = read_letters,   [PARAM_DTYPE] = read_dtype,
        [PARAM_PER_AXIS] = read_per_axis, [PARAM_PADDING] = read_padding,
        [PARAM_INTEGERS] = read_list,     [PARAM_OUTPUTS] = read_outputs,
        [PARAM_NUMBERS] = read_numbers,   [PARAM_AXES] = read_per_axis,
    };
    const bool empty = def->may_be_empty && json_is_array(given) && json_array_size(given) == 0;
    *out = (param_value){.def = json_is_null(given) || empty ? NULL : def, .count = PARAM_SCALAR};
    return !out->def || readers[def->type](&(reading){op, def, given, out, err});
}
