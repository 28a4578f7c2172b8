#include "kernels/kernels.h"
#include "kernels/tensor/halves.h"
#include "tensor/convert.h"
#include "tensor/half.h"

#include "support/unit.h"

/* The value of a 16-bit float, from the format's definition. */
static double decode(unsigned bits, int mantissa_bits) {
    int exponent_bits = 15 - mantissa_bits, bias = (1 << (exponent_bits - 1)) - 1;
    int exponent = (int)(bits >> mantissa_bits) & ((1 << exponent_bits) - 1);
    double fraction = ldexp(bits & ((1U << mantissa_bits) - 1), -mantissa_bits);
    return exponent == 0 ? ldexp(fraction, 1 - bias) : ldexp(1 + fraction, exponent - bias);
}

static unsigned narrow(double value, dtype type) {
    uint16_t bits;
    convert_values(&bits, type, &value, DTYPE_F64, 1);
    return bits;
}

static void check_every_value(dtype type, int mantissa_bits, unsigned infinity) {
    for (unsigned bits = 0; bits < infinity; bits++) {
        double value = decode(bits, mantissa_bits);
        double halfway = (value + decode(bits + 1, mantissa_bits)) / 2;
        assert_true(value_at(&(uint16_t){(uint16_t)bits}, type, 0) == value);
        assert_int_equal(narrow(value, type), bits);
        assert_int_equal(narrow(-value, type), bits | 0x8000);
        assert_int_equal(narrow(halfway, type), bits + bits % 2);
        /* Rounding to float32 first would land these two on the tie. */
        assert_int_equal(narrow(nextafter(halfway, 0), type), bits);
        assert_int_equal(narrow(nextafter(halfway, INFINITY), type), bits + 1);
    }
    assert_int_equal(narrow(INFINITY, type), infinity);
    assert_true(isinf(value_at(&(uint16_t){(uint16_t)infinity}, type, 0)));
    assert_true(isnan(value_at(&(uint16_t){(uint16_t)narrow(NAN, type)}, type, 0)));
}

static void sixteen_bit_floats_round_once_to_even(void **state) {
    (void)state;
    check_every_value(DTYPE_F16, 10, 0x7C00);
    check_every_value(DTYPE_BF16, 7, 0x7F80);
}

static bool same_value(double a, double b) {
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

/* Every value, the tie above it and the tie's neighbours, in rows whose length no vector divides.
 */
static void check_rows(dtype type, int dropped_bits) {
    enum { ROW = 11 };
    uint32_t tie = 1U << (dropped_bits - 1);
    for (uint32_t first = 0; first <= UINT16_MAX; first++) {
        uint16_t halves[ROW], expected[ROW];
        float wide[ROW];
        for (uint32_t i = 0; i < ROW; i++)
            halves[i] = (uint16_t)(first + i);
        halves_widen(wide, halves, type, ROW);
        for (uint32_t i = 0; i < ROW; i++) {
            assert_true(same_value(wide[i], value_at(halves, type, i)));
            wide[i] = float_from_bits(float_bits(wide[i]) + (i % 4 ? tie + i % 4 - 2 : 0));
        }
        halves_narrow(halves, type, wide, ROW);
        convert_values(expected, type, wide, DTYPE_F32, ROW);
        for (size_t i = 0; i < ROW; i++)
            assert_true(same_value(value_at(halves, type, i), value_at(expected, type, i)));
    }
}

static void rows_convert_alike_in_every_instruction_set(void **state) {
    (void)state;
    for (isa cap = ISA_GENERIC; cap < ISA_COUNT; cap++) {
        kernels_init(cap);
        if (kernels_isa() != cap)
            continue;
        check_rows(DTYPE_F16, 13);
        check_rows(DTYPE_BF16, 16);
    }
}

static void large_integers_round_once(void **state) {
    (void)state;
    int64_t just_past_a_tie = -(((int64_t)1 << 60) + ((int64_t)1 << 36) + 1);
    float rounded;
    convert_values(&rounded, DTYPE_F32, &just_past_a_tie, DTYPE_I64, 1);
    assert_true(rounded == -(0x1p60F + 0x1p37F));
}

static void the_first_value_out_of_range_is_reported(void **state) {
    (void)state;
    static double values[2000] = {INFINITY, NAN};
    static uint16_t halves[2000];
    assert_int_equal(convert_values(halves, DTYPE_F16, values, DTYPE_F64, 2000), 2000);
    values[700] = values[1500] = 65520;
    assert_int_equal(convert_values(halves, DTYPE_F16, values, DTYPE_F64, 2000), 700);

    int64_t integers[3];
    assert_int_equal(convert_values(integers, DTYPE_I64, (double[]){-1, 2.5, 3}, DTYPE_F64, 3), 1);
    assert_true(integers[0] == -1 && integers[2] == 3);
    assert_int_equal(convert_values(integers, DTYPE_I64, &(uint64_t){UINT64_MAX}, DTYPE_U64, 1), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sixteen_bit_floats_round_once_to_even),
        cmocka_unit_test(rows_convert_alike_in_every_instruction_set),
        cmocka_unit_test(large_integers_round_once),
        cmocka_unit_test(the_first_value_out_of_range_is_reported)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
