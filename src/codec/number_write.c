#include "codec/float_text.h"
#include "codec/number.h"
#include "tensor/convert.h"
#include "tensor/half.h"

enum { WORD_LIMIT = 100000000 };

static inline void put_digits(char *text, uint64_t digits) {
    digits += EACH_BYTE('0');
    memcpy(text, &digits, WORD_SIZE);
}

static inline char *write_short(char *text, uint32_t value) {
    uint64_t digits = word_from_number(value);
    unsigned zeros = (unsigned)__builtin_ctzll(digits | UINT64_C(1) << 56) / 8;
    put_digits(text, digits >> 8 * zeros);
    return text + WORD_SIZE - zeros;
}

char *number_write_u64(char *text, uint64_t value) {
    if (value < WORD_LIMIT)
        return write_short(text, (uint32_t)value);
    text = number_write_u64(text, value / WORD_LIMIT);
    put_digits(text, word_from_number((uint32_t)(value % WORD_LIMIT)));
    return text + WORD_SIZE;
}

char *number_write_i64(char *text, int64_t value) {
    *text = '-';
    return number_write_u64(text + (value < 0), value < 0 ? 0 - (uint64_t)value : (uint64_t)value);
}

/* Negative zero keeps a point, because many readers would take "-0" for the integer 0. */
static char *write_special(char *text, double value) {
    if (value == 0)
        return stpcpy(text, signbit(value) ? "-0.0" : "0");
    if (isnan(value))
        return stpcpy(text, "\"NaN\"");
    return stpcpy(text, value < 0 ? "\"-Infinity\"" : "\"Infinity\"");
}

char *number_write_f64(char *text, double value) {
    if (value == 0 || !isfinite(value))
        return write_special(text, value);
    if (fabs(value) <= 0x1p53 && value == (double)(int64_t)value)
        return number_write_i64(text, (int64_t)value);
    return float_text_shortest_f64(text, text + NUMBER_ROOM, value);
}

/* The decimal with the fewest digits among those nearer to mantissa / 2^bits than to its two
 * neighbours, times 10^places. That scale makes the gap between neighbours 1 to 10, so it holds an
 * integer and at most one multiple of ten. Its ends are never integers. */
static inline uint64_t shortest_scaled(uint64_t mantissa, unsigned bits, unsigned places) {
    uint64_t half_gap = powers_of_ten[places] >> places;
    uint64_t centre = 2 * mantissa * half_gap;
    unsigned shift = bits + 1 - places;
    uint64_t tens = (uint32_t)((centre + half_gap) >> shift) / 10 * UINT64_C(10);
    uint64_t nearest = (centre + (UINT64_C(1) << (shift - 1)) - 1 + (centre >> shift & 1)) >> shift;
    uint64_t use_tens = 0 - (uint64_t)(tens > (centre - half_gap) >> shift);
    return nearest ^ ((nearest ^ tens) & use_tens);
}

/* Sixteen places, not all zero, less the zeros at their end. */
static inline char *write_fraction(char *text, uint64_t fraction) {
    uint64_t first = word_from_number((uint32_t)(fraction / WORD_LIMIT));
    uint64_t second = word_from_number((uint32_t)(fraction % WORD_LIMIT));
    put_digits(text, first);
    put_digits(text + WORD_SIZE, second);
    size_t words = 1 + (second != 0);
    uint64_t last = second | (first & (words - 2));
    return text + words * WORD_SIZE - __builtin_clzll(last) / 8;
}

/* Everyday magnitudes are done in 64-bit integers, several times faster than in general. */
char *number_write_f32(char *text, float value) {
    enum { MANTISSA_BITS = 23, BIAS = 127, LOG10_2_IN_4096THS = 1233 };
    float magnitude = fabsf(value);
    if (!(magnitude >= 1e-3F && magnitude <= 0x1p24F))
        return value == 0 || !isfinite(value)
                   ? write_special(text, value)
                   : float_text_shortest_f32(text, text + NUMBER_ROOM, value);
    *text = '-';
    text += value < 0;
    uint32_t whole = (uint32_t)magnitude;
    text = write_short(text, whole);
    if ((float)whole == magnitude)
        return text;

    /* A power of two has a nearer neighbour below, but those in this range come out exact. */
    uint32_t raw = float_bits(magnitude);
    unsigned bits = BIAS + MANTISSA_BITS - (raw >> MANTISSA_BITS);
    unsigned places = bits * LOG10_2_IN_4096THS / 4096 + 1;
    uint64_t mantissa = raw % (1U << MANTISSA_BITS) + (1U << MANTISSA_BITS);
    uint64_t fraction = shortest_scaled(mantissa, bits, places) - whole * powers_of_ten[places];
    *text = '.';
    return write_fraction(text + 1, fraction * powers_of_ten[2 * WORD_SIZE - places]);
}

char *number_write_value(char *text, const char *value, dtype type) {
    int64_t bits = 0;
    memcpy(&bits, value, dtype_size(type));
    switch (type) {
    case DTYPE_F64:
        return number_write_f64(text, value_at(value, type, 0));
    case DTYPE_I64:
        return number_write_i64(text, bits);
    case DTYPE_U64:
        return number_write_u64(text, (uint64_t)bits);
    case DTYPE_BOOL:
        return stpcpy(text, bits ? "true" : "false");
    default:
        return dtype_is_float(type) ? number_write_f32(text, (float)value_at(value, type, 0))
                                    : number_write_i64(text, (int64_t)value_at(value, type, 0));
    }
}
