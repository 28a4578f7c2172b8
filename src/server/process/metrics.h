/* Counts for /metrics. Every label comes from a fixed set. All of it is thread-safe. */
#ifndef CONVD_SERVER_PROCESS_METRICS_H
#define CONVD_SERVER_PROCESS_METRICS_H

#include "ops/catalog.h"
#include "server/process/server.h"

typedef enum {
    COUNTER_BYTES_RECEIVED,
    COUNTER_BYTES_SENT,
    COUNTER_SHED,
    COUNTER_CANCELLED,
    COUNTER_TIMED_OUT,
    COUNTER_COUNT
} counter;

void metrics_add(counter which, size_t amount);

/* The label of an op's jobs, or with NULL of graphs. Label 0 is for all other requests. */
size_t metrics_op_label(const op_def *op);

/* Of an op's own jobs. */
model_usage *metrics_op_usage(const op_def *op);

/* `seconds` are the whole request's. */
void usage_count_job(model_usage *usage, int64_t items, double seconds, team_times times);
void usage_count_failure(model_usage *usage, double seconds);

void metrics_count_request(size_t op_label, unsigned status);
void metrics_count_job(team_times times, double flops);

/* Counts an unfinished job as timed out or as cancelled, if it was. */
void metrics_count_stop(error_code failure);

/* How many requests have been answered so far. */
uint64_t metrics_request_count(void);

/* Prometheus text for the caller to free, or NULL if out of memory. */
char *metrics_render(server *owner, size_t *size);

#endif
