#include "codec/unicode.h"

#include "codec/builder.h"

size_t utf8_sequence(const char *at, const char *end) {
    unsigned char lead = (unsigned char)*at;
    if (lead < 0x80)
        return 1;
    size_t length = 2U + (lead >= 0xE0) + (lead >= 0xF0);
    if (lead < 0xC2 || lead > 0xF4 || (size_t)(end - at) < length)
        return 0;
    uint32_t code_point = lead & (0x7FU >> length);
    for (size_t i = 1; i < length; i++)
        code_point = code_point << 6 | ((unsigned char)at[i] & 0x3FU);
    /* Only the one right spelling survives the way back. */
    char again[4];
    bool same = utf8_put(again, code_point) == again + length && !memcmp(again, at, length);
    return same && code_point <= 0x10FFFF && !is_surrogate(code_point) ? length : 0;
}

bool utf8_is_valid(span text) {
    for (size_t at = 0, length = 0; at < text.size; at += length) {
        length = utf8_sequence(text.data + at, text.data + text.size);
        if (length == 0)
            return false;
    }
    return true;
}

char *utf8_put(char *text, uint32_t code_point) {
    static const unsigned char leads[] = {0x00, 0xC0, 0xE0, 0xF0};
    int following = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    *text++ = (char)(leads[following] | code_point >> 6 * following);
    while (following-- > 0)
        *text++ = (char)(0x80 | (code_point >> 6 * following & 0x3F));
    return text;
}

uint32_t surrogates_join(uint32_t high, uint32_t low) {
    if (high >> 10 != 0xD800 >> 10 || low >> 10 != 0xDC00 >> 10)
        return 0;
    return 0x10000 + ((high & 0x3FF) << 10 | (low & 0x3FF));
}

static uint32_t unit_at(span text, size_t offset, bool big_endian) {
    const unsigned char *bytes = (const unsigned char *)text.data + offset;
    return (uint32_t)bytes[!big_endian] << 8 | bytes[big_endian];
}

static bool from_utf16(message *owner, span *text, bool big_endian, error *err) {
    if (text->size % 2 != 0)
        return FAIL(err, ERR_MALFORMED_BODY, NULL,
                    "the text is UTF-16 but ends inside a character, at byte %zu; with curl, send "
                    "such a file with --data-binary @FILE, not -d",
                    text->size);
    size_t room = 0;
    for (size_t at = 0; at < text->size; at += 2) {
        room += unit_at(*text, at, big_endian) < 0x80 ? 1 : 3;
        if (!checkpoint_count(owner->held.checkpoint, 2, err))
            return false;
    }
    char *start = builder_allocate(owner, room, err), *out = start;
    if (!start)
        return false;
    for (size_t at = 0; at < text->size; at += 2) {
        uint32_t code_point = unit_at(*text, at, big_endian);
        if (is_surrogate(code_point)) {
            at += 2;
            code_point =
                surrogates_join(code_point, at < text->size ? unit_at(*text, at, big_endian) : 0);
            if (code_point == 0)
                return FAIL(err, ERR_MALFORMED_BODY, NULL,
                            "the text is UTF-16 but has half a surrogate pair at byte %zu", at - 2);
        }
        out = utf8_put(out, code_point);
        if (!checkpoint_count(owner->held.checkpoint, 2, err))
            return false;
    }
    *text = (span){start, (size_t)(out - start)};
    return true;
}

bool text_to_utf8(message *owner, span *text, error *err) {
    if (text->size >= 2) {
        /* Without a mark, UTF-16 shows in JSON's first character, which is ASCII. */
        bool big_endian = text->data[0] == 0 || span_starts_with(*text, "\xFE\xFF");
        bool little_endian = text->data[1] == 0 || span_starts_with(*text, "\xFF\xFE");
        if (big_endian != little_endian && !from_utf16(owner, text, big_endian, err))
            return false;
    }
    if (span_starts_with(*text, "\xEF\xBB\xBF"))
        *text = span_after(*text, 3);
    return true;
}
