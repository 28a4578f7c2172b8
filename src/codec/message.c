#include "base/arith.h"
#include "codec/foreign.h"
#include "codec/formats.h"
#include "codec/media_type.h"
#include "codec/npy.h"
#include "codec/unicode.h"

static void hint_at_data_binary(error *err) {
    error_append(err,
                 "; curl -d @FILE strips bytes from a binary file, so use --data-binary @FILE");
}

static wire_format recognise(span body) {
    if (safetensors_recognise(body))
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

/* Names the likely cause when a body that isn't JSON was read as JSON. */
static void hint_at_format(span body, bool declared, error *err) {
    const char *foreign = foreign_file_advice(body);
    if (safetensors_recognise(body))
        error_append(err, "; the body looks like safetensors, which is " MEDIA_SAFETENSORS);
    else if (foreign)
        error_append(err, "; the body looks like %s", foreign);
    else if (span_starts_with(body, "'") || span_starts_with(body, "{'"))
        error_append(err, "; JSON has double quotes only");
    else if (!declared && may_be_mangled(body))
        hint_at_data_binary(err);
}

static bool parse_as(message *out, span body, const message_options *options, error *err) {
    switch (out->format) {
    case FORMAT_SAFETENSORS:
        return safetensors_parse(out, body, options, err);
    case FORMAT_MULTIPART:
        return multipart_parse(out, body, options, err) && builder_finish(out, err);
    case FORMAT_NPY:
        return FAIL(err, ERR_UNSUPPORTED_MEDIA_TYPE, NULL,
                    "a bare .npy file doesn't name its tensor, so send it as multipart/form-data: "
                    "curl -F input=@x.npy (not -d or --data-binary)");
    default:
        return json_body_parse(out, body, options, err) && builder_finish(out, err);
    }
}

bool message_parse(message *out, span body, const message_options *options, error *err) {
    *out = (message){0};
    builder_begin(out, body, options);
    const char *content_type = options->content_type ? options->content_type : "";
    wire_format declared;
    if (!media_type_format(span_of(content_type), &declared))
        return FAIL(err, ERR_UNSUPPORTED_MEDIA_TYPE, NULL,
                    "Content-Type must be " MEDIA_JSON ", " MEDIA_SAFETENSORS
                    " or multipart/form-data, but is \"%.100s\"",
                    content_type);
    if (body.size == 0)
        return FAIL(err, ERR_MALFORMED_BODY, NULL,
                    "the body is empty: expected JSON, safetensors or multipart at byte 0");
    out->format = declared == FORMAT_UNKNOWN ? recognise(body) : declared;
    if (parse_as(out, body, options, err))
        return true;
    if (out->format == FORMAT_JSON && err->code == ERR_MALFORMED_BODY)
        hint_at_format(body, declared != FORMAT_UNKNOWN, err);
    else if (out->held.cut_short)
        hint_at_data_binary(err);
    return false;
}
