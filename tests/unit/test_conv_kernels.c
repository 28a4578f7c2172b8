#include <stdlib.h>

#include "kernels/conv/regions.h"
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

static bool regions_take_input_grad(window_axis along) {
    conv_problem problem = {.pass = PASS_INPUT_GRAD,
                            .dtype = DTYPE_F32,
                            .batch = 64,
                            .groups = 1,
                            .in_channels = 64,
                            .out_channels = 64,
                            .axis = {UNIT_AXIS, UNIT_AXIS, along}};
    conv_dense_strides(&problem, false, false);
    return conv_regions_kernel.supports(&problem);
}

/* Or else the regions of a strided layer have regions of their own, and planning is slow. */
static void regions_skip_padding_but_not_the_gaps_of_a_stride(void **state) {
    (void)state;
    window_axis along = {.in = 1, .out = 1, .kernel = 3, .stride = 3, .dilation = 2, .pad = 2};
    assert_false(regions_take_input_grad(along));
    along.dilation = along.pad = along.stride;
    assert_true(regions_take_input_grad(along));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kernel_matches_the_reference),
        cmocka_unit_test(gradients_are_adjoints), cmocka_unit_test(parts_add_up_to_the_whole),
        cmocka_unit_test(regions_skip_padding_but_not_the_gaps_of_a_stride)};
    if (getenv("KERNEL"))
        cmocka_set_test_filter("every_kernel*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
