/* The watchdog goes hungry while the pool is stuck. The test listens in systemd's place. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "server/process/systemd.h"
#include "support/unit.h"

static int listen_as_manager(void) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = snprintf(address.sun_path, sizeof address.sun_path, "@convd-test-%d", getpid());
    setenv("NOTIFY_SOCKET", address.sun_path, 1);
    address.sun_path[0] = '\0';
    int manager = socket(AF_UNIX, SOCK_DGRAM, 0);
    socklen_t size = (socklen_t)offsetof(struct sockaddr_un, sun_path) + (socklen_t)length;
    assert_int_equal(bind(manager, (struct sockaddr *)&address, size), 0);
    return manager;
}

static bool is_fed_within(int manager, int milliseconds) {
    return poll(&(struct pollfd){.fd = manager, .events = POLLIN}, 1, milliseconds) > 0;
}

static void a_stuck_pool_starves_the_watchdog(void **state) {
    (void)state;
#ifndef HAVE_SYSTEMD
    skip();
#endif
    int manager = listen_as_manager();
    setenv("WATCHDOG_USEC", "100000", 1);
    pool *workers = pool_create(1);
    team *stuck = team_create(workers, &(team_options){0});
    team_enter(stuck);
    assert_true(systemd_watchdog_start(workers, 0));
    assert_false(is_fed_within(manager, 250));
    team_leave(stuck);
    assert_true(is_fed_within(manager, 60000));
    close(manager);
    systemd_watchdog_stop();
    team_free(stuck);
    pool_destroy(workers);
}

static void hang_until_the_watchdog_starves(const void *context, int64_t tile, int worker_slot) {
    (void)tile, (void)worker_slot;
    const int *manager = context;
    char state[64];
    while (is_fed_within(*manager, 250))
        assert_true(recv(*manager, state, sizeof state, 0) > 0);
}

static void one_stuck_slot_among_free_ones_starves_it_too(void **state) {
    (void)state;
#ifndef HAVE_SYSTEMD
    skip();
#endif
    int manager = listen_as_manager();
    setenv("WATCHDOG_USEC", "100000", 1);
    pool *workers = pool_create(3);
    assert_true(systemd_watchdog_start(workers, 0));
    team *stuck = team_create(workers, &(team_options){0});
    team_enter(stuck);
    team_run(stuck, 1, hang_until_the_watchdog_starves, &manager);
    team_leave(stuck);
    assert_true(is_fed_within(manager, 60000));
    close(manager);
    systemd_watchdog_stop();
    team_free(stuck);
    pool_destroy(workers);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stuck_pool_starves_the_watchdog),
        cmocka_unit_test(one_stuck_slot_among_free_ones_starves_it_too)};
    alarm(120); /* A watchdog that never starves shows as a hang. */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
