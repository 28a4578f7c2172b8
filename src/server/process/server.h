/* What all requests share. */
#ifndef CONVD_SERVER_PROCESS_SERVER_H
#define CONVD_SERVER_PROCESS_SERVER_H

#include <stdatomic.h>

#include "sched/queue.h"
#include "server/config/config.h"
#include "store/store.h"

typedef enum {
    PHASE_SERVING,
    PHASE_LAME_DUCK, /* Not ready, but still taking jobs. */
    PHASE_DRAINING,  /* Finishing the jobs that it has. */
    PHASE_STOPPING,  /* Cancelling those that are left. */
} server_phase;

typedef struct {
    config settings;
    pool *workers;
    job_queue *queue;
    store *bundles;
    struct graph_cache *executables;
    _Atomic server_phase phase;
    atomic_size_t jobs;         /* Admitted and not finished. */
    atomic_size_t reader_bytes; /* Of the budget, held until clients have read large results. */
    atomic_size_t requests;     /* Begun and not ended. */
    atomic_size_t accepted; /* Those of them that began before the drain, which waits for them. */
} server;

/* Sets the daemon up, serves until it is told to stop, and drains. False if it could not start,
 * with ERR_OVERLOADED if the same settings may work later. */
bool server_run(server *self, error *err);

#endif
