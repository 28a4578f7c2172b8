/* Every format is a head, which is a binary format's header or else JSON, followed by the raw
 * values that the head didn't include. */
#include "codec/encoder.h"

#include <stdlib.h>

#include "base/arith.h"
#include "codec/data_writer.h"
#include "codec/framing.h"
#include "codec/media_type.h"
#include "codec/selection.h"

/* A piece of JSON ends once it is this long, and never grows much past the limit. */
enum { PIECE_TARGET = 112 << 10, PIECE_LIMIT = 120 << 10 };

typedef struct {
    size_t bytes_left; /* That the source has yet to give. */
    size_t joints;
    data_writer data;
    span run;
    bool head_written;
} progress;

struct encoder {
    encoder_options options;
    value_source source;
    selection chosen; /* For FORMAT_INFERENCE. */
    size_t length;
    text_buffer text;
    bool text_is_unsent, announced;
    progress now;
};

static size_t output_count(const encoder *writer) {
    return writer->chosen.outputs ? writer->chosen.count : writer->options.tensor_count;
}

/* NULL past the last. */
static const tensor_info *output_at(const encoder *writer, size_t index) {
    if (index == output_count(writer))
        return NULL;
    return writer->chosen.outputs ? writer->chosen.outputs[index].tensor
                                  : &writer->options.tensors[index];
}

static bool pull(encoder *writer, span *run, error *err) {
    if (!writer->source.next(writer->source.context, run, err))
        return false;
    if (run->size == 0 || run->size > writer->now.bytes_left)
        return FAIL(err, ERR_INTERNAL, NULL, "a run of %zu bytes came with %zu left to write",
                    run->size, writer->now.bytes_left);
    writer->now.bytes_left -= run->size;
    return true;
}

static void write_joint(encoder *writer) {
    size_t index = writer->now.joints++;
    const tensor_info *next = output_at(writer, index);
    const selected_output chosen =
        next && writer->chosen.outputs ? writer->chosen.outputs[index] : (selected_output){0};
    if (writer->options.format == FORMAT_JSON)
        write_json_joint(&writer->text, next, index == 0, writer->options.metadata);
    else
        write_inference_joint(&writer->text, writer->options.inference, next, index == 0,
                              chosen.binary, chosen.classified);
    if (next && !chosen.binary && !chosen.classified)
        data_writer_begin(&writer->now.data, next, writer->options.nested, &writer->text);
    writer->now.head_written = !next;
}

static bool write_json_piece(encoder *writer, error *err) {
    progress *now = &writer->now;
    text_buffer *text = &writer->text;
    text->size = 0;
    while (!now->head_written && !text->failed && text->size < PIECE_TARGET) {
        if (now->data.left == 0)
            write_joint(writer);
        else if (now->run.size > 0)
            data_writer_add(&now->data, &now->run, text, PIECE_LIMIT);
        else if (!pull(writer, &now->run, err))
            return false;
    }
    return !text->failed || FAIL_OUT_OF_MEMORY(err);
}

static bool prepare_inference(encoder *writer, error *err) {
    selection *chosen = &writer->chosen;
    if (!selection_init(chosen, &writer->options, writer->source, err))
        return false;
    writer->source = selection_source(chosen);
    while (chosen->binary_count == chosen->count && !writer->now.head_written)
        write_joint(writer);
    return true;
}

/* Writes the whole head now if it holds no values. */
static bool prepare(encoder *writer, error *err) {
    switch (writer->options.format) {
    case FORMAT_JSON:
        return true;
    case FORMAT_INFERENCE:
        return prepare_inference(writer, err);
    case FORMAT_SAFETENSORS:
        writer->now.head_written = true;
        return write_safetensors_header(&writer->text, &writer->options, err);
    case FORMAT_NPY:
        writer->now.head_written = true;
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
    if (!prepare(writer, err) || (writer->text.failed && !FAIL_OUT_OF_MEMORY(err))) {
        encoder_free(writer);
        return NULL;
    }
    progress *now = &writer->now;
    for (size_t i = 0; i < output_count(writer); i++) {
        const tensor_info *tensor = output_at(writer, i);
        now->bytes_left = size_add(now->bytes_left, shape_bytes(&tensor->shape, tensor->dtype));
    }
    writer->text_is_unsent = now->head_written;
    writer->length =
        now->head_written ? size_add(writer->text.size, now->bytes_left) : LENGTH_UNKNOWN;
    return writer;
}

void encoder_free(encoder *writer) {
    if (!writer)
        return;
    selection_free(&writer->chosen);
    free(writer->text.data);
    free(writer);
}

const char *encoder_content_type(const encoder *writer) {
    switch (writer->options.format) {
    case FORMAT_SAFETENSORS:
        return MEDIA_SAFETENSORS;
    case FORMAT_NPY:
        return MEDIA_NPY;
    default:
        return writer->chosen.binary_count > 0 ? "application/octet-stream" : MEDIA_JSON;
    }
}

size_t encoder_length(const encoder *writer) {
    return writer->length;
}

bool encoder_finished(const encoder *writer) {
    return writer->now.head_written && !writer->text_is_unsent && writer->now.bytes_left == 0;
}

/* JSON that holds values is written once just to be measured, so that it needn't be kept. */
static bool announce_head(encoder *writer, error *err) {
    size_t size = writer->text.size;
    progress start = writer->now;
    for (; !writer->now.head_written; size += writer->text.size)
        if (!write_json_piece(writer, err))
            return false;
    writer->now = start;
    selection_rewind(&writer->chosen);
    writer->announced = true;
    writer->options.inference->announce_header(writer->options.inference->context, size);
    return true;
}

bool encoder_next(encoder *writer, span *piece, error *err) {
    if (writer->chosen.binary_count > 0 && !writer->announced && !announce_head(writer, err))
        return false;
    if (encoder_finished(writer)) {
        *piece = (span){"", 0};
        return true;
    }
    if (writer->now.head_written && !writer->text_is_unsent)
        return pull(writer, piece, err);
    if (!writer->text_is_unsent && !write_json_piece(writer, err))
        return false;
    writer->text_is_unsent = false;
    *piece = (span){writer->text.data, writer->text.size};
    return true;
}
