#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

const error_kind error_kinds[ERR_COUNT] = {
    [ERR_NONE] = {200, "ok", "OK"},
    [ERR_MALFORMED_BODY] = {400, "malformed_body", "Malformed body"},
    [ERR_UNAUTHORIZED] = {401, "unauthorized", "Unauthorized"},
    [ERR_FORBIDDEN] = {403, "forbidden", "Forbidden"},
    [ERR_READ_ONLY] = {403, "read_only", "Read-only store"},
    [ERR_NOT_FOUND] = {404, "not_found", "Not found"},
    [ERR_METHOD_NOT_ALLOWED] = {405, "method_not_allowed", "Method not allowed"},
    [ERR_NOT_ACCEPTABLE] = {406, "not_acceptable", "Not acceptable"},
    [ERR_REQUEST_TIMEOUT] = {408, "request_timeout", "Request timeout"},
    [ERR_PRECONDITION_FAILED] = {412, "precondition_failed", "Precondition failed"},
    [ERR_TOO_LARGE] = {413, "too_large", "Too large"},
    [ERR_UNSUPPORTED_MEDIA_TYPE] = {415, "unsupported_media_type", "Unsupported media type"},
    [ERR_INVALID_SHAPE] = {422, "invalid_shape", "Invalid shape"},
    [ERR_INVALID_PARAM] = {422, "invalid_param", "Invalid parameter"},
    [ERR_INVALID_INPUT] = {422, "invalid_input", "Invalid input"},
    [ERR_CANCELLED] = {499, "cancelled", "Cancelled"},
    [ERR_INTERNAL] = {500, "internal", "Internal error"},
    [ERR_OVERLOADED] = {503, "overloaded", "Overloaded"},
    [ERR_DRAINING] = {503, "draining", "Draining"},
    [ERR_DEADLINE_EXCEEDED] = {504, "deadline_exceeded", "Deadline exceeded"},
    [ERR_STORE_FULL] = {507, "store_full", "Store full"},
};

PRINTF_LIKE(3, 0)
static void append_formatted(char *text, size_t capacity, const char *format, va_list arguments) {
    size_t used = strlen(text);
    vsnprintf(text + used, capacity - used, format, arguments);
    text_repair_utf8(text + used);
}

void error_set(error *err, error_code code, const char *field, const char *format, ...) {
    /* Built aside, because `field` and the arguments may point into `err`. */
    error made = {.code = code};
    if (field)
        error_set_field(&made, "%s", field);
    va_list arguments;
    va_start(arguments, format);
    append_formatted(made.detail, sizeof made.detail, format, arguments);
    va_end(arguments);
    *err = made;
}

void error_set_field(error *err, const char *format, ...) {
    char field[sizeof err->field] = "";
    va_list arguments;
    va_start(arguments, format);
    append_formatted(field, sizeof field, format, arguments);
    va_end(arguments);
    memcpy(err->field, field, sizeof field);
}

void error_append(error *err, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    append_formatted(err->detail, sizeof err->detail, format, arguments);
    va_end(arguments);
}

void error_prepend(error *err, const char *format, ...) {
    char rest[sizeof err->detail];
    memcpy(rest, err->detail, sizeof rest);
    err->detail[0] = '\0';
    va_list arguments;
    va_start(arguments, format);
    append_formatted(err->detail, sizeof err->detail, format, arguments);
    va_end(arguments);
    error_append(err, "%s", rest);
}
