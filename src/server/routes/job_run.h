/* The side of the pipeline that handlers don't see. */
#ifndef CONVD_SERVER_ROUTES_JOB_RUN_H
#define CONVD_SERVER_ROUTES_JOB_RUN_H

#include "server/http/request.h"

/* False, with ERR_OVERLOADED, if a job would find the queue full now. */
bool job_run_check_queue(const server *owner, error *err);

/* The rest take NULL. This gives zeros and false if the job never reached the queue. */
bool job_run_times(const job_run *run, team_times *times);

/* Stops the job and gives back its memory and its place in the queue. Free its stream first. */
void job_run_abort(job_run *run);

void job_run_free(job_run *run);

#endif
