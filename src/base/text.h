/* Helpers for text that came from a client. */
#ifndef CONVD_BASE_TEXT_H
#define CONVD_BASE_TEXT_H

#include <stdint.h>

#include "base/span.h"

/* The length of the valid UTF-8 sequence that starts `text`, which is not empty, or 0. */
size_t utf8_decode(span text, uint32_t *code_point);

/* Replaces each byte that is not part of valid UTF-8 with '?'. */
void text_repair_utf8(char *text);

typedef struct {
    char text[8];
} printable_character;

/* Takes one character from `*text`, which is not at its end, in a form that is safe in a log or on
 * a terminal. One that could start an escape sequence, break the line or reorder it is written as
 * JSON's \uXXXX, and a byte that is not part of valid UTF-8 as '?'. */
printable_character text_take_printable(const char **text);

/* Finds the known name that a misspelt one most likely meant:
 *
 *     nearest_name search = {.given = key};
 *     for (...) nearest_name_offer(&search, names[i]);
 *     ... search.best ...
 */
typedef struct {
    const char *given;
    const char *best; /* NULL until a name is offered. */
    size_t distance;  /* Edits from `given` to `best`, ignoring letter case. */
} nearest_name;

void nearest_name_offer(nearest_name *search, const char *candidate);

#endif
