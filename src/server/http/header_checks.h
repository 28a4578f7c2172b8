/* All that is decided from a request's headers, before any of its body is read. */
#ifndef CONVD_SERVER_HTTP_HEADER_CHECKS_H
#define CONVD_SERVER_HTTP_HEADER_CHECKS_H

#include "server/http/request.h"

/* Checks the connection limit, Host, Origin and the token, finds the route, and begins the upload.
 */
bool header_checks_run(request *req, listener_scope scope, error *err);

#endif
