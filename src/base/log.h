/* Lines on stderr, as text or JSON. Whatever is formatted into one stays on that line, as text. */
#ifndef CONVD_BASE_LOG_H
#define CONVD_BASE_LOG_H

#include "base/error.h"

typedef enum { LEVEL_DEBUG, LEVEL_INFO, LEVEL_WARN, LEVEL_ERROR } log_level;

void log_message(log_level level, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
