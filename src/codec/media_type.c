#include "codec/media_type.h"

#include "base/arith.h"
#include "codec/slice.h"

bool media_type_format(span value, wire_format *format) {
    static const struct {
        const char *name;
        wire_format format;
    } types[] = {
        {MEDIA_JSON, FORMAT_JSON},
        {MEDIA_SAFETENSORS, FORMAT_SAFETENSORS},
        {MEDIA_NPY, FORMAT_NPY},
        {"multipart/form-data", FORMAT_MULTIPART},
        {"application/x-www-form-urlencoded", FORMAT_UNKNOWN},
        {"application/octet-stream", FORMAT_UNKNOWN},
        {"text/plain", FORMAT_UNKNOWN},
        {"", FORMAT_UNKNOWN},
    };
    span name = span_trim(span_split(&value, ';'));
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (span_equals_any_case(name, types[i].name)) {
            *format = types[i].format;
            return true;
        }
    }
    return false;
}

static span take_value(span *rest) {
    *rest = span_trim(*rest);
    if (!span_starts_with(*rest, "\""))
        return span_trim(span_split(rest, ';'));
    size_t end = 1;
    while (end < rest->size && rest->data[end] != '"')
        end += rest->data[end] == '\\' && end + 1 < rest->size ? 2 : 1;
    span value = {rest->data + 1, end - 1};
    *rest = span_after(*rest, end);
    span_split(rest, ';');
    return value;
}

bool header_parameter(span value, const char *name, span *found) {
    span_split(&value, ';');
    while (value.size > 0) {
        size_t length = 0;
        while (length < value.size && value.data[length] != '=' && value.data[length] != ';')
            length++;
        span key = span_trim((span){value.data, length});
        bool has_value = length < value.size && value.data[length] == '=';
        value = span_after(value, min_size(length + 1, value.size));
        if (!has_value)
            continue;
        *found = take_value(&value);
        if (span_equals_any_case(key, name))
            return true;
    }
    return false;
}
