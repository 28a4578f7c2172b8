#include "base/arith.h"
#include "codec/formats.h"
#include "codec/json_tree.h"
#include "codec/unicode.h"

enum { KEY_TENSORS, KEY_PARAMS, KEY_GRAPH, KEY_CONFIG };
static const char *const request_keys[] = {"inputs", "params", "graph", NULL};
static const char *const bundle_keys[] = {"inputs", "params", "graph", "config", NULL};
static const char *const response_keys[] = {"outputs", NULL};

static bool read_named_tensor(scanner *scan, const member *found, void *context) {
    (void)context;
    return scan_tensor(scan, found->key, found->position);
}

static bool read_tensors(scanner *scan, const char *key) {
    if (scan_word(scan, "null"))
        return true;
    if (scan_peek(scan) != '{')
        return FAIL(scan->err, ERR_INVALID_INPUT, key,
                    "%s must be an object of named tensors, such as {\"input\": [1, 2]}, but is %s",
                    key, scan_kind(scan));
    return scan_object(scan, NULL, read_named_tensor, NULL);
}

static const char *proper_place(const char *key) {
    static const struct {
        const char *key, *place;
    } places[] = {
        {"op", "the path, as in /v1/ops/conv2d"},
        {"format", "the query string"},
        {"stream", "the query string"},
        {"nested", "the query string"},
        {"timeout", "the query string"},
        {"steps", "\"graph\""},
        {"outputs", "\"params\", or for a graph in \"graph\""},
    };
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (!strcmp(key, places[i].key))
            return places[i].place;
    return NULL;
}

static bool refuse_key(const char *key, error *err) {
    size_t distance;
    const char *nearest = nearest_key(key, request_keys, &distance);
    if (is_input_name(key))
        return FAIL(err, ERR_INVALID_INPUT, key,
                    "\"%s\" is at the top level, but a tensor belongs in \"inputs\": "
                    "{\"inputs\": {\"%s\": ...}}",
                    key, key);
    if (proper_place(key))
        return FAIL(err, ERR_INVALID_PARAM, key, "\"%s\" is at the top level, but belongs in %s",
                    key, proper_place(key));
    if (!strcmp(key, "parameters"))
        return FAIL(err, ERR_INVALID_PARAM, key, "unknown key \"%s\"; did you mean \"params\"?",
                    key);
    if (distance <= 2)
        return FAIL(err,
                    nearest == request_keys[KEY_PARAMS] ? ERR_INVALID_PARAM : ERR_INVALID_INPUT,
                    key, "unknown key \"%s\"; did you mean \"%s\"?", key, nearest);
    return FAIL(err, ERR_INVALID_PARAM, key,
                "unknown key \"%.100s\" at the top level, which has only inputs, params and graph: "
                "a param belongs in \"params\", and a tensor in \"inputs\"",
                key);
}

static bool read_member(scanner *scan, const member *found, void *context) {
    const message_options *options = context;
    switch (found->index) {
    case KEY_TENSORS:
        return read_tensors(scan, found->key);
    case KEY_PARAMS:
        return scan_tree(scan, TREE_PARAMS);
    case KEY_GRAPH:
        return scan_tree(scan, TREE_GRAPH);
    case KEY_CONFIG:
        return scan_tree(scan, TREE_CONFIG);
    default:
        /* A client must go on working when a later daemon says more. */
        return options->response ? scan_skip(scan) : refuse_key(found->key, scan->err);
    }
}

static bool read_body(scanner *scan, void *context) {
    const message_options *options = context;
    if (scan_peek(scan) != '{')
        return FAIL(scan->err, ERR_INVALID_INPUT, NULL,
                    "the body must be an object, {\"inputs\": {...}, \"params\": {...}}, but is %s",
                    scan_kind(scan));
    const char *const *keys = options->takes_config ? bundle_keys : request_keys;
    return scan_object(scan, options->response ? response_keys : keys, read_member, context);
}

bool json_body_parse(message *out, span body, const message_options *options, error *err) {
    if (!text_to_utf8(out, &body, err))
        return false;
    scanner scan = scanner_over(body, "the body", out, err);
    return scan_document(&scan, read_body, (void *)options);
}
