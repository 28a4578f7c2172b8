/* What the daemon says about itself. */
#include <stdlib.h>

#include "base/arith.h"
#include "base/version.h"
#include "device/device.h"
#include "device/heap.h"
#include "kernels/kernels.h"
#include "server/http/reply.h"
#include "server/http/request.h"
#include "server/process/metrics.h"
#include "server/routes/assets.h"

static bool report_health(request *req, error *err) {
    static const char text[] = "{\"status\":\"ok\"}\n";
    return device_check(err) &&
           reply_bytes(req, "application/json", (span){text, sizeof text - 1}, err);
}

static bool report_readiness(request *req, error *err) {
    return request_check_ready(req, err) && report_health(req, err);
}

static json_t *describe_limits(const config *settings) {
    const struct {
        const char *name;
        double value;
    } limits[] = {
        {"max_body", (double)settings->max_body},
        {"max_result", (double)settings->max_result},
        {"max_flops", settings->max_flops},
        {"max_memory", (double)settings->max_memory},
        {"max_store", (double)settings->max_store},
        {"max_device_memory", (double)heap_capacity()},
        {"max_queue", (double)settings->max_queue},
        {"max_connections", (double)settings->max_connections},
        {"timeout", settings->timeout},
        {"idle_timeout", settings->idle_timeout},
        {"min_rate", (double)settings->min_rate},
        {"drain_delay", settings->drain_delay},
        {"drain_timeout", settings->drain_timeout},
    };
    json_t *object = json_object();
    for (size_t i = 0; object && i < COUNT_OF(limits); i++) {
        double value = limits[i].value;
        bool whole = value <= 0x1p62 && (double)(json_int_t)value == value;
        if (json_object_set_new(object, limits[i].name,
                                whole ? json_integer((json_int_t)value) : json_real(value)) != 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

static bool report_info(request *req, error *err) {
    const config *settings = &req->server->settings;
    json_t *info = json_pack("{s:s,s:s,s:s,s:s,s:i,s:o}", "version", CONVD_VERSION, "isa",
                             isa_names[kernels_isa()], "openblas_core", kernels_blas_core(),
                             "device", device_name(), "threads", pool_threads(req->server->workers),
                             "limits", describe_limits(settings));
    return reply_json(req, MHD_HTTP_OK, info, err);
}

static bool report_metrics(request *req, error *err) {
    size_t size;
    char *text = metrics_render(req->server, &size);
    if (!text)
        return FAIL_OUT_OF_MEMORY(err);
    request_defer(req, free, text);
    return reply_bytes(req, "text/plain; version=0.0.4; charset=utf-8", (span){text, size}, err);
}

static bool serve_openapi(request *req, error *err) {
    return reply_bytes(req, "application/json", asset_openapi(), err);
}

static bool serve_client(request *req, error *err) {
    return reply_bytes(req, "text/javascript; charset=utf-8", asset_client(), err);
}

static bool serve_playground(request *req, error *err) {
    reply_header(req, "Content-Security-Policy",
                 "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
                 "img-src data: blob:; media-src blob:; connect-src 'self'; base-uri 'none'; "
                 "form-action 'none'; frame-ancestors 'none'");
    return reply_bytes(req, "text/html; charset=utf-8", asset_playground(), err);
}

const route service_routes[] = {
    {"GET", "/healthz", ROUTE_OPEN | ROUTE_LIVE, report_health, NULL},
    {"GET", "/readyz", ROUTE_OPEN, report_readiness, NULL},
    {"GET", "/v1/info", 0, report_info, NULL},
    {"GET", "/metrics", ROUTE_LIVE, report_metrics, NULL},
    {"GET", "/openapi.json", ROUTE_OPEN, serve_openapi, NULL},
    {"GET", "/client.js", ROUTE_OPEN, serve_client, NULL},
    {"GET", "/", ROUTE_OPEN, serve_playground, NULL},
    {0},
};
