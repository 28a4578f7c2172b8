#include <math.h>

#include "base/arith.h"
#include "codec/float_text.h"
#include "codec/number.h"
#include "tensor/convert.h"

/* digits * 10^exponent. When `truncated`, at least 12 leading digits were kept. */
typedef struct {
    uint64_t digits;
    int64_t exponent;
    int64_t whole_digits; /* How many of the written digits are worth 1 or more. */
    bool negative, truncated;
} decimal;

enum { MAX_DIGITS = COUNT_OF(powers_of_ten) - 1 };

/* Takes a run of digits, as if they came before the point. */
static inline const char *take_digits(const char *at, const char *end, decimal *number) {
    for (;; at += WORD_SIZE) {
        uint64_t word = word_load(at, end);
        unsigned count = word_leading_digits(word);
        if (count == 0)
            return at;
        if (!number->truncated && number->digits < powers_of_ten[MAX_DIGITS - count]) {
            number->digits = number->digits * powers_of_ten[count] + word_to_number(word, count);
        } else {
            number->truncated = true;
            number->exponent += count;
        }
        if (count < WORD_SIZE)
            return at + count;
    }
}

static const char *take_exponent(const char *at, const char *end, int64_t *exponent) {
    const int64_t beyond_any_text = INT64_C(1) << 56;
    bool negative = *at == '-';
    int64_t magnitude = 0;
    for (at += !is_digit(*at); at < end && is_digit(*at); at++)
        magnitude = min_i64(magnitude * 10 + (*at - '0'), beyond_any_text);
    *exponent = negative ? -magnitude : magnitude;
    return at;
}

__attribute__((always_inline)) static inline const char *
take_decimal(const char *at, const char *end, decimal *number) {
    *number = (decimal){.negative = *at == '-'};
    const char *whole = at + number->negative;
    if (end - whole > 1 && whole[1] == '.') {
        number->digits = (uint64_t)(*whole - '0');
        at = whole + 1;
    } else {
        at = take_digits(whole, end, number);
    }
    number->whole_digits = at - whole;
    if (at < end && *at == '.') {
        const char *fraction = at + 1;
        at = take_digits(fraction, end, number);
        number->exponent -= at - fraction;
    }
    if (at < end && (*at | 0x20) == 'e') {
        int64_t exponent;
        at = take_exponent(at + 1, end, &exponent);
        number->exponent += exponent;
        number->whole_digits += exponent;
    }
    return at;
}

static uint64_t double_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Half of a float32's last place, in last places of a double. */
#define F32_HALF_STEP (UINT64_C(1) << 28)

/* Whether an estimate that is good to 12 digits could round to the wrong float32. */
static bool near_f32_tie(double estimate) {
    const uint64_t margin = 1 << 18;
    return (double_bits(estimate) + F32_HALF_STEP + margin) % (2 * F32_HALF_STEP) < 2 * margin;
}

static bool may_be_tie(double value, dtype type) {
    if (type == DTYPE_F64 || double_bits(value) % F32_HALF_STEP != 0)
        return false;
    uint64_t narrow;
    convert_values(&narrow, type, &value, DTYPE_F64, 1);
    return value_at(&narrow, type, 0) != value;
}

/* The next digit of a mantissa, or 0 once it has ended. */
static int next_digit(const char **at, const char *end) {
    *at += *at < end && **at == '.';
    return *at < end && is_digit(**at) ? *(*at)++ - '0' : 0;
}

/* `tie` is the double nearest to the unsigned text, and lies halfway between two narrower floats.
 * Moves it a step towards the text. No tie is a power of ten, so their leading digits line up. */
static double break_tie(const char *text, const char *end, double tie) {
    enum { DIGITS_OF_ANY_TIE = 120 };
    char digits[DIGITS_OF_ANY_TIE + 16];
    const char *exact = digits;
    const char *exact_end =
        float_text_scientific(digits, digits + sizeof digits, tie, DIGITS_OF_ANY_TIE);
    while (text < end && (*text == '0' || *text == '.'))
        text++;
    for (ptrdiff_t left = end - text + DIGITS_OF_ANY_TIE; left > 0; left--) {
        int difference = next_digit(&text, end) - next_digit(&exact, exact_end);
        if (difference != 0)
            return nextafter(tie, difference > 0 ? INFINITY : 0);
    }
    return tie;
}

static double read_exactly(const char *text, const char *end, int64_t exponent, dtype type) {
    double value;
    if (!float_text_read(text, end, &value))
        return exponent > 0 ? INFINITY : 0;
    return may_be_tie(value, type) ? break_tie(text, end, value) : value;
}

/* One product or quotient settles most numbers. Jobs take up to a third longer with from_chars. */
static inline bool read_quickly(const decimal *number, dtype type, double *value) {
    static const double exact_powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                          1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                          1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    const int64_t largest = COUNT_OF(exact_powers) - 1;
    if (number->exponent < -largest || number->exponent > largest)
        return false;
    *value = number->exponent <= 0 ? (double)number->digits / exact_powers[-number->exponent]
                                   : (double)number->digits * exact_powers[number->exponent];
    if (type == DTYPE_F32)
        return !near_f32_tie(*value);
    bool rounded_once = !number->truncated && number->digits >> 53 == 0;
    return rounded_once && (number->exponent == 0 || !may_be_tie(*value, type));
}

double number_read_float(const char **at, const char *end, dtype type) {
    static const double signs[] = {1, -1}; /* A branch on the sign would miss half the time. */
    const char *text = *at;
    decimal number;
    *at = take_decimal(text, end, &number);
    double value;
    if (!read_quickly(&number, type, &value))
        value = read_exactly(text + number.negative, *at, number.exponent, type);
    return value * signs[number.negative];
}

static bool read_whole(const char *text, const char *end, int64_t whole_digits, uint64_t *value) {
    *value = 0;
    for (int64_t place = 0;; place++) {
        bool ended = text == end || (*text | 0x20) == 'e';
        if (ended && (place >= whole_digits || *value == 0))
            return true;
        unsigned digit = (unsigned)next_digit(&text, end);
        if (place >= whole_digits ? digit != 0
                                  : __builtin_mul_overflow(*value, 10U, value) ||
                                        __builtin_add_overflow(*value, digit, value))
            return false;
    }
}

bool number_read_integer(const char **at, const char *end, integer *value) {
    const char *text = *at;
    decimal number;
    *at = take_decimal(text, end, &number);
    if ((number.truncated || number.exponent != 0) &&
        !read_whole(text + number.negative, *at, number.whole_digits, &number.digits))
        return false;
    *value = (integer){number.negative && number.digits != 0, number.digits};
    return true;
}

bool integer_fits(integer value, dtype type) {
    uint64_t largest = type == DTYPE_BOOL ? 1 : UINT64_MAX >> (64 - 8 * dtype_size(type));
    if (type == DTYPE_I8 || type == DTYPE_I16 || type == DTYPE_I32 || type == DTYPE_I64)
        return value.magnitude <= largest / 2 + value.negative;
    return !value.negative && value.magnitude <= largest;
}
