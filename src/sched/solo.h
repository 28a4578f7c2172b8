/* Work that one thread does alone. Its checkpoint stops the work as it would a job. Once that has
 * gone on for a while, it takes a seat, and shares it as a job does between tiles. */
#ifndef CONVD_SCHED_SOLO_H
#define CONVD_SCHED_SOLO_H

#include "base/checkpoint.h"
#include "sched/pool.h"

typedef struct {
    checkpoint point;
    pool *workers;
    team_options options;
    team *crew; /* NULL until the checkpoint is reached. */
    double began;
    bool entered;
} solo;

/* Gives the checkpoint for the work. `self` must stay where it is until solo_end. */
checkpoint *solo_begin(solo *self, pool *workers, const team_options *options);

/* Gives up the seat, and the seconds that were spent waiting for one. */
double solo_end(solo *self);

#endif
