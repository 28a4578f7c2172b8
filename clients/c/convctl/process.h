/* convctl does one thing and exits, so any failure ends it, and its memory lasts until then. */
#ifndef CONVCTL_PROCESS_H
#define CONVCTL_PROCESS_H

#include <jansson.h>

#include "base/error.h"

enum { EXIT_USAGE = 2, EXIT_DIFFERENT = 3 };

/* Both print one line, remove the unfinished files and exit. */
_Noreturn void fail(const char *format, ...) PRINTF_LIKE(1, 2);
_Noreturn void fail_usage(const char *format, ...) PRINTF_LIKE(1, 2);

/* A line on standard error. */
void note(const char *format, ...) PRINTF_LIKE(1, 2);

/* The file goes if the process fails or is interrupted while it is still there. */
void remove_on_failure(const char *path);
/* All those files are finished. */
void keep_files(void);

/* Ends the process if an allocation gave NULL. */
void *allocated(void *memory);

/* An array of zeros, to free. */
void *zeroed(size_t count, size_t size);

/* Zeroed memory, and text, that is never freed. */
void *lasting(size_t bytes);
char *lasting_text(const char *format, ...) PRINTF_LIKE(1, 2);
char *lasting_json_text(const json_t *value);

#endif
