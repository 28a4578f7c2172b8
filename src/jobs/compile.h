/* Gives a request its executable: the cached one of an earlier request like it, or a new one. */
#ifndef CONVD_JOBS_COMPILE_H
#define CONVD_JOBS_COMPILE_H

#include "graph/executable.h"
#include "jobs/bundles.h"
#include "jobs/job.h"

/* Held, and `bundles` then holds all that it reads. NULL on failure. */
executable *request_compile(const job_request *request, held_bundles *bundles, error *err);

#endif
