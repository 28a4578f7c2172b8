#include "codec/base64.h"
#include "codec/formats.h"
#include "codec/json_data.h"

enum { KEY_SHAPE, KEY_DTYPE, KEY_DATA, KEY_BASE64, KEY_REF, KEY_COUNT };
static const char *const tensor_keys[] = {"shape", "dtype", "data", "base64", "ref", NULL};

typedef struct {
    wire_tensor *tensor;
    bool given[KEY_COUNT];
    json_data data;
    span base64;
} tensor_object;

static bool require_string(scanner *scan, const char *key) {
    return scan_peek(scan) == '"' || FAIL(scan->err, ERR_INVALID_INPUT, NULL,
                                          "%s must be a string, but is %s", key, scan_kind(scan));
}

bool scan_dtype(scanner *scan, dtype *type) {
    const char *spelling;
    if (!require_string(scan, "dtype") || !scan_string(scan, &spelling))
        return false;
    *type = dtype_parse(spelling);
    if (*type != DTYPE_NONE)
        return true;
    error_set(scan->err, ERR_INVALID_INPUT, NULL, "the dtype \"%.60s\" is not one of", spelling);
    for (dtype known = DTYPE_NONE + 1; known < DTYPE_COUNT; known++)
        error_append(scan->err, "%s %s", known == DTYPE_NONE + 1 ? "" : ",", dtype_name(known));
    return false;
}

/* Some JSON writers escape '/' or '+', and some base64 writers break lines. */
static bool read_base64(scanner *scan, span *text) {
    bool has_escapes;
    if (!require_string(scan, "base64") || !scan_raw_string(scan, text, &has_escapes))
        return false;
    return !has_escapes || scan_compact(scan, *text, text);
}

static bool refuse_key(scanner *scan, const tensor_object *object, const char *key) {
    const char *name = object->tensor->name;
    if (!strcmp(name, "params") || !strcmp(name, "graph"))
        return FAIL(scan->err, ERR_INVALID_INPUT, NULL,
                    "it belongs at the top level, beside \"inputs\" and not inside it");
    size_t distance;
    const char *nearest = nearest_key(key, tensor_keys, &distance);
    if (!strcmp(key, "values") || !strcmp(key, "value"))
        nearest = "data";
    error_set(scan->err, ERR_INVALID_INPUT, NULL,
              "%.100s has the unknown key \"%.100s\"; the nearest is \"%s\"", name, key, nearest);
    if (distance > 2)
        error_append(scan->err, ". A tensor has only shape, dtype, data, base64 or ref; a param "
                                "belongs in \"params\", and another tensor in \"inputs\"");
    error_set_field(scan->err, "inputs.%s.%s", name, key);
    return false;
}

static bool read_member(scanner *scan, const member *found, void *context) {
    tensor_object *object = context;
    if (found->index == UNKNOWN_KEY)
        return refuse_key(scan, object, found->key);
    if (found->index != KEY_DATA && scan_word(scan, "null"))
        return true;
    object->given[found->index] = true;
    switch (found->index) {
    case KEY_SHAPE:
        return scan_shape(scan, &object->tensor->shape, ERR_INVALID_SHAPE);
    case KEY_DTYPE:
        return scan_dtype(scan, &object->tensor->dtype);
    case KEY_DATA:
        return scan_data(scan, &object->data);
    case KEY_BASE64:
        return read_base64(scan, &object->base64);
    default:
        return require_string(scan, "ref") && scan_string(scan, &object->tensor->ref);
    }
}

static bool attach_base64(tensor_object *object, checkpoint *point, error *err) {
    wire_tensor *tensor = object->tensor;
    if (!object->given[KEY_SHAPE] || !object->given[KEY_DTYPE])
        return FAIL(err, ERR_INVALID_INPUT, NULL, "base64 needs \"%s\" beside it",
                    object->given[KEY_SHAPE] ? "dtype" : "shape");
    size_t size, needed = shape_bytes(&tensor->shape, tensor->dtype);
    if (!base64_check(&object->base64, &size, point, err))
        return false;
    if (size != needed)
        return FAIL(err, ERR_INVALID_INPUT, NULL,
                    "shape %s of %s needs %zu bytes, but base64 holds %zu",
                    shape_text(&tensor->shape).text, dtype_name(tensor->dtype), needed, size);
    tensor->encoding = VALUES_BASE64;
    tensor->values = object->base64;
    return true;
}

static bool attach_values(const scanner *scan, tensor_object *object) {
    error *err = scan->err;
    const bool *given = object->given;
    if (given[KEY_REF]) {
        for (int key = 0; key < KEY_REF; key++)
            if (given[key])
                return FAIL(err, ERR_INVALID_INPUT, NULL,
                            "\"ref\" stands alone, but \"%s\" is beside it", tensor_keys[key]);
        object->tensor->encoding = VALUES_REF;
        return true;
    }
    if (given[KEY_DATA] && given[KEY_BASE64])
        return FAIL(err, ERR_INVALID_INPUT, NULL, "give \"data\" or \"base64\", not both");
    if (given[KEY_BASE64])
        return attach_base64(object, scan->owner->held.checkpoint, err);
    if (!given[KEY_DATA])
        return given[KEY_SHAPE] ||
               FAIL(err, ERR_INVALID_INPUT, NULL,
                    "a tensor needs \"shape\" with \"data\" or \"base64\", or else \"ref\"");
    if (!given[KEY_SHAPE])
        object->tensor->shape = object->data.nesting;
    return json_data_attach(&object->data, object->tensor, err);
}

static bool is_word(scanner scan) {
    char next = scan_peek(&scan);
    return next == 't' || next == 'f' || (next == '"' && !scan_non_finite(&scan));
}

static bool read_tensor(scanner *scan, wire_tensor *tensor) {
    tensor_object object = {.tensor = tensor};
    if (scan_peek(scan) == '{')
        return scan_object(scan, tensor_keys, read_member, &object) && attach_values(scan, &object);
    if (is_word(*scan))
        return FAIL(scan->err, ERR_INVALID_INPUT, NULL,
                    "a tensor is an array or an object, but this is %s; a param belongs in "
                    "\"params\", and a stored tensor is {\"ref\": \"bundle/tensor\"}",
                    scan_kind(scan));
    object.given[KEY_DATA] = true;
    return scan_data(scan, &object.data) && attach_values(scan, &object);
}

bool scan_tensor(scanner *scan, const char *name, size_t position) {
    if (scan_word(scan, "null"))
        return builder_add_null(scan->owner, span_of(name), scan->err);
    wire_tensor *tensor = builder_add_tensor(scan->owner, span_of(name), position, scan->err);
    return tensor && (read_tensor(scan, tensor) || blame_tensor(name, scan->err));
}
