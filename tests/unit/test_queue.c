/* The queue's decisions for 64 cores. No job computes, so none of it depends on the machine. */
#include <string.h>

#include "base/clock.h"
#include "sched/queue.h"
#include "support/unit.h"

enum { CORES = 64, JOBS = 400 };

#define SMALL 0.05
#define LARGE 640.0

static pool *workers;
static job_queue *queue;
static ticket tickets[JOBS];
static int joined;
static error err;

static int set_up(void **state) {
    (void)state;
    memset(tickets, 0, sizeof tickets);
    joined = 0;
    workers = pool_create(1);
    queue = workers ? job_queue_create(workers, CORES) : NULL;
    return !queue;
}

static int tear_down(void **state) {
    (void)state;
    while (joined > 0)
        job_queue_leave(&tickets[--joined], false);
    int waiting = job_queue_waiting(queue);
    job_queue_free(queue);
    pool_destroy(workers);
    return waiting;
}

/* NULL if it is refused. */
static ticket *join(double seconds, double timeout) {
    ticket *place = &tickets[joined++];
    team_options options = {.deadline = clock_now() + timeout};
    bool accepted = job_queue_join(queue, place, (job_cost){seconds, 1}, &options, timeout,
                                   &(bool){false}, &err);
    return accepted ? place : NULL;
}

static void small_jobs_get_a_core_each_in_order(void **state) {
    (void)state;
    for (int i = 0; i < 200; i++)
        assert_int_equal(join(SMALL * (i % 2 ? 0.5 : 1), 1e6)->started, i < CORES);
    for (int i = CORES; i < 199; i++) {
        job_queue_leave(&tickets[i - 1], false);
        assert_true(tickets[i].started);
        assert_false(tickets[i + 1].started);
    }
}

static void large_jobs_get_every_core_one_at_a_time(void **state) {
    (void)state;
    ticket *first = join(LARGE, 1e6), *second = join(LARGE, 1e6);
    assert_int_equal(first->width, CORES);
    assert_false(second->started);
    job_queue_leave(first, false);
    assert_true(second->started);
}

static void sizes_share_the_cores(void **state) {
    (void)state;
    ticket *large = join(LARGE, 1e6);
    for (int i = 0; i < 100; i++)
        assert_int_equal(join(SMALL, 1e6)->started, i < CORES / 2);
    assert_null(join(1e-6, 1e6)->queue);
    job_queue_leave(large, false);
    assert_int_equal(job_queue_waiting(queue), 100 - CORES);
    assert_true(join(LARGE, 1e6)->started);
}

/* Each takes 10 s. */
static void only_a_job_that_the_queue_would_make_late_is_refused(void **state) {
    (void)state;
    for (int i = 0; i < 3; i++)
        assert_non_null(join(LARGE, 50));
    assert_null(join(LARGE, 35));
    assert_int_equal(err.code, ERR_OVERLOADED);
    assert_non_null(join(LARGE, 55));
    ticket *hopeless = join(LARGE, 1e-3);
    assert_false(job_queue_wait(hopeless, &err));
    assert_int_equal(err.code, ERR_DEADLINE_EXCEEDED);
    assert_int_equal(job_queue_waiting(queue), 3);
}

static void the_next_job_starts_if_the_cores_stay_idle(void **state) {
    (void)state;
    join(LARGE, 1e6);
    ticket *second = join(LARGE, 60);
    assert_false(second->started);
    assert_true(job_queue_wait(second, &err));
}

static void measured_times_replace_the_estimate(void **state) {
    (void)state;
    static cost_history history;
    job_cost cost = {1, 7};
    assert_true(cost_history_expect(&history, cost) == 1);
    const double measured[] = {50, 4, 4};
    for (size_t i = 0; i < 3; i++)
        cost_history_add(&history, cost, measured[i]);
    assert_true(cost_history_expect(&history, (job_cost){1.5, 7}) == 6);
    assert_true(cost_history_expect(&history, (job_cost){1, 1000}) == 1);
    for (int i = 0; i < HISTORY_SAMPLES; i++)
        cost_history_add(&history, cost, 9);
    assert_true(cost_history_expect(&history, cost) == 9);
}

#define QUEUE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        QUEUE_TEST(small_jobs_get_a_core_each_in_order),
        QUEUE_TEST(large_jobs_get_every_core_one_at_a_time),
        QUEUE_TEST(sizes_share_the_cores),
        QUEUE_TEST(only_a_job_that_the_queue_would_make_late_is_refused),
        QUEUE_TEST(the_next_job_starts_if_the_cores_stay_idle),
        cmocka_unit_test(measured_times_replace_the_estimate)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
