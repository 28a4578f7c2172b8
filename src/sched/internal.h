/* What the pool's workers (pool.c) and a job's leader (team.c) share. */
#ifndef CONVD_SCHED_INTERNAL_H
#define CONVD_SCHED_INTERNAL_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "base/arena.h"
#include "sched/long_tile.h"
#include "sched/stage.h"

enum { NO_SLOT = -1 };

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
    int worker_slot;
    double due; /* Its place in the queue. */
    TAILQ_ENTRY(team) queue_link, stage_link;

    /* The leader's own. */
    double entered, slot_taken; /* `entered` moves forward by each wait for a worker slot. */
    bool is_long;
    team_times times;
};

TAILQ_HEAD(team_list, team);

typedef struct {
    /* Rises as a tile starts and as it ends, so it is odd during one. The worker slot's holder
     * writes it.
     */
    _Alignas(CACHE_LINE) atomic_uint_fast64_t count;
    uint64_t seen; /* By pool_longest_tile, since the time that follows. */
    double seen_since;
} slot_heartbeat;

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t work_offered;
    struct team_list queue;       /* Leaders that want a worker slot, soonest due first. */
    struct team_list open_stages; /* Teams whose stage workers may join. */
    int *free_slots, free_count;
    int *last_cpus; /* On which each worker slot was last taken. */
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
    slot_heartbeat *heartbeats; /* One for each worker slot. */
};

/* These need the pool's lock. */
int pool_take_slot(pool *workers);
void pool_hand_over_slot(pool *workers, int worker_slot);
void pool_free_slot(pool *workers, int worker_slot);
/* For a thread that leads a job, or is about to. */
void pool_call_workers(pool *workers, int64_t tiles);

/* Those that are taken or wanted. Takes the lock. */
int pool_busy_slots(pool *workers);

/* False, with the error for it, unless the reason is ERR_NONE. */
bool check_stop_reason(error_code reason, error *err);

/* Stops a job that is no longer wanted, and lets one that is due have a turn in the worker slot. */
void team_between_tiles(team *self);

/* Runs one of the stage's tiles; false if none is left or the job was stopped. */
static inline bool stage_run_tile(team *job, int worker_slot) {
    stage *current = &job->stage;
    if (atomic_load_explicit(&job->stopped, memory_order_relaxed) != ERR_NONE)
        return false;
    int64_t tile;
    if (!stage_take_tile(current, worker_slot, &tile))
        return false;
    atomic_uint_fast64_t *heartbeat = &job->pool->heartbeats[worker_slot].count;
    atomic_fetch_add_explicit(heartbeat, 1, memory_order_relaxed);
    current->function(current->context, tile, worker_slot);
    atomic_fetch_add_explicit(heartbeat, 1, memory_order_relaxed);
    return true;
}

#endif
