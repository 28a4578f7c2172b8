#include "base/text.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

#include "base/arith.h"

/* The length of the valid UTF-8 sequence at `bytes`, or 0. */
static size_t sequence_length(const unsigned char *bytes) {
    static const uint32_t least_code_point[] = {0, 0, 0x80, 0x800, 0x10000};
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xC0 || bytes[0] >= 0xF8)
        return 0;
    size_t length = 2U + (bytes[0] >= 0xE0) + (bytes[0] >= 0xF0);
    uint32_t code_point = bytes[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        code_point = code_point << 6 | (bytes[i] & 0x3FU);
    }
    bool surrogate = code_point >= 0xD800 && code_point <= 0xDFFF;
    bool valid = code_point >= least_code_point[length] && code_point <= 0x10FFFF && !surrogate;
    return valid ? length : 0;
}

void text_repair_utf8(char *text) {
    while (*text) {
        size_t length = sequence_length((const unsigned char *)text);
        if (length == 0)
            *text++ = '?';
        text += length;
    }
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
