#include "convctl/terminal.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "convctl/process.h"

void terminal_put_line(FILE *stream, const char *text) {
    while (*text)
        fputs(text_take_printable(&text).text, stream);
}

void terminal_print(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        fail("out of memory");
    bool ends_line = format[strlen(format) - 1] == '\n';
    text[length - ends_line] = '\0';
    terminal_put_line(stdout, text);
    if (ends_line)
        putchar('\n');
    free(text);
}

static void put_first_pending(FILE *stream, json_escaper *state) {
    const char *rest = state->pending;
    if (*rest == '\n')
        putc(*rest++, stream);
    else
        fputs(text_take_printable(&rest).text, stream);
    memmove(state->pending, rest, strlen(rest) + 1);
}

void terminal_put_json(FILE *stream, json_escaper *state, const char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) {
        size_t held = strlen(state->pending);
        state->pending[held] = bytes[i];
        state->pending[held + 1] = '\0';
        if (held + 2 == sizeof state->pending)
            put_first_pending(stream, state);
    }
}

void terminal_end_json(FILE *stream, json_escaper *state) {
    while (*state->pending)
        put_first_pending(stream, state);
}
