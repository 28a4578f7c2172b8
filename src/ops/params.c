/* Sets an op's params, or gathers them from the body, the multipart fields and the query. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ops/op.h"
#include "tensor/exact.h"

static const param_word algorithm_words[] = {{"auto", ALGORITHM_AUTO},
                                             {"direct", ALGORITHM_DIRECT},
                                             {"gemm", ALGORITHM_GEMM},
                                             {"winograd", ALGORITHM_WINOGRAD},
                                             {"fft", ALGORITHM_FFT},
                                             {"reference", ALGORITHM_REFERENCE},
                                             {0}};

const param_def dtype_param = {
    .name = "dtype",
    .type = PARAM_DTYPE,
    .about = "The type that the job runs in. By default it follows from the inputs."};

const param_def algorithm_param = {.name = "algorithm",
                                   .type = PARAM_WORD,
                                   .about = "How the result is computed.",
                                   .default_json = "\"auto\"",
                                   .words = algorithm_words};

const param_def outputs_param = {.name = "outputs",
                                 .type = PARAM_OUTPUTS,
                                 .about = "The outputs wanted; the rest are not computed."};

/* One integer equals a list that repeats it. */
static bool same_value(const param_value *a, const param_value *b) {
    if (a->count != b->count && a->count != PARAM_SCALAR && b->count != PARAM_SCALAR)
        return false;
    int64_t items =
        max_i64(max_i64(a->count, b->count), 1) * (a->def->type == PARAM_PADDING ? 2 : 1);
    return a->word == b->word &&
           (a->number == b->number || (isnan(a->number) && isnan(b->number))) &&
           strcmp(a->letters, b->letters) == 0 &&
           memcmp(a->items, b->items, (size_t)items * sizeof a->items[0]) == 0;
}

static bool add(param_set *params, memory_region *memory, const param_value *value, error *err) {
    param_value *kept = region_take(memory, 1, sizeof *kept, err);
    if (!kept)
        return false;
    *kept = *value;
    kept->next = params->first;
    params->first = kept;
    return true;
}

bool param_set_integers(param_set *params, memory_region *memory, const op_def *op,
                        const char *name, const int64_t *items, int count, error *err) {
    const param_def *def = op_param(op, name, err);
    if (!def)
        return false;
    if (count > MAX_PARAM_ITEMS)
        return FAIL_PARAM(err, def, "%s may have %d integers, but has %d", name, MAX_PARAM_ITEMS,
                          count);
    param_value value = {def, def->type == PARAM_PADDING ? count / 2 : count,
                         .word = def->type == PARAM_BOOLEAN && items[0] != 0};
    for (int i = 0; i < count; i++) {
        value.items[i] = items[i];
        if (items[i] < def->least || items[i] > MAX_POSITION)
            return FAIL_PARAM(err, def,
                              "%s must be from %" PRId64 " to %" PRId64 ", but is %" PRId64, name,
                              def->least, MAX_POSITION, items[i]);
    }
    return add(params, memory, &value, err);
}

bool param_set_number(param_set *params, memory_region *memory, const op_def *op, const char *name,
                      double number, error *err) {
    const param_def *def = op_param(op, name, err);
    return def && add(params, memory, &(param_value){def, PARAM_SCALAR, .number = number}, err);
}

bool param_set_numbers(param_set *params, memory_region *memory, const op_def *op, const char *name,
                       const double *numbers, int count, error *err) {
    const param_def *def = op_param(op, name, err);
    if (!def)
        return false;
    if (count > MAX_PARAM_ITEMS)
        return FAIL_PARAM(err, def, "%s may have %d numbers, but has %d", name, MAX_PARAM_ITEMS,
                          count);
    param_value value = {.def = def, .count = count};
    memcpy(value.numbers, numbers, (size_t)count * sizeof *numbers);
    return add(params, memory, &value, err);
}

bool param_set_word(param_set *params, memory_region *memory, const op_def *op, const char *name,
                    const char *word, error *err) {
    const param_def *def = op_param(op, name, err);
    param_value value;
    return def && param_read_text(&value, op, def, word, err) && add(params, memory, &value, err);
}

typedef struct {
    param_set *params;
    memory_region *memory;
    const op_def *op;
    const param_def *extra;
} gathering;

static const param_def *find_def(const gathering *into, const char *name, error *err) {
    return into->extra && strcmp(name, into->extra->name) == 0 ? into->extra
                                                               : op_param(into->op, name, err);
}

static bool keep(const gathering *into, const param_value *value, error *err) {
    if (!value->def)
        return true;
    const param_value *earlier = param_find(into->params, value->def);
    if (earlier && !same_value(earlier, value))
        return FAIL_PARAM(err, value->def, "%s is given twice, with different values",
                          value->def->name);
    /* A list takes the place of one value, since its length has yet to be checked. */
    return (earlier && earlier->count >= value->count) ||
           add(into->params, into->memory, value, err);
}

static bool read_pair(const gathering *into, query_pair pair, error *err) {
    const op_def *op = into->op;
    if (op_input_slot(op, pair.key, NULL) >= 0)
        return true;
    const param_def *def = find_def(into, pair.key, err);
    param_value value;
    return def && param_read_text(&value, op, def, pair.value, err) && keep(into, &value, err);
}

static bool read_member(const gathering *into, const char *name, json_t *given, bool holds_text,
                        error *err) {
    const op_def *op = into->op;
    const param_def *def = find_def(into, name, err);
    if (!def)
        return false;
    param_value value;
    bool ok;
    if (holds_text && json_is_string(given)) {
        ok = param_read_text(&value, op, def, json_string_value(given), err);
    } else if (holds_text && def->type == PARAM_INTEGERS && json_is_number(given)) {
        json_t *list = json_pack("[O]", given);
        ok = list ? param_read_json(&value, op, def, list, err) : FAIL_OUT_OF_MEMORY(err);
        json_decref(list);
    } else {
        ok = param_read_json(&value, op, def, given, err);
    }
    return ok && keep(into, &value, err);
}

bool params_read(param_set *out, memory_region *memory, const op_def *op,
                 const param_sources *sources, error *err) {
    *out = (param_set){0};
    const gathering into = {out, memory, op, sources->extra};
    const char *name;
    json_t *given;
    json_object_foreach(sources->object, name, given) {
        if (!read_member(&into, name, given, sources->object_holds_text, err))
            return false;
    }
    json_object_foreach(sources->fields, name, given) {
        if (!read_pair(&into, (query_pair){name, json_string_value(given)}, err))
            return false;
    }
    for (size_t i = 0; i < sources->query_count; i++)
        if (!read_pair(&into, sources->query[i], err))
            return false;
    return true;
}

bool params_fit_integers(const param_set *params, dtype *type, error *err) {
    for (const param_value *value = params->first; value; value = value->next) {
        if (first_inexact(*type, &value->whole, DTYPE_I64, 1) == 0)
            *type = DTYPE_F64;
        if (first_inexact(DTYPE_F64, &value->whole, DTYPE_I64, 1) == 0)
            return FAIL_PARAM(err, value->def,
                              "%s is the integer %" PRId64 ", which would be rounded, even in "
                              "float64; give a float dtype to allow that",
                              value->def->name, value->whole);
    }
    return true;
}

const param_value *param_find(const param_set *params, const param_def *def) {
    const param_value *value = params->first;
    while (value && value->def != def)
        value = value->next;
    return value;
}

int param_choice(const param_set *params, const param_def *def) {
    const param_value *value = param_find(params, def);
    return value ? value->word : (int)def->fallback;
}

bool param_flag(const param_set *params, const param_def *def) {
    return param_choice(params, def) != 0;
}

int64_t param_integer(const param_set *params, const param_def *def) {
    const param_value *value = param_find(params, def);
    return value ? value->items[0] : (int64_t)def->fallback;
}

double param_number(const param_set *params, const param_def *def) {
    const param_value *value = param_find(params, def);
    return value ? value->number : def->fallback;
}

const char *param_word_text(const param_def *def, int value) {
    const param_word *word = def->words;
    while (word->text && word->value != value)
        word++;
    return word->text;
}
