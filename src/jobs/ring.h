/* Two slots between a thread that computes slabs and the reader that sends them. */
#ifndef CONVD_JOBS_RING_H
#define CONVD_JOBS_RING_H

#include <pthread.h>

#include "base/span.h"
#include "sched/pool.h"

enum { RING_SLOTS = 2 };

/* Computes the next slab into a slot. It is called in a worker slot. */
typedef bool slab_producer(void *context, int slot, span *made, error *err);

/* Set the first four, zero the rest, and call ring_start. */
typedef struct {
    team *crew;
    slab_producer *produce;
    void *context;
    int64_t slabs;

    bool started;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    /* The lock guards the rest. A slab is released when the reader asks for the next. */
    span slots[RING_SLOTS];
    int64_t produced, taken, released;
    bool stopping;
    error failure;
} ring;

/* Takes the first slab, already in slot 0, and has a new thread lead the team through the rest. */
bool ring_start(ring *self, span first, error *err);

/* Waits for the next slab, which is valid until the next call. */
bool ring_take(ring *self, span *slab, error *err);

/* Ends the thread, if one was started. */
void ring_stop(ring *self);

#endif
