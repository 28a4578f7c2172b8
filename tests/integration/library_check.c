/* The C library's calls, against the daemon at $CONVD_URL. test_c_library.py builds and runs it. */
#include <convd/client.h>
#include <stdlib.h>
#include <string.h>

#include "support/unit.h"

enum { SIDE = 700, AREA = SIDE * SIDE };

static convd_client *client;
static convd_job *job;
static float image[AREA];

static int set_up(void **state) {
    (void)state;
    client = convd_client_create(NULL, NULL);
    job = convd_job_create();
    for (int i = 0; i < AREA; i++)
        image[i] = (float)i;
    return !client || !job;
}

static int tear_down(void **state) {
    (void)state;
    convd_job_free(job);
    convd_client_free(client);
    return 0;
}

/* Both outputs then count up from 0. */
static void pool_single_pixels(void) {
    convd_job_add(job, &(convd_tensor){"input", CONVD_FLOAT32, 2, {SIDE, SIDE}, image});
    convd_job_set_params(job, "{\"kernel_size\": 1}");
    convd_job_set(job, "return_indices", "true");
}

typedef struct {
    size_t seen[2], calls;
} tally;

static int check_run(void *context, const convd_tensor *output, size_t first, size_t count,
                     const void *values) {
    tally *so_far = context;
    int is_indices = strcmp(output->name, "indices") == 0;
    assert_int_equal(first, so_far->seen[is_indices]);
    assert_int_equal(output->dtype, is_indices ? CONVD_INT64 : CONVD_FLOAT32);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(is_indices ? ((const int64_t *)values)[i]
                                    : (int64_t)((const float *)values)[i],
                         first + i);
    so_far->seen[is_indices] += count;
    so_far->calls++;
    return 0;
}

static void a_stream_gives_every_value_in_order(void **state) {
    (void)state;
    pool_single_pixels();
    tally all = {0};
    assert_int_equal(convd_stream(client, "max_pool2d", job, check_run, &all), CONVD_OK);
    assert_true(all.seen[0] == AREA && all.seen[1] == AREA && all.calls > 2);
}

static void an_empty_output_is_announced(void **state) {
    (void)state;
    convd_job_add(job, &(convd_tensor){"input", CONVD_FLOAT32, 2, {0, 3}, NULL});
    tally all = {0};
    assert_int_equal(convd_stream(client, "relu", job, check_run, &all), CONVD_OK);
    assert_true(all.seen[0] == 0 && all.calls == 1);
}

static int stop_values(void *context, const convd_tensor *output, size_t first, size_t count,
                       const void *values) {
    (void)context, (void)output, (void)first, (void)count, (void)values;
    return 1;
}

static int stop_progress(void *context, const convd_progress *progress) {
    (void)context;
    return progress->sent > 0;
}

static void a_cancelled_call_leaves_the_client_usable(void **state) {
    (void)state;
    pool_single_pixels();
    convd_result *result;
    assert_int_equal(convd_stream(client, "max_pool2d", job, stop_values, NULL), CONVD_CANCELLED);
    convd_client_set_progress(client, stop_progress, NULL);
    assert_int_equal(convd_run(client, "max_pool2d", job, &result), CONVD_CANCELLED);
    assert_null(result);

    convd_client_set_progress(client, NULL, NULL);
    convd_job_set(job, "stream", "false");
    assert_int_equal(convd_run(client, "max_pool2d", job, &result), CONVD_OK);
    assert_string_equal(convd_client_error(client)->detail, "");
    assert_int_equal(convd_result_count(result), 2);
    assert_memory_equal(convd_result_at(result, 0)->data, image, sizeof image);
    assert_true(convd_result_compute_seconds(result) > 0);
    assert_null(convd_result_at(result, 2));
    assert_null(convd_result_find(result, "other"));
    convd_result_free(result);
}

static void a_refusal_has_the_daemons_words(void **state) {
    (void)state;
    pool_single_pixels();
    convd_job_set(job, "stride", "0");
    convd_result *result;
    assert_int_equal(convd_run(client, "max_pool2d", job, &result), CONVD_REFUSED);
    const convd_error *why = convd_client_error(client);
    assert_int_equal(why->http_status, 422);
    assert_string_equal(why->code, "invalid_param");
    assert_string_equal(why->field, "params.stride");
    assert_non_null(strstr(why->detail, "stride"));
}

static void bad_tensors_are_not_sent(void **state) {
    (void)state;
    const convd_tensor bad[] = {
        {NULL, CONVD_FLOAT32, 1, {1}, image},
        {"\xFF", CONVD_FLOAT32, 1, {1}, image},
        {"input", CONVD_FLOAT32, 1, {1}, image},
        {"other", CONVD_FLOAT32, 1, {1}, NULL},
        {"other", CONVD_ANY_DTYPE, 1, {1}, image},
        {"other", (convd_dtype)99, 1, {1}, image},
        {"other", CONVD_FLOAT32, 9, {1}, image},
        {"other", CONVD_FLOAT32, 1, {-1}, image},
        {"other", CONVD_FLOAT32, 2, {INT64_MAX, 4}, image},
    };
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++) {
        convd_job *one = convd_job_create();
        convd_job_add(one, &(convd_tensor){"input", CONVD_FLOAT32, 1, {1}, image});
        convd_job_add(one, &bad[i]);
        convd_result *result;
        assert_int_equal(convd_run(client, "add", one, &result), CONVD_INVALID);
        convd_job_free(one);
    }
}

static void a_model_is_stored_planned_run_and_fetched(void **state) {
    (void)state;
    const double offsets[] = {10, 20};
    convd_job_add(job, &(convd_tensor){"tag", CONVD_UINT8, 1, {3}, "abc"});
    convd_job_add(job, &(convd_tensor){"b", CONVD_FLOAT64, 1, {2}, offsets});
    convd_job_set_graph(
        job, "{\"steps\": [{\"op\": \"add\", \"inputs\": {\"input\": \"x\", "
             "\"other\": \"b\"}, \"outputs\": {\"output\": \"y\"}}], \"outputs\": [\"y\"]}");
    assert_int_equal(convd_bundle_put(client, "library", job), CONVD_OK);

    convd_job *request = convd_job_create();
    convd_job_add(request, &(convd_tensor){"x", CONVD_FLOAT32, 1, {2}, image});
    char *json;
    assert_int_equal(convd_plan(client, "graph/library", request, &json), CONVD_OK);
    assert_non_null(strstr(json, "\"y\":{\"dtype\":\"float64\",\"shape\":[2]}"));
    free(json);
    convd_result *result;
    assert_int_equal(convd_run(client, "graph/library", request, &result), CONVD_OK);
    assert_memory_equal(convd_result_find(result, "y")->data, ((double[]){10, 21}), sizeof offsets);
    convd_result_free(result);

    convd_job *training = convd_job_create();
    convd_job_add(training, &(convd_tensor){"x", CONVD_FLOAT32, 1, {2}, image});
    convd_job_add(training, &(convd_tensor){"target", CONVD_FLOAT64, 1, {2}, offsets});
    convd_job_set(training, "loss", "mse_loss");
    convd_job_set(training, "gradients", "*");
    assert_int_equal(convd_run(client, "graph/library", training, &result), CONVD_OK);
    assert_memory_equal(convd_result_find(result, "loss")->data, &(double){0.5}, sizeof(double));
    assert_memory_equal(convd_result_find(result, "grad_b")->data, ((double[]){0, 1}),
                        sizeof offsets);
    convd_job_free(training);
    convd_result_free(result);

    assert_int_equal(convd_bundle_get(client, "library", &result), CONVD_OK);
    assert_memory_equal(convd_result_find(result, "tag")->data, "abc", 3);
    convd_job *copy = convd_job_create();
    convd_job_add(copy, convd_result_find(result, "b"));
    convd_job_set_graph(copy, convd_result_graph(result));
    assert_int_equal(convd_bundle_put(client, "library", copy), CONVD_OK);
    convd_job_free(copy);
    convd_result_free(result);
    assert_int_equal(convd_run(client, "graph/library", request, &result), CONVD_OK);
    assert_memory_equal(convd_result_find(result, "y")->data, ((double[]){10, 21}), sizeof offsets);
    assert_null(convd_result_graph(result));
    convd_job_free(request);
    convd_result_free(result);
    assert_int_equal(convd_bundle_delete(client, "library"), CONVD_OK);
    assert_int_equal(convd_bundle_get(client, "library", &result), CONVD_REFUSED);
}

static void the_daemon_has_the_librarys_version(void **state) {
    (void)state;
    char *json;
    assert_int_equal(convd_ready(client), CONVD_OK);
    assert_int_equal(convd_info(client, &json), CONVD_OK);
    assert_non_null(strstr(json, convd_version()));
    free(json);
}

#define WITH_CLIENT(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_CLIENT(a_stream_gives_every_value_in_order),
        WITH_CLIENT(an_empty_output_is_announced),
        WITH_CLIENT(a_cancelled_call_leaves_the_client_usable),
        WITH_CLIENT(a_refusal_has_the_daemons_words),
        WITH_CLIENT(bad_tensors_are_not_sent),
        WITH_CLIENT(a_model_is_stored_planned_run_and_fetched),
        WITH_CLIENT(the_daemon_has_the_librarys_version),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
