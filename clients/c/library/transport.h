/* One HTTP request, repeated while the daemon answers 503. */
#ifndef CONVD_LIBRARY_TRANSPORT_H
#define CONVD_LIBRARY_TRANSPORT_H

#include <jansson.h>

#include "base/span.h"
#include "library/handle.h"

typedef struct {
    const char *method;
    const char *route; /* Such as "/v1/ops/". */
    const char *name;  /* What follows the route, yet to be escaped; or NULL. */
    json_t *query;     /* An object of strings, or NULL. */
    const char *accept;
    const char *content_type; /* NULL if there is no body. */
    const span *pieces;       /* Of the body. */
    size_t piece_count;
    bool once;
    /* Gets the body of a success, if it is set. */
    convd_bytes_callback *receive;
    void *context;
} http_request;

/* On failure, `client->last` says why. */
bool transport_send(convd_client *client, const http_request *request);

#endif
