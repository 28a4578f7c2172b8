#include "support/pooling_check.h"
#include "support/unit.h"

static void every_pass_matches_the_reference(void **state) {
    (void)state;
    assert_int_equal(check_pooling_kernels(), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_pass_matches_the_reference)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
