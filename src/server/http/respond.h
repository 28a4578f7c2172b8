/* The last step of every reply: handing it to libmicrohttpd, or straight to the socket. */
#ifndef CONVD_SERVER_HTTP_RESPOND_H
#define CONVD_SERVER_HTTP_RESPOND_H

#include "server/http/request.h"

/* Adds the request's headers and queues `response`, which it takes over. NULL stands for a failed
 * allocation. `content_type` may be NULL. */
bool respond(request *req, unsigned status, const char *content_type, struct MHD_Response *response,
             error *err);

/* Queues the request's failure. False if not even that is possible. */
bool respond_with_failure(request *req);

/* A bare 503, for when there is no memory to begin a request. */
enum MHD_Result respond_without_request(struct MHD_Connection *http);

/* libmicrohttpd can't reply in the middle of an upload. This writes the request's failure to a
 * connection that it is about to close, or only counts it if the client has gone. */
void respond_mid_upload(request *req);

#endif
