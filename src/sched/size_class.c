#include "sched/size_class.h"

#include <math.h>

#include "base/clock.h"

/* A class takes jobs within this factor of its first. */
#define LIKE_SIZE 3.0

/* A job gets a core for each of these in its work. One core needs no barriers, and is the most
 * efficient, but on more the job is done sooner and fewer hold memory at once. */
#define SECONDS_PER_CORE 0.1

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
    spare->virtual_time = 0;
    self->class_count++;
    return spare;
}

int width_for_work(const job_queue *self, double work) {
    return (int)fmin(fmax(ceil(work / SECONDS_PER_CORE), 1), self->cores);
}

double ticket_work(const job_queue *self, const ticket *place) {
    return cost_history_expect(&self->history, place->cost);
}

/* Its even share, or all that the others leave. */
static bool has_room(const job_queue *self, const ticket *place) {
    const size_class *group = place->group;
    int wanted = group->running_width + width_for_work(self, ticket_work(self, place));
    return group->running_count == 0 || wanted <= self->cores / self->class_count ||
           wanted <= self->cores - (self->running_width - group->running_width);
}

/* Call it before the running jobs change, and share_cores after. */
static void advance_virtual_time(job_queue *self) {
    double now = clock_now();
    for (size_class *group = self->classes; group < self->classes + MAX_CLASSES; group++)
        group->virtual_time += group->speed * (now - self->advanced_at);
    self->advanced_at = now;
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
    return place->width * (place->group->virtual_time - place->virtual_start);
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
    /* The first looks for idle cores, which behind a short job is not worth waking it for. */
    if (was_first && place->expected > IDLE_CHECKS * IDLE_CHECK_SECONDS)
        wake(TAILQ_FIRST(&group->waiting));
}

static void start(job_queue *self, ticket *place) {
    stop_waiting(self, place);
    TAILQ_INSERT_TAIL(&place->group->running, place, link);
    place->width = width_for_work(self, ticket_work(self, place));
    place->group->running_count++;
    place->group->running_width += place->width;
    self->running_width += place->width;
    place->started = true;
    place->virtual_start = place->group->virtual_time;
    wake(place);
}

static void start_those_with_room(job_queue *self) {
    for (size_class *group = self->classes; group < self->classes + MAX_CLASSES; group++)
        for (ticket *first; (first = TAILQ_FIRST(&group->waiting)) && has_room(self, first);)
            start(self, first);
    share_cores(self);
}

void class_enter(job_queue *self, ticket *place) {
    advance_virtual_time(self);
    place->group = class_for(self, place->cost.seconds);
    TAILQ_INSERT_TAIL(&place->group->waiting, place, link);
    place->group->waiting_work += place->expected;
    self->waiting++;
    start_those_with_room(self);
}

void class_start_early(job_queue *self, ticket *place) {
    advance_virtual_time(self);
    start(self, place);
    share_cores(self);
}

void class_leave(job_queue *self, ticket *place) {
    size_class *group = place->group;
    advance_virtual_time(self);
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

/* While those before it run, each other class does as much work, or all
 * that it has. */
double class_expected_wait(const job_queue *self, const ticket *place) {
    double before = work_left(place->group) - place->expected, work = 0;
    for (const size_class *group = self->classes; group < self->classes + MAX_CLASSES; group++)
        work += fmin(work_left(group), before);
    return work / self->cores;
}

/* A job that was stopped after it had outrun its estimate is taken to have been half done. */
void class_learn(job_queue *self, const ticket *place, bool finished) {
    advance_virtual_time(self);
    if (finished || work_done(place) > ticket_work(self, place))
        cost_history_add(&self->history, place->cost, work_done(place) * (finished ? 1 : 2));
}
