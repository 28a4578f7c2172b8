/* Compares each of the GPU's primitives with the reference algorithm. */
#ifndef CONVD_JOBS_SELF_CHECK_H
#define CONVD_JOBS_SELF_CHECK_H

#include "sched/pool.h"

bool device_self_check(pool *workers, error *err);

#endif
