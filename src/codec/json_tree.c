#include "codec/json_tree.h"

#include <math.h>

#include "base/arith.h"
#include "codec/number.h"

/* A tree takes up to 70 times the memory of its text, so it is the memory that is limited. */
static const struct {
    const char *name;
    size_t limit;
    error_code refusal;
} roles[] = {
    [TREE_PARAMS] = {"params", MIB, ERR_INVALID_PARAM},
    [TREE_GRAPH] = {"graph", 32 * MIB, ERR_INVALID_INPUT},
    [TREE_METADATA] = {"__metadata__", 40 * MIB, ERR_MALFORMED_BODY},
    [TREE_CONFIG] = {"config", 16 * MIB, ERR_INVALID_INPUT},
};

/* About what jansson allocates. */
enum { OBJECT_COST = 224, ARRAY_COST = 128, KEY_COST = 96, SCALAR_COST = 64 };

typedef struct {
    tree_role role;
    size_t *spent;
    json_t *container;
} tree_builder;

static bool spend(scanner *scan, const tree_builder *tree, size_t bytes) {
    *tree->spent += bytes;
    if (*tree->spent > roles[tree->role].limit)
        return FAIL(scan->err, ERR_TOO_LARGE, roles[tree->role].name,
                    "%s may take %zu bytes once parsed, a fixed limit, and has reached %zu by "
                    "byte %zu; tensors belong in inputs",
                    roles[tree->role].name, roles[tree->role].limit, *tree->spent,
                    (size_t)(scan->at - scan->start));
    return builder_account(scan->owner, bytes, scan->err);
}

static bool read_value(scanner *scan, const tree_builder *tree, json_t **value);

static bool read_item(scanner *scan, void *context) {
    const tree_builder *tree = context;
    json_t *item;
    return read_value(scan, tree, &item) &&
           (json_array_append_new(tree->container, item) == 0 || FAIL_OUT_OF_MEMORY(scan->err));
}

static bool read_member(scanner *scan, const member *found, void *context) {
    const tree_builder *tree = context;
    if (json_object_get(tree->container, found->key))
        return scan_repeated_key(scan, found);
    json_t *value;
    if (!spend(scan, tree, KEY_COST + strlen(found->key)) || !read_value(scan, tree, &value)) {
        if (scan->err->code == ERR_INVALID_PARAM && tree->role == TREE_PARAMS)
            error_set_field(scan->err, "params.%s", found->key);
        return false;
    }
    return json_object_set_new_nocheck(tree->container, found->key, value) == 0 ||
           FAIL_OUT_OF_MEMORY(scan->err);
}

static bool read_container(scanner *scan, const tree_builder *tree, json_t **value) {
    bool is_object = scan_peek(scan) == '{';
    if (!spend(scan, tree, is_object ? OBJECT_COST : ARRAY_COST))
        return false;
    tree_builder inner = {tree->role, tree->spent, is_object ? json_object() : json_array()};
    if (!inner.container)
        return FAIL_OUT_OF_MEMORY(scan->err);
    if (is_object ? scan_object(scan, NULL, read_member, &inner)
                  : scan_array(scan, read_item, &inner)) {
        *value = inner.container;
        return true;
    }
    json_decref(inner.container);
    return false;
}

static bool read_string(scanner *scan, const tree_builder *tree, json_t **value) {
    span text;
    bool has_escapes;
    if (!scan_raw_string(scan, &text, &has_escapes) || !spend(scan, tree, text.size))
        return false;
    if (has_escapes) {
        char *plain = builder_allocate(scan->owner, text.size, scan->err);
        if (!plain)
            return false;
        text = span_between(plain, unescape(plain, text));
    }
    *value = json_stringn_nocheck(text.data, text.size);
    return true;
}

/* Digits alone give an integer, if one can hold them. */
static bool read_number(scanner *scan, const tree_builder *tree, span text, json_t **value) {
    const char *at = text.data;
    scan->at = span_end(text);
    integer whole;
    if (skip_digits(at + 1, scan->at) == scan->at && number_read_integer(&at, scan->at, &whole) &&
        integer_fits(whole, DTYPE_I64)) {
        *value = json_integer(integer_bits(whole));
        return true;
    }
    at = text.data;
    double real = number_read_float(&at, scan->at, DTYPE_F64);
    if (isinf(real))
        return FAIL(scan->err, ERR_INVALID_PARAM, roles[tree->role].name,
                    "%s has the number %.*s, which is too large for float64",
                    roles[tree->role].name, span_quoted_length(text), text.data);
    *value = json_real(real);
    return true;
}

/* Leaves `*value` NULL if jansson had no memory. */
static bool read_scalar(scanner *scan, const tree_builder *tree, json_t **value) {
    if (scan_peek(scan) == '"')
        return read_string(scan, tree, value);
    const char *end = number_end(scan->at, scan->end);
    if (end)
        return read_number(scan, tree, span_between(scan->at, end), value);
    const char *non_finite = scan_non_finite(scan);
    if (non_finite)
        *value = json_string_nocheck(non_finite);
    else if (scan_word(scan, "true"))
        *value = json_true();
    else if (scan_word(scan, "false"))
        *value = json_false();
    else if (scan_word(scan, "null"))
        *value = json_null();
    else
        return scan_expected(scan, "a value");
    return true;
}

static bool read_value(scanner *scan, const tree_builder *tree, json_t **value) {
    *value = NULL;
    char next = scan_peek(scan);
    if (next == '{' || next == '[')
        return read_container(scan, tree, value);
    return spend(scan, tree, SCALAR_COST) && read_scalar(scan, tree, value) &&
           (*value || FAIL_OUT_OF_MEMORY(scan->err));
}

bool scan_tree(scanner *scan, tree_role role) {
    if (scan_word(scan, "null"))
        return true;
    if (scan_peek(scan) != '{')
        return FAIL(scan->err, roles[role].refusal, roles[role].name,
                    "%s must be a JSON object, but is %s", roles[role].name, scan_kind(scan));
    message *out = scan->owner;
    json_t **members[] = {[TREE_PARAMS] = &out->params,
                          [TREE_GRAPH] = &out->graph,
                          [TREE_METADATA] = &out->metadata,
                          [TREE_CONFIG] = &out->config};
    size_t spent = 0;
    return read_container(scan, &(tree_builder){role, &spent, NULL}, members[role]);
}

static bool read_tree(scanner *scan, void *role) {
    return scan_tree(scan, *(tree_role *)role);
}

bool parse_tree(message *out, span text, const char *what, tree_role role, error *err) {
    scanner scan = scanner_over(text, what, out, err);
    if (scan_document(&scan, read_tree, &role))
        return true;
    if (err->code == ERR_MALFORMED_BODY)
        error_set_field(err, "%s", roles[role].name);
    return false;
}
