#include "codec/media_type.h"

#include "base/arith.h"
#include "codec/slice.h"

const file_format file_formats[FORMAT_COUNT] = {
    [FORMAT_JSON] = {"json", "JSON", MEDIA_JSON, {0}},
    [FORMAT_SAFETENSORS] = {"safetensors", "safetensors", MEDIA_SAFETENSORS, {0}},
    [FORMAT_NPY] = {"npy", ".npy", MEDIA_NPY, {0}},
    [FORMAT_JPEG] = {"jpeg", "JPEG", "image/jpeg", {"jpg", "jfif"}},
    [FORMAT_PNG] = {"png", "PNG", "image/png", {0}},
    [FORMAT_TIFF] = {"tiff", "TIFF", "image/tiff", {"tif"}},
    [FORMAT_WAV] = {"wav", "WAV", "audio/wav", {0}},
    [FORMAT_FLAC] = {"flac", "FLAC", "audio/flac", {0}},
    [FORMAT_CSV] = {"csv", "CSV", "text/csv", {0}},
    [FORMAT_NPZ] = {"npz", ".npz", "application/x-npz", {0}},
};

wire_format format_named(span name) {
    for (wire_format format = 0; format < FORMAT_COUNT; format++) {
        const file_format *known = &file_formats[format];
        bool matches = known->name && span_equals_any_case(name, known->name);
        for (const char *const *other = known->extensions; *other; other++)
            matches |= span_equals_any_case(name, *other);
        if (matches)
            return format;
    }
    return FORMAT_UNKNOWN;
}

static span extension_of(span path) {
    const char *dot = memrchr(path.data, '.', path.size);
    return span_between(dot ? dot + 1 : span_end(path), span_end(path));
}

wire_format format_of_path(span path) {
    return format_named(extension_of(path));
}

bool names_text_matrix(span path) {
    span extension = extension_of(path);
    return format_named(extension) == FORMAT_CSV || span_equals_any_case(extension, "tsv") ||
           span_equals_any_case(extension, "txt");
}

bool text_may_be_json_tensor(span text) {
    return span_starts_with(text, "{") ||
           (span_starts_with(text, "[") && span_ends_with(text, "]"));
}

bool format_check_one_tensor(wire_format format, const tensor_info *tensors, size_t count,
                             error *err) {
    if (count == 1)
        return true;
    error_set(err, ERR_NOT_ACCEPTABLE, NULL,
              "%s holds one tensor, but the result has %zu; ask for ?format=safetensors or "
              "?format=json, or choose one with ?outputs=NAME:",
              file_formats[format].title, count);
    for (size_t i = 0; i < min_size(count, 8); i++)
        error_append(err, "%s %.60s", i > 0 ? "," : "", tensors[i].name);
    return false;
}

bool format_check_numpy_dtype(wire_format format, dtype type, error *err) {
    return type != DTYPE_BF16 ||
           FAIL(err, ERR_NOT_ACCEPTABLE, NULL,
                "%s has no bfloat16; ask for ?format=safetensors or ?format=json, or for "
                "?dtype=float32",
                file_formats[format].title);
}

bool media_type_format(span value, wire_format *format) {
    static const struct {
        const char *name;
        wire_format format;
    } types[] = {
        {"image/jpg", FORMAT_JPEG},
        {"audio/x-wav", FORMAT_WAV},
        {"audio/wave", FORMAT_WAV},
        {"audio/vnd.wave", FORMAT_WAV},
        {"audio/x-flac", FORMAT_FLAC},
        {"text/tab-separated-values", FORMAT_CSV},
        {"application/zip", FORMAT_NPZ},
        {"multipart/form-data", FORMAT_MULTIPART},
        {"application/x-www-form-urlencoded", FORMAT_UNKNOWN},
        {"application/octet-stream", FORMAT_UNKNOWN},
        {"text/plain", FORMAT_UNKNOWN},
        {"", FORMAT_UNKNOWN},
    };
    span name = span_trim(span_split(&value, ';'));
    for (*format = 0; *format < FORMAT_COUNT; ++*format)
        if (file_formats[*format].name &&
            span_equals_any_case(name, file_formats[*format].media_type))
            return true;
    *format = FORMAT_UNKNOWN;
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
