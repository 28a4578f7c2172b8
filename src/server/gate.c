#include "server/gate.h"

#include <string.h>

#include "server/authority.h"
#include "server/job_run.h"
#include "server/reply.h"
#include "server/router.h"
#include "server/tokens.h"

/* Without tokens, a page whose own name was made to resolve to loopback would be let in. */
static bool check_host(const request *req, listener_reach reach, error *err) {
    const config *settings = &req->server->settings;
    const char *host = request_header(req, MHD_HTTP_HEADER_HOST);
    if (!host || reach != REACH_LOOPBACK || settings->token_file ||
        host_is_allowed(host, settings->allow_host))
        return true;
    return FAIL(
        err, ERR_FORBIDDEN, NULL,
        "Host must be localhost, an IP address or a name in --allow-host, but it is '%.200s'",
        host);
}

static bool check_origin(request *req, error *err) {
    const char *allowed = req->server->settings.allow_origin;
    const char *origin = request_header(req, MHD_HTTP_HEADER_ORIGIN);
    const char *host = request_header(req, MHD_HTTP_HEADER_HOST);
    if (allowed[0])
        reply_header(req, "Vary", "Origin");
    if (!origin)
        return true;
    if (!origin_is_listed(origin, allowed) && !(host && origin_is_own(origin, host)))
        return FAIL(err, ERR_FORBIDDEN, NULL,
                    "Origin must be the daemon's own or one in --allow-origin, but it is '%.200s'",
                    origin);
    reply_header(req, "Access-Control-Allow-Origin", "%.320s", origin);
    reply_header(req, "Access-Control-Expose-Headers",
                 "X-Request-Id, Server-Timing, Retry-After, ETag, Inference-Header-Content-Length");
    return true;
}

static bool answer_preflight(request *req, error *err) {
    const char *asked = request_header(req, "Access-Control-Request-Headers");
    reply_header(req, "Access-Control-Allow-Methods", "GET, HEAD, POST, PUT, DELETE");
    reply_header(req, "Access-Control-Allow-Headers", "%.512s",
                 asked && asked[0] ? asked : "Authorization, Content-Type");
    reply_header(req, "Access-Control-Max-Age", "600");
    return reply_empty(req, MHD_HTTP_NO_CONTENT, err);
}

static bool find_route(request *req, error *err) {
    static const route preflight = {"OPTIONS", "", ROUTE_OPEN, .handle = answer_preflight};
    if (strcmp(req->method, preflight.method) != 0 || !request_header(req, MHD_HTTP_HEADER_ORIGIN))
        return router_match(req, err);
    req->route = &preflight;
    return true;
}

/* Without a token, a client doesn't learn which routes or ops exist. */
static bool find_permitted_route(request *req, error *err) {
    const route *row = find_route(req, err) ? req->route : NULL;
    bool open = !req->server->settings.token_file || (row && row->flags & ROUTE_OPEN);
    if (!open && !tokens_check(request_header(req, MHD_HTTP_HEADER_AUTHORIZATION), err))
        return false;
    return row && (!row->check || row->check(req, err));
}

static bool check_capacity(const request *req, error *err) {
    if (req->route->flags & ROUTE_BODY && !req->promised)
        return FAIL(err, ERR_DRAINING, NULL, "the daemon is shutting down and takes no new jobs");
    return !(req->route->flags & ROUTE_JOB) || job_run_check_queue(req->server, err);
}

/* Routes that need no token take no body, so a client without one can hold none of the budget. */
static bool begin_upload(request *req, const upload_headers *headers, error *err) {
    req->upload.discards = !(req->route->flags & ROUTE_BODY);
    return upload_begin(&req->upload, headers, req->server->settings.max_body, err);
}

bool gate_admit(request *req, listener_reach reach, error *err) {
    upload_headers headers = {
        .content_length = request_header(req, MHD_HTTP_HEADER_CONTENT_LENGTH),
        .transfer_encoding = request_header(req, MHD_HTTP_HEADER_TRANSFER_ENCODING),
        .content_encoding = request_header(req, MHD_HTTP_HEADER_CONTENT_ENCODING),
    };
    req->body_pending = upload_is_announced(&headers);
    return check_host(req, reach, err) && check_origin(req, err) &&
           connection_admit(req->link, err) && find_permitted_route(req, err) &&
           (!req->body_pending || begin_upload(req, &headers, err)) && check_capacity(req, err);
}
