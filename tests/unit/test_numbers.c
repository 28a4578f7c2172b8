/* Numbers as text, against the C library. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/arith.h"
#include "codec/number.h"
#include "tensor/convert.h"
#include "tensor/half.h"

static uint64_t random_bits(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return state ^ state >> 32;
}

static double read_as(const char *text, dtype type) {
    const char *at = text, *end = text + strlen(text);
    assert_ptr_equal(number_end(text, end), end);
    double wide = number_read_float(&at, end, type);
    assert_ptr_equal(at, end);
    uint64_t narrow;
    convert_values(&narrow, type, &wide, DTYPE_F64, 1);
    return value_at(&narrow, type, 0);
}

static void expect_read(const char *text, dtype type, double expected) {
    double got = read_as(text, type);
    if (got != expected || signbit(got) != signbit(expected))
        fail_msg("%s as %s gave %a, not %a", text, dtype_name(type), got, expected);
}

static void expect_read_as_by_libc(const char *text) {
    expect_read(text, DTYPE_F32, strtof(text, NULL));
    expect_read(text, DTYPE_F64, strtod(text, NULL));
}

static void only_json_numbers_are_numbers(void **state) {
    (void)state;
    const char *others[] = {"",   "-",   "+1", ".5",  "1.",  "1.e3",
                            "01", "-01", "1e", "1e+", "--1", "e5"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_null(number_end(others[i], others[i] + strlen(others[i])));
}

static void reading_matches_the_c_library(void **state) {
    (void)state;
    const char *edges[] = {"0",
                           "-0",
                           "-0.0e7",
                           "1E+2",
                           "1e-400",
                           "-1e-400",
                           "1e400",
                           "4.9e-324",
                           "1.4e-45",
                           "7e-46",
                           "7.1e-46",
                           "3.4028235e38",
                           "3.4028236e38",
                           "0e99999999999999999999",
                           "1e-99999999999999999999",
                           "9007199254740993",
                           "0.00000000000000000000000000000000000001e38",
                           "123456789012345678901234567890",
                           "7.038531e-26"};
    for (size_t i = 0; i < COUNT_OF(edges); i++)
        expect_read_as_by_libc(edges[i]);
    for (int i = 0; i < 40000; i++) {
        char text[96];
        double value = ldexp((double)(int64_t)random_bits(), (int)(random_bits() % 120) - 130);
        snprintf(text, sizeof text, i % 2 ? "%.*e" : "%.*f", (int)(random_bits() % 30), value);
        expect_read_as_by_libc(text);
    }
}

/* A double can't tell these three texts apart, so rounding through one gets some wrong. */
static void expect_rounding_around(double low, double high, bool low_is_even, dtype type) {
    enum { LAST_DIGIT = 151 };
    char text[200];
    snprintf(text, sizeof text, "%.150e", (low + high) / 2);
    expect_read(text, type, low_is_even ? low : high);
    text[LAST_DIGIT] = '1';
    expect_read(text, type, high);
    text[LAST_DIGIT] = '0';
    int at = LAST_DIGIT;
    for (; text[at] == '0' || text[at] == '.'; at--)
        text[at] = text[at] == '.' ? '.' : '9';
    text[at]--;
    expect_read(text, type, low);
}

static void ties_are_broken_by_the_last_digit(void **state) {
    (void)state;
    for (uint16_t bits = 0; bits < 0x7BFF; bits += 7)
        expect_rounding_around(float_from_f16(bits), float_from_f16(bits + 1), bits % 2 == 0,
                               DTYPE_F16);
    for (uint16_t bits = 0; bits < 0x7F7F; bits += 7)
        expect_rounding_around(float_from_bf16(bits), float_from_bf16(bits + 1), bits % 2 == 0,
                               DTYPE_BF16);
    for (uint32_t bits = 0; bits < 0x7F7FFFFF; bits += 500009)
        expect_rounding_around(float_from_bits(bits), float_from_bits(bits + 1), bits % 2 == 0,
                               DTYPE_F32);
    expect_read("16777217", DTYPE_F32, 16777216);
    expect_read("16777217.0000000001", DTYPE_F32, 16777218);
    expect_read("65519.99999999999999", DTYPE_F16, 65504);
    expect_read("65520", DTYPE_F16, INFINITY);
}

static bool read_integer(const char *text, dtype type, int64_t *bits) {
    integer value;
    if (!number_read_integer(&text, text + strlen(text), &value) || !integer_fits(value, type))
        return false;
    *bits = integer_bits(value);
    return true;
}

static void integers_never_pass_through_a_float(void **state) {
    (void)state;
    const struct {
        const char *text;
        dtype type;
        int64_t bits;
    } held[] =
        {
            {"9007199254740993", DTYPE_I64, 9007199254740993},
            {"9007199254740993.000", DTYPE_I64, 9007199254740993},
            {"-9223372036854775808", DTYPE_I64, INT64_MIN},
            {"18446744073709551615", DTYPE_U64, -1},
            {"0.012e3", DTYPE_U8, 12},
            {"1200e-2", DTYPE_U8, 12},
            {"2e2", DTYPE_U8, 200},
            {"-0.0e999999999999", DTYPE_U8, 0},
            {"-128", DTYPE_I8, -128},
        },
      refused[] = {
          {"9223372036854775808", DTYPE_I64, 0},
          {"18446744073709551616", DTYPE_U64, 0},
          {"1.00000000000000000000001", DTYPE_I64, 0},
          {"1e999999999999", DTYPE_I64, 0},
          {"1e-1", DTYPE_I64, 0},
          {"128", DTYPE_I8, 0},
          {"-1", DTYPE_U32, 0},
          {"2", DTYPE_BOOL, 0},
      };
    int64_t bits = 0;
    for (size_t i = 0; i < COUNT_OF(held); i++) {
        assert_true(read_integer(held[i].text, held[i].type, &bits));
        assert_int_equal(bits, held[i].bits);
    }
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(read_integer(refused[i].text, refused[i].type, &bits));
}

static int significant_digits(const char *text) {
    int count = 0, seen = 0;
    for (text += strspn(text, "-0."); *text && *text != 'e'; text++) {
        seen += *text != '.';
        count = *text > '0' ? seen : count;
    }
    return count;
}

static void expect_shortest(double value, dtype type) {
    char text[NUMBER_ROOM + 1], shorter[64];
    *(type == DTYPE_F32 ? number_write_f32(text, (float)value) : number_write_f64(text, value)) = 0;
    expect_read(text, type, value);
    int digits = significant_digits(text);
    snprintf(shorter, sizeof shorter, "%.*e", digits - 2, value);
    if (digits > 1 && read_as(shorter, type) == value)
        fail_msg("%s was written where %s would do", text, shorter);
}

static void writing_takes_the_fewest_digits(void **state) {
    (void)state;
    for (uint32_t bits = 0; bits < 0x7F800000; bits += 30011)
        expect_shortest(float_from_bits(bits | bits << 31), DTYPE_F32);
    for (int exponent = -149; exponent < 128; exponent++)
        expect_shortest(ldexp(1, exponent), DTYPE_F32);
    for (int i = 0; i < 10000; i++)
        expect_shortest(ldexp((double)(int64_t)random_bits(), i % 2000 - 1100), DTYPE_F64);
}

static void writing_is_plain(void **state) {
    (void)state;
    const struct {
        float value;
        const char *text;
    } cases[] = {{-4, "-4"},
                 {0.1F, "0.1"},
                 {-0.0F, "-0.0"},
                 {1e6F, "1000000"},
                 {123456792.0F, "1.2345679e+08"},
                 {NAN, "\"NaN\""},
                 {-INFINITY, "\"-Infinity\""}};
    char text[NUMBER_ROOM + 1];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        *number_write_f32(text, cases[i].value) = '\0';
        assert_string_equal(text, cases[i].text);
    }
    *number_write_i64(text, INT64_MIN) = '\0';
    assert_string_equal(text, "-9223372036854775808");
    *number_write_u64(text, 10000000000000001) = '\0';
    assert_string_equal(text, "10000000000000001");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_json_numbers_are_numbers),
        cmocka_unit_test(reading_matches_the_c_library),
        cmocka_unit_test(ties_are_broken_by_the_last_digit),
        cmocka_unit_test(integers_never_pass_through_a_float),
        cmocka_unit_test(writing_takes_the_fewest_digits),
        cmocka_unit_test(writing_is_plain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
