#include <stdlib.h>

#include "kernels/kernel_set.h"
#include "kernels/kernels.h"
#include "support/conv_case.h"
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

static bool takes_half_width(int64_t channels) {
    const window_axis along = {
        .in = 28, .out = 28, .kernel = 3, .stride = 1, .dilation = 1, .pad = 1};
    conv_problem problem = {.pass = PASS_WEIGHT_GRAD,
                            .dtype = DTYPE_F32,
                            .batch = 4,
                            .groups = 8,
                            .in_channels = channels,
                            .out_channels = channels,
                            .axis = {UNIT_AXIS, along, along}};
    conv_dense_strides(&problem, false, false);
    conv_plan plan;
    assert_true(conv_plan_make(&plan, &problem, ALGORITHM_WINOGRAD));
    return plan.kernel->vector_bytes == 32;
}

static void only_few_channels_take_half_the_width(void **state) {
    (void)state;
    kernels_init(ISA_AVX512);
    if (!kernels_of_half_width(DTYPE_F32))
        skip();
    assert_true(takes_half_width(8));
    assert_false(takes_half_width(64));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_kernel_matches_the_reference),
                                       cmocka_unit_test(gradients_are_adjoints),
                                       cmocka_unit_test(parts_add_up_to_the_whole),
                                       cmocka_unit_test(only_few_channels_take_half_the_width)};
    if (getenv("KERNEL"))
        cmocka_set_test_filter("every_kernel*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
