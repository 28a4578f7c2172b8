/* Winograd on layers large enough for its largest tiles and for each way of sharing them out. The
 * harness checks the direct kernels, which serve here as a quicker reference. */
#include <math.h>
#include <string.h>

#include "kernels/kernels.h"
#include "kernels/scalar.h"
#include "support/conv_case.h"
#include "support/unit.h"

/* Half of what is promised. */
#define TOLERANCE 5e-5

typedef struct {
    int64_t batch, groups, in_channels, out_channels, in[AXES], kernel[AXES], stride, dilation;
} layer;

static const layer layers[] = {
    {2, 1, 32, 32, {1, 56, 56}, {1, 3, 3}, 1, 1}, /* Blocks that share a kept filter. */
    {4, 1, 136, 72, {1, 7, 7}, {1, 3, 3}, 1, 1},  /* One block that several worker slots prepare. */
    {2, 1, 40, 40, {1, 28, 28}, {1, 3, 3}, 2, 1}, /* Phases as layers. */
    {1, 1, 3, 32, {1, 112, 112}, {1, 7, 7}, 2, 1}, /* Phases folded into channels. */
    {1, 1, 40, 40, {1, 33, 33}, {1, 3, 3}, 1, 6},  /* Dense images. */
    {1, 1, 24, 24, {1, 35, 35}, {1, 5, 5}, 1, 1},
    {3, 1, 32, 32, {1, 17, 17}, {1, 1, 7}, 1, 1},  /* Several rows in a strip. */
    {1, 1, 32, 32, {1, 1, 700}, {1, 1, 11}, 1, 3}, /* Segments of a long row. */
    {1, 1, 16, 24, {1, 20, 40}, {1, 3, 15}, 1, 1},
    {1, 1, 16, 16, {16, 16, 16}, {3, 3, 3}, 1, 1},
    {1, 300, 2, 2, {1, 9, 9}, {1, 3, 3}, 1, 1},   /* Many blocks for each worker slot. */
    {1, 2, 2, 2, {1, 1, 30000}, {1, 1, 3}, 1, 1}, /* Several waves in each group. */
};

static conv_problem problem_of(const layer *sizes, conv_pass pass, bool channels_last) {
    conv_problem problem = {.pass = pass,
                            .dtype = DTYPE_F32,
                            .batch = sizes->batch,
                            .groups = sizes->groups,
                            .in_channels = sizes->in_channels,
                            .out_channels = sizes->out_channels};
    for (int axis = 0; axis < AXES; axis++) {
        int64_t stride = sizes->kernel[axis] > 1 ? sizes->stride : 1;
        problem.axis[axis] = (window_axis){.in = sizes->in[axis],
                                           .out = ceil_div(sizes->in[axis], stride),
                                           .kernel = sizes->kernel[axis],
                                           .stride = stride,
                                           .dilation = sizes->dilation,
                                           .pad = sizes->kernel[axis] / 2 * sizes->dilation};
    }
    conv_dense_strides(&problem, channels_last, channels_last);
    return problem;
}

static case_tensor result_of(const conv_case *test, conv_algorithm algorithm, int threads) {
    conv_plan plan;
    assert_true(conv_plan_make(&plan, &test->problem, algorithm));
    pool *workers = pool_create(threads);
    test_workspace opened = test_workspace_open(workers, plan.scratch);
    case_tensor result = case_tensor_create(&test->problem, test->problem.pass, false);
    conv_operands operands = conv_case_operands(test, &result);
    conv_run(&plan, &operands, &opened.space);
    test_workspace_close(&opened);
    pool_destroy(workers);
    return result;
}

static void assert_close_and_repeatable(const conv_case *test, int threads) {
    case_tensor expected = result_of(test, ALGORITHM_DIRECT, 2);
    case_tensor alone = result_of(test, ALGORITHM_WINOGRAD, 1);
    case_tensor shared = result_of(test, ALGORITHM_WINOGRAD, threads);
    double off_by = case_tensor_error(&alone, &expected);
    if (off_by > TOLERANCE) {
        conv_problem_print(&test->problem);
        fail_msg("the error is %g", off_by);
    }
    assert_int_equal(memcmp(alone.memory.data, shared.memory.data, alone.memory.bytes), 0);
    guarded_free(&expected.memory);
    guarded_free(&alone.memory);
    guarded_free(&shared.memory);
}

/* The image that the pass transforms as its source. */
static const case_tensor *source_of(const conv_case *test) {
    return &test->tensors[test->problem.pass == PASS_INPUT_GRAD ? PASS_FORWARD : PASS_INPUT_GRAD];
}

static void check_layers(void change(const conv_case *, rng *), bool channels_last, int threads) {
    kernels_init(ISA_AVX512);
    rng random = {1};
    for (const layer *each = layers; each < layers + COUNT_OF(layers); each++) {
        for (conv_pass pass = 0; pass <= PASS_WEIGHT_GRAD; pass++) {
            conv_problem problem = problem_of(each, pass, channels_last);
            conv_case test = conv_case_create(&problem, VALUES_CENTRED, &random);
            if (change)
                change(&test, &random);
            assert_close_and_repeatable(&test, threads);
            conv_case_free(&test);
        }
    }
}

static void make_source_positive(const conv_case *test, rng *random) {
    case_tensor_fill(source_of(test), VALUES_POSITIVE, random);
}

static void spoil_source(const conv_case *test, rng *random) {
    const case_tensor *source = source_of(test);
    int64_t index = random_between(random, 0, conv_extent_values(&source->extent) - 1);
    scalar_store(source->origin, source->dtype, case_tensor_offset(source, index), NAN);
}

static void centred_values_round_little(void **state) {
    (void)state;
    check_layers(NULL, false, 7);
}

static void positive_images_round_little(void **state) {
    (void)state;
    check_layers(make_source_positive, true, 2);
}

static void a_nan_stays_local(void **state) {
    (void)state;
    check_layers(spoil_source, false, 2);
}

static void scratch_is_bounded_at_any_number_of_channels(void **state) {
    (void)state;
    kernels_init(ISA_AVX512);
    for (int64_t channels = 1 << 10; channels <= 1 << 22; channels *= 4) {
        const layer wide = {2, 1, channels, channels, {1, 14, 14}, {1, 3, 3}, 1, 1};
        for (conv_pass pass = 0; pass <= PASS_WEIGHT_GRAD; pass++) {
            conv_problem problem = problem_of(&wide, pass, false);
            conv_plan plan;
            const bool planned = conv_plan_make(&plan, &problem, ALGORITHM_WINOGRAD);
            assert_true(planned ? plan.scratch.per_slot < 48 * MIB : channels > 1 << 14);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(centred_values_round_little),
        cmocka_unit_test(positive_images_round_little), cmocka_unit_test(a_nan_stays_local),
        cmocka_unit_test(scratch_is_bounded_at_any_number_of_channels)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
