#include "server/process/server.h"

#include <malloc.h>
#include <string.h>
#include <sys/resource.h>

#include "base/arith.h"
#include "base/buffer.h"
#include "base/log.h"
#include "base/version.h"
#include "device/device.h"
#include "graph/cache.h"
#include "graph/model.h"
#include "jobs/self_check.h"
#include "kernels/kernels.h"
#include "server/config/data_dir.h"
#include "server/http/authority.h"
#include "server/http/http.h"
#include "server/http/tls.h"
#include "server/http/tokens.h"
#include "server/process/lifecycle.h"
#include "server/process/systemd.h"

/* Descriptors that are not connections: listeners, bundles' files, the log. */
enum { SPARE_DESCRIPTORS = 64 };

typedef struct {
    listener_set listeners;
    http_endpoint endpoints[MAX_LISTENERS];
} frontage;

static bool set_up_access(const config *settings, error *err) {
    if (!origin_list_is_valid(settings->allow_origin))
        return FAIL_SETTING(err,
                            "--allow-origin needs origins such as https://app.example.com, or *, "
                            "but it is '%.200s'",
                            settings->allow_origin);
    if (!host_list_is_valid(settings->allow_host))
        return FAIL_SETTING(err, "--allow-host needs host names, but it is '%.200s'",
                            settings->allow_host);
    return (!settings->token_file || tokens_load(settings->token_file, err)) &&
           (!settings->tls_cert || tls_load(settings, err));
}

/* A connection that can't be accepted gets no status, so the limit must bite first. */
static void fit_descriptor_limit(config *settings) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    size_t descriptors = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? limit.rlim_max : limit.rlim_cur;
    size_t usable = descriptors - min_size(descriptors / 2, 2 * (size_t)SPARE_DESCRIPTORS);
    if (settings->max_connections <= usable)
        return;
    log_message(LEVEL_WARN, "the limit of %zu open files lowers --max-connections from %zu to %zu",
                descriptors, settings->max_connections, usable);
    settings->max_connections = usable;
}

/* With a thread per connection, glibc would spread freed memory over dozens of arenas, and keep
 * large blocks in them, all outside the budget. */
static void tune_allocator(const config *settings) {
#ifdef __GLIBC__
    mallopt(M_ARENA_MAX, (int)min_size(settings->threads + 1, 16));
    mallopt(M_MXFAST,
            0); /* Or each request's larger blocks would first merge all the small ones. */
    mallopt(M_MMAP_THRESHOLD, (int)MIB);
    mallopt(M_TRIM_THRESHOLD, (int)(4 * MIB));
#else
    (void)settings;
#endif
}

static bool start_core(server *self, error *err) {
    const config *settings = &self->settings;
    tune_allocator(settings);
    json_object_seed(0);
    kernels_init(settings->isa == ISA_COUNT ? ISA_COUNT - 1 : (isa)settings->isa);
    char folder[DEFAULT_FOLDER_SIZE];
    store_options options = data_dir_options(settings, folder);
    options.read_onnx = model_read_onnx;
    log_message(LEVEL_INFO, "bundles are kept in %s",
                options.folder      ? options.folder
                : options.on_demand ? "no folder, since HOME is unset"
                                    : "memory");
    self->bundles = store_open(&options, err);
    if (!self->bundles) {
        error_prepend(err, "--data-dir: ");
        return false;
    }
    if (!(self->executables = graph_cache_create(self->bundles)))
        return FAIL_OUT_OF_MEMORY(err);
    self->workers = pool_create((int)settings->threads);
    self->queue = self->workers ? job_queue_create(self->workers,
                                                   (int)min_size(settings->threads, settings->cpus))
                                : NULL;
    if (!self->queue || !systemd_watchdog_start(self->workers, settings->timeout))
        return FAIL(err, ERR_OVERLOADED, NULL, "--threads: could not start %zu threads",
                    settings->threads);
    if (device_is_gpu() && !device_self_check(self->workers, err)) {
        error_prepend(err, "--device %s: ", device_name());
        return false;
    }
    budget_set_limit(settings->max_memory); /* Only now: it is for clients' jobs. */
    return true;
}

static void stop_core(server *self) {
    systemd_watchdog_stop();
    job_queue_free(self->queue);
    if (self->workers)
        pool_destroy(self->workers);
    graph_cache_free(self->executables);
    if (self->bundles)
        store_close(self->bundles);
    device_close();
    tokens_clear();
    buffer_trim(0);
}

static bool start_serving(server *self, frontage *front, error *err) {
    for (size_t i = 0; i < front->listeners.count; i++)
        if (!http_start(&front->endpoints[i], self, &front->listeners.items[i], err))
            return false;
    return true;
}

static void stop_serving(server *self, frontage *front) {
    for (size_t i = 0; i < front->listeners.count; i++)
        http_stop_accepting(&front->endpoints[i]);
    lifecycle_finish(self);
    for (size_t i = 0; i < front->listeners.count; i++)
        http_stop(&front->endpoints[i]);
    listeners_close(&front->listeners);
    tls_clear();
}

static void announce(const server *self, const listener_set *listeners) {
    const config *settings = &self->settings;
    const log_field fields[] = {
        {"version", .text = CONVD_VERSION},
        {"url", .text = listeners->items[0].url},
        {"threads", .number = (double)settings->threads},
        {"isa", .text = isa_names[kernels_isa()]},
        {"device", .text = device_name()},
        {"max_memory", .number = (double)settings->max_memory},
        {"auth", .text = settings->token_file ? "tokens" : "none"},
    };
    log_event(LEVEL_INFO, "started", fields, COUNT_OF(fields));
    for (size_t i = 0; i < listeners->count; i++)
        printf("convd listening on %s\n", listeners->items[i].url);
    fflush(stdout);
    systemd_notify_ready();
}

bool server_run(server *self, error *err) {
    config *settings = &self->settings;
    frontage front = {0};
    fit_descriptor_limit(settings);
    device_options device = {settings->device, settings->max_device_memory, (int)settings->threads};
    bool started = device_open(&device, err) && set_up_access(settings, err) &&
                   listeners_open(&front.listeners, settings, err) && start_core(self, err) &&
                   start_serving(self, &front, err);
    if (started) {
        announce(self, &front.listeners);
        lifecycle_serve_and_drain(self, front.endpoints, front.listeners.count);
    }
    stop_serving(self, &front);
    stop_core(self);
    if (started)
        log_message(LEVEL_INFO, "stopped");
    return started;
}
