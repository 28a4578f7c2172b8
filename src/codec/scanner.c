#include "codec/scanner.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/arith.h"
#include "base/text.h"
#include "codec/number.h"
#include "codec/unicode.h"

enum { MAX_KEY = 1024 };

void scan_space(scanner *scan) {
    for (;;) {
        const char *at = scan->at, *horizon = scan_horizon(scan);
        while (at < horizon && is_space(*at))
            at++;
        scan->at = at;
        if (at < horizon || at == scan->end)
            return;
        if (!scan_progress(scan))
            scan->at = scan->end;
    }
}

static bool find_line_and_column(const scanner *scan, size_t *line, size_t *column) {
    scanner walk = scanner_over(span_between(scan->start, scan->at), NULL, scan->owner, scan->err);
    size_t lines = 1, columns = 1;
    do {
        for (const char *horizon = scan_horizon(&walk); walk.at < horizon; walk.at++) {
            lines += *walk.at == '\n';
            columns = *walk.at == '\n' ? 1 : columns + ((*walk.at & 0xC0) != 0x80);
        }
        if (!scan_progress(&walk))
            return false;
    } while (walk.at < walk.end);
    *line = lines;
    *column = columns;
    return true;
}

bool scan_malformed(scanner *scan, const char *format, ...) {
    size_t line, column;
    if (!find_line_and_column(scan, &line, &column))
        return false;
    char reason[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    return FAIL(scan->err, ERR_MALFORMED_BODY, NULL,
                "%s is not valid JSON at line %zu, column %zu: %s", scan->what, line, column,
                reason);
}

static bool is_token_character(char c) {
    return c > ' ' && c < 0x7F && !strchr(",:[]{}\"", c);
}

static int token_length(const scanner *scan) {
    int length = 1;
    if (is_token_character(*scan->at))
        while (length < 24 && scan->at + length < scan->end && is_token_character(scan->at[length]))
            length++;
    return length;
}

bool scan_expected(scanner *scan, const char *expected) {
    unsigned char found = (unsigned char)scan_peek(scan);
    if (scan->at == scan->end)
        return scan_malformed(scan, "expected %s, but the text ends there", expected);
    if (found == 0)
        return scan_malformed(scan, "expected %s, but found the byte 0x00; " TEXT_ENCODINGS,
                              expected);
    if (found <= ' ' || found >= 0x7F)
        return scan_malformed(scan, "expected %s, but found the byte 0x%02X", expected, found);
    return scan_malformed(scan, "expected %s, but found '%.*s'", expected, token_length(scan),
                          scan->at);
}

const char *scan_kind(scanner *scan) {
    switch (scan_peek(scan)) {
    case '{':
        return "an object";
    case '[':
        return "an array";
    case '"':
        return "a string";
    case 't':
    case 'f':
        return "a boolean";
    case 'n':
        return "null";
    default:
        return "a number";
    }
}

const char *scan_non_finite(scanner *scan) {
    static const struct {
        const char *bare, *quoted;
    } names[] = {{"NaN", "\"NaN\""}, {"Infinity", "\"Infinity\""}, {"-Infinity", "\"-Infinity\""}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        bool bare = scan_word(scan, names[i].bare);
        scan->nonstandard |= bare;
        if (bare || scan_word(scan, names[i].quoted))
            return names[i].bare;
    }
    return NULL;
}

bool scan_count(scanner *scan, int64_t *count) {
    scan_peek(scan);
    const char *at = scan->at;
    integer value;
    if (!number_end(at, scan->end) || !number_read_integer(&at, scan->end, &value) ||
        value.negative || !integer_fits(value, DTYPE_I64))
        return false;
    scan->nonstandard |= skip_digits(scan->at, at) != at;
    scan->at = at;
    *count = integer_bits(value);
    return true;
}

static bool enter(scanner *scan, const char *opener, const char *expected) {
    if (!scan_word(scan, opener))
        return scan_expected(scan, expected);
    if (++scan->depth > MAX_JSON_NESTING)
        return FAIL(scan->err, ERR_TOO_LARGE, NULL,
                    "JSON nesting may be %d deep, a fixed limit, and %s reaches %d at byte %zu",
                    MAX_JSON_NESTING, scan->what, scan->depth, (size_t)(scan->at - scan->start));
    return true;
}

bool scan_array(scanner *scan, value_reader *read, void *context) {
    if (!enter(scan, "[", "an array"))
        return false;
    if (scan_peek(scan) != ']') {
        do {
            if (!read(scan, context) || !scan_progress(scan))
                return false;
        } while (scan_word(scan, ","));
    }
    scan->depth--;
    return scan_word(scan, "]") || scan_expected(scan, "',' or ']'");
}

bool scan_repeated_key(scanner *scan, const member *found) {
    scan->at = scan->start + found->position;
    return scan_malformed(scan, "the key \"%.100s\" is repeated", found->key);
}

static int index_of_key(const char *key, const char *const *known_keys) {
    for (int i = 0; known_keys && known_keys[i]; i++)
        if (!strcmp(key, known_keys[i]))
            return i;
    return UNKNOWN_KEY;
}

/* The limit is on the decoded key, so that any name that was accepted can be written and read back.
 * Inlined, its buffer would be on the stack once for each level of nesting. */
__attribute__((noinline)) static bool decode_key(char key[MAX_KEY + 1], span raw) {
    enum { LONGEST_ESCAPE = 6 };
    char decoded[LONGEST_ESCAPE * MAX_KEY];
    if (raw.size > sizeof decoded)
        return false;
    size_t size = (size_t)(unescape(decoded, raw) - decoded);
    if (size <= MAX_KEY)
        *(char *)mempcpy(key, decoded, size) = '\0';
    return size <= MAX_KEY;
}

static bool scan_key(scanner *scan, char key[MAX_KEY + 1], member *found) {
    if (scan_peek(scan) != '"')
        return scan_expected(scan, "a key in double quotes");
    found->position = (size_t)(scan->at - scan->start);
    span raw;
    bool has_escapes;
    if (!scan_raw_string(scan, &raw, &has_escapes))
        return false;
    if (!decode_key(key, raw))
        return FAIL(scan->err, ERR_TOO_LARGE, NULL,
                    "a JSON key may have %d bytes, a fixed limit, and the one at byte %zu has more",
                    MAX_KEY, found->position);
    return scan_word(scan, ":") || scan_expected(scan, "':'");
}

bool scan_object(scanner *scan, const char *const *known_keys, member_reader *read, void *context) {
    if (!enter(scan, "{", "an object"))
        return false;
    if (scan_peek(scan) != '}') {
        uint32_t seen = 0;
        do {
            char key[MAX_KEY + 1];
            member found = {.key = key};
            if (!scan_key(scan, key, &found))
                return false;
            found.index = index_of_key(key, known_keys);
            uint32_t bit = found.index == UNKNOWN_KEY ? 0 : 1U << found.index;
            if (seen & bit)
                return scan_repeated_key(scan, &found);
            seen |= bit;
            if (!read(scan, &found, context) || !scan_progress(scan))
                return false;
        } while (scan_word(scan, ","));
    }
    scan->depth--;
    return scan_word(scan, "}") || scan_expected(scan, "',' or '}'");
}

static bool skip_item(scanner *scan, void *context) {
    (void)context;
    return scan_skip(scan);
}

static bool skip_member(scanner *scan, const member *found, void *context) {
    (void)found;
    return skip_item(scan, context);
}

bool scan_skip(scanner *scan) {
    char next = scan_peek(scan);
    if (next == '{')
        return scan_object(scan, NULL, skip_member, NULL);
    if (next == '[')
        return scan_array(scan, skip_item, NULL);
    if (next == '"')
        return scan_raw_string(scan, &(span){0}, &(bool){false});
    const char *end = number_end(scan->at, scan->end);
    if (end)
        scan->nonstandard |= isinf(number_read_float(&scan->at, end, DTYPE_F64)) != 0;
    return end || scan_word(scan, "true") || scan_word(scan, "false") || scan_word(scan, "null") ||
           scan_non_finite(scan) || scan_expected(scan, "a value");
}

static bool scan_end(scanner *scan) {
    scan_peek(scan);
    return scan->at == scan->end ? scan_progress(scan) : scan_expected(scan, "nothing more");
}

bool scan_document(scanner *scan, value_reader *read, void *context) {
    scanner again = *scan;
    if (read(scan, context))
        return scan_end(scan);
    const unsigned unprocessable = 422;
    if (error_kinds[scan->err->code].status == unprocessable && scan_skip(&again))
        scan_end(&again);
    return false;
}

const char *nearest_key(const char *key, const char *const *known_keys, size_t *distance) {
    nearest_name search = {.given = key};
    for (; *known_keys; known_keys++)
        nearest_name_offer(&search, *known_keys);
    if (distance)
        *distance = search.distance;
    return search.best;
}
