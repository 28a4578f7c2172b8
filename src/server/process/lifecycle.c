#include "server/process/lifecycle.h"

#include <malloc.h>
#include <math.h>
#include <signal.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/log.h"
#include "server/http/connection.h"
#include "server/http/tls.h"
#include "server/http/tokens.h"
#include "server/process/metrics.h"
#include "server/process/signals.h"
#include "server/process/systemd.h"

/* Memory that has not been needed for this long goes back to the system. */
#define IDLE_SECONDS 2.0
#define DRAIN_TICK_SECONDS 5e-3
#define GRACE_SECONDS 1.0

static void log_reload(const char *what, bool loaded, const error *err) {
    if (loaded)
        log_message(LEVEL_INFO, "reloaded the %s", what);
    else
        log_message(LEVEL_ERROR, "reload failed, so convd keeps the old %s: %s", what, err->detail);
}

static void reload(const server *self) {
    bool serving = self->phase == PHASE_SERVING;
    const config *settings = &self->settings;
    error err;
    if (serving)
        systemd_notify_reloading();
    if (settings->token_file)
        log_reload("tokens", tokens_load(settings->token_file, &err), &err);
    if (settings->tls_cert)
        log_reload("certificate", tls_load(settings, &err), &err);
    if (!settings->token_file && !settings->tls_cert)
        log_message(LEVEL_INFO, "SIGHUP: there is no --token-file or --tls-cert to reload");
    if (serving)
        systemd_notify_ready();
}

static void return_idle_memory(void) {
    static uint64_t requests_seen;
    static double trim_at;
    buffer_trim(IDLE_SECONDS);
    uint64_t requests = metrics_request_count();
    if (requests != requests_seen && trim_at == 0)
        trim_at = clock_now() + IDLE_SECONDS;
    if (trim_at > 0 && clock_now() >= trim_at) {
#ifdef __GLIBC__
        malloc_trim(0);
#endif
        /* Open connections still have memory to give back. */
        trim_at = 0;
        requests_seen = connections_open() > 0 ? requests_seen : requests;
    }
}

/* Does the housekeeping for at most `seconds`. Gives the signal to stop that came, or 0. */
static int tick(const server *self, double seconds) {
    double period = fmin(fmax(self->settings.idle_timeout / 8, DRAIN_TICK_SECONDS), 0.5);
    int number = signals_wait(fmin(seconds, period));
    connections_sweep();
    return_idle_memory();
    if (number != SIGHUP)
        return number;
    reload(self);
    return 0;
}

/* Waits for the time to pass or for `pending`, if set, to reach zero. Supervisors repeat SIGTERM,
 * so only SIGINT, from an impatient person, cuts the wait short and gives false. */
static bool wait_out(const server *self, double seconds, const atomic_size_t *pending) {
    double end = clock_now() + seconds;
    while (clock_now() < end && (!pending || *pending > 0))
        if (tick(self, pending ? DRAIN_TICK_SECONDS : end - clock_now()) == SIGINT)
            return false;
    return true;
}

/* A socket that outlives the process keeps new connections for the next one. On any other they get
 * a 503, which says more than a refused connection would. */
static void refuse_new_jobs(server *self, http_endpoint *endpoints, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (endpoints[i].on->inherited)
            http_stop_accepting(&endpoints[i]);
    self->phase = PHASE_DRAINING;
}

void lifecycle_serve_and_drain(server *self, http_endpoint *endpoints, size_t count) {
    while (tick(self, INFINITY) == 0)
        continue;
    if (self->settings.drain_delay > 0)
        self->phase = PHASE_LAME_DUCK;
    else
        refuse_new_jobs(self, endpoints, count);
    systemd_notify_stopping();
    log_message(LEVEL_INFO, "draining");
    bool patient = wait_out(self, self->settings.drain_delay, NULL);
    refuse_new_jobs(self, endpoints, count);
    if (patient)
        wait_out(self, self->settings.drain_timeout, &self->accepted);
}

void lifecycle_finish(server *self) {
    size_t unfinished = self->accepted;
    if (unfinished > 0)
        log_message(LEVEL_WARN, "cutting off %zu unfinished requests", unfinished);
    self->phase = PHASE_STOPPING;
    wait_out(self, GRACE_SECONDS, &self->requests);
}
