/* Lines on stderr, as text or JSON. Whatever is formatted into one stays on that line, as text. */
#ifndef CONVD_BASE_LOG_H
#define CONVD_BASE_LOG_H

#include <stddef.h>

#include "base/error.h"

typedef enum { LEVEL_DEBUG, LEVEL_INFO, LEVEL_WARN, LEVEL_ERROR, LEVEL_COUNT } log_level;
typedef enum { LOG_AS_TEXT, LOG_AS_JSON } log_format;

extern const char *const log_level_names[LEVEL_COUNT];

/* Call it before other threads start. Until then, info and above are written as text. */
void log_configure(log_level least, log_format format);

void log_message(log_level level, const char *format, ...) PRINTF_LIKE(2, 3);

typedef struct {
    const char *key;  /* A field without one is left out. */
    const char *text; /* NULL if the value is `number`. */
    double number;    /* Written to three decimals unless it is whole. */
} log_field;

void log_event(log_level level, const char *message, const log_field *fields, size_t count);

#endif
