/* All that scheduling knows of a job, and what it has measured of others like it. */
#ifndef CONVD_SCHED_COST_H
#define CONVD_SCHED_COST_H

#include <stdint.h>

typedef struct {
    double seconds; /* On one core, at best: it should err on the low side. */
    uint64_t kind;  /* Jobs that share it pass their `seconds` by about the same factor. */
} job_cost;

enum { HISTORY_SLOTS = 512, HISTORY_SAMPLES = 8 };

typedef struct {
    uint64_t key, count;
    double factors[HISTORY_SAMPLES], median;
} cost_record;

/* Starts zeroed, and is not thread-safe. A kind may push out another. */
typedef struct {
    cost_record records[HISTORY_SLOTS];
} cost_history;

/* Both count the seconds of all cores together. Before any are measured, the job's own are given.
 */
void cost_history_add(cost_history *history, job_cost cost, double measured);
double cost_history_expect(const cost_history *history, job_cost cost);

#endif
