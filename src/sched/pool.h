/* The worker pool, and the team through which one job uses it.
 *
 * A pool has `threads` worker slots, and only a thread in one computes. The thread that leads a job
 * queues for a worker slot and works through the job's tiles itself; idle workers take the free
 * worker slots and join in. A worker slot changes hands between tiles, so a small job passes a
 * large one, and a job that waits on its reader holds none. */
#ifndef CONVD_SCHED_POOL_H
#define CONVD_SCHED_POOL_H

#include <stdint.h>

#include "base/error.h"

typedef struct pool pool;
typedef struct team team;

/* NULL if the threads can't be started. */
pool *pool_create(int threads);
/* Every team must be gone. */
void pool_destroy(pool *workers);

int pool_threads(const pool *workers);
/* Jobs that are waiting for a worker slot. */
int pool_waiting(pool *workers);

/* Says that a job of about this many tiles is being planned, so that workers wake meanwhile. */
void pool_expect_work(pool *workers, int64_t tiles);

typedef struct {
    /* On clock_now's scale; 0 for none. */
    double deadline;
    /* Asked every few milliseconds on a thread of the job, if set. True cancels the job. */
    bool (*abandoned)(void *context);
    /* Called by team_report_idle, if set. */
    void (*idle)(void *context, bool finished);
    void *context;
    /* The worker slots that the queue meant it to have, or 0. Teams share the workers in
     * proportion. */
    int width;
} team_options;

/* NULL if out of memory. */
team *team_create(pool *workers, const team_options *options);
void team_free(team *self);

/* Bracket each stretch of computing. One thread at a time leads a team. team_enter waits for a
 * worker slot, or until the job is stopped; call team_leave either way. */
void team_enter(team *self);
void team_leave(team *self);

/* Computes one tile: about a millisecond of work or less. `worker_slot` is below team_slots, and no
 * two tiles that run at once share one, so it can index scratch. */
typedef void tile_function(const void *context, int64_t tile, int worker_slot);

/* Runs tiles 0 to `tiles` - 1, in any order, and returns when all are done. A worker slot's next
 * tile is usually the one after its last. Once the job is stopped, it skips those that are left, as
 * do all later calls. Tiles don't call it themselves.
 *
 * For work too small to need a worker slot, the team may be NULL here and in team_slots,
 * team_stopped and team_check. The tiles then run on the calling thread. */
void team_run(team *self, int64_t tiles, tile_function *function, const void *context);

int team_slots(const team *self);

/* Stops the job, from any thread. */
void team_cancel(team *self);

/* Stops the job with ERR_INTERNAL, from one of its tiles. */
void team_fail(team *self);

/* For leaving a long loop of stages early. */
bool team_stopped(const team *self);

/* False, with the reason, if the job was stopped: what it computed
 * since the last check is then garbage. */
bool team_check(team *self, error *err);

/* Moves the deadline by the time spent waiting on a reader. Only the leader calls it. */
void team_extend_deadline(team *self, double seconds);

/* For a leader that has left the team to wait on its reader, or for good. */
void team_report_idle(const team *self, bool finished);

/* In seconds. */
typedef struct {
    double queue;   /* That its leader waited for a worker slot. */
    double compute; /* The rest, from each team_enter to its team_leave. */
} team_times;

team_times team_timing(const team *self);

#endif
