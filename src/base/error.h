/* A refusal or failure, in the form that reaches the client as an RFC 9457 problem. */
#ifndef CONVD_BASE_ERROR_H
#define CONVD_BASE_ERROR_H

#include <stdbool.h>

#define PRINTF_LIKE(format_index, first_argument) \
    __attribute__((format(printf, format_index, first_argument)))

typedef enum {
    ERR_NONE,
    ERR_MALFORMED_BODY,
    ERR_UNAUTHORIZED,
    ERR_FORBIDDEN,
    ERR_READ_ONLY,
    ERR_NOT_FOUND,
    ERR_METHOD_NOT_ALLOWED,
    ERR_NOT_ACCEPTABLE,
    ERR_REQUEST_TIMEOUT,
    ERR_PRECONDITION_FAILED,
    ERR_TOO_LARGE,
    ERR_UNSUPPORTED_MEDIA_TYPE,
    ERR_INVALID_SHAPE,
    ERR_INVALID_PARAM,
    ERR_INVALID_INPUT,
    ERR_CANCELLED, /* The client has gone, so this is only ever logged. */
    ERR_INTERNAL,
    ERR_OVERLOADED,
    ERR_DRAINING,
    ERR_DEADLINE_EXCEEDED,
    ERR_STORE_FULL,
    ERR_COUNT
} error_code;

typedef struct {
    unsigned status;
    const char *code;
    const char *title;
} error_kind;

extern const error_kind error_kinds[ERR_COUNT];

/* Both texts are always valid UTF-8, whatever bytes a client put into them. */
typedef struct {
    error_code code;
    char field[192]; /* Such as "inputs.weight"; empty when no one field is at fault. */
    char detail[768];
} error;

/* Fills `err`. `field` may be NULL. */
void error_set(error *err, error_code code, const char *field, const char *format, ...)
    PRINTF_LIKE(4, 5);

/* error_set as an expression that is false, for `return FAIL(...)`. As a macro it lets the
 * compiler and the analyser see that value. */
#define FAIL(...) (error_set(__VA_ARGS__), false)

#define FAIL_OUT_OF_MEMORY(err) FAIL(err, ERR_OVERLOADED, NULL, "an allocation failed; try again")

void error_set_field(error *err, const char *format, ...) PRINTF_LIKE(2, 3);
void error_append(error *err, const char *format, ...) PRINTF_LIKE(2, 3);
void error_prepend(error *err, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
