#include "convctl/cases/limits.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "codec/number.h"
#include "convctl/command.h"
#include "convctl/process.h"

enum { MOST_IN_A_RANGE = 100000, LARGEST_VALUE = 1 << 26, WORDS_ONLY = -1 };

typedef struct {
    const char *name, *ops;
    const char *values; /* The plainest comes first. */
    const char *words;  /* A pattern of what it takes besides integers. */
    int least;
    bool is_param; /* Then it applies only to an op that has it. Else only to one that doesn't. */
} range_def;

#define SWITCH "@(false|true)", WORDS_ONLY

/* The first row that applies to an op holds. */
static const range_def range_defs[] = {
    {"dtype", "*", "float32", "@(float16|bfloat16|float32|float64)", WORDS_ONLY, true},
    {"data", "*", "uniform,ties,negative,wide", "@(uniform|ties|negative|positive|wide|nonfinite)",
     WORDS_ONLY, false},
    {"size", "*1d*", "1..70", "", 1, false},
    {"size", "*3d*", "1..10", "", 1, false},
    {"size", "*", "1..35", "", 1, false},
    {"batch", WINDOW_OPS, "1..3", "", 1, false},
    {"channels", WINDOW_OPS, "1..18", "", 1, false},
    {"out_channels", CONV_OPS, "1..18", "", 1, false},
    {"groups", CONV_OPS, "1..4,depthwise", "depthwise", 1, true},
    {"multiplier", CONV_OPS, "1,2", "", 1, false},
    {"bias", "@(conv?(_transpose)[123]d|gemm)", "false,true", SWITCH, false},
    {"axes", "@(im2col|col2im)", "2", "[123]", WORDS_ONLY, false},
    {"kernel_size", CONV_OPS, "1..5,7", "", 1, false},
    {"kernel_size", WINDOW_OPS, "1..5", "", 1, true},
    {"output_size", POOL_OPS, "1..9", "", 1, true},
    {"stride", WINDOW_OPS, "1..4", "", 1, true},
    {"dilation", WINDOW_OPS, "1..3", "", 1, true},
    {"padding", WINDOW_OPS, "0..4", "@(same|half)", 0, true},
    {"output_padding", CONV_OPS, "0..2", "", 0, true},
    {"uneven_padding", WINDOW_OPS, "false,true", SWITCH, false},
    {"square", WINDOW_OPS, "true,false", SWITCH, false},
    {"pad", "pad", "0..4", "", 0, true},
};

/* Params that vary though they are neither switches nor words, and, with no values, those that
 * vary only on request, because few kernels have them. */
static const struct {
    const char *name, *ops, *values;
} choice_defs[] = {
    {"alpha", "gemm", "1,-0.5"},
    {"beta", "gemm", "1,0,2"},
    {"value", "pad", "0,1.5"},
    {"flip", "*", NULL},
    {"layout", "*", NULL},
    {"padding_mode", "*", NULL},
    {"algorithm", "*", NULL},
    {"exclude_outside", "*", NULL},
    {"scale_factor", "interpolate", "2,0.5,3,1.5,0.7"},
};

static bool matches(const char *pattern, const char *text) {
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

bool op_matches(const json_t *op, const char *pattern) {
    return matches(pattern, member_text(op, "name"));
}

const json_t *op_member(const json_t *op, const char *list, const char *name) {
    size_t index;
    json_t *entry;
    json_array_foreach(json_object_get(op, list), index, entry) {
        if (strcmp(member_text(entry, "name"), name) == 0)
            return entry;
    }
    return NULL;
}

/* Appends the integers of LOW..HIGH or LOW..HIGH:STEP. False if `item` is neither. */
static bool append_range(json_t *values, const char *name, const char *item) {
    char *end;
    long long low = strtoll(item, &end, 10), step = 1;
    if (!is_digit(*item) || strncmp(end, "..", 2) != 0 || !is_digit(end[2]))
        return false;
    long long high = strtoll(end + 2, &end, 10);
    if (*end == ':')
        step = strtoll(end + 1, &end, 10);
    if (*end || high < low || step < 1 || high > LARGEST_VALUE || step > LARGEST_VALUE ||
        (high - low) / step >= MOST_IN_A_RANGE)
        fail_usage("%s=%s: a range is LOW..HIGH or LOW..HIGH:STEP, with up to %d values", name,
                   item, MOST_IN_A_RANGE);
    for (; low <= high; low += step)
        json_array_append_new(values, json_integer(low));
    return true;
}

/* Commas part the items, except within brackets. Each is a range, JSON or a word. */
static json_t *read_values(const char *name, const char *text) {
    json_t *values = allocated(json_array());
    do {
        int length = 0;
        for (int depth = 0; text[length] && (depth > 0 || text[length] != ','); length++)
            depth += (text[length] == '[') - (text[length] == ']');
        const char *item = lasting_text("%.*s", length, text);
        text += length;
        if (append_range(values, name, item))
            continue;
        json_t *value = json_loads(item, JSON_DECODE_ANY, NULL);
        if (length == 0 || json_array_append_new(values, value ? value : json_string(item)) != 0)
            fail_usage("%s has a value that is empty, or not UTF-8", name);
    } while (*text++);
    return values;
}

static const range_def *find_range(const json_t *op, const char *name) {
    bool is_param = op_member(op, "params", name) != NULL;
    for (const range_def *def = range_defs; def < range_defs + COUNT_OF(range_defs); def++)
        if (strcmp(def->name, name) == 0 && def->is_param == is_param && op_matches(op, def->ops))
            return def;
    return NULL;
}

static void set_range(limits *self, const range_def *def, const char *text) {
    json_t *value, *values = read_values(def->name, text);
    json_object_set_new(self->ranges, def->name, values);
    size_t index;
    json_array_foreach(values, index, value) {
        json_int_t number = json_integer_value(value);
        if (json_is_integer(value) && def->least != WORDS_ONLY && number >= def->least &&
            number <= LARGEST_VALUE)
            continue;
        const char *item =
            json_is_string(value) ? json_string_value(value) : lasting_json_text(value);
        if (!*item || !matches(def->words, item))
            fail_usage("%s can't be %s; by default it is %s", def->name, item, def->values);
    }
}

static void set_default_choice(limits *self, const json_t *param) {
    const char *name = member_text(param, "name"), *type = member_text(param, "type");
    for (size_t i = 0; i < COUNT_OF(choice_defs); i++) {
        if (strcmp(choice_defs[i].name, name) != 0 || !op_matches(self->op, choice_defs[i].ops))
            continue;
        if (choice_defs[i].values)
            json_object_set_new(self->choices, name, read_values(name, choice_defs[i].values));
        return;
    }
    if (strcmp(type, "boolean") == 0)
        json_object_set_new(self->choices, name, read_values(name, "false,true"));
    else if (strcmp(type, "word") == 0 && *member_text(param, "default"))
        json_object_set(self->choices, name, json_object_get(param, "words"));
}

static _Noreturn void refuse_name(const limits *self, const char *name) {
    const char *known = "", *each;
    json_t *values;
    json_object_foreach(self->ranges, each, values) {
        known = lasting_text("%s%s, ", known, each);
    }
    fail_usage("%s has no limit \"%s\"; it has %sand its own params but algorithm",
               member_text(self->op, "name"), name, known);
}

static void read_word(limits *self, const char *word) {
    const char *equals = strchr(word, '=');
    if (!equals)
        fail_usage("a limit is NAME=VALUES, such as stride=1,2, but one is \"%s\"", word);
    const char *name = lasting_text("%.*s", (int)(equals - word), word), *text = equals + 1;
    const range_def *def = find_range(self->op, name);
    if (json_object_get(self->given, name))
        fail_usage("%s is given twice", name);
    if (def)
        set_range(self, def, text);
    else if (!op_member(self->op, "params", name) || strcmp(name, "algorithm") == 0)
        refuse_name(self, name);
    else if (strcmp(name, "outputs") == 0 && *text != '[')
        json_object_set_new(self->choices, name, json_pack("[o]", read_values(name, text)));
    else
        json_object_set_new(self->choices, name, read_values(name, text));
    json_object_set_new(self->given, name, json_string(text));
}

const limits *limits_read(const json_t *op, char **words) {
    limits *self = lasting(sizeof *self);
    *self =
        (limits){op, allocated(json_object()), allocated(json_object()), allocated(json_object())};
    for (const range_def *def = range_defs; def < range_defs + COUNT_OF(range_defs); def++)
        if (find_range(op, def->name) == def)
            set_range(self, def, def->values);
    size_t index;
    json_t *param;
    json_array_foreach(json_object_get(op, "params"), index, param) {
        set_default_choice(self, param);
    }
    while (*words)
        read_word(self, *words++);
    return self;
}
