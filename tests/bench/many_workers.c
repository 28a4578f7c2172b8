/* Runs the real queue and pool with 64 workers, on any machine: each tile sleeps instead of
 * computing. Prints a Markdown table. */
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "sched/queue.h"

enum {
    WORKERS = 64,
    TILE_MICROSECONDS = 2000,
    MAX_CLIENTS = 256,
    SETTLING_SECONDS = 3,
    SECONDS = 4
};

typedef struct {
    int stages, tiles;
} job_shape;

static const job_shape tiny = {0, 0}, small = {5, 8}, large = {10, 640};

static pool *workers;
static job_queue *queue;
static atomic_int outcomes[ERR_COUNT], in_flight;
static atomic_bool stopping;

static void sleep_tile(const void *context, int64_t tile, int worker_slot) {
    (void)context, (void)tile, (void)worker_slot;
    usleep(TILE_MICROSECONDS);
}

/* As the server runs a job, with an estimate that is a third of the truth. Gives its seconds. */
static double run_job(const job_shape *job, double timeout) {
    double began = clock_now();
    job_cost cost = {job->stages * job->tiles * TILE_MICROSECONDS * 1e-6 / 3, 1};
    team_options options = {.deadline = began + timeout};
    ticket place = {0};
    error err = {0};
    bool waits;
    if (job_queue_join(queue, &place, cost, &options, timeout, &waits, &err) &&
        job_queue_wait(&place, &err)) {
        options.width = place.width;
        team *crew = team_create(workers, &options);
        if (!crew)
            abort();
        team_enter(crew);
        for (int stage = 0; stage < job->stages; stage++)
            team_run(crew, job->tiles, sleep_tile, NULL);
        team_leave(crew);
        job_queue_leave(&place, team_check(crew, &err));
        team_free(crew);
    }
    outcomes[err.code]++;
    return clock_now() - began;
}

static void *call_once(void *job) {
    run_job(job, 1);
    in_flight--;
    return NULL;
}

static void *keep_calling(void *job) {
    while (!stopping)
        run_job(job, 600);
    in_flight--;
    return NULL;
}

static void add_clients(void *(*client)(void *), const job_shape *job, int count) {
    for (int i = 0; i < count; i++) {
        pthread_t thread;
        in_flight++;
        if (pthread_create(&thread, NULL, client, (void *)job) != 0)
            abort();
        pthread_detach(thread);
    }
}

static void stop_clients(void) {
    stopping = true;
    while (in_flight > 0)
        usleep(1000);
    stopping = false;
    for (int code = 0; code < ERR_COUNT; code++)
        outcomes[code] = 0;
}

static double closed_rate(int clients) {
    add_clients(keep_calling, &small, clients);
    sleep(1);
    int before = outcomes[ERR_NONE];
    double since = clock_now();
    sleep(2);
    double rate = (outcomes[ERR_NONE] - before) / (clock_now() - since);
    stop_clients();
    return rate;
}

static void arrive(double rate, double seconds) {
    double began = clock_now();
    for (int sent = 0; sent < rate * seconds; sent++) {
        usleep((useconds_t)(fmax(began + sent / rate - clock_now(), 0) * 1e6));
        add_clients(call_once, &small, 1);
    }
}

static void measure_arrivals(double load, double capacity) {
    arrive(load * capacity, SETTLING_SECONDS);
    int before = outcomes[ERR_NONE];
    arrive(load * capacity, SECONDS);
    printf("| Arrivals at %gx capacity, deadline 1 s | %.0f%% answered; %d late, %d refused | 90%% "
           "|\n",
           load, 100.0 * (outcomes[ERR_NONE] - before) / SECONDS / capacity,
           outcomes[ERR_DEADLINE_EXCEEDED], outcomes[ERR_OVERLOADED]);
    stop_clients();
}

static void measure_large_beside(int clients) {
    double alone = fmin(run_job(&large, 600), run_job(&large, 600));
    add_clients(keep_calling, &small, clients);
    sleep(1);
    printf(
        "| A large job beside %d clients of small ones | %.1fx its %.0f ms alone | under 10x |\n",
        clients, run_job(&large, 600) / alone, alone * 1e3);
    stop_clients();
}

static void measure_tiny_beside_large(void) {
    add_clients(keep_calling, &large, 8);
    double slowest = 0;
    for (int i = 0; i < 100; i++) {
        usleep(10000);
        slowest = fmax(slowest, run_job(&tiny, 600));
    }
    printf("| A tiny job beside 8 clients of large ones | at most %.1f ms | p95 under 20 ms |\n",
           slowest * 1e3);
    stop_clients();
}

int main(void) {
    workers = pool_create(WORKERS);
    queue = workers ? job_queue_create(workers, WORKERS) : NULL;
    if (!queue)
        return EXIT_FAILURE;
    printf("\n### Overloaded, with %d simulated workers\n\n| Load | Figure | Target "
           "|\n|---|---|---|\n",
           WORKERS);
    double capacity = closed_rate(WORKERS);
    printf("| %d clients, no deadline | %.0f%% of %d clients' %.0f/s | no collapse |\n",
           MAX_CLIENTS, 100 * closed_rate(MAX_CLIENTS) / capacity, WORKERS, capacity);
    measure_arrivals(1.25, capacity);
    measure_arrivals(1.6, capacity);
    measure_large_beside(8);
    measure_large_beside(MAX_CLIENTS);
    measure_tiny_beside_large();
    job_queue_free(queue);
    pool_destroy(workers);
    return EXIT_SUCCESS;
}
