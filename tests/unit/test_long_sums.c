#include "support/conv_check.h"
#include "support/unit.h"

static void every_kernel_keeps_the_error_bound_on_flat_data(void **state) {
    (void)state;
    assert_int_equal(check_conv_long_sums(), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kernel_keeps_the_error_bound_on_flat_data)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
