/* libmicrohttpd, with a thread per connection, on one listening socket. */
#ifndef CONVD_SERVER_HTTP_HTTP_H
#define CONVD_SERVER_HTTP_HTTP_H

#include "server/http/listener.h"
#include "server/process/server.h"

typedef struct {
    server *owner;
    const listener *on;
    struct MHD_Daemon *daemon;
} http_endpoint;

/* `out` must stay where it is until http_stop. */
bool http_start(http_endpoint *out, server *owner, const listener *on, error *err);

/* It may be called again. */
void http_stop_accepting(http_endpoint *endpoint);

/* Closes every connection and waits for its thread. The listening socket stays open. */
void http_stop(http_endpoint *endpoint);

#endif
