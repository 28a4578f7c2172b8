#include "device/device.h"

#include <ctype.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <zlib.h>

#include "base/log.h"
#include "device/heap.h"

/* More would only queue for the same copy engines. */
enum { MAX_LANES = 8 };
enum { REMEMBERED_CHOICES = 256 };

static struct {
    char name[16];
    void *memory;
    atomic_bool lost;

    pthread_mutex_t lock; /* Guards the idle lanes. */
    pthread_cond_t lane_returned;
    lane *idle[MAX_LANES];
    int idle_count;
} gpu = {.lock = PTHREAD_MUTEX_INITIALIZER, .lane_returned = PTHREAD_COND_INITIALIZER};

/* Planning has a lane of its own, so that it never waits for a job. */
static struct {
    pthread_mutex_t lock;
    lane *queue;
    struct {
        library_conv conv;
        library_choice choice;
    } remembered[REMEMBERED_CHOICES];
} planner = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* -1 if `name` is not "cuda" or "cuda:N". */
static int index_in(const char *name) {
    if (strcasecmp(name, "cuda") == 0)
        return 0;
    size_t prefix = strlen("cuda:");
    if (strncasecmp(name, "cuda:", prefix) != 0 || !isdigit((unsigned char)name[prefix]))
        return -1;
    char *end;
    long index = strtol(name + prefix, &end, 10);
    return *end || index > INT16_MAX ? -1 : (int)index;
}

static bool open_gpu(int index, const device_options *options, error *err) {
    size_t free_bytes;
    if (!gpu_driver)
        return FAIL(err, ERR_INTERNAL, NULL, "this build has no CUDA; `make CUDA=1` adds it");
    if (!gpu_driver->open(index, &free_bytes, err) || !(planner.queue = gpu_driver->open_lane(err)))
        return false;
    for (; gpu.idle_count < min_i64(options->threads, MAX_LANES); gpu.idle_count++)
        if (!(gpu.idle[gpu.idle_count] = gpu_driver->open_lane(err)))
            return false;
    size_t bytes = options->max_bytes ? options->max_bytes : free_bytes / 2;
    if (!(gpu.memory = gpu_driver->allocate(bytes, err))) {
        error_prepend(err, "--max-device-memory is %zu bytes, and %zu are free: ", bytes,
                      free_bytes);
        return false;
    }
    heap_open(gpu.memory, bytes);
    snprintf(gpu.name, sizeof gpu.name, "cuda:%d", index);
    return true;
}

bool device_open(const device_options *options, error *err) {
    if (strcasecmp(options->name, "cpu") == 0)
        return true;
    int index = index_in(options->name);
    if (index < 0)
        return FAIL(err, ERR_INVALID_PARAM, NULL,
                    "--device needs cpu, cuda or cuda:N, but it is '%.200s'", options->name);
    if (open_gpu(index, options, err))
        return true;
    error_prepend(err, "--device %.200s: ", options->name);
    return false;
}

void device_close(void) {
    heap_close();
    if (gpu.memory)
        gpu_driver->release(gpu.memory);
    while (gpu.idle_count > 0)
        gpu_driver->close_lane(gpu.idle[--gpu.idle_count]);
    if (planner.queue)
        gpu_driver->close_lane(planner.queue);
    gpu.memory = planner.queue = NULL;
}

bool device_is_gpu(void) {
    return gpu.memory != NULL;
}

const char *device_name(void) {
    return device_is_gpu() ? gpu.name : "cpu";
}

bool device_check(error *err) {
    return !gpu.lost || FAIL(err, ERR_INTERNAL, NULL,
                             "%s had a fatal error, and the daemon must be restarted", gpu.name);
}

library_choice device_choose(const library_conv *conv) {
    size_t slot = crc32_z(0, (const Bytef *)conv, sizeof *conv) % REMEMBERED_CHOICES;
    pthread_mutex_lock(&planner.lock);
    if (memcmp(&planner.remembered[slot].conv, conv, sizeof *conv) != 0) {
        planner.remembered[slot].conv = *conv;
        planner.remembered[slot].choice = gpu_driver->choose(planner.queue, conv);
    }
    library_choice choice = planner.remembered[slot].choice;
    pthread_mutex_unlock(&planner.lock);
    return choice;
}

/* A lane is held only within a tile, so whoever holds it needs nothing more to return it. */
static lane *take_lane(void) {
    pthread_mutex_lock(&gpu.lock);
    while (gpu.idle_count == 0)
        pthread_cond_wait(&gpu.lane_returned, &gpu.lock);
    lane *queue = gpu.idle[--gpu.idle_count];
    pthread_mutex_unlock(&gpu.lock);
    return queue;
}

static void finish_lane(lane *queue, team *crew) {
    error failure;
    lane_outcome outcome = gpu_driver->finish(queue, &failure);
    pthread_mutex_lock(&gpu.lock);
    gpu.idle[gpu.idle_count++] = queue;
    pthread_cond_signal(&gpu.lane_returned);
    pthread_mutex_unlock(&gpu.lock);
    if (outcome == LANE_DONE)
        return;
    if (outcome == LANE_LOST)
        gpu.lost = true;
    log_message(LEVEL_ERROR, "%s: %s", gpu.name, failure.detail);
    team_fail(crew);
}

typedef struct {
    team *crew;
    void (*copy)(lane *queue, void *to, const void *from, size_t bytes);
    char *to;
    const char *from;
    size_t bytes;
} transfer;

static void copy_piece(const void *context, int64_t piece, int worker_slot) {
    (void)worker_slot;
    const transfer *whole = context;
    size_t offset = (size_t)piece * LANE_COPY_BYTES;
    lane *queue = take_lane();
    whole->copy(queue, whole->to + offset, whole->from + offset,
                min_size(LANE_COPY_BYTES, whole->bytes - offset));
    finish_lane(queue, whole->crew);
}

static void copy_in_pieces(transfer whole) {
    team_run(whole.crew, ceil_div((int64_t)whole.bytes, LANE_COPY_BYTES), copy_piece, &whole);
}

void device_upload(team *crew, void *device, const void *host, size_t bytes) {
    copy_in_pieces((transfer){crew, gpu_driver->upload, device, host, bytes});
}

void device_download(team *crew, void *host, const void *device, size_t bytes) {
    copy_in_pieces((transfer){crew, gpu_driver->download, host, device, bytes});
}

typedef struct {
    team *crew;
    lane_function *function;
    const void *context;
} lane_call;

static void run_on_lane(const void *context, int64_t tile, int worker_slot) {
    (void)tile, (void)worker_slot;
    const lane_call *call = context;
    lane *queue = take_lane();
    call->function(call->context, queue);
    finish_lane(queue, call->crew);
}

void device_run(team *crew, lane_function *function, const void *context) {
    team_run(crew, 1, run_on_lane, &(lane_call){crew, function, context});
}
