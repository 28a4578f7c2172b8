#include "jobs/ring.h"

#include "base/clock.h"

static bool is_full(const ring *self) {
    return self->produced - self->released == RING_SLOTS;
}

/* While it waits the job gives up its worker slot, and its deadline stands still. False once
 * stopped. */
static bool await_free_slot(ring *self) {
    pthread_mutex_lock(&self->lock);
    bool full = is_full(self);
    pthread_mutex_unlock(&self->lock);
    if (!full)
        return true;

    team_leave(self->crew);
    team_report_idle(self->crew, false);
    double since = clock_now();
    pthread_mutex_lock(&self->lock);
    while (is_full(self) && !self->stopping)
        pthread_cond_wait(&self->changed, &self->lock);
    bool stopping = self->stopping;
    pthread_mutex_unlock(&self->lock);
    team_extend_deadline(self->crew, clock_now() - since);
    team_enter(self->crew);
    return !stopping;
}

static void *produce_all(void *context) {
    ring *self = context;
    bool ok = true;
    team_enter(self->crew);
    for (int64_t index = 1; ok && index < self->slabs && await_free_slot(self); index++) {
        int slot = (int)(index % RING_SLOTS);
        span made;
        error err;
        ok = self->produce(self->context, slot, &made, &err);
        pthread_mutex_lock(&self->lock);
        if (ok) {
            self->slots[slot] = made;
            self->produced++;
        } else {
            self->failure = err;
        }
        pthread_cond_broadcast(&self->changed);
        pthread_mutex_unlock(&self->lock);
    }
    team_leave(self->crew);
    team_report_idle(self->crew, ok && !team_stopped(self->crew));
    return NULL;
}

bool ring_start(ring *self, span first, error *err) {
    self->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    self->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    self->slots[0] = first;
    self->produced = 1;
    self->started = pthread_create(&self->thread, NULL, produce_all, self) == 0;
    return self->started ||
           FAIL(err, ERR_OVERLOADED, NULL, "no thread could be started for the job; try again");
}

bool ring_take(ring *self, span *slab, error *err) {
    pthread_mutex_lock(&self->lock);
    self->released = self->taken;
    pthread_cond_broadcast(&self->changed);
    while (self->taken == self->produced && self->failure.code == ERR_NONE)
        pthread_cond_wait(&self->changed, &self->lock);
    bool ok = self->taken < self->produced;
    if (ok)
        *slab = self->slots[self->taken++ % RING_SLOTS];
    else
        *err = self->failure;
    pthread_mutex_unlock(&self->lock);
    return ok;
}

void ring_stop(ring *self) {
    if (!self->started)
        return;
    pthread_mutex_lock(&self->lock);
    bool unfinished = self->produced < self->slabs;
    pthread_mutex_unlock(&self->lock);
    /* Cancelled first, so that a thread that is woken doesn't queue for a worker slot. */
    if (unfinished)
        team_cancel(self->crew);

    pthread_mutex_lock(&self->lock);
    self->stopping = true;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->thread, NULL);
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    self->started = false;
}
