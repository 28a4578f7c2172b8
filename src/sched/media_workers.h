/* A team, as the codecs of files take one. */
#ifndef CONVD_SCHED_MEDIA_WORKERS_H
#define CONVD_SCHED_MEDIA_WORKERS_H

#include "codec/media/workers.h"
#include "sched/pool.h"

/* For the team's leader, between team_enter and team_leave. `point` must last as long. */
media_workers team_as_workers(team *crew, checkpoint *point);

#endif
