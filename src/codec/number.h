/* JSON numbers, read and written exactly. */
#ifndef CONVD_CODEC_NUMBER_H
#define CONVD_CODEC_NUMBER_H

#include "base/arith.h"
#include "codec/word.h"
#include "tensor/dtype.h"

static inline const char *skip_digits(const char *at, const char *end) {
    while (word_leading_digits(word_load(at, end)) == WORD_SIZE)
        at += WORD_SIZE;
    return at + word_leading_digits(word_load(at, end));
}

/* The end of the number that starts at `at`, or NULL if none does. If it is written as an integer,
 * with no point or exponent, `*integer_digits` is raised to its count of digits. */
static inline const char *number_scan(const char *at, const char *end, size_t *integer_digits) {
    if (at == end)
        return NULL;
    at += *at == '-';
    const char *digits = at;
    while (at < end && is_digit(*at))
        at++;
    if (at == digits || (at - digits > 1 && *digits == '0'))
        return NULL;
    if (at < end && *at == '.') {
        digits = at + 1;
        at = skip_digits(digits, end);
    } else if (at == end || (*at | 0x20) != 'e') {
        *integer_digits = max_size(*integer_digits, (size_t)(at - digits));
        return at;
    }
    if (at > digits && at < end && (*at | 0x20) == 'e') {
        digits = at + 1 + (at + 1 < end && (at[1] == '+' || at[1] == '-'));
        at = skip_digits(digits, end);
    }
    return at > digits ? at : NULL;
}

static inline const char *number_end(const char *at, const char *end) {
    return number_scan(at, end, &(size_t){0});
}

/* The two readers take a number that number_end accepted, and move `*at` past it. */

/* Gives a double that rounds to the float type `type` as the number itself would, so that the
 * second rounding does no harm. It is infinite if the number is too large for a double. */
double number_read_float(const char **at, const char *end, dtype type);

typedef struct {
    bool negative; /* Never for zero. */
    uint64_t magnitude;
} integer;

/* False unless it is whole, as 2.0 and 1e3 are, and its magnitude fits. */
bool number_read_integer(const char **at, const char *end, integer *value);

/* Whether `type`, which isn't a float type, holds the value. */
bool integer_fits(integer value, dtype type);

static inline int64_t integer_bits(integer value) {
    return (int64_t)(value.negative ? 0 - value.magnitude : value.magnitude);
}

/* The writers need this much room at `text`, and return the end of the number. Floats get the
 * fewest digits that read back; those that aren't finite become strings. */
enum { NUMBER_ROOM = 32 };

char *number_write_f32(char *text, float value);
char *number_write_f64(char *text, double value);
char *number_write_i64(char *text, int64_t value);
char *number_write_u64(char *text, uint64_t value);
/* One of any dtype, which needn't be aligned. */
char *number_write_value(char *text, const char *value, dtype type);

#endif
