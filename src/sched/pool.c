/* The worker slots, and the workers that fill those that no leader wants. */
#include <math.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "sched/affinity.h"
#include "sched/internal.h"

/* About the time that it takes to plan and admit a job. */
#define EXPECT_SECONDS 0.3e-3

static void offer_work(pool *workers, int64_t tiles) {
    workers->offers++;
    for (int64_t i = 0; i < tiles && i < workers->free_count; i++)
        pthread_cond_signal(&workers->work_offered);
}

void pool_call_workers(pool *workers, int64_t tiles) {
    if (workers->leaders <= 1)
        affinity_avoid_caller(workers->workers, workers->worker_count, &workers->avoided_cpu);
    offer_work(workers, tiles);
}

/* Prefers the free worker slot that this processor had last, whose scratch may still be in its
 * cache. */
int pool_take_slot(pool *workers) {
    int cpu = sched_getcpu(), *worker_slots = workers->free_slots, top = --workers->free_count;
    int found = top;
    while (found >= 0 && workers->last_cpus[worker_slots[found]] != cpu)
        found--;
    found = found < 0 ? top : found;
    int worker_slot = worker_slots[found];
    worker_slots[found] = worker_slots[top];
    workers->last_cpus[worker_slot] = cpu;
    return worker_slot;
}

void pool_expect_work(pool *workers, int64_t tiles) {
    pthread_mutex_lock(&workers->lock);
    if (workers->leaders == 0) {
        workers->expecting_until = clock_now() + EXPECT_SECONDS;
        pool_call_workers(workers, tiles - 1);
    }
    pthread_mutex_unlock(&workers->lock);
}

/* Leaves the worker slot to whoever gets to it first. A newcomer that is already running often
 * beats the sleeping head of the queue, which saves a stream of tiny jobs a thread switch each. */
void pool_free_slot(pool *workers, int worker_slot) {
    workers->free_slots[workers->free_count++] = worker_slot;
    if (!TAILQ_EMPTY(&workers->queue))
        pthread_cond_signal(&TAILQ_FIRST(&workers->queue)->wake);
    else if (!TAILQ_EMPTY(&workers->open_stages))
        offer_work(workers, 1);
}

/* Gives the worker slot to the head of the queue, if there is one. */
void pool_hand_over_slot(pool *workers, int worker_slot) {
    team *head = TAILQ_FIRST(&workers->queue);
    if (!head) {
        pool_free_slot(workers, worker_slot);
        return;
    }
    TAILQ_REMOVE(&workers->queue, head, queue_link);
    workers->waiting--;
    head->worker_slot = worker_slot;
    pthread_cond_signal(&head->wake);
    if (workers->free_count > 0)
        pool_free_slot(workers, workers->free_slots[--workers->free_count]);
}

static double share_filled(const team *job) {
    return (1.0 + job->stage.helpers) / fmax(job->options.width, 1);
}

/* The open stage that is furthest below its share of the workers. */
static team *team_to_help(pool *workers) {
    if (workers->free_count == 0 || workers->waiting > 0)
        return NULL;
    team *best = NULL;
    for (team *job = TAILQ_FIRST(&workers->open_stages); job; job = TAILQ_NEXT(job, stage_link))
        if (!job->stage.all_taken && job->stopped == ERR_NONE &&
            (!best || share_filled(job) < share_filled(best)))
            best = job;
    return best;
}

/* Called and returns with the lock held, as does spin_for_offer. */
static void help(pool *workers, team *job) {
    int worker_slot = pool_take_slot(workers);
    unsigned offers = workers->offers;
    job->stage.helpers++;
    pthread_mutex_unlock(&workers->lock);

    /* A new offer may be a job that needs help more than this one. */
    while (stage_run_tile(job, worker_slot) && workers->waiting == 0 && workers->offers == offers) {
    }

    pthread_mutex_lock(&workers->lock);
    pthread_cond_signal(&job->wake);
    job->stage.helpers--; /* Last, because a leader that sees it may free the team. */
    if (workers->waiting > 0)
        pool_hand_over_slot(workers, worker_slot);
    else
        workers->free_slots[workers->free_count++] = worker_slot;
}

static bool expects_work(const pool *workers) {
    return clock_now() < workers->expecting_until;
}

static void spin_for_offer(pool *workers) {
    unsigned offers = workers->offers;
    pthread_mutex_unlock(&workers->lock);
    double until = clock_now() + SPIN_SECONDS;
    while (workers->offers == offers && (workers->leaders > 0 || expects_work(workers)) &&
           clock_now() < until)
        sched_yield();
    pthread_mutex_lock(&workers->lock);
}

static void *work(void *argument) {
    pool *workers = argument;
    bool just_helped = false;
    pthread_mutex_lock(&workers->lock);
    while (!workers->closing) {
        team *job = team_to_help(workers);
        if (job)
            help(workers, job);
        else if ((just_helped || expects_work(workers)) && workers->free_count > 0)
            spin_for_offer(workers);
        else
            pthread_cond_wait(&workers->work_offered, &workers->lock);
        just_helped = job != NULL;
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

/* A job's leader fills one worker slot, so one worker fewer than there are worker slots fills the
 * rest. */
static bool start_workers(pool *workers) {
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    while (workers->worker_count < workers->threads - 1 &&
           pthread_create(&workers->workers[workers->worker_count], NULL, work, workers) == 0)
        pthread_setname_np(workers->workers[workers->worker_count++], "convd-worker");
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return workers->worker_count == workers->threads - 1;
}

pool *pool_create(int threads) {
    pool *workers = calloc(1, sizeof *workers);
    if (!workers)
        return NULL;
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->work_offered, NULL);
    TAILQ_INIT(&workers->queue);
    TAILQ_INIT(&workers->open_stages);
    workers->threads = threads;
    workers->avoided_cpu = NO_CPU;
    workers->workers = calloc((size_t)threads, sizeof *workers->workers);
    workers->free_slots = calloc((size_t)threads, sizeof *workers->free_slots);
    workers->last_cpus = calloc((size_t)threads, sizeof *workers->last_cpus);
    if (workers->free_slots)
        for (int worker_slot = threads - 1; worker_slot >= 0; worker_slot--)
            workers->free_slots[workers->free_count++] = worker_slot;
    size_t heartbeat_bytes = (size_t)threads * sizeof *workers->heartbeats;
    workers->heartbeats = aligned_alloc(CACHE_LINE, heartbeat_bytes);
    if (workers->heartbeats)
        memset(workers->heartbeats, 0, heartbeat_bytes);
    if (!workers->workers || !workers->free_slots || !workers->last_cpus || !workers->heartbeats ||
        !start_workers(workers)) {
        pool_destroy(workers);
        return NULL;
    }
    return workers;
}

void pool_destroy(pool *workers) {
    pthread_mutex_lock(&workers->lock);
    workers->closing = true;
    pthread_cond_broadcast(&workers->work_offered);
    pthread_mutex_unlock(&workers->lock);
    for (int i = 0; i < workers->worker_count; i++)
        pthread_join(workers->workers[i], NULL);
    pthread_cond_destroy(&workers->work_offered);
    pthread_mutex_destroy(&workers->lock);
    free(workers->workers);
    free(workers->free_slots);
    free(workers->last_cpus);
    free(workers->heartbeats);
    free(workers);
}

int pool_threads(const pool *workers) {
    return workers->threads;
}

double pool_longest_tile(pool *workers) {
    double now = clock_now(), longest = 0;
    for (int worker_slot = 0; worker_slot < workers->threads; worker_slot++) {
        slot_heartbeat *heartbeat = &workers->heartbeats[worker_slot];
        uint64_t count = heartbeat->count;
        if (count != heartbeat->seen || count % 2 == 0)
            heartbeat->seen_since = now;
        heartbeat->seen = count;
        longest = fmax(longest, now - heartbeat->seen_since);
    }
    return longest;
}

int pool_busy_slots(pool *workers) {
    pthread_mutex_lock(&workers->lock);
    int count = workers->threads - workers->free_count + workers->waiting;
    pthread_mutex_unlock(&workers->lock);
    return count;
}

int pool_waiting(pool *workers) {
    return workers->waiting;
}
