/* An op's params: how they are declared, and their values once read. */
#ifndef CONVD_OPS_PARAMS_H
#define CONVD_OPS_PARAMS_H

#include <jansson.h>

#include "base/region.h"
#include "ops/catalog.h"
#include "tensor/shape.h"

/* A decoded pair of the query string. */
typedef struct {
    const char *key, *value;
} query_pair;

typedef enum {
    PARAM_BOOLEAN,
    PARAM_INTEGER,
    PARAM_NUMBER,
    PARAM_WORD,     /* One of `words`. */
    PARAM_LETTERS,  /* A short word that the op itself checks. */
    PARAM_DTYPE,    /* A float type. */
    PARAM_PER_AXIS, /* One integer, alone or in a list, or one for each spatial axis. */
    PARAM_PADDING,  /* The same, or pairs, or one of `words`. */
    PARAM_INTEGERS, /* A list of any length. */
    PARAM_AXES,     /* One integer, or a list of any length. */
    PARAM_NUMBERS,  /* One number, alone or in a list, or a list of several. */
    PARAM_OUTPUTS,  /* A list of the op's outputs. */
    PARAM_TYPE_COUNT
} param_type;

/* Words that mean the same have one value. */
typedef struct {
    const char *text;
    int value;
} param_word;

typedef struct {
    const char *name;
    param_type type;
    const char *about;
    bool required;
    const char *default_json; /* For the catalog; NULL if the default is not a constant. */
    double fallback;          /* The default of a scalar, of each axis, or of a word's value. */
    int64_t least;            /* Of each integer. None may be further from 0 than MAX_POSITION. */
    bool null_items;          /* A list may hold null, which is read as PARAM_NULL_ITEM. */
    bool may_be_empty;        /* An empty list means "not given". */
    const param_word *words;  /* Ends with a NULL text. */
} param_def;

/* For an op's own list of params. */
#define NUMBER_PARAM(param_name, value, about_text) \
    (&(const param_def){.name = (param_name),       \
                        .type = PARAM_NUMBER,       \
                        .about = (about_text),      \
                        .default_json = #value,     \
                        .fallback = (value)})

enum { MAX_PARAMS = 16, MAX_PARAM_ITEMS = 2 * MAX_RANK, PARAM_SCALAR = -1, PARAM_NULL_ITEM = -1 };

typedef struct param_value {
    const param_def *def;
    int count; /* Items in a list, or PARAM_SCALAR, where one value fills every item. */
    int word;  /* A word's value, a dtype, or a bit for each output. 0 for padding in numbers. */
    double number;
    int64_t whole; /* The number, if it was written as an integer; else 0. */
    union {
        int64_t items[MAX_PARAM_ITEMS]; /* Padding takes two for each axis. */
        double numbers[MAX_PARAM_ITEMS];
    };
    char letters[MAX_RANK];
    const struct param_value *next; /* In its set. */
} param_value;

/* The params that were given. It starts zeroed, and its copies share their values. */
typedef struct {
    const param_value *first;
} param_set;

/* These give a param of `op` a value that is held in `memory`, and refuse one that is out of its
 * range. A boolean is an integer, and padding takes a before and an after for each axis. */
bool param_set_integers(param_set *params, memory_region *memory, const op_def *op,
                        const char *name, const int64_t *items, int count, error *err);
bool param_set_number(param_set *params, memory_region *memory, const op_def *op, const char *name,
                      double number, error *err);
bool param_set_numbers(param_set *params, memory_region *memory, const op_def *op, const char *name,
                       const double *numbers, int count, error *err);
bool param_set_word(param_set *params, memory_region *memory, const op_def *op, const char *name,
                    const char *word, error *err);

/* Any of them may be absent. Pairs and fields that name an input are left to the caller. */
typedef struct {
    json_t *object;
    bool object_holds_text; /* Its strings are read as a query's are. */
    json_t *fields;
    const query_pair *query;
    size_t query_count;
    const param_def *extra; /* One that the request may have, though the op doesn't. */
} param_sources;

bool params_read(param_set *out, memory_region *memory, const op_def *op,
                 const param_sources *sources, error *err);

/* These read one param, from a query's text or from JSON. Null, which means "not given", leaves
 * `out->def` NULL. `op` may be NULL, but for PARAM_OUTPUTS. */
bool param_read_text(param_value *out, const op_def *op, const param_def *def, const char *text,
                     error *err);
bool param_read_json(param_value *out, const op_def *op, const param_def *def, const json_t *given,
                     error *err);

/* Makes a job's `type` float64 if it would round a number that was written as an integer, and
 * refuses one that float64 would round too. */
bool params_fit_integers(const param_set *params, dtype *type, error *err);

/* NULL if it was not given. */
const param_value *param_find(const param_set *params, const param_def *def);

/* These give the default for a param that was not given, or that the op doesn't have. */
bool param_flag(const param_set *params, const param_def *def);
int64_t param_integer(const param_set *params, const param_def *def);
double param_number(const param_set *params, const param_def *def);
int param_choice(const param_set *params, const param_def *def);

/* The first of the param's words that has this value. */
const char *param_word_text(const param_def *def, int value);

/* Every op takes these. */
extern const param_def dtype_param, algorithm_param, outputs_param;

/* FAIL with ERR_INVALID_PARAM and the param's field. */
#define FAIL_PARAM(err, def, ...)                          \
    (error_set(err, ERR_INVALID_PARAM, NULL, __VA_ARGS__), \
     error_set_field(err, "params.%s", (def)->name), false)

#endif
