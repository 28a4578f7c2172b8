#include "sched/queue.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "sched/internal.h"

/* A job below this is over before a thread could be woken for it, so it goes straight to the pool.
 */
#define LEAST_QUEUED_SECONDS 50e-6
/* A class takes jobs within this factor of its first, so there are few even from there to here. */
#define LIKE_SIZE 3.0
#define LARGEST_SECONDS 1e9
enum { MAX_CLASSES = 32 };

/* A job gets a core for each of these in its work. One core needs no barriers, and is the most
 * efficient, but on more the job is done sooner and fewer hold memory at once. */
#define SECONDS_PER_CORE 0.1

/* Estimates are stretched, since a job that is refused costs nothing, and one that is late costs
 * all. */
#define WAIT_MARGIN 1.25
#define RUN_MARGIN 1.1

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
    double speed, meter;
} size_class;

struct job_queue {
    pool *workers;
    int cores;
    pthread_mutex_t lock;
    size_class classes[MAX_CLASSES];
    int class_count, running_width, waiting;
    double metered; /* The time up to which the meters have run. */
    cost_history history;
};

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
static bool is_free(const size_class *group) {
    return TAILQ_EMPTY(&group->waiting) && TAILQ_EMPTY(&group->running);
}

/* Measured times would move a job's twin to another class, so only its own estimate counts. */
static size_class *class_for(job_queue *self, double seconds) {
    size_class *nearest = NULL, *spare = self->classes;
    double least = LIKE_SIZE;
    for (size_class *group = self->classes; group < self->classes + MAX_CLASSES; group++) {
        if (is_free(group)) {
            spare = group;
            continue;
        }
        double factor = fmax(seconds / group->seconds, group->seconds / seconds);
        nearest = factor <= least ? group : nearest;
        least = fmin(least, factor);
    }
    if (nearest)
        return nearest;
    spare->seconds = seconds;
    spare->meter = 0;
    self->class_count++;
    return spare;
}

static int width_of(const job_queue *self, double work) {
    return (int)fmin(fmax(ceil(work / SECONDS_PER_CORE), 1), self->cores);
}

static double work_of(const job_queue *self, const ticket *place) {
    return cost_history_expect(&self->history, place->cost);
}

/* Its even share, or all that the others leave. */
static bool has_room(const job_queue *self, const ticket *place) {
    const size_class *group = place->group;
    int wanted = group->running_width + width_of(self, work_of(self, place));
    return group->running_count == 0 || wanted <= self->cores / self->class_count ||
           wanted <= self->cores - (self->running_width - group->running_width);
}

/* Call it before the running jobs change, and share_cores after. */
static void run_meters(job_queue *self, double now) {
    for (size_class *group = self->classes; group < self->classes + MAX_CLASSES; group++)
        group->meter += group->speed * (now - self->metered);
    self->metered = now;
}

static double demand_of(const job_queue *self, const size_class *group) {
    return group->running_count
               ? fmin(group->running_width, (double)self->cores / self->class_count)
               : 0;
}

static void share_cores(job_queue *self) {
    double demand = 0;
    for (size_class *group = self->classes; group < self->classes + MAX_CLASSES; group++)
        demand += demand_of(self, group);
    for (size_class *group = self->classes; group < self->classes + MAX_CLASSES; group++)
        group->speed = group->running_count
                           ? self->cores * demand_of(self, group) / demand / group->running_width
                           : 0;
    self->workers->backlog = self->waiting > 0;
}

static double work_done(const ticket *place) {
    return place->width * (place->group->meter - place->meter);
}

static void wake(const ticket *place) {
    if (place && place->wake)
        pthread_cond_signal(place->wake);
}

static void stop_waiting(job_queue *self, ticket *place) {
    size_class *group = place->group;
    bool was_first = place == TAILQ_FIRST(&group->waiting);
    TAILQ_REMOVE(&group->waiting, place, link);
    group->waiting_work = TAILQ_EMPTY(&group->waiting) ? 0 : group->waiting_work - place->expected;
    self->waiting--;
    if (was_first) /* The first is the one that looks for idle cores. */
        wake(TAILQ_FIRST(&group->waiting));
}

static void start(job_queue *self, ticket *place) {
    stop_waiting(self, place);
    TAILQ_INSERT_TAIL(&place->group->running, place, link);
    place->width = width_of(self, work_of(self, place));
    place->group->running_count++;
    place->group->running_width += place->width;
    self->running_width += place->width;
    place->started = true;
    place->meter = place->group->meter;
    wake(place);
}

static void start_those_with_room(job_queue *self) {
    for (size_class *group = self->classes; group < self->classes + MAX_CLASSES; group++)
        for (ticket *first; (first = TAILQ_FIRST(&group->waiting)) && has_room(self, first);)
            start(self, first);
    share_cores(self);
}

static void withdraw(job_queue *self, ticket *place) {
    size_class *group = place->group;
    run_meters(self, clock_now());
    if (place->started) {
        TAILQ_REMOVE(&group->running, place, link);
        group->running_count--;
        group->running_width -= place->width;
        self->running_width -= place->width;
    } else {
        stop_waiting(self, place);
    }
    place->group = NULL;
    self->class_count -= is_free(group);
    start_those_with_room(self);
}

static double work_left(const size_class *group) {
    double work = group->waiting_work;
    const ticket *one;
    TAILQ_FOREACH(one, &group->running, link) {
        work += fmax(one->expected - work_done(one), 0);
    }
    return work;
}

/* For the last of its class. While those before it run, each other class does as much work, or all
 * that it has. */
static double expected_wait(const job_queue *self, const ticket *place) {
    double before = work_left(place->group) - place->expected, work = 0;
    for (const size_class *group = self->classes; group < self->classes + MAX_CLASSES; group++)
        work += fmin(work_left(group), before);
    return work / self->cores;
}

/* Infinite for a job that has no deadline, or would miss it even alone: a retry wouldn't help that
 * one, so it is left to its 504. */
static double latest_start(const job_queue *self, const ticket *place) {
    double work = work_of(self, place);
    if (place->options.deadline == 0 || work / self->cores > place->timeout)
        return INFINITY;
    return place->options.deadline -
           RUN_MARGIN * work / (width_of(self, work) * fmin(place->group->speed, 1));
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
        fmin(work_of(self, place), options->deadline > 0 ? timeout * self->cores : INFINITY);
    double now = clock_now();
    run_meters(self, now);
    place->group = class_for(self, cost.seconds);
    TAILQ_INSERT_TAIL(&place->group->waiting, place, link);
    place->group->waiting_work += place->expected;
    self->waiting++;
    start_those_with_room(self);
    *waits = !place->started;
    bool late =
        *waits && now + WAIT_MARGIN * expected_wait(self, place) > latest_start(self, place);
    if (late)
        withdraw(self, place);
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
           4 * (self->cores - pool_busy_seats(self->workers)) >= self->cores;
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
        if (idle_checks == IDLE_CHECKS) {
            run_meters(self, clock_now());
            start(self, place);
            share_cores(self);
        }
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
        withdraw(self, place);
    pthread_mutex_unlock(&self->lock);
    pthread_cond_destroy(&signal);
    return reason == ERR_OVERLOADED ? fail_too_late(place, err) : check_stop_reason(reason, err);
}

/* A job that was stopped says only that its kind takes at least that long. */
static void learn_from(job_queue *self, const ticket *place, bool finished) {
    run_meters(self, clock_now());
    if (finished || work_done(place) > work_of(self, place))
        cost_history_add(&self->history, place->cost, work_done(place));
}

void job_queue_leave(ticket *place, bool finished) {
    job_queue *self = place->queue;
    if (!self)
        return;
    pthread_mutex_lock(&self->lock);
    if (place->group && place->started)
        learn_from(self, place, finished);
    if (place->group)
        withdraw(self, place);
    pthread_mutex_unlock(&self->lock);
}
