/* Tiles that run for far longer than the millisecond that they should. */
#ifndef CONVD_SCHED_LONG_TILE_H
#define CONVD_SCHED_LONG_TILE_H

#include "sched/pool.h"

/* For a tile that can't be kept short, to ask about once a millisecond. It checks the deadline and
 * the client, which otherwise happens only between tiles. */
bool team_still_wanted(team *self);

/* The most seconds for which calls to this function have seen one tile running. Only one thread may
 * call it. */
double pool_longest_tile(pool *workers);

#endif
