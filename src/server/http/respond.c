#include "server/http/respond.h"

#include <gnutls/gnutls.h>
#include <string.h>
#include <sys/socket.h>

#include "server/http/reply.h"
#include "server/process/metrics.h"

/* JSON may need six bytes for each byte of an error's texts. */
enum { PROBLEM_SIZE = 6 * sizeof(error) + 256, HEAD_SIZE = 4096 };

typedef struct {
    const char *content_type;
    char text[PROBLEM_SIZE];
    size_t size;
} problem;

static void settle(request *req, unsigned status) {
    req->status = status;
    metrics_count_request(req->op_label, status);
    metrics_add(COUNTER_BYTES_RECEIVED, req->upload.received);
    if (req->failure.code == ERR_OVERLOADED)
        metrics_add(COUNTER_SHED, 1);
}

static bool add_header(struct MHD_Response *response, const char *name, const char *value) {
    return MHD_add_response_header(response, name, value) == MHD_YES;
}

static bool add_headers(const request *req, const char *content_type,
                        struct MHD_Response *response) {
    for (size_t i = 0; i < req->header_count; i++)
        if (!add_header(response, req->headers[i].name, req->headers[i].value))
            return false;
    /* Sends a client elsewhere now, rather than closing its connection under it later. */
    bool last = req->server->phase != PHASE_SERVING;
    return add_header(response, "X-Request-Id", req->id) &&
           add_header(response, "X-Content-Type-Options", "nosniff") &&
           (!content_type || add_header(response, "Content-Type", content_type)) &&
           (!last || add_header(response, "Connection", "close"));
}

bool respond(request *req, unsigned status, const char *content_type, struct MHD_Response *response,
             error *err) {
    if (!response)
        return FAIL_OUT_OF_MEMORY(err);
    bool queued = add_headers(req, content_type, response) &&
                  MHD_queue_response(req->http, status, response) == MHD_YES;
    MHD_destroy_response(response);
    if (!queued)
        return FAIL_OUT_OF_MEMORY(err);
    settle(req, status);
    connection_enter(req->link, CONNECTION_SENDING);
    return true;
}

static bool speaks_inference_protocol(const request *req) {
    return strncmp(req->path, "/v2", 3) == 0 && (!req->path[3] || req->path[3] == '/');
}

static json_t *problem_json(const request *req) {
    const error *failure = &req->failure;
    const error_kind *kind = &error_kinds[failure->code];
    if (speaks_inference_protocol(req))
        return json_pack("{s:s++}", "error", failure->field, failure->field[0] ? ": " : "",
                         failure->detail);
    if (!failure->field[0])
        return json_pack("{s:i,s:s,s:s,s:s}", "status", (int)kind->status, "title", kind->title,
                         "code", kind->code, "detail", failure->detail);
    return json_pack("{s:i,s:s,s:s,s:s,s:s}", "status", (int)kind->status, "title", kind->title,
                     "code", kind->code, "field", failure->field, "detail", failure->detail);
}

static void describe_failure(request *req, problem *out) {
    const error_kind *kind = &error_kinds[req->failure.code];
    if (kind->status == MHD_HTTP_SERVICE_UNAVAILABLE)
        reply_header(req, "Retry-After", "1");
    if (kind->status == MHD_HTTP_UNAUTHORIZED)
        reply_header(req, "WWW-Authenticate", "Bearer");
    bool inference = speaks_inference_protocol(req);
    out->content_type = inference ? "application/json" : "application/problem+json";

    json_t *value = problem_json(req);
    out->size = json_dumpb(value, out->text, sizeof out->text - 1, JSON_COMPACT);
    json_decref(value);
    if (out->size == 0 || out->size >= sizeof out->text)
        out->size = (size_t)snprintf(
            out->text, sizeof out->text,
            "{\"status\":%u,\"title\":\"%s\",\"code\":\"%s\",\"%s\":\"no memory to say more\"}",
            kind->status, kind->title, kind->code, inference ? "error" : "detail");
    out->text[out->size++] = '\n';
}

bool respond_with_failure(request *req) {
    size_t header_count = req->header_count;
    problem content;
    describe_failure(req, &content);
    req->reply_size = content.size;
    error unsent;
    if (respond(req, error_kinds[req->failure.code].status, content.content_type,
                MHD_create_response_from_buffer(content.size, content.text, MHD_RESPMEM_MUST_COPY),
                &unsent))
        return true;
    req->header_count = header_count;
    return false;
}

enum MHD_Result respond_without_request(struct MHD_Connection *http) {
    static char text[] = "{\"status\":503,\"title\":\"Overloaded\",\"code\":\"overloaded\","
                         "\"detail\":\"an allocation failed; try again\"}\n";
    struct MHD_Response *response =
        MHD_create_response_from_buffer(sizeof text - 1, text, MHD_RESPMEM_PERSISTENT);
    if (!response)
        return MHD_NO;
    bool queued = add_header(response, "Content-Type", "application/problem+json") &&
                  add_header(response, "Retry-After", "1") &&
                  MHD_queue_response(http, MHD_HTTP_SERVICE_UNAVAILABLE, response) == MHD_YES;
    MHD_destroy_response(response);
    return queued ? MHD_YES : MHD_NO;
}

static void send_raw(const request *req, const char *bytes, size_t size) {
    const union MHD_ConnectionInfo *tls =
        MHD_get_connection_info(req->http, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    if (tls)
        gnutls_record_send(tls->tls_session, bytes, size);
    else
        send(MHD_get_connection_info(req->http, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
             bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void respond_mid_upload(request *req) {
    unsigned status = error_kinds[req->failure.code].status;
    settle(req, status);
    if (req->failure.code == ERR_CANCELLED)
        return;
    problem content;
    describe_failure(req, &content);
    char text[HEAD_SIZE + PROBLEM_SIZE];
    int size = snprintf(text, HEAD_SIZE,
                        "HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Type: %s\r\n"
                        "Content-Length: %zu\r\nX-Request-Id: %s\r\n",
                        status, MHD_get_reason_phrase_for(status), content.content_type,
                        content.size, req->id);
    for (size_t i = 0; i < req->header_count; i++)
        size += snprintf(text + size, sizeof text - (size_t)size, "%s: %s\r\n",
                         req->headers[i].name, req->headers[i].value);
    size += snprintf(text + size, sizeof text - (size_t)size, "\r\n%.*s", (int)content.size,
                     content.text);
    send_raw(req, text, (size_t)size);
    req->bytes_sent = content.size;
}
