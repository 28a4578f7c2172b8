/* One request, from its headers to its log line, as the server's own files see it. Handlers need
 * only route.h, reply.h and pipeline.h. */
#ifndef CONVD_SERVER_HTTP_REQUEST_H
#define CONVD_SERVER_HTTP_REQUEST_H

#include <microhttpd.h>

#include "sched/serial_section.h"
#include "server/http/connection.h"
#include "server/http/listener.h"
#include "server/http/route.h"
#include "server/http/upload.h"
#include "server/process/server.h"

enum { MAX_ARGUMENTS = 3, MAX_CLEANUPS = 8, MAX_REPLY_HEADERS = 20, MAX_REQUEST_ID = 128 };

typedef struct response_stream response_stream;
typedef struct job_run job_run;

typedef struct {
    void (*function)(void *context);
    void *context;
} deferred_call;

typedef struct {
    const char *name, *value;
} header_line;

struct request {
    server *server;
    struct MHD_Connection *http;
    connection *link;
    const char *method, *path;
    span target_host; /* Of a target in absolute form; else zeroes. */
    char id[MAX_REQUEST_ID + 1];
    double began, arrived; /* When the headers, and then the whole body, were in. */
    double timeout;        /* Seconds from `arrived`. */
    bool accepted;         /* Counted in the server's field of that name. */
    bool body_pending;     /* The client may still be sending. */

    const route *route;
    char *argument_text; /* A copy of the path, cut at the arguments' ends. */
    const char *arguments[MAX_ARGUMENTS];
    size_t op_label; /* See metrics.h. */

    upload upload;
    message message;
    bool parsed;
    serial_section serial;
    double waited; /* Seconds without a worker, but for those that its job's team counts. */
    job_run *run;
    deferred_call cleanups[MAX_CLEANUPS];
    size_t cleanup_count;

    header_line headers[MAX_REPLY_HEADERS];
    size_t header_count, header_text_used;
    char header_text[2048];
    char *reply_text;
    /* What the budget holds for that text, and for the body, its message and its plan. */
    size_t reserved, held;
    response_stream *stream;
    unsigned status; /* 0 until a reply is under way. */
    size_t reply_size, bytes_sent;
    error failure; /* Why it was refused or cut short. */
};

/* NULL if out of memory. */
request *request_create(server *owner, struct MHD_Connection *http, connection *link,
                        const char *method, const char *target);

/* Stops its job and frees its body, as soon as they are known to be of no use. */
void request_drop_work(request *req);

/* Logs the request and frees all that it holds. */
void request_end(request *req);

#endif
