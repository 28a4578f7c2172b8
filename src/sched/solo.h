/* Work that one thread does alone. Its checkpoint takes a seat, shares it as a job does between
 * tiles, and stops the work as it would a job. Work too short to reach it costs the pool nothing.
 */
#ifndef CONVD_SCHED_SOLO_H
#define CONVD_SCHED_SOLO_H

#include "base/checkpoint.h"
#include "sched/pool.h"

typedef struct {
    checkpoint point;
    pool *workers;
    team_options options;
    team *crew; /* NULL until the checkpoint is reached. */
} solo;

/* Gives the checkpoint for the work. `self` must stay where it is until solo_end. */
checkpoint *solo_begin(solo *self, pool *workers, const team_options *options);

/* Gives up the seat. */
void solo_end(solo *self);

#endif
