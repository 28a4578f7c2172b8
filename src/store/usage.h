/* Counts of a model's jobs. It starts zeroed, and any thread may add to it. */
#ifndef CONVD_STORE_USAGE_H
#define CONVD_STORE_USAGE_H

#include <stdint.h>

typedef struct {
    _Atomic uint64_t jobs, items, failures; /* The first two succeeded. Items are a batch's. */
    _Atomic uint64_t job_ns, queue_ns, compute_ns, failure_ns;
    _Atomic uint64_t last_job_ms; /* Since 1970. */
} model_usage;

#endif
