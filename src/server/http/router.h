#ifndef CONVD_SERVER_HTTP_ROUTER_H
#define CONVD_SERVER_HTTP_ROUTER_H

#include "server/http/request.h"

/* Sets the request's route and arguments. Fails with a 404, or a 405 that lists what is allowed. */
bool router_match(request *req, error *err);

#endif
