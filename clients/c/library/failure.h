/* What went wrong, behind a convd_error. */
#ifndef CONVD_LIBRARY_FAILURE_H
#define CONVD_LIBRARY_FAILURE_H

#include "base/error.h"
#include "convd/client.h"

typedef struct {
    convd_status status;
    char code[64], field[256], detail[2048];
} failure;

/* Keeps the first failure, which is the cause of any others. */
void failure_set(failure *out, convd_status status, const char *format, ...) PRINTF_LIKE(3, 4);

/* Expressions that are false, like FAIL. */
#define FAILURE(...) (failure_set(__VA_ARGS__), false)
#define FAILURE_NO_MEMORY(out) FAILURE(out, CONVD_NO_MEMORY, "out of memory")

#endif
