#include <stdlib.h>

#include "kernels/conv/regions.h"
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
    const conv_kernel *const *each = *kernels_of_half_width(DTYPE_F32)->for_few_channels;
    while (*each && *each != conv_choose(&problem, ALGORITHM_AUTO))
        each++;
    return *each != NULL;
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
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kernel_matches_the_reference),
        cmocka_unit_test(gradients_are_adjoints), cmocka_unit_test(parts_add_up_to_the_whole),
        cmocka_unit_test(regions_skip_padding_but_not_the_gaps_of_a_stride),
        cmocka_unit_test(only_few_channels_take_half_the_width)};
    if (getenv("KERNEL"))
        cmocka_set_test_filter("every_kernel*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
