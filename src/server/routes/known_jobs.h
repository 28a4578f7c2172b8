/* What plans have said of stored models at given shapes. With it a job can queue, or be refused,
 * before it is planned, which for a network takes milliseconds. All of it is thread-safe. */
#ifndef CONVD_SERVER_ROUTES_KNOWN_JOBS_H
#define CONVD_SERVER_ROUTES_KNOWN_JOBS_H

#include "server/routes/pipeline.h"

/* 0 unless the job runs a stored model on tensors of its own. */
uint64_t known_job_key(store *bundles, const job_order *order);

/* Only the cost and the sizes of the result and the memory are kept. Both ignore the key 0. */
void known_job_keep(uint64_t key, const job_summary *summary);
bool known_job_find(uint64_t key, job_summary *summary);

#endif
