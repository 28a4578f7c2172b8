#include "base/text.h"
#include "codec/scanner.h"
#include "codec/unicode.h"
#include "codec/word.h"

/* The code unit of the \uXXXX at `at`, or 0 if there is none. */
static uint32_t escaped_unit(const char *at, const char *end) {
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return 0;
    uint32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        int letter = (at[i] | 0x20) - 'a';
        if (!is_digit(at[i]) && (letter < 0 || letter > 5))
            return 0;
        unit = unit << 4 | (uint32_t)(is_digit(at[i]) ? at[i] - '0' : letter + 10);
    }
    return unit;
}

/* Takes the escape at `*at` and gives its code point. That is 0 for a bad escape, and for \u0000,
 * which would cut a name short. */
static uint32_t take_escape(const char **at, const char *end) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = end - *at >= 2 ? memchr(letters, (*at)[1], sizeof letters - 1) : NULL;
    if (letter) {
        *at += 2;
        return (uint32_t)meanings[letter - letters];
    }
    uint32_t code_point = escaped_unit(*at, end);
    if (is_surrogate(code_point))
        code_point = surrogates_join(code_point, escaped_unit(*at + 6, end));
    if (code_point != 0)
        *at += code_point > 0xFFFF ? 12 : 6;
    return code_point;
}

/* Stops at a quote, a backslash, a control character or a byte that isn't ASCII. */
static const char *skip_plain_text(const char *at, const char *end) {
    for (;; at += WORD_SIZE) {
        uint64_t word = word_load(at, end);
        uint64_t quotes = (word ^ EACH_BYTE('"')) - EACH_BYTE(1);
        uint64_t backslashes = (word ^ EACH_BYTE('\\')) - EACH_BYTE(1);
        unsigned plain = word_before_mark(quotes | backslashes | (word - EACH_BYTE(' ')) | word);
        if (plain < WORD_SIZE)
            return at + plain;
    }
}

bool scan_raw_string(scanner *scan, span *raw, bool *has_escapes) {
    if (!scan_word(scan, "\""))
        return scan_expected(scan, "a string");
    *raw = (span){scan->at, 0};
    *has_escapes = false;
    while (scan->at < scan->end) {
        if (!scan_progress(scan))
            return false;
        const char *horizon = scan_horizon(scan);
        scan->at = skip_plain_text(scan->at, horizon);
        if (scan->at == horizon)
            continue;
        unsigned char next = (unsigned char)*scan->at;
        if (next == '"') {
            *raw = span_between(raw->data, scan->at++);
            return true;
        }
        if (next == '\\') {
            *has_escapes = true;
            if (take_escape(&scan->at, scan->end) == 0)
                return scan_malformed(scan, "a string has a bad escape, or \\u0000");
        } else if (next < ' ') {
            return scan_malformed(scan, "a string has the control character 0x%02X", next);
        } else {
            size_t length = utf8_decode(span_between(scan->at, scan->end), &(uint32_t){0});
            if (length == 0)
                return scan_malformed(scan, "a string has the byte 0x%02X, which is not UTF-8",
                                      next);
            scan->at += length;
        }
    }
    return scan_malformed(scan, "the text ends inside a string");
}

char *unescape(char *target, span raw) {
    for (const char *at = raw.data, *end = span_end(raw); at < end;) {
        if (*at == '\\')
            target = utf8_put(target, take_escape(&at, end));
        else
            *target++ = *at++;
    }
    return target;
}

bool scan_compact(scanner *scan, span raw, span *compact) {
    char *start = builder_allocate(scan->owner, raw.size, scan->err), *kept = start;
    if (!start)
        return false;
    for (const char *at = raw.data, *end = span_end(raw); at < end;) {
        char *character = kept;
        if (*at == '\\')
            kept = utf8_put(kept, take_escape(&at, end));
        else
            *kept++ = *at++;
        kept -= is_space(*character);
        if (!checkpoint_count(scan->owner->held.checkpoint, 1, scan->err))
            return false;
    }
    *compact = span_between(start, kept);
    return true;
}

bool scan_string(scanner *scan, const char **text) {
    span raw = {0};
    bool has_escapes;
    if (!scan_raw_string(scan, &raw, &has_escapes))
        return false;
    char *copy = builder_allocate(scan->owner, raw.size + 1, scan->err);
    if (!copy)
        return false;
    *unescape(copy, raw) = '\0';
    *text = copy;
    return true;
}
