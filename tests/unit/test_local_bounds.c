#include "support/conv_check.h"
#include "support/unit.h"

static void every_kernel_keeps_the_local_bounds_on_awkward_data(void **state) {
    (void)state;
    assert_int_equal(check_conv_local_bounds(), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kernel_keeps_the_local_bounds_on_awkward_data)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
