#include "server/process/metrics.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "base/arith.h"
#include "base/buffer.h"
#include "base/version.h"
#include "device/heap.h"
#include "kernels/kernels.h"
#include "server/http/connection.h"

enum { LABEL_NONE, LABEL_GRAPH, FIRST_OP_LABEL, MAX_LABELS = 512 };

/* Any other is counted as the last. */
static const unsigned statuses[] = {200, 201, 204, 206, 304, 400, 401, 403, 404, 405, 406,
                                    408, 412, 413, 415, 422, 499, 503, 504, 507, 500};

static const double bucket_bounds[] = {0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01,
                                       0.025,  0.05,    0.1,    0.25,  0.5,    1,     2.5,
                                       5,      10,      30,     60,    300};

static const struct {
    const char *name, *help;
} counters[COUNTER_COUNT] = {
    [COUNTER_BYTES_RECEIVED] = {"received_bytes_total", "Request body bytes, as sent."},
    [COUNTER_BYTES_SENT] = {"sent_bytes_total", "Response body bytes."},
    [COUNTER_SHED] = {"jobs_shed_total",
                      "Requests refused for want of memory, time, queue room or a connection."},
    [COUNTER_CANCELLED] = {"jobs_cancelled_total",
                           "Jobs stopped because their client left or stopped reading."},
    [COUNTER_TIMED_OUT] = {"jobs_timed_out_total", "Jobs stopped at their deadline."},
};

typedef struct {
    uint64_t buckets[COUNT_OF(bucket_bounds) + 1];
    double sum;
} histogram;

typedef struct {
    histogram queue, compute;
    double flops;
} job_totals;

static struct {
    _Atomic uint64_t counters[COUNTER_COUNT];
    _Atomic uint64_t requests[MAX_LABELS][COUNT_OF(statuses)];
    _Atomic uint64_t request_count;
    pthread_mutex_t lock; /* For `jobs`, so that a histogram's parts agree. */
    job_totals jobs;
} totals = {.lock = PTHREAD_MUTEX_INITIALIZER};

void metrics_add(counter which, size_t amount) {
    totals.counters[which] += amount;
}

size_t metrics_op_label(const op_def *op) {
    size_t label = op ? FIRST_OP_LABEL + op_index(op) : LABEL_GRAPH;
    return label < MAX_LABELS ? label : LABEL_NONE;
}

model_usage *metrics_op_usage(const op_def *op) {
    static model_usage by_label[MAX_LABELS];
    return &by_label[metrics_op_label(op)];
}

static uint64_t nanoseconds(double seconds) {
    return seconds > 0 ? (uint64_t)(seconds * 1e9) : 0;
}

void usage_count_job(model_usage *usage, int64_t items, double seconds, team_times times) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    usage->last_job_ms = (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
    usage->job_ns += nanoseconds(seconds);
    usage->queue_ns += nanoseconds(times.queue);
    usage->compute_ns += nanoseconds(times.compute);
    usage->items += (uint64_t)items;
    usage->jobs++;
}

void usage_count_failure(model_usage *usage, double seconds) {
    usage->failure_ns += nanoseconds(seconds);
    usage->failures++;
}

static const char *label_name(size_t label) {
    if (label >= FIRST_OP_LABEL)
        return op_name(op_at(label - FIRST_OP_LABEL));
    return label == LABEL_GRAPH ? "graph" : "none";
}

void metrics_count_request(size_t op_label, unsigned status) {
    size_t index = 0;
    while (index + 1 < COUNT_OF(statuses) && statuses[index] != status)
        index++;
    totals.requests[op_label][index]++;
    totals.request_count++;
}

void metrics_count_stop(error_code failure) {
    if (failure == ERR_DEADLINE_EXCEEDED)
        metrics_add(COUNTER_TIMED_OUT, 1);
    else if (failure == ERR_CANCELLED || failure == ERR_REQUEST_TIMEOUT)
        metrics_add(COUNTER_CANCELLED, 1);
}

uint64_t metrics_request_count(void) {
    return totals.request_count;
}

static void observe(histogram *into, double seconds) {
    size_t bucket = 0;
    while (bucket < COUNT_OF(bucket_bounds) && seconds > bucket_bounds[bucket])
        bucket++;
    into->buckets[bucket]++;
    into->sum += seconds;
}

void metrics_count_job(team_times times, double flops) {
    pthread_mutex_lock(&totals.lock);
    observe(&totals.jobs.queue, times.queue);
    observe(&totals.jobs.compute, times.compute);
    totals.jobs.flops += flops;
    pthread_mutex_unlock(&totals.lock);
}

static void write_heading(FILE *out, const char *name, const char *type, const char *help) {
    fprintf(out, "# HELP convd_%s %s\n# TYPE convd_%s %s\n", name, help, name, type);
}

static void write_counter(FILE *out, const char *name, double value, const char *help) {
    write_heading(out, name, "counter", help);
    fprintf(out, "convd_%s %.0f\n", name, value);
}

static void write_gauge(FILE *out, const char *name, size_t value, const char *help) {
    write_heading(out, name, "gauge", help);
    fprintf(out, "convd_%s %zu\n", name, value);
}

static void write_histogram(FILE *out, const char *name, const histogram *of, const char *help) {
    write_heading(out, name, "histogram", help);
    uint64_t count = 0;
    for (size_t i = 0; i < COUNT_OF(bucket_bounds); i++) {
        count += of->buckets[i];
        fprintf(out, "convd_%s_bucket{le=\"%g\"} %" PRIu64 "\n", name, bucket_bounds[i], count);
    }
    count += of->buckets[COUNT_OF(bucket_bounds)];
    fprintf(out, "convd_%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, count);
    fprintf(out, "convd_%s_sum %.9f\nconvd_%s_count %" PRIu64 "\n", name, of->sum, name, count);
}

/* Prometheus sees no increase in a series' first sample, so those that alerts watch start at 0. */
static bool is_always_shown(size_t label, unsigned status) {
    bool used = label < FIRST_OP_LABEL + op_count();
    return used && (status >= 500 || (label == LABEL_NONE && status == 200));
}

static void write_requests(FILE *out) {
    write_heading(out, "requests_total", "counter", "Requests answered, by op and status.");
    for (size_t label = 0; label < MAX_LABELS; label++) {
        for (size_t i = 0; i < COUNT_OF(statuses); i++) {
            uint64_t count = totals.requests[label][i];
            if (count > 0 || is_always_shown(label, statuses[i]))
                fprintf(out, "convd_requests_total{op=\"%s\",status=\"%u\"} %" PRIu64 "\n",
                        label_name(label), statuses[i], count);
        }
    }
}

static void write_totals(FILE *out) {
    pthread_mutex_lock(&totals.lock);
    job_totals jobs = totals.jobs;
    pthread_mutex_unlock(&totals.lock);
    write_histogram(out, "queue_seconds", &jobs.queue,
                    "Time that finished jobs waited for a worker.");
    write_histogram(out, "compute_seconds", &jobs.compute, "Time that finished jobs computed.");
    write_counter(out, "flops_total", jobs.flops, "Textbook operations of finished jobs.");
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        write_counter(out, counters[i].name, (double)totals.counters[i], counters[i].help);
}

static void write_state(FILE *out, server *owner) {
    const config *settings = &owner->settings;
    write_gauge(out, "queue_depth", owner->jobs, "Jobs accepted and not finished.");
    write_gauge(out, "queue_limit", settings->max_queue, "The value of --max-queue.");
    write_gauge(out, "jobs_waiting",
                (size_t)pool_waiting(owner->workers) + (size_t)job_queue_waiting(owner->queue),
                "Jobs that are waiting for a worker.");
    write_gauge(out, "threads", (size_t)pool_threads(owner->workers), "Worker threads.");
    write_gauge(out, "connections", connections_open(), "Open connections.");
    write_gauge(out, "connections_limit", settings->max_connections,
                "The value of --max-connections.");
    write_gauge(out, "memory_in_use_bytes", budget_in_use(), "Memory that requests hold.");
    write_gauge(out, "memory_for_readers_bytes", owner->reader_bytes,
                "The part of that which is held until large results are read.");
    write_gauge(out, "memory_cached_bytes", budget_cached(), "Free buffers kept for reuse.");
    write_gauge(out, "memory_limit_bytes", settings->max_memory, "The value of --max-memory.");
    write_gauge(out, "store_in_use_bytes", store_bytes_in_use(owner->bundles),
                "Memory that bundles hold.");
    write_gauge(out, "store_limit_bytes", settings->max_store, "The value of --max-store.");
    write_gauge(out, "device_memory_in_use_bytes", heap_in_use(), "GPU memory that jobs hold.");
    write_gauge(out, "device_memory_limit_bytes", heap_capacity(),
                "The value of --max-device-memory.");
    write_gauge(out, "draining", owner->phase != PHASE_SERVING, "1 once told to stop.");
    write_heading(out, "build_info", "gauge", "The version and the instruction set in use.");
    fprintf(out, "convd_build_info{version=\"%s\",isa=\"%s\"} 1\n", CONVD_VERSION,
            isa_names[kernels_isa()]);
}

char *metrics_render(server *owner, size_t *size) {
    char *text = NULL;
    FILE *out = open_memstream(&text, size);
    if (!out)
        return NULL;
    write_requests(out);
    write_totals(out);
    write_state(out, owner);
    bool failed = ferror(out);
    if (fclose(out) == 0 && !failed)
        return text;
    free(text);
    return NULL;
}
