/* The table of routes, and all that a handler may ask of its request. */
#ifndef CONVD_SERVER_HTTP_ROUTE_H
#define CONVD_SERVER_HTTP_ROUTE_H

#include "jobs/job.h"
#include "store/store.h"

typedef struct request request;

/* Either gives a reply (see reply.h) and returns true, or fills `err`, which is then sent as a
 * problem, or under /v2 in that protocol's form. It runs on the connection's own thread. */
typedef bool route_handler(request *req, error *err);

enum {
    ROUTE_OPEN = 1, /* Needs no token. */
    ROUTE_BODY = 2, /* Takes a body, and is refused while draining. */
    ROUTE_JOB = 4,  /* Is refused before its upload if the queue is full. */
    /* Is answered even beyond --max-connections, where a refusal would mean a restart or a gap. */
    ROUTE_LIVE = 8,
};

typedef struct {
    const char *method; /* GET answers HEAD too. */
    /* Each {name} stands for one segment; a last {name...} for all the rest. */
    const char *pattern;
    unsigned flags;
    route_handler *handle;
    /* If set, runs once the headers are in, to refuse a request before its upload. */
    route_handler *check;
} route;

/* Each list ends with a zeroed row. */
extern const route service_routes[], job_routes[], bundle_routes[], inference_routes[];

/* What the pattern's `index`th {name} matched, percent-decoded. NULL past the last. */
const char *request_argument(const request *req, size_t index);

/* NULL if it wasn't sent. */
const char *request_header(const request *req, const char *name);

/* For a header that is a list, and so may come on several lines: all of them, joined by commas. */
bool request_header_list(request *req, const char *name, const char **list, error *err);

typedef struct {
    query_pair *pairs;
    size_t count;
} query_list;

/* The decoded pairs, which last until the request ends. Call it once. */
bool request_query(request *req, query_list *out, error *err);

/* Decoded, if it came compressed, and aligned to CACHE_LINE. Valid until the request ends. */
span request_body(const request *req);

typedef enum { BODY_FOR_OP, BODY_FOR_GRAPH, BODY_FOR_BUNDLE } body_purpose;

/* The body as a message that lives as long as the request. NULL on failure. Call it once. */
const message *request_message(request *req, body_purpose purpose, error *err);

/* Shortens --timeout for this request, unless `seconds` is 0. */
void request_shorten_timeout(request *req, double seconds);

/* Bracket long work that never waits, such as parsing: see sched/serial_section.h. The second gives
 * back `succeeded`, and explains in `err` why the work was stopped, if it was. */
checkpoint *request_begin_serial(request *req);
bool request_end_serial(request *req, bool succeeded, error *err);

/* Charges the memory that building a large reply will take, until reply_json has written it. */
bool request_reserve(request *req, size_t bytes, error *err);

store *request_store(const request *req);

/* False, with ERR_DRAINING, once the daemon has been told to stop. */
bool request_check_ready(const request *req, error *err);

/* Calls `cleanup` when the request ends, however it ends: after its reply and its job are gone,
 * before its body is, and last in first out. A request has room for eight. */
void request_defer(request *req, void (*cleanup)(void *context), void *context);

#endif
