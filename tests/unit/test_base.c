#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/text.h"
#include "support/unit.h"
#include "tensor/shape.h"

static void sizes_saturate(void **state) {
    (void)state;
    assert_true(size_round_up(SIZE_MAX - 3, 64) == SIZE_MAX);
    assert_true(size_add(size_mul(SIZE_MAX / 2, 3), 1) == SIZE_MAX);
    shape huge = {3, {1LL << 40, 1LL << 40, 2}}, empty = {3, {1LL << 40, 1LL << 40, 0}};
    assert_true(shape_bytes(&huge, DTYPE_U8) == SIZE_MAX);
    assert_int_equal(shape_bytes(&empty, DTYPE_F64), 0);
}

static void error_text_is_always_utf8(void **state) {
    (void)state;
    error err;
    error_set(&err, ERR_INVALID_PARAM, "\xC0\x80", "caf\xC3\xA9 \xED\xA0\x80 %s", "\xE2\x82");
    assert_string_equal(err.field, "??");
    assert_string_equal(err.detail, "caf\xC3\xA9 ??? ??");

    error_set(&err, ERR_INVALID_PARAM, NULL, "%*s\xC3\xA9", (int)sizeof err.detail - 2, "");
    assert_string_equal(err.detail + sizeof err.detail - 2, "?");
}

static void the_nearest_name_ignores_letter_case(void **state) {
    (void)state;
    nearest_name search = {.given = "STRIDES"};
    nearest_name_offer(&search, "groups");
    nearest_name_offer(&search, "stride");
    nearest_name_offer(&search, "padding");
    assert_string_equal(search.best, "stride");
    assert_int_equal(search.distance, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(sizes_saturate),

                                       cmocka_unit_test(error_text_is_always_utf8),
                                       cmocka_unit_test(the_nearest_name_ignores_letter_case)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
