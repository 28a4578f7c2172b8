/* Small operations on spans. */
#ifndef CONVD_CODEC_SLICE_H
#define CONVD_CODEC_SLICE_H

#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include "base/span.h"

static inline span span_of(const char *text) {
    return (span){text, strlen(text)};
}

static inline span span_between(const char *start, const char *end) {
    return (span){start, (size_t)(end - start)};
}

static inline const char *span_end(span of) {
    return of.data + of.size;
}

static inline span span_after(span of, size_t count) {
    return (span){of.data + count, of.size - count};
}

static inline bool span_starts_with(span text, const char *prefix) {
    return text.size >= strlen(prefix) && !memcmp(text.data, prefix, strlen(prefix));
}

static inline bool span_ends_with(span text, const char *suffix) {
    return text.size >= strlen(suffix) &&
           span_starts_with(span_after(text, text.size - strlen(suffix)), suffix);
}

/* Whether it starts as `pattern` does, in which '?' stands for any byte. */
static inline bool span_matches(span text, span pattern) {
    for (size_t i = 0; i < pattern.size; i++)
        if (i == text.size || (pattern.data[i] != '?' && pattern.data[i] != text.data[i]))
            return false;
    return true;
}

/* For a string literal, which may hold zeros. */
#define SPAN_OF_LITERAL(text) \
    { text, sizeof(text) - 1 }

static inline bool span_equals(span text, const char *other) {
    return text.size == strlen(other) && span_starts_with(text, other);
}

static inline bool span_equals_any_case(span text, const char *other) {
    return text.size == strlen(other) && !strncasecmp(text.data, other, text.size);
}

static inline bool is_space(char c) {
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

static inline span span_trim(span text) {
    while (text.size > 0 && is_space(text.data[0]))
        text = span_after(text, 1);
    while (text.size > 0 && is_space(text.data[text.size - 1]))
        text.size--;
    return text;
}

/* Takes what comes before the first `separator`, or all, and leaves what follows it. */
static inline span span_split(span *rest, char separator) {
    const char *found = memchr(rest->data, separator, rest->size);
    span first = found ? span_between(rest->data, found) : *rest;
    *rest = span_after(*rest, first.size + (found != NULL));
    return first;
}

/* For "%.*s": as much of a client's text as a message should quote. */
static inline int span_quoted_length(span text) {
    return text.size < 60 ? (int)text.size : 60;
}

#endif
