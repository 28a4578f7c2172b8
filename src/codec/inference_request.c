
#include "base/arith.h"
#include "codec/formats.h"
#include "codec/inference.h"
#include "codec/json_data.h"
#include "codec/json_tree.h"
#include "codec/unicode.h"

enum { MAX_OUTPUTS = 4096, MAX_ID = 1024, NOT_GIVEN = -1 };

typedef struct {
    inference_request *out;
    span binary; /* What no input has claimed yet. */
    bool has_header_length;
    scanner outputs; /* They are read last, since their default may come after them. */
} request_reader;

/* An item of "inputs" or "outputs". */
typedef struct {
    const char *name;
    dtype dtype;
    shape shape;
    json_data data;
    int64_t binary_size, classes;
    bool binary, has_shape;
} item;

static bool require(scanner *scan, char first, const char *what, const char *kind) {
    return scan_peek(scan) == first ||
           FAIL(scan->err, ERR_INVALID_INPUT, NULL, "%s must be %s, but is %s", what, kind,
                scan_kind(scan));
}

static bool refuse_key(scanner *scan, const char *key, const char *place,
                       const char *const *known_keys) {
    return FAIL(scan->err, ERR_INVALID_INPUT, NULL,
                "unknown key \"%.100s\" in %s; the nearest is \"%s\"", key, place,
                nearest_key(key, known_keys, NULL));
}

static const char *const input_extensions[] = {"binary_data_size", "content_type", NULL};
static const char *const output_extensions[] = {"binary_data", "content_type", "classification",
                                                NULL};

/* content_type is a hint that KServe's and MLServer's clients add. */
static bool read_extension(scanner *scan, const member *found, void *context) {
    item *entry = context;
    if (found->index == UNKNOWN_KEY)
        return FAIL(scan->err, ERR_INVALID_PARAM, NULL,
                    "a tensor's parameter \"%.100s\" is not supported: the extensions here are "
                    "binary_tensor_data and classification, and an op's params go in the request's "
                    "\"parameters\"",
                    found->key);
    if (!strcmp(found->key, "classification"))
        return scan_count(scan, &entry->classes) ||
               FAIL(scan->err, ERR_INVALID_INPUT, NULL, "%s must be a whole number", found->key);
    if (found->index > 0)
        return scan_skip(scan);
    if (!strcmp(found->key, input_extensions[0]))
        return scan_count(scan, &entry->binary_size) ||
               FAIL(scan->err, ERR_INVALID_INPUT, NULL, "%s must be a whole number", found->key);
    entry->binary = scan_word(scan, "true");
    return entry->binary || scan_word(scan, "false") ||
           FAIL(scan->err, ERR_INVALID_INPUT, NULL, "%s must be true or false", found->key);
}

static bool read_extensions(scanner *scan, const char *const *known_keys, item *entry) {
    return require(scan, '{', "a tensor's parameters", "an object") &&
           scan_object(scan, known_keys, read_extension, entry);
}

enum { ITEM_NAME, ITEM_PARAMETERS, ITEM_SHAPE, ITEM_DATATYPE, ITEM_DATA };
static const char *const input_keys[] = {"name", "parameters", "shape", "datatype", "data", NULL};
static const char *const output_keys[] = {"name", "parameters", NULL};

static bool read_input_member(scanner *scan, const member *found, void *context) {
    item *entry = context;
    if (found->index != UNKNOWN_KEY && scan_word(scan, "null"))
        return true;
    switch (found->index) {
    case ITEM_NAME:
        return require(scan, '"', "a name", "a string") && scan_string(scan, &entry->name);
    case ITEM_PARAMETERS:
        return read_extensions(scan, input_extensions, entry);
    case ITEM_SHAPE:
        entry->has_shape = true;
        return scan_shape(scan, &entry->shape, ERR_INVALID_SHAPE);
    case ITEM_DATATYPE:
        return scan_dtype(scan, &entry->dtype);
    case ITEM_DATA:
        return scan_data(scan, &entry->data);
    default:
        return refuse_key(scan, found->key, "an input", input_keys);
    }
}

static bool read_output_member(scanner *scan, const member *found, void *context) {
    if (found->index == UNKNOWN_KEY)
        return refuse_key(scan, found->key, "an output", output_keys);
    if (found->index == ITEM_NAME)
        return read_input_member(scan, found, context);
    return scan_word(scan, "null") || read_extensions(scan, output_extensions, context);
}

static bool attach_binary(request_reader *reader, wire_tensor *tensor, size_t size, error *err) {
    size_t needed = shape_bytes(&tensor->shape, tensor->dtype);
    if (size != needed)
        return FAIL(err, ERR_INVALID_INPUT, NULL,
                    "shape %s of %s needs %zu bytes, but binary_data_size is %zu",
                    shape_text(&tensor->shape).text, dtypes[tensor->dtype].inference, needed, size);
    if (size > reader->binary.size)
        return FAIL(err, ERR_MALFORMED_BODY, NULL,
                    "binary_data_size is %zu, but %zu bytes of binary data are left%s", size,
                    reader->binary.size,
                    reader->has_header_length ? "" : ": send " INFERENCE_HEADER_LENGTH);
    tensor->encoding = VALUES_BINARY;
    tensor->values = (span){reader->binary.data, size};
    reader->binary = span_after(reader->binary, size);
    return true;
}

static bool attach_values(request_reader *reader, const item *entry, wire_tensor *tensor,
                          error *err) {
    if (!entry->has_shape || entry->dtype == DTYPE_NONE)
        return FAIL(err, ERR_INVALID_INPUT, NULL, "an input needs \"%s\"",
                    entry->has_shape ? "datatype" : "shape");
    tensor->dtype = entry->dtype;
    tensor->shape = entry->shape;
    bool has_data = entry->data.text.data != NULL;
    if (has_data == (entry->binary_size != NOT_GIVEN))
        return FAIL(err, ERR_INVALID_INPUT, NULL,
                    "an input needs either \"data\" or the parameter binary_data_size");
    return has_data ? json_data_attach(&entry->data, tensor, err)
                    : attach_binary(reader, tensor, (size_t)entry->binary_size, err);
}

static bool read_input(scanner *scan, void *reader) {
    size_t position = (size_t)(scan->at - scan->start);
    item entry = {.binary_size = NOT_GIVEN};
    if (!require(scan, '{', "an input", "an object") ||
        !scan_object(scan, input_keys, read_input_member, &entry))
        return entry.name && blame_tensor(entry.name, scan->err);
    if (!entry.name)
        return FAIL(scan->err, ERR_INVALID_INPUT, NULL, "an input needs \"name\"");
    wire_tensor *tensor = builder_add_tensor(scan->owner, span_of(entry.name), position, scan->err);
    return tensor && (attach_values(reader, &entry, tensor, scan->err) ||
                      blame_tensor(entry.name, scan->err));
}

static bool count_output(scanner *scan, void *context) {
    size_t *count = context;
    return ++*count <= MAX_OUTPUTS
               ? scan_skip(scan)
               : FAIL(scan->err, ERR_TOO_LARGE, NULL,
                      "a request may name %d outputs, a fixed limit, and this one names more",
                      MAX_OUTPUTS);
}

static bool make_room_for_outputs(scanner *scan, request_reader *reader) {
    size_t count = 0;
    reader->outputs = *scan;
    if (!require(scan, '[', "outputs", "an array") || !scan_array(scan, count_output, &count))
        return false;
    reader->out->outputs =
        builder_allocate(scan->owner, count * sizeof(inference_output), scan->err);
    return reader->out->outputs != NULL;
}

static bool read_output(scanner *scan, void *context) {
    inference_request *out = context;
    item entry = {.binary = out->binary_by_default};
    if (!require(scan, '{', "an output", "an object") ||
        !scan_object(scan, output_keys, read_output_member, &entry))
        return false;
    if (!entry.name)
        return FAIL(scan->err, ERR_INVALID_INPUT, NULL, "an output needs \"name\"");
    out->outputs[out->output_count++] =
        (inference_output){entry.name, entry.binary, .classes = entry.classes};
    return true;
}

static bool read_id(scanner *scan, const char **id) {
    return require(scan, '"', "id", "a string") && scan_string(scan, id) &&
           (strlen(*id) <= MAX_ID ||
            FAIL(scan->err, ERR_TOO_LARGE, NULL,
                 "an id may have %d bytes, a fixed limit, and this one has %zu", MAX_ID,
                 strlen(*id)));
}

enum { KEY_ID, KEY_PARAMETERS, KEY_INPUTS, KEY_OUTPUTS, KEY_MODEL_NAME, KEY_MODEL_VERSION };
static const char *const request_keys[] = {"id",         "parameters",    "inputs", "outputs",
                                           "model_name", "model_version", NULL};

static bool read_request_member(scanner *scan, const member *found, void *context) {
    request_reader *reader = context;
    if (found->index == UNKNOWN_KEY)
        return refuse_key(scan, found->key, "the request", request_keys);
    if (scan_word(scan, "null"))
        return true;
    switch (found->index) {
    case KEY_ID:
        return read_id(scan, &reader->out->id);
    case KEY_PARAMETERS:
        return scan_tree(scan, TREE_PARAMS);
    case KEY_INPUTS:
        return require(scan, '[', "inputs", "an array") && scan_array(scan, read_input, reader);
    case KEY_OUTPUTS:
        return make_room_for_outputs(scan, reader);
    default: /* KServe's client repeats the model from the path. */
        return scan_skip(scan);
    }
}

static bool read_request(scanner *scan, void *reader) {
    return require(scan, '{', "the request", "an object") &&
           scan_object(scan, request_keys, read_request_member, reader);
}

static bool is_reserved(const char *key) {
    static const char *const names[] = {
        "binary_data_output", "timeout",      "priority", "sequence_id",
        "sequence_start",     "sequence_end", "headers",  "content_type"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!strcmp(key, names[i]))
            return true;
    return span_starts_with(span_of(key), "triton_");
}

static bool sort_parameters(inference_request *out, error *err) {
    message *job = &out->message;
    const json_t *binary = json_object_get(job->params, "binary_data_output");
    const json_t *timeout = json_object_get(job->params, "timeout");
    if (binary && !json_is_boolean(binary))
        return FAIL(err, ERR_INVALID_PARAM, NULL, "binary_data_output must be true or false");
    if (timeout && (!json_is_number(timeout) || json_number_value(timeout) < 0))
        return FAIL(err, ERR_INVALID_PARAM, NULL, "timeout must be a number of microseconds");
    out->binary_by_default = json_is_true(binary);
    out->timeout = json_number_value(timeout) * 1e-6;

    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(job->params, next, key, value) {
        bool is_field = json_is_string(value) && !is_reserved(key);
        if (is_field && !job->fields)
            job->fields = json_object();
        if (is_field && json_object_set(job->fields, key, value) != 0)
            return FAIL_OUT_OF_MEMORY(err);
        if (is_field || is_reserved(key))
            json_object_del(job->params, key);
    }
    return true;
}

static bool split_body(span *body, const char *header_length, span *binary, error *err) {
    int64_t length = (int64_t)body->size;
    if (header_length) {
        scanner scan = scanner_over(span_trim(span_of(header_length)), NULL, NULL, err);
        if (!scan_count(&scan, &length) || scan.at != scan.end || length == 0 ||
            (size_t)length > body->size)
            return FAIL(err, ERR_MALFORMED_BODY, NULL,
                        INFERENCE_HEADER_LENGTH " must be from 1 to the body's %zu bytes, but is "
                                                "\"%.40s\"",
                        body->size, header_length);
    }
    *binary = span_after(*body, (size_t)length);
    body->size = (size_t)length;
    return true;
}

bool inference_parse(inference_request *out, span body, const char *header_length,
                     const message_options *options, error *err) {
    *out = (inference_request){.message.format = FORMAT_INFERENCE};
    builder_begin(&out->message, body, options);
    if (body.size == 0)
        return FAIL(err, ERR_MALFORMED_BODY, NULL, "the body is empty: expected JSON at byte 0");
    request_reader reader = {.out = out, .has_header_length = header_length != NULL};
    if (!split_body(&body, header_length, &reader.binary, err) ||
        !text_to_utf8(&out->message, &body, err))
        return false;
    scanner scan = scanner_over(body, "the request", &out->message, err);
    if (!scan_document(&scan, read_request, &reader) || !sort_parameters(out, err) ||
        (out->outputs && !scan_array(&reader.outputs, read_output, out)))
        return false;
    if (reader.binary.size > 0)
        return FAIL(err, ERR_MALFORMED_BODY, NULL,
                    "%zu bytes of binary data follow those that the inputs claim",
                    reader.binary.size);
    return builder_finish(&out->message, err);
}
