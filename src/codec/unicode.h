/* The encodings that text arrives in. */
#ifndef CONVD_CODEC_UNICODE_H
#define CONVD_CODEC_UNICODE_H

#include <stdint.h>

#include "codec/message.h"

/* For a message about a zero byte, which other encodings are full of. */
#define TEXT_ENCODINGS "text must be UTF-8, or UTF-16 with a byte order mark"

bool utf8_is_valid(span text);

/* Writes up to 4 bytes and returns their end. */
char *utf8_put(char *text, uint32_t code_point);

static inline bool is_surrogate(uint32_t unit) {
    return unit >= 0xD800 && unit <= 0xDFFF;
}

/* The code point of a surrogate pair, or 0 if they aren't one. */
uint32_t surrogates_join(uint32_t high, uint32_t low);

/* Drops a byte order mark. If that is UTF-16's, it turns the text into UTF-8 that `owner` keeps. */
bool text_to_utf8(message *owner, span *text, error *err);

#endif
