/* One call of team_run. Its tiles are split into a range for each worker slot, so that a core works
 * through neighbouring tiles: they have cache lines in common, its prefetcher runs on from one into
 * the next, and in a chain of layers it reads much of what it wrote. A worker slot that runs out
 * takes the later half of the largest range that is left. */
#ifndef CONVD_SCHED_STAGE_H
#define CONVD_SCHED_STAGE_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/arena.h"
#include "sched/pool.h"

typedef struct {
    _Alignas(CACHE_LINE) pthread_mutex_t lock;
    _Atomic int64_t next;
    int64_t end; /* Changed with `moving` held too. */
} tile_range;

typedef struct {
    tile_function *function;
    const void *context;
    int worker_slots;
    tile_range *ranges;
    pthread_mutex_t moving; /* Held while tiles move between ranges, so that none is overlooked. */
    atomic_bool all_taken;
    atomic_int helpers; /* Workers inside the stage. Changed under the pool's lock. */
} stage;

/* False if out of memory. */
bool stage_create(stage *self, int worker_slots);
void stage_destroy(stage *self);

/* No worker slot may be inside the stage. */
void stage_partition(stage *self, int64_t tiles);

/* False if no tile is left. */
bool stage_take_tile(stage *self, int worker_slot, int64_t *tile);

#endif
