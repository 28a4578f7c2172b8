#include "sched/queue.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "sched/size_class.h"

/* Waking a thread for a job below this would cost as much, so it goes straight to the pool. */
#define LEAST_QUEUED_SECONDS 50e-6
/* Estimates are stretched, since a job that is refused costs nothing, and one that is late costs
 * all. */
#define WAIT_MARGIN 1.25
#define RUN_MARGIN 1.1

job_queue *job_queue_create(pool *workers, int cores) {
    job_queue *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->workers = workers;
    self->cores = cores;
    pthread_mutex_init(&self->lock, NULL);
    for (size_class *group = self->classes; group < self->classes + MAX_CLASSES; group++) {
        TAILQ_INIT(&group->waiting);
        TAILQ_INIT(&group->running);
    }
    return self;
}

void job_queue_free(job_queue *self) {
    if (self)
        pthread_mutex_destroy(&self->lock);
    free(self);
}

/* The static functions need the lock. */

/* Infinite for a job that has no deadline, or would miss it even alone: a retry wouldn't help that
 * one, so it is left to its 504. */
static double latest_start(const job_queue *self, const ticket *place) {
    double work = ticket_work(self, place);
    if (place->options.deadline == 0 || work / self->cores > place->timeout)
        return INFINITY;
    return place->options.deadline -
           RUN_MARGIN * work / (width_for_work(self, work) * fmin(place->group->speed, 1));
}

static bool fail_too_late(const ticket *place, error *err) {
    return FAIL(err, ERR_OVERLOADED, NULL,
                "behind the jobs in the queue, this one would miss its deadline of %g s",
                place->timeout);
}

int job_queue_waiting(job_queue *self) {
    pthread_mutex_lock(&self->lock);
    int count = self->waiting;
    pthread_mutex_unlock(&self->lock);
    return count;
}

bool job_queue_join(job_queue *self, ticket *place, job_cost cost, const team_options *options,
                    double timeout, bool *waits, error *err) {
    *waits = false;
    if (cost.seconds < LEAST_QUEUED_SECONDS)
        return true;
    cost.seconds = fmin(cost.seconds, LARGEST_SECONDS);
    *place = (ticket){.queue = self, .cost = cost, .options = *options, .timeout = timeout};
    pthread_mutex_lock(&self->lock);
    /* No job outlasts its deadline. */
    place->expected =
        fmin(ticket_work(self, place), options->deadline > 0 ? timeout * self->cores : INFINITY);
    class_enter(self, place);
    *waits = !place->started;
    bool late = *waits && clock_now() + WAIT_MARGIN * class_expected_wait(self, place) >
                              latest_start(self, place);
    if (late)
        class_leave(self, place);
    pthread_mutex_unlock(&self->lock);
    return !late || fail_too_late(place, err);
}

/* A long queue asks after its clients less often, or that would be most of the work. */
static double next_check(const job_queue *self, const ticket *place, double now) {
    double pause = place == TAILQ_FIRST(&place->group->waiting)
                       ? IDLE_CHECK_SECONDS
                       : QUEUED_PROBE_SECONDS * fmin(1 + self->waiting / 32.0, 10);
    double until = fmin(now + pause, latest_start(self, place));
    return place->options.deadline > 0 ? fmin(until, place->options.deadline) : until;
}

static bool cores_are_idle(const job_queue *self, const ticket *place) {
    return place == TAILQ_FIRST(&place->group->waiting) &&
           place->group->running_count < self->cores &&
           4 * (self->cores - pool_busy_slots(self->workers)) >= self->cores;
}

/* Gives the reason not to run the job, or ERR_NONE once it has started. */
static error_code await_start(job_queue *self, ticket *place) {
    const team_options *options = &place->options;
    for (int idle_checks = 0; !place->started;) {
        double now = clock_now();
        if (now >= latest_start(self, place))
            return ERR_OVERLOADED;
        if (options->deadline > 0 && now >= options->deadline)
            return ERR_DEADLINE_EXCEEDED;
        struct timespec until = clock_timespec(next_check(self, place, now));
        if (pthread_cond_clockwait(place->wake, &self->lock, CLOCK_MONOTONIC, &until) == 0)
            continue;
        pthread_mutex_unlock(&self->lock);
        bool gone = options->abandoned && options->abandoned(options->context);
        pthread_mutex_lock(&self->lock);
        if (gone)
            return ERR_CANCELLED;
        idle_checks = cores_are_idle(self, place) ? idle_checks + 1 : 0;
        if (idle_checks == IDLE_CHECKS)
            class_start_early(self, place);
    }
    return ERR_NONE;
}

bool job_queue_wait(ticket *place, error *err) {
    job_queue *self = place->queue;
    if (!self)
        return true;
    pthread_cond_t signal = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&self->lock);
    place->wake = &signal;
    error_code reason = await_start(self, place);
    place->wake = NULL;
    if (reason != ERR_NONE)
        class_leave(self, place);
    pthread_mutex_unlock(&self->lock);
    pthread_cond_destroy(&signal);
    return reason == ERR_OVERLOADED ? fail_too_late(place, err) : check_stop_reason(reason, err);
}

void job_queue_leave(ticket *place, bool finished) {
    job_queue *self = place->queue;
    if (!self)
        return;
    pthread_mutex_lock(&self->lock);
    if (place->group && place->started)
        class_learn(self, place, finished);
    if (place->group)
        class_leave(self, place);
    pthread_mutex_unlock(&self->lock);
}
