#include "convctl/input_file.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/arith.h"
#include "base/text.h"
#include "codec/foreign.h"
#include "codec/formats.h"
#include "codec/json_tree.h"
#include "codec/media_type.h"
#include "codec/npy.h"
#include "codec/number.h"
#include "codec/text_buffer.h"
#include "codec/unicode.h"
#include "convctl/process.h"
#include "library/tensor.h"

static span read_stream(FILE *file, const char *path) {
    text_buffer *held = lasting(sizeof *held);
    while (!feof(file)) {
        if (!text_reserve(held, MIB))
            fail("%s: out of memory", path);
        held->size += fread(held->data + held->size, 1, MIB, file);
        if (ferror(file))
            fail("%s: %s", path, strerror(errno));
    }
    return (span){held->data, held->size};
}

span input_file_bytes(const char *path) {
    if (strcmp(path, "-") == 0)
        return read_stream(stdin, path);
    FILE *file = fopen(path, "rb");
    struct stat status;
    if (!file || fstat(fileno(file), &status) != 0)
        fail("%s: %s", path, strerror(errno));
    size_t size = (size_t)status.st_size;
    const char *mapped = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fileno(file), 0);
    span bytes = mapped == MAP_FAILED ? read_stream(file, path) : (span){mapped, size};
    fclose(file);
    return bytes;
}

/* What the keys of a JSON object say that it is. Later ones outrank earlier ones. */
typedef enum { JSON_IS_TENSOR, JSON_IS_RESULT, JSON_IS_GRAPH, JSON_IS_JOB } json_kind;

static const char *const telling_keys[] = {"outputs", "steps", "inputs", "params", "graph", NULL};
static const json_kind told_kinds[] = {JSON_IS_RESULT, JSON_IS_GRAPH, JSON_IS_JOB, JSON_IS_JOB,
                                       JSON_IS_JOB};

static bool note_key(scanner *scan, const member *found, void *context) {
    json_kind *kind = context;
    if (found->index != UNKNOWN_KEY && told_kinds[found->index] > *kind)
        *kind = told_kinds[found->index];
    return scan_skip(scan);
}

static json_kind classify(scanner scan) {
    json_kind kind = JSON_IS_TENSOR;
    if (scan_peek(&scan) == '{')
        scan_object(&scan, telling_keys, note_key, &kind);
    return kind;
}

static bool read_bare_json(scanner *scan, void *name) {
    return scan_tensor(scan, name, 0);
}

static bool parse_json(input_file *file, span text, const char *name, error *err) {
    message *contents = &file->contents;
    scanner scan = scanner_over(text, "it", contents, err);
    json_kind kind = classify(scan);
    file->is_bare = kind == JSON_IS_TENSOR;
    if (kind == JSON_IS_TENSOR)
        return scan_document(&scan, read_bare_json, (void *)name);
    if (kind == JSON_IS_GRAPH)
        return parse_tree(contents, text, "it", TREE_GRAPH, err);
    message_options options = {.response = kind == JSON_IS_RESULT};
    return json_body_parse(contents, text, &options, err) && builder_finish(contents, err);
}

static bool parse_safetensors(input_file *file, error *err) {
    file->contents.format = FORMAT_SAFETENSORS;
    message_options options = {.ignore_metadata_params = true, .keep_opaque = true};
    return safetensors_parse(&file->contents, file->bytes, &options, err);
}

static bool parse_npy(input_file *file, const char *name, error *err) {
    file->is_bare = true;
    wire_tensor *tensor = builder_add_tensor(&file->contents, span_of(name), 0, err);
    return tensor && npy_parse(tensor, file->bytes, err);
}

static bool parse_media(input_file *file, wire_format format, span bytes, const char *name,
                        error *err) {
    message *contents = &file->contents;
    if (!media_add_file(contents, format, bytes, NULL, 0, err))
        return false;
    if ((file->is_bare = contents->is_unnamed))
        contents->tensors->name = name;
    return true;
}

static bool is_text_matrix(const input_file *file, span text) {
    text = span_trim(text);
    if (text_may_be_json_tensor(text))
        return false;
    return names_text_matrix(span_of(file->path)) ||
           (strcmp(file->path, "-") == 0 &&
            number_end(text.data, span_end(text)) != span_end(text));
}

static bool parse_text(input_file *file, const char *name, error *err) {
    span text = file->bytes;
    if (text.size == 0)
        fail("%s is empty", file->path);
    if (!foreign_check_media(text, file->path, err))
        fail("%s", err->detail);
    const char *advice = foreign_file_advice(text);
    if (advice)
        fail("%s looks like %s", file->path, advice);
    return text_to_utf8(&file->contents, &text, err) &&
           (is_text_matrix(file, text) ? parse_media(file, FORMAT_CSV, text, name, err)
                                       : parse_json(file, text, name, err));
}

static input_file *parse(const char *path, span bytes, const char *name) {
    input_file *file = lasting(sizeof *file);
    *file = (input_file){.path = path, .bytes = bytes};
    const wire_format media = media_recognise(bytes);
    error err;
    const bool parsed = npy_recognise(bytes)           ? parse_npy(file, name, &err)
                        : safetensors_recognise(bytes) ? parse_safetensors(file, &err)
                        : media != FORMAT_UNKNOWN      ? parse_media(file, media, bytes, name, &err)
                                                       : parse_text(file, name, &err);
    if (parsed)
        return file;
    /* The path already says which tensor a bare one is. */
    const char *label = lasting_text("%s: ", name);
    bool is_labelled = file->is_bare && span_starts_with(span_of(err.detail), label);
    fail("%s: %s", path, err.detail + (is_labelled ? strlen(label) : 0));
}

input_file *input_file_read(const char *path, const char *name) {
    path += path[0] == '@';
    return parse(path, input_file_bytes(path), name);
}

input_file *input_file_from_text(const char *text, const char *name) {
    return parse(name, span_of(text), name);
}

/* The colon of FILE:TENSOR, or NULL. */
static const char *find_selector(const char *value) {
    for (const char *colon = value; (colon = strchr(colon, ':')); colon++)
        if (format_of_path(span_between(value, colon)) != FORMAT_UNKNOWN)
            return colon;
    return NULL;
}

bool names_file(const char *value) {
    return value[0] == '@' || strcmp(value, "-") == 0 ||
           format_of_path(span_of(value)) != FORMAT_UNKNOWN || find_selector(value);
}

wire_tensor *input_file_pick(const char *value, const char *name, const input_file **from) {
    const char *colon = find_selector(value), *wanted = colon ? colon + 1 : name;
    *from =
        input_file_read(colon ? lasting_text("%.*s", (int)(colon - value), value) : value, name);
    const message *contents = &(*from)->contents;
    if (contents->tensor_count == 1 && !colon)
        return contents->tensors;
    nearest_name search = {.given = wanted};
    for (size_t i = 0; i < contents->tensor_count; i++) {
        if (strcmp(contents->tensors[i].name, wanted) == 0)
            return &contents->tensors[i];
        nearest_name_offer(&search, contents->tensors[i].name);
    }
    if (!search.best)
        fail("%s holds no tensor", (*from)->path);
    fail("%s has no tensor \"%s\"; choose one, as in %s=%s:%s", (*from)->path, wanted, name,
         (*from)->path, search.best);
}

void decode_samples(wire_tensor *tensor, media_view view) {
    error err;
    if (!media_decode_into(lasting(sizeof(message)), tensor, view, &err))
        fail("%s: %s", tensor->name, err.detail);
}

wire_tensor wire_tensor_of(const convd_tensor *tensor) {
    tensor_info info = tensor_info_of(tensor);
    return (wire_tensor){.name = info.name,
                         .dtype = info.dtype,
                         .shape = info.shape,
                         .encoding = VALUES_BINARY,
                         .values = {tensor->data, tensor_bytes(tensor)}};
}

const void *tensor_values(const wire_tensor *tensor, dtype type) {
    const void *in_place = wire_tensor_in_place(tensor, type);
    if (in_place)
        return in_place;
    void *values = lasting(shape_bytes(&tensor->shape, type));
    error err;
    if (!wire_tensor_decode(tensor, type, values, &err))
        fail("%s", err.detail);
    return values;
}
