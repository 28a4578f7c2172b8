/* What the pool's workers (pool.c) and a job's leader (team.c) share. */
#ifndef CONVD_SCHED_INTERNAL_H
#define CONVD_SCHED_INTERNAL_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "base/arena.h"
#include "sched/long_tile.h"
#include "sched/stage.h"

enum { NO_SEAT = -1 };

/* A sleeping thread takes tens of microseconds to wake, which a network of small layers would pay
 * at every stage. So a thread that expects work within about a tile's time spins for it. */
#define SPIN_SECONDS 1.5e-3

/* How often a job that waits asks whether its client is still there. */
#define QUEUED_PROBE_SECONDS 50e-3

struct team {
    pool *pool;
    team_options options;
    stage stage;
    _Atomic error_code stopped;
    _Atomic double probed; /* When `abandoned` was last asked. */

    /* Under the pool's lock, while the leader waits. */
    pthread_cond_t wake;
    int seat;
    double due; /* Its place in the queue. */
    TAILQ_ENTRY(team) queue_link, stage_link;

    /* The leader's own. */
    double entered, seated; /* `entered` moves forward by each wait for a seat. */
    bool is_long;
    team_times times;
};

TAILQ_HEAD(team_list, team);

typedef struct {
    /* Rises as a tile starts and as it ends, so it is odd during one. The seat's holder writes it.
     */
    _Alignas(CACHE_LINE) atomic_uint_fast64_t count;
    uint64_t seen; /* By pool_longest_tile, since the time that follows. */
    double seen_since;
} seat_heartbeat;

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t work_offered;
    struct team_list queue;       /* Leaders that want a seat, soonest due first. */
    struct team_list open_stages; /* Teams whose stage workers may join. */
    int *free_seats, free_count;
    int *last_cpus; /* On which each seat was last taken. */
    bool closing;

    /* Changed under the lock, and read without it between tiles and while spinning. */
    atomic_int waiting;
    atomic_int long_leaders; /* Those that have outlasted a turn while others waited. */
    atomic_uint offers;
    atomic_int leaders; /* Teams between team_enter and team_leave. */
    _Atomic double expecting_until;
    atomic_bool backlog; /* The queue holds jobs that are yet to start. */

    int threads, worker_count;
    pthread_t *workers;
    int avoided_cpu;            /* Under the lock. */
    seat_heartbeat *heartbeats; /* One for each seat. */
};

/* These need the pool's lock. */
int pool_take_seat(pool *workers);
void pool_hand_over_seat(pool *workers, int seat);
void pool_free_seat(pool *workers, int seat);
/* For a thread that leads a job, or is about to. */
void pool_call_workers(pool *workers, int64_t tiles);

/* Those that are taken or wanted. Takes the lock. */
int pool_busy_seats(pool *workers);

/* False, with the error for it, unless the reason is ERR_NONE. */
bool check_stop_reason(error_code reason, error *err);

/* Stops a job that is no longer wanted, and lets one that is due have a turn in the seat. */
void team_between_tiles(team *self);

/* Runs one of the stage's tiles; false if none is left or the job was stopped. */
static inline bool stage_run_tile(team *job, int seat) {
    stage *current = &job->stage;
    if (atomic_load_explicit(&job->stopped, memory_order_relaxed) != ERR_NONE)
        return false;
    int64_t tile;
    if (!stage_take_tile(current, seat, &tile))
        return false;
    atomic_uint_fast64_t *heartbeat = &job->pool->heartbeats[seat].count;
    atomic_fetch_add_explicit(heartbeat, 1, memory_order_relaxed);
    current->function(current->context, tile, seat);
    atomic_fetch_add_explicit(heartbeat, 1, memory_order_relaxed);
    return true;
}

#endif
