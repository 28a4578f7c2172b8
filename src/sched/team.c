/* A job's side of the pool: queueing for a worker slot, leading stages, and stopping. */
#include <math.h>
#include <sched.h>
#include <stdlib.h>

#include "base/clock.h"
#include "sched/internal.h"

/* How long a leader keeps its worker slot while others wait. */
#define TURN_SECONDS 2e-3
/* About the most that a job too small to be queued takes, with its thread switches. A turn grows by
 * this for each that waits, or a crowd of them would leave a long job almost nothing. */
#define TINY_JOB_SECONDS 150e-6
/* A leader that is this overdue gets the next worker slot, whoever else is running. */
#define OVERDUE_SECONDS 10e-3
/* How often a job that computes asks whether its client is still there. */
#define PROBE_SECONDS 5e-3

team *team_create(pool *workers, const team_options *options) {
    team *self = calloc(1, sizeof *self);
    if (!self || !stage_create(&self->stage, workers->threads)) {
        free(self);
        return NULL;
    }
    self->pool = workers;
    self->options = *options;
    self->worker_slot = NO_SLOT;
    self->probed = clock_now();
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&self->wake, &attributes);
    pthread_condattr_destroy(&attributes);
    return self;
}

void team_free(team *self) {
    if (!self)
        return;
    pthread_cond_destroy(&self->wake);
    stage_destroy(&self->stage);
    free(self);
}

static void stop(team *self, error_code reason) {
    error_code running = ERR_NONE;
    atomic_compare_exchange_strong(&self->stopped, &running, reason);
}

static void stop_if_unwanted(team *self, double now) {
    if (self->options.deadline > 0 && now > self->options.deadline)
        stop(self, ERR_DEADLINE_EXCEEDED);
    if (self->options.abandoned && now - self->probed >= PROBE_SECONDS) {
        self->probed = now;
        if (self->options.abandoned(self->options.context))
            stop(self, ERR_CANCELLED);
    }
}

/* A long job lets newcomers pass for twice a round of the long jobs' turns, and no more, so that it
 * doesn't starve. Needs the pool's lock. */
static double due_time(const team *self, double now) {
    double round = TURN_SECONDS * self->pool->long_leaders / self->pool->threads;
    return self->is_long ? now + 2 * round : now;
}

/* The functions from here to wait_for_slot are called with the pool's lock held. */
static void join_queue(team *self) {
    pool *workers = self->pool;
    self->due = due_time(self, clock_now());
    team *ahead = TAILQ_LAST(&workers->queue, team_list);
    while (ahead && ahead->due > self->due)
        ahead = TAILQ_PREV(ahead, team_list, queue_link);
    if (ahead)
        TAILQ_INSERT_AFTER(&workers->queue, ahead, self, queue_link);
    else
        TAILQ_INSERT_HEAD(&workers->queue, self, queue_link);
    workers->waiting++;
}

static void leave_queue(team *self) {
    pool *workers = self->pool;
    TAILQ_REMOVE(&workers->queue, self, queue_link);
    workers->waiting--;
    /* The wake-up for a free worker slot may have been spent on this team. */
    if (workers->free_count > 0)
        pool_free_slot(workers, workers->free_slots[--workers->free_count]);
}

static void sleep_in_queue(team *self) {
    double until = clock_now() + QUEUED_PROBE_SECONDS;
    if (self->options.deadline > 0)
        until = fmin(until, self->options.deadline);
    struct timespec wake_time = clock_timespec(until);
    if (pthread_cond_timedwait(&self->wake, &self->pool->lock, &wake_time) == 0)
        return;
    pthread_mutex_unlock(&self->pool->lock);
    stop_if_unwanted(self, clock_now());
    pthread_mutex_lock(&self->pool->lock);
}

/* Returns with a worker slot, or with the job stopped. */
static void wait_for_slot(team *self) {
    pool *workers = self->pool;
    double since = clock_now();
    if (workers->free_count > 0) {
        self->worker_slot = pool_take_slot(workers);
    } else {
        join_queue(self);
        while (self->worker_slot == NO_SLOT && self->stopped == ERR_NONE) {
            if (workers->free_count > 0)
                pool_hand_over_slot(workers, workers->free_slots[--workers->free_count]);
            else
                sleep_in_queue(self);
        }
        if (self->worker_slot == NO_SLOT)
            leave_queue(self);
    }
    self->slot_taken = clock_now();
    self->times.queue += self->slot_taken - since;
    if (self->entered > 0)
        self->entered += self->slot_taken - since;
}

static void give_up_slot(team *self, bool to_head_of_queue) {
    if (self->worker_slot == NO_SLOT)
        return;
    if (to_head_of_queue)
        pool_hand_over_slot(self->pool, self->worker_slot);
    else
        pool_free_slot(self->pool, self->worker_slot);
    self->worker_slot = NO_SLOT;
}

void team_enter(team *self) {
    pthread_mutex_lock(&self->pool->lock);
    self->pool->leaders++;
    wait_for_slot(self);
    pthread_mutex_unlock(&self->pool->lock);
    self->entered = self->slot_taken;
    stop_if_unwanted(self, self->entered);
}

void team_leave(team *self) {
    double now = clock_now();
    self->times.compute += now - self->entered;
    self->entered = 0;
    pthread_mutex_lock(&self->pool->lock);
    self->pool->leaders--;
    self->pool->long_leaders -= self->is_long;
    self->is_long = false;
    const team *head = TAILQ_FIRST(&self->pool->queue);
    give_up_slot(self, head && now - head->due > OVERDUE_SECONDS);
    pthread_mutex_unlock(&self->pool->lock);
}

static double turn_seconds(const pool *workers) {
    return TURN_SECONDS + TINY_JOB_SECONDS * fmax(workers->waiting - workers->long_leaders, 0);
}

void team_between_tiles(team *self) {
    pool *workers = self->pool;
    double now = clock_now();
    stop_if_unwanted(self, now);
    if (workers->waiting == 0 || now - self->slot_taken < turn_seconds(workers))
        return;
    pthread_mutex_lock(&workers->lock);
    workers->long_leaders += !self->is_long;
    self->is_long = true;
    const team *head = TAILQ_FIRST(&workers->queue);
    if (head && head->due <= due_time(self, now)) {
        give_up_slot(self, true);
        wait_for_slot(self);
    }
    pthread_mutex_unlock(&workers->lock);
}

static void open_stage(team *self, int64_t tiles) {
    pthread_mutex_lock(&self->pool->lock);
    TAILQ_INSERT_TAIL(&self->pool->open_stages, self, stage_link);
    pool_call_workers(self->pool, tiles - 1);
    pthread_mutex_unlock(&self->pool->lock);
}

/* Waits for the helpers' last tiles, without a worker slot if they are slow. */
static void close_stage(team *self) {
    pool *workers = self->pool;
    double until = clock_now() + SPIN_SECONDS;
    while (self->stage.helpers > 0 && clock_now() < until)
        sched_yield();
    pthread_mutex_lock(&workers->lock);
    TAILQ_REMOVE(&workers->open_stages, self, stage_link);
    if (self->stage.helpers > 0) {
        give_up_slot(self, true);
        while (self->stage.helpers > 0)
            pthread_cond_wait(&self->wake, &workers->lock);
        wait_for_slot(self);
    }
    pthread_mutex_unlock(&workers->lock);
}

/* While other jobs wait to start, a worker slot that falls free is better spent on a whole one. */
static bool wants_help(const team *self) {
    return self->pool->threads > 1 && !(self->options.width == 1 && self->pool->backlog);
}

void team_run(team *self, int64_t tiles, tile_function *function, const void *context) {
    if (!self) {
        for (int64_t tile = 0; tile < tiles; tile++)
            function(context, tile, 0);
        return;
    }
    self->stage.function = function;
    self->stage.context = context;
    stage_partition(&self->stage, tiles);
    bool shared = tiles > 1 && wants_help(self) && self->stopped == ERR_NONE;
    if (shared)
        open_stage(self, tiles);
    while (stage_run_tile(self, self->worker_slot))
        team_between_tiles(self);
    if (shared)
        close_stage(self);
}

int team_slots(const team *self) {
    return self ? self->pool->threads : 1;
}

void team_cancel(team *self) {
    stop(self, ERR_CANCELLED);
    pthread_mutex_lock(&self->pool->lock);
    pthread_cond_signal(&self->wake);
    pthread_mutex_unlock(&self->pool->lock);
}

void team_fail(team *self) {
    stop(self, ERR_INTERNAL);
}

bool team_stopped(const team *self) {
    return self && self->stopped != ERR_NONE;
}

bool team_still_wanted(team *self) {
    stop_if_unwanted(self, clock_now());
    return !team_stopped(self);
}

bool check_stop_reason(error_code reason, error *err) {
    if (reason == ERR_DEADLINE_EXCEEDED)
        return FAIL(err, reason, NULL,
                    "the job did not finish within its deadline, which --timeout sets and "
                    "?timeout= can shorten");
    if (reason == ERR_INTERNAL)
        return FAIL(err, reason, NULL, "the job failed on its device; the log has the cause");
    if (reason != ERR_NONE)
        return FAIL(err, reason, NULL, "the job was cancelled");
    return true;
}

bool team_check(team *self, error *err) {
    return !self || check_stop_reason(self->stopped, err);
}

void team_report_idle(const team *self, bool finished) {
    if (self->options.idle)
        self->options.idle(self->options.context, finished);
}

void team_extend_deadline(team *self, double seconds) {
    if (self->options.deadline > 0)
        self->options.deadline += seconds;
}

team_times team_timing(const team *self) {
    return self->times;
}
