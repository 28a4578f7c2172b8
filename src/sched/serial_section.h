/* Work that one thread does alone. Its checkpoint stops the work as it would a job. Once that has
 * gone on for a while, it takes a worker slot, and shares it as a job does between tiles. */
#ifndef CONVD_SCHED_SERIAL_SECTION_H
#define CONVD_SCHED_SERIAL_SECTION_H

#include "base/checkpoint.h"
#include "sched/pool.h"

typedef struct {
    checkpoint point;
    pool *workers;
    team_options options;
    team *team; /* NULL until the checkpoint is reached. */
    double began;
    bool entered;
} serial_section;

/* Gives the checkpoint for the work. `self` must stay where it is until serial_section_end. */
checkpoint *serial_section_begin(serial_section *self, pool *workers, const team_options *options);

/* Gives up the worker slot, and the seconds that were spent waiting for one. */
double serial_section_end(serial_section *self);

#endif
