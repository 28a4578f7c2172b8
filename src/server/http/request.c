#include "server/http/request.h"

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/log.h"
#include "codec/text_buffer.h"
#include "device/device.h"
#include "server/http/response_stream.h"
#include "server/process/metrics.h"
#include "server/routes/job_run.h"

/* About what a connection's own buffers and stack take. */
#define LARGEST_UNCHARGED_REPLY (64 * KIB)

static char id_prefix[16];

static void draw_id_prefix(void) {
    uint64_t bits;
    if (getrandom(&bits, sizeof bits, GRND_NONBLOCK) < 0)
        bits = (uint64_t)(clock_now() * 1e9);
    snprintf(id_prefix, sizeof id_prefix, "%012" PRIx64 "-", bits & 0xFFFFFFFFFFFF);
}

static bool is_sane_id(const char *id) {
    size_t length = 0;
    while (id[length] && (isalnum((unsigned char)id[length]) || strchr("-_.:/+=@", id[length])))
        length++;
    return length > 0 && length <= MAX_REQUEST_ID && !id[length];
}

static void choose_id(request *req) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Atomic uint64_t serial;
    pthread_once(&once, draw_id_prefix);
    const char *given = request_header(req, "X-Request-Id");
    if (given && is_sane_id(given))
        snprintf(req->id, sizeof req->id, "%s", given);
    else
        snprintf(req->id, sizeof req->id, "%s%" PRIu64, id_prefix, ++serial);
}

/* A client that takes the daemon for a proxy sends the whole URL (RFC 9112, 3.2.2). */
static void read_target(request *req, const char *target) {
    req->path = target;
    if (strncasecmp(target, "http://", 7) != 0 && strncasecmp(target, "https://", 8) != 0)
        return;
    const char *host = strchr(target, '/') + 2, *path = strchrnul(host, '/');
    req->target_host = (span){host, (size_t)(path - host)};
    req->path = path[0] ? path : "/";
}

request *request_create(server *owner, struct MHD_Connection *http, connection *link,
                        const char *method, const char *target) {
    request *req = calloc(1, sizeof *req);
    if (!req)
        return NULL;
    req->server = owner;
    req->http = http;
    req->link = link;
    req->method = method;
    read_target(req, target);
    req->began = clock_now();
    req->timeout = owner->settings.timeout;
    choose_id(req);
    /* Counted before the phase is read, so the drain can't miss a request that goes on. */
    owner->accepted++;
    req->accepted = owner->phase < PHASE_DRAINING;
    if (!req->accepted)
        owner->accepted--;
    return req;
}

static void log_request(const request *req) {
    const error *failure = &req->failure;
    team_times times;
    bool ran = job_run_times(req->run, &times);
    const log_field fields[] = {
        {"request_id", .text = req->id},
        {"client", .text = connection_client(req->link)},
        {"method", .text = req->method},
        {"path", .text = req->path},
        {"status", .number = req->status},
        {"duration_ms", .number = (clock_now() - req->began) * 1e3},
        {ran ? "queue_ms" : NULL, .number = times.queue * 1e3},
        {ran ? "compute_ms" : NULL, .number = times.compute * 1e3},
        {"bytes_in", .number = (double)req->upload.received},
        {"bytes_out", .number = (double)req->bytes_sent},
        {failure->code ? "code" : NULL, .text = error_kinds[failure->code].code},
        {failure->field[0] ? "field" : NULL, .text = failure->field},
        {failure->code ? "detail" : NULL, .text = failure->detail},
    };
    log_level level = failure->code == ERR_INTERNAL ? LEVEL_ERROR
                      : failure->code               ? LEVEL_WARN
                                                    : LEVEL_INFO;
    log_event(level, "request", fields, COUNT_OF(fields));
}

void request_drop_work(request *req) {
    response_stream_free(req->stream);
    req->stream = NULL;
    job_run_abort(req->run);
    while (req->cleanup_count > 0) {
        const deferred_call *cleanup = &req->cleanups[--req->cleanup_count];
        cleanup->function(cleanup->context);
    }
    if (req->parsed)
        message_free(&req->message);
    req->parsed = false;
    upload_free(&req->upload);
}

void request_end(request *req) {
    request_drop_work(req);
    metrics_add(COUNTER_BYTES_SENT, req->bytes_sent);
    log_request(req);
    job_run_free(req->run);
    free(req->argument_text);
    free(req->reply_text);
    if (req->reserved > 0)
        budget_refund(req->reserved);
    if (req->accepted)
        req->server->accepted--;
    free(req);
}

const char *request_argument(const request *req, size_t index) {
    return index < MAX_ARGUMENTS ? req->arguments[index] : NULL;
}

const char *request_header(const request *req, const char *name) {
    return MHD_lookup_connection_value(req->http, MHD_HEADER_KIND, name);
}

typedef struct {
    const char *name;
    size_t count;
    text_buffer joined;
} header_lines;

static enum MHD_Result join_line(void *context, enum MHD_ValueKind kind, const char *name,
                                 const char *value) {
    (void)kind;
    header_lines *lines = context;
    if (strcasecmp(name, lines->name) != 0)
        return MHD_YES;
    text_add(&lines->joined, lines->count++ > 0 ? ", " : "");
    text_add(&lines->joined, value);
    return MHD_YES;
}

bool request_header_list(request *req, const char *name, const char **list, error *err) {
    *list = request_header(req, name);
    if (!*list)
        return true;
    header_lines lines = {.name = name};
    MHD_get_connection_values(req->http, MHD_HEADER_KIND, join_line, &lines);
    text_add_bytes(&lines.joined, (span){"", 1});
    request_defer(req, free, lines.joined.data);
    *list = lines.joined.data;
    return !lines.joined.failed || FAIL_OUT_OF_MEMORY(err);
}

static enum MHD_Result collect_pair(void *context, enum MHD_ValueKind kind, const char *key,
                                    const char *value) {
    (void)kind;
    query_list *query = context;
    /* A stray & leaves a pair with nothing in it. */
    if (key[0] || value)
        query->pairs[query->count++] = (query_pair){key, value ? value : ""};
    return MHD_YES;
}

bool request_query(request *req, query_list *out, error *err) {
    *out = (query_list){0};
    int count = MHD_get_connection_values(req->http, MHD_GET_ARGUMENT_KIND, NULL, NULL);
    if (count <= 0)
        return true;
    out->pairs = calloc((size_t)count, sizeof *out->pairs);
    if (!out->pairs)
        return FAIL_OUT_OF_MEMORY(err);
    request_defer(req, free, out->pairs);
    MHD_get_connection_values(req->http, MHD_GET_ARGUMENT_KIND, collect_pair, out);
    return true;
}

span request_body(const request *req) {
    return upload_bytes(&req->upload);
}

const message *request_message(request *req, body_purpose purpose, error *err) {
    message_options options = {
        .content_type = request_header(req, MHD_HTTP_HEADER_CONTENT_TYPE),
        .ignore_metadata_params = purpose == BODY_FOR_BUNDLE,
        .takes_config = purpose == BODY_FOR_BUNDLE,
        .keep_opaque = purpose == BODY_FOR_BUNDLE,
        .any_names = purpose != BODY_FOR_OP,
        .keep_files = purpose != BODY_FOR_BUNDLE,
        .max_decoded = req->server->settings.max_body,
        .budgeted = true,
        .checkpoint = request_begin_serial(req),
    };
    req->parsed = true;
    bool valid = message_parse(&req->message, request_body(req), &options, err);
    req->held = message_charge(&req->message);
    return request_end_serial(req, valid, err) ? &req->message : NULL;
}

bool request_reserve(request *req, size_t bytes, error *err) {
    if (bytes <= LARGEST_UNCHARGED_REPLY)
        return true;
    if (size_add(bytes, req->held) > budget_limit())
        return FAIL(err, ERR_TOO_LARGE, NULL,
                    "the reply and the body need %zu bytes of memory, but --max-memory is %zu",
                    size_add(bytes, req->held), budget_limit());
    if (!budget_charge(bytes))
        return FAIL(err, ERR_OVERLOADED, NULL,
                    "the reply needs %zu bytes of memory, but other requests hold too much of the "
                    "%zu that --max-memory allows",
                    bytes, budget_limit());
    req->reserved += bytes;
    return true;
}

store *request_store(const request *req) {
    return req->server->bundles;
}

bool request_check_ready(const request *req, error *err) {
    if (req->server->phase != PHASE_SERVING)
        return FAIL(err, ERR_DRAINING, NULL, "the daemon is shutting down");
    return device_check(err);
}

void request_defer(request *req, void (*cleanup)(void *context), void *context) {
    assert(req->cleanup_count < MAX_CLEANUPS);
    req->cleanups[req->cleanup_count++] = (deferred_call){cleanup, context};
}
