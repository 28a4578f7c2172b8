/* All that is decided from a request's headers, before any of its body is read. */
#ifndef CONVD_SERVER_HTTP_GATE_H
#define CONVD_SERVER_HTTP_GATE_H

#include "server/http/request.h"

/* Checks the connection limit, Host, Origin and the token, finds the route, and begins the upload.
 */
bool gate_admit(request *req, listener_reach reach, error *err);

#endif
