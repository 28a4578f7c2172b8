/* The encodings that JSON arrives in. */
#ifndef CONVD_CODEC_UNICODE_H
#define CONVD_CODEC_UNICODE_H

#include <stdint.h>

#include "codec/message.h"

/* The length of the valid UTF-8 sequence at `at`, or 0. */
size_t utf8_sequence(const char *at, const char *end);
bool utf8_is_valid(span text);

/* Writes up to 4 bytes and returns their end. */
char *utf8_put(char *text, uint32_t code_point);

static inline bool is_surrogate(uint32_t unit) {
    return unit >= 0xD800 && unit <= 0xDFFF;
}

/* The code point of a surrogate pair, or 0 if they aren't one. */
uint32_t surrogates_join(uint32_t high, uint32_t low);

/* Drops a byte order mark, and turns UTF-16 into UTF-8 that `owner` keeps. */
bool text_to_utf8(message *owner, span *text, error *err);

#endif
