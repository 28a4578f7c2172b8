#include "codec/unicode.h"

#include <errno.h>
#include <iconv.h>

#include "base/arith.h"
#include "base/text.h"
#include "codec/builder.h"

bool utf8_is_valid(span text) {
    for (size_t at = 0, length = 0; at < text.size; at += length) {
        length = utf8_decode(span_after(text, at), &(uint32_t){0});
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

/* Converts a stride at a time. A character that a stride cuts in two begins the next. */
static bool convert(iconv_t converter, span *text, char *target, size_t room, checkpoint *point,
                    error *err) {
    char *in = (char *)text->data, *out = target;
    for (size_t rest = text->size; rest > 0; rest = (size_t)(span_end(*text) - in)) {
        size_t stride = min_size(rest, CHECKPOINT_STRIDE), left = stride;
        if (iconv(converter, &in, &left, &out, &room) == (size_t)-1 && left == stride)
            return FAIL(err, ERR_MALFORMED_BODY, NULL, "the text is UTF-16 but %s at byte %zu%s",
                        errno == EINVAL ? "ends inside a character" : "has half a surrogate pair",
                        text->size - rest,
                        rest == 1 ? "; with curl, send such a file with --data-binary @FILE, not -d"
                                  : "");
        if (!checkpoint_count(point, stride - left, err))
            return false;
    }
    *text = span_between(target, out);
    return true;
}

static bool from_utf16(message *owner, span *text, error *err) {
    size_t room = size_mul(text->size / 2, 3);
    char *target = builder_allocate(owner, room, err);
    if (!target)
        return false;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return FAIL(err, ERR_UNSUPPORTED_MEDIA_TYPE, NULL,
                    "the text is UTF-16, which this system's iconv can't read: save it as UTF-8");
    bool converted = convert(converter, text, target, room, owner->held.checkpoint, err);
    iconv_close(converter);
    return converted;
}

bool text_to_utf8(message *owner, span *text, error *err) {
    if (span_starts_with(*text, "\xFF\xFE") || span_starts_with(*text, "\xFE\xFF"))
        return from_utf16(owner, text, err);
    if (span_starts_with(*text, "\xEF\xBB\xBF"))
        *text = span_after(*text, 3);
    return true;
}
