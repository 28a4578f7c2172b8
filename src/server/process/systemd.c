#include "server/process/systemd.h"

#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "device/device.h"
#include "sched/long_tile.h"

#ifdef HAVE_SYSTEMD
#include <systemd/sd-daemon.h>
#else
#define sd_listen_fds(unset) 0
#define sd_notify(unset, state) ((void)(state))
#define sd_watchdog_enabled(unset, microseconds) 0
#endif

enum { PROBES_PER_PERIOD = 4 };

static struct {
    pool *workers; /* NULL unless the thread runs. */
    double period, tile_limit;
    pthread_t thread;
    sem_t stop;
} watchdog;

int systemd_inherited_sockets(void) {
    int count = sd_listen_fds(0);
    return count > 0 ? count : 0;
}

void systemd_notify_ready(void) {
    sd_notify(0, "READY=1");
}

void systemd_notify_reloading(void) {
    char state[64];
    snprintf(state, sizeof state, "RELOADING=1\nMONOTONIC_USEC=%.0f", clock_now() * 1e6);
    sd_notify(0, state);
}

void systemd_notify_stopping(void) {
    sd_notify(0, "STOPPING=1");
}

static void count_tile(const void *context, int64_t tile, int worker_slot) {
    (void)tile, (void)worker_slot;
    atomic_int *const *counter = context;
    atomic_fetch_add(*counter, 1);
}

/* The probe queues for a worker slot like any job. */
static bool pool_runs_tiles(pool *workers, double seconds) {
    team *crew = team_create(workers, &(team_options){.deadline = clock_now() + seconds});
    if (!crew)
        return false;
    atomic_int done = 0, *counter = &done;
    team_enter(crew);
    team_run(crew, pool_threads(workers), count_tile, &counter);
    team_leave(crew);
    team_free(crew);
    return done == pool_threads(workers);
}

static void *feed_watchdog(void *unused) {
    struct timespec next;
    do {
        next = clock_timespec(clock_now() + watchdog.period / PROBES_PER_PERIOD);
        double longest = pool_longest_tile(watchdog.workers);
        error lost;
        if (!device_check(&lost))
            log_message(LEVEL_ERROR, "%s", lost.detail);
        else if (longest > watchdog.tile_limit)
            log_message(LEVEL_ERROR, "a worker has been stuck in one tile for %.0f s", longest);
        else if (pool_runs_tiles(watchdog.workers, watchdog.period))
            sd_notify(0, "WATCHDOG=1");
        else
            log_message(LEVEL_ERROR, "the workers did not run the watchdog's probe in time");
    } while (sem_clockwait(&watchdog.stop, CLOCK_MONOTONIC, &next) != 0);
    return unused;
}

bool systemd_watchdog_start(pool *workers, double job_timeout) {
    uint64_t microseconds = 0;
    if (sd_watchdog_enabled(0, &microseconds) <= 0)
        return true;
    watchdog.workers = workers;
    watchdog.period = (double)microseconds * 1e-6;
    watchdog.tile_limit = fmax(watchdog.period, job_timeout);
    sem_init(&watchdog.stop, 0, 0);
    if (pthread_create(&watchdog.thread, NULL, feed_watchdog, NULL) != 0)
        watchdog.workers = NULL;
    return watchdog.workers != NULL;
}

void systemd_watchdog_stop(void) {
    if (!watchdog.workers)
        return;
    sem_post(&watchdog.stop);
    pthread_join(watchdog.thread, NULL);
    watchdog.workers = NULL;
}
