/* Eight bytes of length, a JSON header of that length, then the data, which the header's tensors
 * must cover exactly. */
#include "codec/safetensors.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/arith.h"
#include "codec/formats.h"
#include "codec/json_data.h"
#include "codec/json_tree.h"
#include "codec/word.h"

enum { KEY_DTYPE, KEY_SHAPE, KEY_OFFSETS, KEY_COUNT };
static const char *const entry_keys[] = {"dtype", "shape", "data_offsets", NULL};
static const char *const header_keys[] = {"__metadata__", NULL};

static const opaque_dtype opaque_dtypes[] = {
    {"F4", "float4_e2m1fn", 4},
    {"F6_E2M3", "float6_e2m3fn", 6},
    {"F6_E3M2", "float6_e3m2fn", 6},
    {"F8_E4M3", "float8_e4m3fn", 8},
    {"F8_E4M3FNUZ", "float8_e4m3fnuz", 8},
    {"F8_E5M2", "float8_e5m2", 8},
    {"F8_E5M2FNUZ", "float8_e5m2fnuz", 8},
    {"F8_E8M0", "float8_e8m0fnu", 8},
    {"C64", "complex64", 64},
};

typedef struct {
    wire_tensor *tensor;
    bool given[KEY_COUNT];
    int64_t begin, end;
} header_entry;

bool safetensors_recognise(span body) {
    /* No text, even in UTF-16, has the four zero bytes that end a plausible length. Some images
     * and sounds have them, but no JSON after. */
    uint64_t length = word_load(body.data, span_end(body));
    return body.size >= WORD_SIZE && length > 0 && length >> 32 == 0 &&
           (body.size == WORD_SIZE || body.data[WORD_SIZE] == '{' ||
            is_space(body.data[WORD_SIZE]));
}

size_t message_values_offset(span start) {
    return safetensors_recognise(start) ? WORD_SIZE + word_load(start.data, span_end(start)) : 0;
}

static bool read_offsets(scanner *scan, header_entry *entry) {
    return (scan_word(scan, "[") && scan_count(scan, &entry->begin) && scan_word(scan, ",") &&
            scan_count(scan, &entry->end) && scan_word(scan, "]")) ||
           FAIL(scan->err, ERR_MALFORMED_BODY, NULL,
                "data_offsets must be two whole numbers, [begin, end], at byte %zu",
                WORD_SIZE + (size_t)(scan->at - scan->start));
}

static bool read_dtype(scanner *scan, wire_tensor *tensor) {
    scanner again = *scan;
    const char *spelling = "";
    if (scan_peek(scan) == '"' && !scan_string(scan, &spelling))
        return false;
    for (size_t i = 0; i < COUNT_OF(opaque_dtypes); i++)
        if (strcmp(spelling, opaque_dtypes[i].safetensors) == 0)
            tensor->opaque_dtype = &opaque_dtypes[i];
    if (tensor->opaque_dtype)
        return true;
    tensor->dtype = dtype_parse(spelling);
    scan->nonstandard |= strcmp(spelling, dtypes[tensor->dtype].safetensors) != 0;
    if (tensor->dtype != DTYPE_NONE)
        return true;
    scan_dtype(&again, &tensor->dtype); /* For its message. */
    if (scan->err->code == ERR_INVALID_INPUT)
        scan->err->code = ERR_MALFORMED_BODY;
    return false;
}

static bool read_entry_member(scanner *scan, const member *found, void *context) {
    header_entry *entry = context;
    if (found->index == UNKNOWN_KEY) /* Writers add their own, which the library ignores too. */
        return scan_skip(scan);
    entry->given[found->index] = true;
    if (found->index == KEY_DTYPE)
        return read_dtype(scan, entry->tensor);
    if (found->index == KEY_SHAPE)
        return scan_shape(scan, &entry->tensor->shape, ERR_MALFORMED_BODY);
    return read_offsets(scan, entry);
}

/* Saturates. A packed type must fill whole bytes. */
static bool count_bytes(const wire_tensor *tensor, size_t *bytes, error *err) {
    *bytes = shape_bytes(&tensor->shape, tensor->dtype);
    if (!tensor->opaque_dtype)
        return true;
    size_t bits = size_mul((size_t)shape_count(&tensor->shape), tensor->opaque_dtype->bits);
    *bytes = bits / 8;
    return bits % 8 == 0 ||
           FAIL(err, ERR_MALFORMED_BODY, NULL, "shape %s of %s is not a whole number of bytes",
                shape_text(&tensor->shape).text, tensor->opaque_dtype->name);
}

static bool attach_values(message *out, const header_entry *entry, span data, error *err) {
    wire_tensor *tensor = entry->tensor;
    for (int key = 0; key < KEY_COUNT; key++)
        if (!entry->given[key])
            return FAIL(err, ERR_MALFORMED_BODY, NULL, "its entry at byte %zu has no \"%s\"",
                        tensor->position, entry_keys[key]);
    size_t needed;
    if (!count_bytes(tensor, &needed, err))
        return false;
    if (entry->end < entry->begin || (size_t)(entry->end - entry->begin) != needed)
        return FAIL(err, ERR_MALFORMED_BODY, NULL,
                    "shape %s of %s needs %zu bytes, but data_offsets [%" PRId64 ",%" PRId64
                    "] give %" PRId64,
                    shape_text(&tensor->shape).text, wire_tensor_dtype_name(tensor), needed,
                    entry->begin, entry->end, entry->end - entry->begin);
    out->held.cut_short = (size_t)entry->end > data.size;
    if (out->held.cut_short)
        return FAIL(err, ERR_MALFORMED_BODY, NULL,
                    "its values end at byte %" PRId64
                    " of the data, which is cut short at %zu bytes",
                    entry->end, data.size);
    tensor->encoding = tensor->opaque_dtype ? VALUES_OPAQUE : VALUES_BINARY;
    tensor->values = (span){data.data + entry->begin, needed};
    return true;
}

static bool read_header_member(scanner *scan, const member *found, void *data) {
    if (found->index != UNKNOWN_KEY)
        return scan_tree(scan, TREE_METADATA);
    header_entry entry = {.tensor = builder_add_tensor(scan->owner, span_of(found->key),
                                                       WORD_SIZE + found->position, scan->err)};
    if (!entry.tensor)
        return false;
    return (scan_object(scan, entry_keys, read_entry_member, &entry) &&
            attach_values(scan->owner, &entry, *(span *)data, scan->err)) ||
           blame_tensor(found->key, scan->err);
}

static bool read_header(scanner *scan, void *data) {
    return scan_object(scan, header_keys, read_header_member, data);
}

static int compare_places(const void *a, const void *b) {
    span first = (*(const wire_tensor *const *)a)->values;
    span second = (*(const wire_tensor *const *)b)->values;
    if (first.data != second.data)
        return first.data < second.data ? -1 : 1;
    return (first.size > second.size) - (first.size < second.size);
}

static bool check_coverage(message *out, span data, error *err) {
    const wire_tensor **in_order = builder_allocate(out, out->tensor_count * sizeof(void *), err);
    if (!in_order)
        return false;
    for (size_t i = 0; i < out->tensor_count; i++)
        in_order[i] = &out->tensors[i];
    qsort(in_order, out->tensor_count, sizeof(void *), compare_places);
    size_t covered = 0;
    for (size_t i = 0; i < out->tensor_count; i++) {
        size_t begin = (size_t)(in_order[i]->values.data - data.data);
        if (begin != covered) {
            error_set(err, ERR_MALFORMED_BODY, NULL,
                      "its values begin at byte %zu of the data, but those before end at %zu: %s",
                      begin, covered, begin < covered ? "they overlap" : "there is a gap");
            return blame_tensor(in_order[i]->name, err);
        }
        covered += in_order[i]->values.size;
    }
    return covered == data.size ||
           FAIL(err, ERR_MALFORMED_BODY, NULL,
                "the safetensors header covers %zu bytes of data, but %zu follow it", covered,
                data.size);
}

static bool read_metadata(message *out, bool is_checkpoint, error *err) {
    const char *key;
    json_t *value;
    json_object_foreach(out->metadata, key, value) {
        if (!json_is_string(value))
            return FAIL(err, ERR_MALFORMED_BODY, "__metadata__",
                        "__metadata__.%.100s must be a string; JSON goes there as its text", key);
    }
    const char *params = json_string_value(json_object_get(out->metadata, "params"));
    if (params && !is_checkpoint &&
        !parse_tree(out, span_of(params), "__metadata__.params", TREE_PARAMS, err))
        return false;
    const char *config = json_string_value(json_object_get(out->metadata, CONFIG_KEY));
    if (config && is_checkpoint &&
        !parse_tree(out, span_of(config), "__metadata__." CONFIG_KEY, TREE_CONFIG, err))
        return false;
    const char *graph = json_string_value(json_object_get(out->metadata, "graph"));
    /* Another tool's checkpoint may use the key for something else. */
    if (!graph || (is_checkpoint && !span_starts_with(span_trim(span_of(graph)), "{")))
        return true;
    return parse_tree(out, span_of(graph), "__metadata__.graph", TREE_GRAPH, err);
}

static bool refuse_length(span body, uint64_t length, error *err) {
    if (body.size < WORD_SIZE)
        error_set(err, ERR_MALFORMED_BODY, NULL,
                  "safetensors starts with 8 bytes of length, but the body ends at byte %zu",
                  body.size);
    else
        error_set(err, ERR_MALFORMED_BODY, NULL,
                  "bytes 0 to 7 give a safetensors header of %" PRIu64
                  " bytes, but only %zu follow",
                  length, body.size - WORD_SIZE);
    if (span_starts_with(body, "{\""))
        error_append(err, "; if the body is JSON, its Content-Type is application/json");
    return false;
}

bool safetensors_parse(message *out, span body, const message_options *options, error *err) {
    uint64_t length = word_load(body.data, span_end(body));
    out->held.cut_short = body.size < WORD_SIZE || length > body.size - WORD_SIZE;
    if (out->held.cut_short)
        return refuse_length(body, length, err);
    if (length > MAX_SAFETENSORS_HEADER)
        return FAIL(err, ERR_TOO_LARGE, NULL,
                    "a safetensors header may have %d bytes (16 MiB), a fixed limit, and this one "
                    "has %" PRIu64,
                    MAX_SAFETENSORS_HEADER, length);
    span data = span_after(body, WORD_SIZE + length);
    scanner scan =
        scanner_over((span){body.data + WORD_SIZE, length}, "the safetensors header", out, err);
    if (!scan_document(&scan, read_header, &data))
        return false;
    out->file = body;
    out->nonstandard = scan.nonstandard;
    for (size_t i = 0; i < out->tensor_count && !options->keep_opaque; i++)
        if (!wire_tensor_check_readable(&out->tensors[i], err))
            return false;
    return builder_finish(out, err) && check_coverage(out, data, err) &&
           read_metadata(out, options->ignore_metadata_params, err);
}

/* The library multiplies the sizes in order, and gives up before it reaches a zero. */
bool safetensors_check_sizes(const message *parsed, error *err) {
    for (size_t i = 0; i < parsed->tensor_count; i++) {
        const wire_tensor *tensor = &parsed->tensors[i];
        uint64_t count = 1;
        for (int axis = 0; axis < tensor->shape.rank; axis++) {
            if (!__builtin_mul_overflow(count, (uint64_t)tensor->shape.dim[axis], &count))
                continue;
            error_set(err, ERR_INVALID_SHAPE, NULL,
                      "the sizes of the shape %s are too large for safetensors, though it is empty",
                      shape_text(&tensor->shape).text);
            return blame_tensor(tensor->name, err);
        }
    }
    return true;
}
