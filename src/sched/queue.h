/* Decides when a job starts, and refuses one that would start too late. It is thread-safe.
 *
 * Jobs of like size form a class, and start in order: as many at once as fill the class's share of
 * the cores, so a small job has a core to itself and a large one has them all. Classes share the
 * cores evenly, so neither small jobs nor large ones hold up the others.
 *
 * A job's work is measured as its share of the whole machine for as long as it ran. So forecasts
 * allow for all that slows it: barriers, serial sections, other requests and other processes. */
#ifndef CONVD_SCHED_QUEUE_H
#define CONVD_SCHED_QUEUE_H

#include <pthread.h>
#include <sys/queue.h>

#include "sched/cost.h"
#include "sched/pool.h"

typedef struct job_queue job_queue;

/* One job's place. It starts zeroed, and must stay where it is until job_queue_leave. */
typedef struct ticket {
    int width; /* The cores that the job should have, once job_queue_wait has let it start. */

    /* The queue's own, under its lock. */
    bool started;
    job_queue *queue; /* NULL for a job too small to be queued. Set once. */
    struct size_class *group;
    job_cost cost;
    team_options options;
    double timeout, expected;
    double virtual_start; /* Its class's virtual time, when it started. */
    pthread_cond_t *wake; /* While its thread sleeps. */
    TAILQ_ENTRY(ticket) link;
} ticket;

/* `cores` is how many of the pool's threads can run at once. NULL if out of memory. */
job_queue *job_queue_create(pool *workers, int cores);
/* Every job must have left. Takes NULL. */
void job_queue_free(job_queue *self);

int job_queue_waiting(job_queue *self);

/* `timeout` is all the time that the job was given. ERR_OVERLOADED if that would do on an idle
 * pool, but not behind the others. Otherwise `*waits` says whether there are any before it. */
bool job_queue_join(job_queue *self, ticket *place, job_cost cost, const team_options *options,
                    double timeout, bool *waits, error *err);

/* Returns when the job may start. Fails as team_check does, or with ERR_OVERLOADED if those before
 * it took longer than expected. */
bool job_queue_wait(ticket *place, error *err);

/* For a job that is over, or no longer keeps its cores busy. It may be called again. */
void job_queue_leave(ticket *place, bool finished);

#endif
