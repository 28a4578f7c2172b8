#include "library/failure.h"

#include <stdarg.h>
#include <stdio.h>

void failure_set(failure *out, convd_status status, const char *format, ...) {
    if (out->status != CONVD_OK)
        return;
    out->status = status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out->detail, sizeof out->detail, format, arguments);
    va_end(arguments);
}
