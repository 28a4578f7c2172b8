#include "server/http/http.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/clock.h"
#include "base/log.h"
#include "device/device.h"
#include "server/http/header_checks.h"
#include "server/http/respond.h"
#include "server/http/tls.h"

/* A connection's thread computes too. NVIDIA's libraries state no need, so they get the usual. */
static size_t thread_stack_bytes(void) {
    return device_is_gpu() ? 8 * MIB : 1536 * KIB;
}

/* What libmicrohttpd keeps for each socket. */
typedef struct {
    connection *link;
    tls_identity *identity;
} socket_state;

static void free_socket_state(socket_state *state) {
    if (!state)
        return;
    connection_free(state->link);
    tls_release(state->identity);
    free(state);
}

/* libmicrohttpd would go on with the certificate that it was started with. */
static bool give_current_certificate(socket_state *state, struct MHD_Connection *http) {
    state->identity = tls_hold();
    if (!state->identity)
        return true;
    gnutls_session_t session =
        MHD_get_connection_info(http, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
    return gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, state->identity->credentials) ==
           0;
}

static void track_connection(void *context, struct MHD_Connection *http, void **slot,
                             enum MHD_ConnectionNotificationCode event) {
    const http_endpoint *endpoint = context;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        free_socket_state(*slot);
        return;
    }
    int socket = MHD_get_connection_info(http, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    const struct sockaddr *client =
        MHD_get_connection_info(http, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    socket_state *state = *slot = calloc(1, sizeof *state);
    if (state && give_current_certificate(state, http))
        state->link = connection_create(socket, client, &endpoint->owner->settings);
    if (!state || !state->link)
        shutdown(socket, SHUT_RDWR);
}

/* MHD_NO closes the connection, and end_request then does what it can. */
static enum MHD_Result refuse(request *req) {
    request_drop_work(req);
    return req->failure.code != ERR_CANCELLED && respond_with_failure(req) ? MHD_YES : MHD_NO;
}

/* A reply at this point closes the connection, so it is given only to spare an upload. */
static enum MHD_Result take_headers(request *req, listener_scope scope) {
    connection_enter(req->link, CONNECTION_RECEIVING);
    if (header_checks_run(req, scope, &req->failure))
        return MHD_YES;
    return req->body_pending || req->failure.code == ERR_OVERLOADED ? refuse(req) : MHD_YES;
}

static enum MHD_Result take_body_part(request *req, span part) {
    connection_pause(req->link);
    bool taken = connection_check_rate(req->link, &req->failure) &&
                 upload_append(&req->upload, part, &req->failure);
    connection_resume(req->link, part.size);
    return taken ? MHD_YES : MHD_NO;
}

static enum MHD_Result answer(request *req) {
    connection_enter(req->link, CONNECTION_WORKING);
    req->arrived = clock_now();
    req->body_pending = false;
    if (req->failure.code != ERR_NONE)
        return refuse(req);
    /* A handler may recover from an error, so only a final one is kept. */
    error err;
    if (connection_check_rate(req->link, &err) && upload_finish(&req->upload, &err) &&
        req->route->handle(req, &err))
        return MHD_YES;
    req->failure = err;
    return refuse(req);
}

/* Called once with the headers, once for each part of the body, and once more. */
static enum MHD_Result advance_request(void *context, struct MHD_Connection *http, const char *path,
                                       const char *method, const char *version, const char *part,
                                       size_t *part_size, void **slot) {
    (void)version;
    const http_endpoint *endpoint = context;
    if (!*slot) {
        const socket_state *state =
            MHD_get_connection_info(http, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
        connection *link = state ? state->link : NULL;
        *slot = link ? request_create(endpoint->owner, http, link, method, path) : NULL;
        if (!*slot)
            return link ? respond_without_request(http) : MHD_NO;
        endpoint->owner->requests++;
        return take_headers(*slot, endpoint->on->scope);
    }
    request *req = *slot;
    size_t size = *part_size;
    *part_size = 0;
    if (req->status != 0) /* A daemon that is stopping drops replies and asks again. */
        return MHD_NO;
    return size > 0 ? take_body_part(req, (span){part, size}) : answer(req);
}

static void explain_cut(request *req) {
    if (req->failure.code != ERR_NONE || !connection_check_rate(req->link, &req->failure))
        return;
    if (req->server->phase == PHASE_STOPPING)
        error_set(&req->failure, ERR_DRAINING, NULL,
                  "the request did not finish within --drain-timeout");
    else
        error_set(&req->failure, ERR_CANCELLED, NULL, "the client %s",
                  req->status ? "left before the end of its reply"
                              : "left, or broke the framing, before the end of its body");
}

/* Runs on the connection's thread, before libmicrohttpd shuts the socket down. */
static void end_request(void *context, struct MHD_Connection *http, void **slot,
                        enum MHD_RequestTerminationCode how) {
    (void)http;
    const http_endpoint *endpoint = context;
    request *req = *slot;
    if (!req)
        return;
    *slot = NULL;
    if (how != MHD_REQUEST_TERMINATED_COMPLETED_OK || req->status == 0)
        explain_cut(req);
    else if (req->bytes_sent == 0 && strcmp(req->method, "HEAD") != 0)
        req->bytes_sent = req->reply_size;
    if (req->status == 0) {
        request_drop_work(req);
        respond_mid_upload(req);
    }
    connection *link = req->link;
    bool body_pending = req->body_pending;
    request_end(req);
    if (body_pending)
        connection_linger(link);
    connection_enter(link, CONNECTION_AWAITING);
    endpoint->owner->requests--;
}

/* A decoded %00 would cut a name short, so text that has one is left as it came. */
static size_t unescape(void *context, struct MHD_Connection *http, char *text) {
    (void)context, (void)http;
    return strstr(text, "%00") ? strlen(text) : MHD_http_unescape(text);
}

PRINTF_LIKE(2, 0) static void log_library(void *context, const char *format, va_list arguments) {
    (void)context;
    char text[512];
    vsnprintf(text, sizeof text, format, arguments);
    log_message(LEVEL_DEBUG, "libmicrohttpd: %.*s", (int)strcspn(text, "\n"), text);
}

bool http_start(http_endpoint *out, server *owner, const listener *on, error *err) {
    *out = (http_endpoint){.owner = owner, .on = on};
    tls_identity *identity = tls_hold();
    struct MHD_OptionItem tls_options[] = {
        {MHD_OPTION_HTTPS_MEM_CERT, 0, identity ? identity->certificate : NULL},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, identity ? identity->key : NULL},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
        {MHD_OPTION_END, 0, NULL},
    };
    if (!identity)
        tls_options[0].option = MHD_OPTION_END;
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
                     MHD_USE_ERROR_LOG | (identity ? MHD_USE_TLS : 0);
    /* clang-format off */
    out->daemon = MHD_start_daemon(
        flags, 0, NULL, NULL, advance_request, out,
        MHD_OPTION_EXTERNAL_LOGGER, log_library, NULL,
        MHD_OPTION_LISTEN_SOCKET, on->socket,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)owner->settings.max_connections + EXCESS_CONNECTIONS,
        MHD_OPTION_THREAD_STACK_SIZE, thread_stack_bytes(),
        MHD_OPTION_NOTIFY_CONNECTION, track_connection, out,
        MHD_OPTION_NOTIFY_COMPLETED, end_request, out,
        MHD_OPTION_UNESCAPE_CALLBACK, unescape, NULL,
        MHD_OPTION_ARRAY, tls_options,
        MHD_OPTION_END);
    /* clang-format on */
    tls_release(identity);
    return out->daemon || FAIL(err, ERR_OVERLOADED, NULL,
                               "could not serve %s; --log-level debug says why", on->url);
}

void http_stop_accepting(http_endpoint *endpoint) {
    if (endpoint->daemon)
        MHD_quiesce_daemon(endpoint->daemon);
}

void http_stop(http_endpoint *endpoint) {
    if (endpoint->daemon)
        MHD_stop_daemon(endpoint->daemon);
    endpoint->daemon = NULL;
}
