/* A job's side of the pool: queueing for a seat, leading stages, and stopping. */
#include <math.h>
#include <sched.h>
#include <stdlib.h>

#include "base/clock.h"
#include "sched/internal.h"

/* How long a leader keeps its seat while others wait. */
#define TURN_SECONDS 2e-3
/* A leader that is this overdue gets the next seat, whoever else is running. */
#define OVERDUE_SECONDS 10e-3
/* How often a job that computes asks whether its client is still there. */
#define PROBE_SECONDS 5e-3

team *team_create(pool *workers, const team_options *options) {
    team *crew = calloc(1, sizeof *crew);
    if (!crew || !stage_create(&crew->stage, workers->threads)) {
        free(crew);
        return NULL;
    }
    crew->pool = workers;
    crew->options = *options;
    crew->seat = NO_SEAT;
    crew->probed = clock_now();
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&crew->wake, &attributes);
    pthread_condattr_destroy(&attributes);
    return crew;
}

void team_free(team *crew) {
    if (!crew)
        return;
    pthread_cond_destroy(&crew->wake);
    stage_destroy(&crew->stage);
    free(crew);
}

static void stop(team *crew, error_code reason) {
    error_code running = ERR_NONE;
    atomic_compare_exchange_strong(&crew->stopped, &running, reason);
}

static void stop_if_unwanted(team *crew, double now) {
    if (crew->options.deadline > 0 && now > crew->options.deadline)
        stop(crew, ERR_DEADLINE_EXCEEDED);
    if (crew->options.abandoned && now - crew->probed >= PROBE_SECONDS) {
        crew->probed = now;
        if (crew->options.abandoned(crew->options.context))
            stop(crew, ERR_CANCELLED);
    }
}

/* A long job lets newcomers pass for twice a round of the long jobs' turns, and no more, so that it
 * doesn't starve. Needs the pool's lock. */
static double due_time(const team *crew, double now) {
    double round = TURN_SECONDS * crew->pool->long_leaders / crew->pool->threads;
    return crew->is_long ? now + 2 * round : now;
}

/* The functions from here to wait_for_seat are called with the pool's lock held. */
static void join_queue(team *crew) {
    pool *workers = crew->pool;
    crew->due = due_time(crew, clock_now());
    team *ahead = TAILQ_LAST(&workers->queue, team_list);
    while (ahead && ahead->due > crew->due)
        ahead = TAILQ_PREV(ahead, team_list, queue_link);
    if (ahead)
        TAILQ_INSERT_AFTER(&workers->queue, ahead, crew, queue_link);
    else
        TAILQ_INSERT_HEAD(&workers->queue, crew, queue_link);
    workers->waiting++;
}

static void leave_queue(team *crew) {
    pool *workers = crew->pool;
    TAILQ_REMOVE(&workers->queue, crew, queue_link);
    workers->waiting--;
    /* The wake-up for a free seat may have been spent on this team. */
    if (workers->free_count > 0)
        pool_free_seat(workers, workers->free_seats[--workers->free_count]);
}

static void sleep_in_queue(team *crew) {
    double until = clock_now() + QUEUED_PROBE_SECONDS;
    if (crew->options.deadline > 0)
        until = fmin(until, crew->options.deadline);
    struct timespec wake_time = clock_timespec(until);
    if (pthread_cond_timedwait(&crew->wake, &crew->pool->lock, &wake_time) == 0)
        return;
    pthread_mutex_unlock(&crew->pool->lock);
    stop_if_unwanted(crew, clock_now());
    pthread_mutex_lock(&crew->pool->lock);
}

/* Returns with a seat, or with the job stopped. */
static void wait_for_seat(team *crew) {
    pool *workers = crew->pool;
    double since = clock_now();
    if (workers->free_count > 0) {
        crew->seat = pool_take_seat(workers);
    } else {
        join_queue(crew);
        while (crew->seat == NO_SEAT && crew->stopped == ERR_NONE) {
            if (workers->free_count > 0)
                pool_hand_over_seat(workers, workers->free_seats[--workers->free_count]);
            else
                sleep_in_queue(crew);
        }
        if (crew->seat == NO_SEAT)
            leave_queue(crew);
    }
    crew->seated = clock_now();
    crew->times.queue += crew->seated - since;
    if (crew->entered > 0)
        crew->entered += crew->seated - since;
}

static void give_up_seat(team *crew, bool to_head_of_queue) {
    if (crew->seat == NO_SEAT)
        return;
    if (to_head_of_queue)
        pool_hand_over_seat(crew->pool, crew->seat);
    else
        pool_free_seat(crew->pool, crew->seat);
    crew->seat = NO_SEAT;
}

void team_enter(team *crew) {
    pthread_mutex_lock(&crew->pool->lock);
    crew->pool->leaders++;
    wait_for_seat(crew);
    pthread_mutex_unlock(&crew->pool->lock);
    crew->entered = crew->seated;
    stop_if_unwanted(crew, crew->entered);
}

void team_leave(team *crew) {
    double now = clock_now();
    crew->times.compute += now - crew->entered;
    crew->entered = 0;
    pthread_mutex_lock(&crew->pool->lock);
    crew->pool->leaders--;
    crew->pool->long_leaders -= crew->is_long;
    crew->is_long = false;
    const team *head = TAILQ_FIRST(&crew->pool->queue);
    give_up_seat(crew, head && now - head->due > OVERDUE_SECONDS);
    pthread_mutex_unlock(&crew->pool->lock);
}

void team_between_tiles(team *crew) {
    pool *workers = crew->pool;
    double now = clock_now();
    stop_if_unwanted(crew, now);
    if (workers->waiting == 0 || now - crew->seated < TURN_SECONDS)
        return;
    pthread_mutex_lock(&workers->lock);
    workers->long_leaders += !crew->is_long;
    crew->is_long = true;
    const team *head = TAILQ_FIRST(&workers->queue);
    if (head && head->due <= due_time(crew, now)) {
        give_up_seat(crew, true);
        wait_for_seat(crew);
    }
    pthread_mutex_unlock(&workers->lock);
}

static void open_stage(team *crew, int64_t tiles) {
    pthread_mutex_lock(&crew->pool->lock);
    TAILQ_INSERT_TAIL(&crew->pool->open_stages, crew, stage_link);
    pool_call_workers(crew->pool, tiles - 1);
    pthread_mutex_unlock(&crew->pool->lock);
}

/* Waits for the helpers' last tiles, without a seat if they are slow. */
static void close_stage(team *crew) {
    pool *workers = crew->pool;
    double until = clock_now() + SPIN_SECONDS;
    while (crew->stage.helpers > 0 && clock_now() < until)
        sched_yield();
    pthread_mutex_lock(&workers->lock);
    TAILQ_REMOVE(&workers->open_stages, crew, stage_link);
    if (crew->stage.helpers > 0) {
        give_up_seat(crew, true);
        while (crew->stage.helpers > 0)
            pthread_cond_wait(&crew->wake, &workers->lock);
        wait_for_seat(crew);
    }
    pthread_mutex_unlock(&workers->lock);
}

/* While other jobs wait to start, a seat that falls free is better spent on a whole one. */
static bool wants_help(const team *crew) {
    return crew->pool->threads > 1 && !(crew->options.width == 1 && crew->pool->backlog);
}

void team_run(team *crew, int64_t tiles, tile_function *function, const void *context) {
    crew->stage.function = function;
    crew->stage.context = context;
    stage_deal(&crew->stage, tiles);
    bool shared = tiles > 1 && wants_help(crew) && crew->stopped == ERR_NONE;
    if (shared)
        open_stage(crew, tiles);
    while (stage_run_tile(crew, crew->seat))
        team_between_tiles(crew);
    if (shared)
        close_stage(crew);
}

int team_seats(const team *crew) {
    return crew->pool->threads;
}

void team_cancel(team *crew) {
    stop(crew, ERR_CANCELLED);
    pthread_mutex_lock(&crew->pool->lock);
    pthread_cond_signal(&crew->wake);
    pthread_mutex_unlock(&crew->pool->lock);
}

void team_fail(team *crew) {
    stop(crew, ERR_INTERNAL);
}

bool team_stopped(const team *crew) {
    return crew->stopped != ERR_NONE;
}

bool team_still_wanted(team *crew) {
    stop_if_unwanted(crew, clock_now());
    return !team_stopped(crew);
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

bool team_check(team *crew, error *err) {
    return check_stop_reason(crew->stopped, err);
}

void team_report_idle(const team *crew, bool finished) {
    if (crew->options.idle)
        crew->options.idle(crew->options.context, finished);
}

void team_extend_deadline(team *crew, double seconds) {
    if (crew->options.deadline > 0)
        crew->options.deadline += seconds;
}

team_times team_timing(const team *crew) {
    return crew->times;
}
