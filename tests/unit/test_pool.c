#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"
#include "sched/long_tile.h"
#include "support/unit.h"

enum { SLOTS = 3, LEADERS = 8, STAGES = 60 };

static pool *workers;
static atomic_int occupants[SLOTS], clashes, tiles_run;

static int start_pool(void **state) {
    (void)state;
    tiles_run = 0;
    workers = pool_create(SLOTS);
    return !workers;
}

static int stop_pool(void **state) {
    (void)state;
    pool_destroy(workers);
    return 0;
}

static void count_tile(const void *context, int64_t tile, int worker_slot) {
    clashes += ++occupants[worker_slot] != 1;
    ((int *)context)[tile]++;
    if (tile % 16 == 15)
        usleep(tile % 32 == 31 ? 2500 : 100); /* Long enough for worker slots to change hands. */
    occupants[worker_slot]--;
}

/* Returns NULL if each tile of each stage ran exactly once. */
static void *lead_stages(void *failed) {
    team *crew = team_create(workers, &(team_options){0});
    bool exact = true;
    for (int stage = 0; stage < STAGES; stage++) {
        int counts[STAGES] = {0};
        team_enter(crew);
        team_run(crew, stage, count_tile, counts);
        team_leave(crew);
        for (int tile = 0; tile < STAGES; tile++)
            exact &= counts[tile] == (tile < stage);
    }
    team_free(crew);
    return exact ? NULL : failed;
}

static void jobs_share_slots_and_run_each_tile_once(void **state) {
    pthread_t leaders[LEADERS];
    for (int i = 0; i < LEADERS; i++)
        pthread_create(&leaders[i], NULL, lead_stages, state);
    for (int i = 0; i < LEADERS; i++) {
        void *failed;
        pthread_join(leaders[i], &failed);
        assert_null(failed);
    }
    assert_int_equal(clashes, 0);
}

static void meet_the_others(const void *context, int64_t tile, int worker_slot) {
    (void)tile, (void)worker_slot;
    pthread_barrier_wait((pthread_barrier_t *)context);
    tiles_run++;
}

static void one_job_fills_every_slot(void **state) {
    (void)state;
    pthread_barrier_t everyone;
    pthread_barrier_init(&everyone, NULL, SLOTS);
    team *crew = team_create(workers, &(team_options){0});
    team_enter(crew);
    team_run(crew, SLOTS, meet_the_others, &everyone);
    team_leave(crew);
    team_free(crew);
    pthread_barrier_destroy(&everyone);
    assert_int_equal(tiles_run, SLOTS);
}

typedef struct {
    int64_t last[SLOTS];
    atomic_int jumps;
} tile_order;

static void note_jump(const void *context, int64_t tile, int worker_slot) {
    tile_order *order = (tile_order *)context;
    order->jumps += tile != order->last[worker_slot] + 1;
    order->last[worker_slot] = tile;
    usleep(20);
}

/* Each jump halves what is left of a share, so there are few. */
static void a_slot_takes_consecutive_tiles(void **state) {
    (void)state;
    tile_order order = {0};
    team *crew = team_create(workers, &(team_options){0});
    pool_expect_work(workers, SLOTS);
    team_enter(crew);
    team_run(crew, 1000, note_jump, &order);
    team_leave(crew);
    team_free(crew);
    assert_in_range(order.jumps, SLOTS, 100);
}

typedef struct {
    pthread_barrier_t both;
    cpu_set_t allowed[2];
} pair_of_slots;

static void note_affinity(const void *context, int64_t tile, int worker_slot) {
    (void)tile;
    pair_of_slots *pair = (pair_of_slots *)context;
    sched_getaffinity(0, sizeof pair->allowed[worker_slot], &pair->allowed[worker_slot]);
    pthread_barrier_wait(&pair->both);
}

static void a_worker_is_kept_off_one_processor_if_there_is_another(void **state) {
    (void)state;
    cpu_set_t own, either;
    sched_getaffinity(0, sizeof own, &own);
    pair_of_slots pair;
    pthread_barrier_init(&pair.both, NULL, 2);
    pool *two = pool_create(2);
    team *crew = team_create(two, &(team_options){0});
    team_enter(crew);
    team_run(crew, 2, note_affinity, &pair);
    team_leave(crew);
    team_free(crew);
    pool_destroy(two);
    pthread_barrier_destroy(&pair.both);
    CPU_OR(&either, &pair.allowed[0], &pair.allowed[1]);
    assert_true(CPU_EQUAL(&either, &own));
    assert_int_equal(CPU_COUNT(&pair.allowed[0]) + CPU_COUNT(&pair.allowed[1]),
                     2 * CPU_COUNT(&own) - (CPU_COUNT(&own) > 1));
}

static void slow_tile(const void *context, int64_t tile, int worker_slot) {
    (void)context, (void)tile, (void)worker_slot;
    tiles_run++;
    usleep(200);
}

static void *run_until_stopped(void *crew) {
    team_enter(crew);
    team_run(crew, INT64_MAX, slow_tile, NULL);
    team_leave(crew);
    return NULL;
}

static void assert_stopped_with(team *crew, error_code code) {
    error err = {0};
    assert_false(team_check(crew, &err));
    assert_int_equal(err.code, code);
    team_free(crew);
}

static void a_small_job_passes_endless_ones(void **state) {
    pthread_t leaders[LEADERS];
    team *endless[LEADERS];
    for (int i = 0; i < LEADERS; i++) {
        endless[i] = team_create(workers, &(team_options){0});
        pthread_create(&leaders[i], NULL, run_until_stopped, endless[i]);
    }
    while (pool_waiting(workers) < LEADERS - SLOTS)
        usleep(1000);
    assert_null(lead_stages(state));
    for (int i = 0; i < LEADERS; i++) {
        team_cancel(endless[i]);
        pthread_join(leaders[i], NULL);
        assert_stopped_with(endless[i], ERR_CANCELLED);
    }
}

static bool gone_after_some_tiles(void *context) {
    (void)context;
    return tiles_run > 20;
}

static void a_job_stops_when_abandoned_or_late(void **state) {
    (void)state;
    team *abandoned = team_create(workers, &(team_options){.abandoned = gone_after_some_tiles});
    run_until_stopped(abandoned);
    assert_stopped_with(abandoned, ERR_CANCELLED);

    team *late = team_create(workers, &(team_options){.deadline = clock_now() + 0.01});
    run_until_stopped(late);
    assert_stopped_with(late, ERR_DEADLINE_EXCEEDED);
}

static void a_deadline_passes_in_the_queue(void **state) {
    (void)state;
    team *slot_taken[SLOTS];
    for (int i = 0; i < SLOTS; i++)
        team_enter(slot_taken[i] = team_create(workers, &(team_options){0}));
    team *late = team_create(workers, &(team_options){.deadline = clock_now() + 0.01});
    run_until_stopped(late);
    assert_stopped_with(late, ERR_DEADLINE_EXCEEDED);
    assert_int_equal(tiles_run, 0);
    for (int i = 0; i < SLOTS; i++) {
        team_leave(slot_taken[i]);
        team_free(slot_taken[i]);
    }
}

static void spin_while_wanted(const void *context, int64_t tile, int worker_slot) {
    (void)tile, (void)worker_slot;
    while (team_still_wanted((team *)context))
        usleep(100);
}

static void a_long_tile_can_notice_the_deadline(void **state) {
    (void)state;
    team *late = team_create(workers, &(team_options){.deadline = clock_now() + 0.02});
    team_enter(late);
    team_run(late, SLOTS, spin_while_wanted, late);
    team_leave(late);
    assert_stopped_with(late, ERR_DEADLINE_EXCEEDED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(jobs_share_slots_and_run_each_tile_once, start_pool,
                                        stop_pool),
        cmocka_unit_test_setup_teardown(one_job_fills_every_slot, start_pool, stop_pool),
        cmocka_unit_test_setup_teardown(a_slot_takes_consecutive_tiles, start_pool, stop_pool),
        cmocka_unit_test(a_worker_is_kept_off_one_processor_if_there_is_another),
        cmocka_unit_test_setup_teardown(a_small_job_passes_endless_ones, start_pool, stop_pool),
        cmocka_unit_test_setup_teardown(a_job_stops_when_abandoned_or_late, start_pool, stop_pool),
        cmocka_unit_test_setup_teardown(a_long_tile_can_notice_the_deadline, start_pool, stop_pool),
        cmocka_unit_test_setup_teardown(a_deadline_passes_in_the_queue, start_pool, stop_pool)};
    alarm(120); /* A scheduling fault shows as a hang. */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
