#include "codec/encoder.h"

#include <stdlib.h>

#include "base/arith.h"
#include "codec/data_writer.h"
#include "codec/media_type.h"
#include "codec/npy.h"
#include "codec/slice.h"

/* A piece of JSON ends once it is this long, and never grows much past the limit. */
enum { PIECE_TARGET = 112 << 10, PIECE_LIMIT = 120 << 10 };

struct encoder {
    encoder_options options;
    value_source source;
    text_buffer text; /* A binary format's header, or the current piece of JSON. */
    size_t length;
    size_t bytes_left; /* That the source has yet to give. */
    bool begun;

    size_t tensors_begun; /* The rest are for JSON. */
    data_writer data;
    span run;
    bool ended;
};

static void add_metadata(text_buffer *text, json_t *metadata) {
    const char *key, *separator = "";
    json_t *value;
    text_add(text, "\"__metadata__\":{");
    json_object_foreach(metadata, key, value) {
        text_add(text, separator);
        text_add_string(text, key);
        text_add(text, ":");
        text_add_string(text, json_is_string(value) ? json_string_value(value) : "");
        separator = ",";
    }
    text_add(text, "}");
}

/* Begins `"name":{"dtype":"...","shape":[...]`, as both JSON and safetensors do. */
static void begin_entry(text_buffer *text, const tensor_info *tensor, const char *dtype_spelling) {
    text_add_string(text, tensor->name);
    text_add(text, ":{\"dtype\":\"");
    text_add(text, dtype_spelling);
    text_add(text, "\",\"shape\":");
    text_add_shape(text, &tensor->shape);
}

static bool write_safetensors_header(text_buffer *text, const encoder_options *options,
                                     error *err) {
    uint64_t length = 0;
    text_add_bytes(text, (span){(const char *)&length, sizeof length});
    text_add(text, "{");
    if (options->metadata)
        add_metadata(text, options->metadata);
    size_t offset = 0;
    for (size_t i = 0; i < options->tensor_count; i++) {
        const tensor_info *tensor = &options->tensors[i];
        if (!strcmp(tensor->name, "__metadata__"))
            return FAIL(err, ERR_NOT_ACCEPTABLE, NULL,
                        "safetensors can't hold a tensor named __metadata__");
        text_add(text, i > 0 || options->metadata ? "," : "");
        begin_entry(text, tensor, dtypes[tensor->dtype].safetensors);
        text_add(text, ",\"data_offsets\":[");
        text_add_count(text, offset);
        text_add(text, ",");
        offset = size_add(offset, shape_bytes(&tensor->shape, tensor->dtype));
        text_add_count(text, offset);
        text_add(text, "]}");
    }
    text_add(text, "}");
    /* The reader can then use the values in place, and on whole cache lines. */
    while (text->size % 64 != 0 && !text->failed)
        text_add(text, " ");
    length = text->size - sizeof length;
    if (!text->failed)
        memcpy(text->data, &length, sizeof length);
    return true;
}

static bool write_npy_header(text_buffer *text, const encoder_options *options, error *err) {
    if (options->tensor_count != 1) {
        error_set(err, ERR_NOT_ACCEPTABLE, NULL,
                  ".npy holds one tensor, but the result has %zu; ask for ?format=safetensors or "
                  "?format=json, or choose one with ?outputs=NAME:",
                  options->tensor_count);
        for (size_t i = 0; i < min_size(options->tensor_count, 8); i++)
            error_append(err, "%s %.60s", i > 0 ? "," : "", options->tensors[i].name);
        return false;
    }
    if (options->tensors[0].dtype == DTYPE_BF16)
        return FAIL(err, ERR_NOT_ACCEPTABLE, NULL,
                    ".npy has no bfloat16; ask for ?format=safetensors or ?format=json, or for "
                    "?dtype=float32");
    char header[NPY_HEADER_ROOM];
    text_add_bytes(text, (span){header, npy_write_header(header, &options->tensors[0])});
    return true;
}

static bool write_header(encoder *writer, error *err) {
    switch (writer->options.format) {
    case FORMAT_JSON:
        return true;
    case FORMAT_SAFETENSORS:
        return write_safetensors_header(&writer->text, &writer->options, err);
    case FORMAT_NPY:
        return write_npy_header(&writer->text, &writer->options, err);
    default:
        return FAIL(err, ERR_NOT_ACCEPTABLE, NULL, "a result is JSON, safetensors or .npy");
    }
}

encoder *encoder_create(const encoder_options *options, value_source source, error *err) {
    encoder *writer = malloc(sizeof *writer);
    if (!writer) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    *writer = (encoder){.options = *options, .source = source};
    if (options->format == FORMAT_MULTIPART)
        writer->options.format = FORMAT_NPY;
    if (!write_header(writer, err) || (writer->text.failed && !FAIL_OUT_OF_MEMORY(err))) {
        encoder_free(writer);
        return NULL;
    }
    for (size_t i = 0; i < options->tensor_count; i++)
        writer->bytes_left = size_add(
            writer->bytes_left, shape_bytes(&options->tensors[i].shape, options->tensors[i].dtype));
    writer->length = options->format == FORMAT_JSON
                         ? LENGTH_UNKNOWN
                         : size_add(writer->text.size, writer->bytes_left);
    return writer;
}

void encoder_free(encoder *writer) {
    if (writer)
        free(writer->text.data);
    free(writer);
}

const char *encoder_content_type(const encoder *writer) {
    if (writer->options.format == FORMAT_JSON)
        return MEDIA_JSON;
    return writer->options.format == FORMAT_NPY ? MEDIA_NPY : MEDIA_SAFETENSORS;
}

size_t encoder_length(const encoder *writer) {
    return writer->length;
}

bool encoder_finished(const encoder *writer) {
    if (writer->options.format == FORMAT_JSON)
        return writer->ended;
    return writer->begun && writer->bytes_left == 0;
}

static bool pull(encoder *writer, span *run, error *err) {
    if (!writer->source.next(writer->source.context, run, err))
        return false;
    if (run->size == 0 || run->size > writer->bytes_left)
        return FAIL(err, ERR_INTERNAL, NULL, "a run of %zu bytes came with %zu left to write",
                    run->size, writer->bytes_left);
    writer->bytes_left -= run->size;
    return true;
}

/* Writes what stands between one tensor's data and the next's. */
static void begin_next_tensor(encoder *writer) {
    text_buffer *text = &writer->text;
    size_t index = writer->tensors_begun++;
    text_add(text, index == 0 ? "{\"outputs\":{" : "}");
    if (index == writer->options.tensor_count) {
        text_add(text, "}}\n");
        writer->ended = true;
        return;
    }
    const tensor_info *tensor = &writer->options.tensors[index];
    text_add(text, index > 0 ? "," : "");
    begin_entry(text, tensor, dtype_name(tensor->dtype));
    text_add(text, ",\"data\":");
    data_writer_begin(&writer->data, tensor, writer->options.nested, text);
}

static bool next_json(encoder *writer, span *piece, error *err) {
    text_buffer *text = &writer->text;
    text->size = 0;
    while (!writer->ended && !text->failed && text->size < PIECE_TARGET) {
        if (writer->data.left == 0)
            begin_next_tensor(writer);
        else if (writer->run.size > 0)
            data_writer_add(&writer->data, &writer->run, text, PIECE_LIMIT);
        else if (!pull(writer, &writer->run, err))
            return false;
    }
    *piece = (span){text->data, text->size};
    return !text->failed || FAIL_OUT_OF_MEMORY(err);
}

bool encoder_next(encoder *writer, span *piece, error *err) {
    if (writer->options.format == FORMAT_JSON)
        return next_json(writer, piece, err);
    if (writer->begun && writer->bytes_left > 0)
        return pull(writer, piece, err);
    *piece = (span){writer->text.data, writer->begun ? 0 : writer->text.size};
    writer->begun = true;
    return true;
}
