#include "kernels/conv/channel_sum.h"
#include "kernels/scalar.h"
#include "support/guarded.h"
#include "support/random.h"
#include "support/unit.h"

static void check_sums(const channel_sum_problem *problem, pool *workers, rng *random) {
    size_t size = dtype_size(problem->dtype);
    int64_t count = problem->outer * problem->channels * problem->inner;
    guarded image = guarded_create((size_t)count * size, false);
    guarded sums = guarded_create((size_t)problem->channels * size, false);
    int64_t *expected = test_calloc((size_t)problem->channels, sizeof *expected);
    for (int64_t i = 0; i < count; i++) {
        int64_t value = random_between(random, -9, 9);
        scalar_store(image.data, problem->dtype, i, (double)value);
        expected[i / problem->inner % problem->channels] += value;
    }
    test_workspace opened = test_workspace_open(workers, channel_sum_scratch(problem));
    channel_sum(problem, image.data, sums.data, &opened.space);
    test_workspace_close(&opened);
    for (int64_t channel = 0; channel < problem->channels; channel++)
        assert_true(scalar_load(sums.data, problem->dtype, channel) == (double)expected[channel]);
    test_free(expected);
    guarded_free(&image);
    guarded_free(&sums);
}

static void each_channel_is_summed_in_any_layout(void **state) {
    (void)state;
    static const int64_t sizes[][3] = {{1, 1, 1},     {3, 700, 49},   {5, 3, 70001},
                                       {700, 600, 1}, {200000, 3, 1}, {1, 1, 300000}};
    pool *workers = pool_create(2);
    rng random = {1};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        for (dtype type = DTYPE_F32; type <= DTYPE_F64; type++)
            check_sums(&(channel_sum_problem){type, sizes[i][0], sizes[i][1], sizes[i][2]}, workers,
                       &random);
    pool_destroy(workers);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_channel_is_summed_in_any_layout)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
