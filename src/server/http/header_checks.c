#include "server/http/header_checks.h"

#include <string.h>
#include <strings.h>

#include "server/http/authority.h"
#include "server/http/reply.h"
#include "server/http/router.h"
#include "server/http/tokens.h"
#include "server/routes/job_run.h"

typedef struct {
    const char *name, *first;
    bool conflicts;
} header_search;

static enum MHD_Result compare_header(void *context, enum MHD_ValueKind kind, const char *name,
                                      const char *value) {
    (void)kind;
    header_search *search = context;
    if (strcasecmp(name, search->name) == 0 && strcmp(value, search->first) != 0)
        search->conflicts = true;
    return MHD_YES;
}

static bool check_agreement(const request *req, const char *name, error *err) {
    header_search search = {name, request_header(req, name), false};
    if (search.first)
        MHD_get_connection_values(req->http, MHD_HEADER_KIND, compare_header, &search);
    return !search.conflicts ||
           FAIL(err, ERR_MALFORMED_BODY, NULL, "%s is given twice, with different values", name);
}

/* A proxy might have chosen the other reading, and what it took for a body would then be taken here
 * for another request. So nothing more is read from the connection. */
static bool check_framing(request *req, const upload_headers *headers, error *err) {
    bool clear = check_agreement(req, MHD_HTTP_HEADER_CONTENT_LENGTH, err) &&
                 check_agreement(req, MHD_HTTP_HEADER_TRANSFER_ENCODING, err);
    if (!clear || (headers->content_length && headers->transfer_encoding))
        reply_header(req, "Connection", "close");
    req->body_pending |= !clear;
    return clear;
}

/* Without tokens, a page whose own name was made to resolve to loopback would be let in. */
static bool check_host(const request *req, const char *host, listener_scope scope, error *err) {
    const config *settings = &req->server->settings;
    if (!host || scope != SCOPE_LOOPBACK || settings->token_file ||
        host_is_allowed(host, settings->allow_host))
        return true;
    return FAIL(
        err, ERR_FORBIDDEN, NULL,
        "Host must be localhost, an IP address or a name in --allow-host, but it is '%.200s'",
        host);
}

static bool check_origin(request *req, const char *host, error *err) {
    const char *allowed = req->server->settings.allow_origin;
    const char *origin = request_header(req, MHD_HTTP_HEADER_ORIGIN);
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
                 "X-Request-Id, Server-Timing, Retry-After, ETag, Convd-Clipped, "
                 "Inference-Header-Content-Length");
    return true;
}

/* A host in the target takes the place of the header. */
static bool check_site(request *req, listener_scope scope, error *err) {
    const char *host = request_header(req, MHD_HTTP_HEADER_HOST);
    char named[sizeof(authority) + sizeof "[]:65535"]; /* What is cut short here is too long. */
    if (req->target_host.data) {
        snprintf(named, sizeof named, "%.*s", (int)req->target_host.size, req->target_host.data);
        host = named;
    }
    return check_host(req, host, scope, err) && check_origin(req, host, err);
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

static bool check_connection(request *req, const route *row, error *err) {
    error excess;
    if (connection_admit(req->link, &excess))
        return true;
    reply_header(req, "Connection", "close");
    if (row && row->flags & ROUTE_LIVE && !req->body_pending)
        return true;
    *err = excess;
    return false;
}

/* Without a token, a client doesn't learn which routes or ops exist. */
static bool find_permitted_route(request *req, error *err) {
    const route *row = find_route(req, err) ? req->route : NULL;
    if (!check_connection(req, row, err))
        return false;
    bool open = !req->server->settings.token_file || (row && row->flags & ROUTE_OPEN);
    if (!open && !tokens_check(request_header(req, MHD_HTTP_HEADER_AUTHORIZATION), err))
        return false;
    return row && (!row->check || row->check(req, err));
}

static bool check_capacity(const request *req, error *err) {
    if (req->route->flags & ROUTE_BODY && !req->accepted)
        return FAIL(err, ERR_DRAINING, NULL, "the daemon is shutting down and takes no new jobs");
    return !(req->route->flags & ROUTE_JOB) || job_run_check_queue(req->server, err);
}

/* Routes that need no token take no body, so a client without one can hold none of the budget. */
static bool begin_upload(request *req, upload_headers *headers, error *err) {
    req->upload.discards = !(req->route->flags & ROUTE_BODY);
    return request_header_list(req, MHD_HTTP_HEADER_CONTENT_ENCODING, &headers->content_encoding,
                               err) &&
           upload_begin(&req->upload, headers, req->server->settings.max_body, err);
}

bool header_checks_run(request *req, listener_scope scope, error *err) {
    upload_headers headers = {
        .content_length = request_header(req, MHD_HTTP_HEADER_CONTENT_LENGTH),
        .transfer_encoding = request_header(req, MHD_HTTP_HEADER_TRANSFER_ENCODING),
    };
    req->body_pending = upload_is_announced(&headers);
    return check_framing(req, &headers, err) && check_site(req, scope, err) &&
           find_permitted_route(req, err) &&
           (!req->body_pending || begin_upload(req, &headers, err)) && check_capacity(req, err);
}
