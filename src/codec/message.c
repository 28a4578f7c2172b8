#include "base/arith.h"
#include "codec/foreign.h"
#include "codec/formats.h"
#include "codec/media/file.h"
#include "codec/media_type.h"
#include "codec/npy.h"
#include "codec/unicode.h"

static void hint_at_data_binary(error *err) {
    error_append(err,
                 "; curl -d @FILE strips bytes from a binary file, so use --data-binary @FILE");
}

/* Clients guess a file's type from its name, so for a file its bytes decide. */
static wire_format recognise(span body, wire_format declared) {
    const bool is_safetensors = safetensors_recognise(body);
    const wire_format media = is_safetensors ? FORMAT_UNKNOWN : media_recognise(body);
    if (media != FORMAT_UNKNOWN)
        return media;
    if (declared != FORMAT_UNKNOWN)
        return declared;
    if (is_safetensors)
        return FORMAT_SAFETENSORS;
    if (npy_recognise(body))
        return FORMAT_NPY;
    return span_starts_with(body, "--") ? FORMAT_MULTIPART : FORMAT_JSON;
}

/* What curl -d leaves of a binary file may be anything, even a scrap of a safetensors header. */
static bool may_be_mangled(span body) {
    span start = span_trim((span){body.data, min_size(body.size, 4 * KIB)});
    for (size_t i = 0; i < start.size; i++)
        if ((unsigned char)start.data[i] < ' ' && !is_space(start.data[i]))
            return true;
    return start.size < 3 || start.data[0] != '{' || (body.size <= MIB && !utf8_is_valid(body)) ||
           memmem(start.data, start.size, "data_offsets", strlen("data_offsets"));
}

static bool looks_like_a_matrix(span body) {
    span start = span_trim((span){body.data, min_size(body.size, KIB)});
    return start.size > 0 && !strchr("{[", start.data[0]) && memchr(start.data, '\n', start.size) &&
           !memchr(start.data, '\0', start.size) && !memchr(start.data, '{', start.size);
}

/* Names the likely cause when a body that isn't JSON was read as JSON. */
static void hint_at_format(span body, bool declared, error *err) {
    const char *foreign = foreign_file_advice(body);
    if (safetensors_recognise(body))
        error_append(err, "; the body looks like safetensors, which is " MEDIA_SAFETENSORS);
    else if (foreign)
        error_append(err, "; the body looks like %s", foreign);
    else if (span_starts_with(body, "'") || span_starts_with(body, "{'"))
        error_append(err, "; JSON has double quotes only");
    else if (!declared && looks_like_a_matrix(body))
        error_append(err, "; for a CSV file, give Content-Type: text/csv");
    else if (!declared && may_be_mangled(body))
        hint_at_data_binary(err);
}

static bool parse_as(message *out, span body, const message_options *options, error *err) {
    switch (out->format) {
    case FORMAT_SAFETENSORS:
        return safetensors_parse(out, body, options, err);
    case FORMAT_MULTIPART:
        if (options->takes_config)
            return bundle_form_parse(out, body, options, err);
        return multipart_parse(out, body, options, err) && builder_finish(out, err);
    case FORMAT_NPY:
        return FAIL(err, ERR_UNSUPPORTED_MEDIA_TYPE, NULL,
                    "a bare .npy file doesn't name its tensor, so send it as multipart/form-data: "
                    "curl -F input=@x.npy (not -d or --data-binary)");
    case FORMAT_JSON:
        return json_body_parse(out, body, options, err) && builder_finish(out, err);
    default:
        out->held.cut_short = out->format != FORMAT_CSV && !memchr(body.data, '\0', body.size);
        return media_add_file(out, out->format, body, NULL, 0, err) && builder_finish(out, err);
    }
}

static bool decode_files(message *out, error *err) {
    for (size_t i = 0; i < out->tensor_count; i++) {
        wire_tensor *tensor = &out->tensors[i];
        if (tensor->encoding == VALUES_FILE &&
            !media_decode_into(out, tensor, (media_view){0}, err))
            return blame_tensor(tensor->name, err);
    }
    return true;
}

static bool refuse_type(span body, const char *content_type, error *err) {
    return foreign_check_media(body, "the body", err) &&
           FAIL(err, ERR_UNSUPPORTED_MEDIA_TYPE, NULL,
                "Content-Type must be " MEDIA_JSON ", " MEDIA_SAFETENSORS
                ", multipart/form-data, text/csv or that of the image, sound or .npz file that the "
                "body is, but is \"%.100s\"",
                content_type);
}

bool message_parse(message *out, span body, const message_options *options, error *err) {
    *out = (message){0};
    builder_begin(out, body, options);
    if (options->takes_config && onnx_recognise(body)) {
        out->format = FORMAT_ONNX;
        out->file = body;
        return true;
    }
    const char *content_type = options->content_type ? options->content_type : "";
    wire_format declared;
    const bool is_known = media_type_format(span_of(content_type), &declared);
    const bool declares_file = format_is_media(declared) && declared != FORMAT_CSV;
    out->format = recognise(body, declares_file ? FORMAT_JSON : declared);
    if ((!is_known || declares_file) && !format_is_media(out->format))
        return refuse_type(body, content_type, err);
    if (body.size == 0)
        return FAIL(err, ERR_MALFORMED_BODY, NULL,
                    "the body is empty: expected JSON, safetensors, multipart or a file at byte 0");
    if (parse_as(out, body, options, err))
        return options->keep_files || decode_files(out, err);
    if (err->code == ERR_MALFORMED_BODY && !safetensors_recognise(body) &&
        !foreign_check_media(body, "the body", err))
        return false;
    if (out->format == FORMAT_JSON && err->code == ERR_MALFORMED_BODY)
        hint_at_format(body, declared != FORMAT_UNKNOWN, err);
    else if (out->held.cut_short)
        hint_at_data_binary(err);
    return false;
}
