#include <stdlib.h>

#include "support/conv_check.h"
#include "support/unit.h"

static void every_kernel_matches_the_reference(void **state) {
    (void)state;
    assert_int_equal(check_conv_kernels(), 0);
}

static void gradients_are_adjoints(void **state) {
    (void)state;
    assert_int_equal(check_conv_adjoints(), 0);
}

static void parts_add_up_to_the_whole(void **state) {
    (void)state;
    assert_int_equal(check_conv_parts(), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_kernel_matches_the_reference),
                                       cmocka_unit_test(gradients_are_adjoints),
                                       cmocka_unit_test(parts_add_up_to_the_whole)};
    if (getenv("KERNEL"))
        cmocka_set_test_filter("every_kernel*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
