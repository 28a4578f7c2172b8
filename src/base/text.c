#include "base/text.h"

#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"

size_t utf8_decode(span text, uint32_t *code_point) {
    static const uint32_t least_code_point[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text.data;
    *code_point = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xC0 || bytes[0] >= 0xF8)
        return 0;
    size_t length = 2U + (bytes[0] >= 0xE0) + (bytes[0] >= 0xF0);
    uint32_t value = bytes[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if (i == text.size || (bytes[i] & 0xC0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3FU);
    }
    *code_point = value;
    bool surrogate = value >= 0xD800 && value <= 0xDFFF;
    return value >= least_code_point[length] && value <= 0x10FFFF && !surrogate ? length : 0;
}

void text_repair_utf8(char *text) {
    while (*text) {
        size_t length = utf8_decode((span){text, strnlen(text, 4)}, &(uint32_t){0});
        if (length == 0)
            *text++ = '?';
        text += length;
    }
}

/* C0, DEL and C1; then Unicode's Bidi_Control, with the line and paragraph separators. */
static bool is_control(uint32_t code_point) {
    static const uint32_t ranges[][2] = {{0, 0x1F},        {0x7F, 0x9F},     {0x61C, 0x61C},
                                         {0x200E, 0x200F}, {0x2028, 0x202E}, {0x2066, 0x2069}};
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        if (code_point >= ranges[i][0] && code_point <= ranges[i][1])
            return true;
    return false;
}

printable_character text_take_printable(const char **text) {
    printable_character out = {"?"};
    uint32_t code_point;
    size_t length = utf8_decode((span){*text, strnlen(*text, 4)}, &code_point);
    if (length > 0 && is_control(code_point))
        snprintf(out.text, sizeof out.text, "\\u%04x", (uint16_t)code_point);
    else
        memcpy(out.text, *text, length);
    *text += max_size(length, 1);
    return out;
}

/* Names are compared on this many characters, which bounds the work on a long key. */
enum { COMPARED_LENGTH = 64 };

static size_t edit_distance(const char *a, const char *b) {
    size_t a_length = strnlen(a, COMPARED_LENGTH), b_length = strnlen(b, COMPARED_LENGTH);
    size_t row[COMPARED_LENGTH + 1];
    for (size_t j = 0; j <= COMPARED_LENGTH; j++)
        row[j] = j;
    for (size_t i = 0; i < a_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b_length; j++) {
            bool differ = tolower((unsigned char)a[i]) != tolower((unsigned char)b[j]);
            size_t best = min_size(diagonal + differ, min_size(row[j], row[j + 1]) + 1);
            diagonal = row[j + 1];
            row[j + 1] = best;
        }
    }
    return row[b_length];
}

void nearest_name_offer(nearest_name *search, const char *candidate) {
    size_t distance = edit_distance(search->given, candidate);
    if (!search->best || distance < search->distance) {
        search->best = candidate;
        search->distance = distance;
    }
}
