/* Text from a file or a server may not steer the terminal, so its controls are shown as \uXXXX. */
#ifndef CONVCTL_TERMINAL_H
#define CONVCTL_TERMINAL_H

#include <stdio.h>

#include "base/error.h"

/* Writes text whose line breaks are escaped too. */
void terminal_put_line(FILE *stream, const char *text);

/* As printf. Only a line break that ends the format stays one. */
void terminal_print(const char *format, ...) PRINTF_LIKE(1, 2);

/* Writes JSON, which means the same afterwards, in pieces that may end inside a character. */
typedef struct {
    char pending[5];
} json_escaper;

void terminal_put_json(FILE *stream, json_escaper *state, const char *bytes, size_t size);
void terminal_end_json(FILE *stream, json_escaper *state);

#endif
