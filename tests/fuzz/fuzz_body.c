/* Every parser of a body: JSON, safetensors, multipart, .npy, gzip, deflate and the inference
 * protocol. What parses is decoded, written out again, and must come back the same.
 *
 * The first line is a Content-Type, a Content-Encoding, or "inference" and a header length. */
#include <math.h>

#include "base/arith.h"
#include "codec/encoder.h"
#include "codec/inflate.h"
#include "codec/npy.h"
#include "codec/text_buffer.h"
#include "fuzz/fuzz.h"
#include "tensor/convert.h"

/* NULL if the type can't hold the values. */
static void *decoded(const wire_tensor *tensor, dtype type) {
    void *values = malloc(max_size(shape_bytes(&tensor->shape, type), 1));
    require(values, "a parsed tensor's size is in line with its body's");
    error err;
    if (wire_tensor_decode(tensor, type, values, &err))
        return values;
    require_refusal(&err);
    free(values);
    return NULL;
}

static bool give_all(void *context, span *values, error *err) {
    (void)err;
    *values = *(span *)context;
    return true;
}

static text_buffer encoded(const encoder_options *options, span values) {
    error err;
    text_buffer text = {0};
    encoder *writer = encoder_create(options, (value_source){give_all, &values}, &err);
    require(writer, "a tensor can be encoded");
    for (span piece; !encoder_finished(writer); text_add_bytes(&text, piece))
        require(encoder_next(writer, &piece, &err), "encoding goes on to the end");
    require(encoder_length(writer) == text.size || options->format == FORMAT_JSON,
            "a binary format knows its length");
    encoder_free(writer);
    return text;
}

static void require_same_values(const wire_tensor *again, const tensor_info *info, span values) {
    require(again->dtype == info->dtype && shape_equal(&again->shape, &info->shape),
            "dtype and shape survive encoding");
    char *read = decoded(again, info->dtype);
    require(read, "what was written can be decoded");
    size_t size = dtype_size(info->dtype);
    for (size_t i = 0; i < values.size / size; i++) {
        double before = value_at(values.data, info->dtype, i),
               after = value_at(read, info->dtype, i);
        require(!memcmp(read + i * size, values.data + i * size, size) ||
                    (isnan(before) && isnan(after)) ||
                    (info->dtype == DTYPE_BOOL && before == after),
                "values survive encoding");
    }
    free(read);
}

static void check_round_trip(const tensor_info *info, span values, wire_format format,
                             bool nested) {
    text_buffer text = encoded(
        &(encoder_options){.format = format, .tensors = info, .tensor_count = 1, .nested = nested},
        values);
    span body = {text.data, text.size};
    message again = {0};
    wire_tensor bare = {.name = info->name};
    error err;
    require(format == FORMAT_NPY
                ? npy_parse(&bare, body, &err)
                : message_parse(&again, body, &(message_options){.response = true}, &err),
            "what was written parses");
    const wire_tensor *found = format == FORMAT_NPY ? &bare : message_find(&again, info->name);
    require(found, "a name survives encoding");
    require_same_values(found, info, values);
    message_free(&again);
    free(text.data);
}

/* The C library is an independent reader of the first number. */
static void check_rounding(const wire_tensor *tensor, dtype type, const void *values) {
    char *text = strndup(tensor->values.data, tensor->values.size), *end;
    require(text, "there is memory");
    const char *start = text + strspn(text, "[ \t\r\n");
    double expected = type == DTYPE_F32 ? strtof(start, &end) : strtod(start, &end);
    require(end == start || isnan(expected) || value_at(values, type, 0) == expected,
            "numbers are rounded as by the C library");
    free(text);
}

static void check_as(const wire_tensor *tensor, dtype type) {
    char *values = decoded(tensor, type);
    if (!values)
        return;
    if (tensor->dtype == DTYPE_NONE && (type == DTYPE_F32 || type == DTYPE_F64))
        check_rounding(tensor, type, values);
    tensor_info info = {tensor->name, type, tensor->shape};
    span bytes = {values, shape_bytes(&tensor->shape, type)};
    check_round_trip(&info, bytes, FORMAT_JSON, type != DTYPE_F32);
    if (type == tensor->dtype && strcmp(tensor->name, "__metadata__") != 0)
        check_round_trip(&info, bytes, FORMAT_SAFETENSORS, false);
    if (type == tensor->dtype && type != DTYPE_BF16)
        check_round_trip(&info, bytes, FORMAT_NPY, false);
    free(values);
}

static void check_integers(const wire_tensor *tensor, dtype type) {
    error err;
    if (!wire_tensor_fit_integers(tensor, &type, NULL, &err)) {
        require_refusal(&err);
        return;
    }
    if (tensor->dtype == DTYPE_NONE || dtype_is_float(tensor->dtype))
        return;
    char *fitted = decoded(tensor, type), *own = decoded(tensor, tensor->dtype);
    for (size_t i = 0; fitted && own && i < (size_t)shape_count(&tensor->shape); i++)
        require(value_at(fitted, type, i) == value_at(own, tensor->dtype, i),
                "no integer is rounded");
    free(fitted);
    free(own);
}

static void check_message(const message *parsed) {
    static const dtype targets[] = {DTYPE_F32, DTYPE_F64, DTYPE_F16, DTYPE_BF16, DTYPE_I64};
    for (size_t i = 0; i < parsed->tensor_count; i++) {
        const wire_tensor *tensor = &parsed->tensors[i];
        require(message_find(parsed, tensor->name) == tensor, "each name finds its own tensor");
        if (tensor->encoding == VALUES_ABSENT || tensor->encoding == VALUES_REF ||
            tensor->encoding == VALUES_OPAQUE)
            continue;
        check_integers(tensor, tensor->values.size % 2 ? DTYPE_F32 : DTYPE_F16);
        check_as(tensor, targets[(tensor->position + tensor->values.size) % COUNT_OF(targets)]);
        check_as(tensor, tensor->dtype == DTYPE_NONE ? DTYPE_F32 : tensor->dtype);
    }
}

static void fuzz_message(span body, const char *content_type) {
    message parsed;
    error err;
    if (message_parse(&parsed, body,
                      &(message_options){
                          .content_type = content_type, .keep_opaque = true, .max_decoded = MIB},
                      &err))
        check_message(&parsed);
    else
        require_refusal(&err);
    message_free(&parsed);
}

static void fuzz_inference(span body, const char *header_length) {
    inference_request parsed;
    error err;
    if (inference_parse(&parsed, body, *header_length ? header_length : NULL, &(message_options){0},
                        &err))
        check_message(&parsed.message);
    else
        require_refusal(&err);
    message_free(&parsed.message);
}

/* Small steps in and out reach the states that a network would. */
static void fuzz_compressed(span body, const char *encoding) {
    enum { INPUT_STEP = 7, OUTPUT_STEP = 19 };
    static char output[8 << 10];
    inflater *stream;
    error err;
    require(inflater_create(&stream, encoding, &err), "the encoding is known");
    size_t size = 0, written = 0;
    bool valid = true;
    while (valid && (body.size > 0 || written == OUTPUT_STEP) &&
           size + OUTPUT_STEP < sizeof output) {
        span step = {body.data, min_size(body.size, INPUT_STEP)};
        valid = inflater_run(stream, &step, output + size, OUTPUT_STEP, &written, &err);
        require(!valid || written == OUTPUT_STEP || step.size == 0, "input or room is used up");
        body = span_between(step.data, span_end(body));
        size += written;
    }
    if (valid && inflater_finish(stream, &err))
        fuzz_message((span){output, size}, NULL);
    else
        require_refusal(&err);
    inflater_free(stream);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char line[FIRST_LINE_ROOM] = "";
    span body = take_first_line(data, size, line);
    if (!strcmp(line, "gzip") || !strcmp(line, "deflate"))
        fuzz_compressed(body, line);
    else if (span_starts_with(span_of(line), "inference"))
        fuzz_inference(body, line + strlen("inference"));
    else
        fuzz_message(body, line);
    return 0;
}
