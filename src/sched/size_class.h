/* The queue's classes of jobs: which jobs run, on what share of the cores, and how much work is
 * left. queue.c adds the waiting and the deadlines. Every function needs the queue's lock. */
#ifndef CONVD_SCHED_SIZE_CLASS_H
#define CONVD_SCHED_SIZE_CLASS_H

#include "sched/internal.h"
#include "sched/queue.h"

/* Enough classes for every size from the least that is queued up to this. */
#define LARGEST_SECONDS 1e9
enum { MAX_CLASSES = 32 };

/* A running job may not be able to fill its cores. The next then starts, once it has seen them idle
 * this many times in a row. */
#define IDLE_CHECK_SECONDS 3e-3
enum { IDLE_CHECKS = 3 };

TAILQ_HEAD(ticket_list, ticket);

/* It is free while it has no jobs. */
typedef struct size_class {
    double seconds;
    struct ticket_list waiting, running; /* Oldest first. */
    double waiting_work;
    int running_count, running_width;
    /* The cores that a running job has for each of its width, and their sum over time. */
    double speed, virtual_time;
} size_class;

struct job_queue {
    pool *workers;
    int cores;
    pthread_mutex_t lock;
    size_class classes[MAX_CLASSES];
    int class_count, running_width, waiting;
    double advanced_at; /* When virtual time was last advanced. */
    cost_history history;
};

/* In seconds of all cores together. */
double ticket_work(const job_queue *self, const ticket *place);
int width_for_work(const job_queue *self, double work);

/* Both start whichever jobs then have room. */
void class_enter(job_queue *self, ticket *place);
void class_leave(job_queue *self, ticket *place);

/* For the first that waits in its class, though it has no room. */
void class_start_early(job_queue *self, ticket *place);

/* For the last that waits in its class. */
double class_expected_wait(const job_queue *self, const ticket *place);

/* For one that runs, before it leaves. */
void class_learn(job_queue *self, const ticket *place, bool finished);

#endif
