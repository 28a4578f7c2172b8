/* What stops a request's work: its deadline, its client leaving, or the end of the drain. */
#ifndef CONVD_SERVER_HTTP_CANCELLATION_H
#define CONVD_SERVER_HTTP_CANCELLATION_H

#include "sched/pool.h"
#include "server/http/route.h"

team_options cancellation_options(request *req);

/* If `err` says that the work was stopped, rewrites it to say why. Always false. */
bool cancellation_explain(const request *req, error *err);

#endif
