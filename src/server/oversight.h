/* What stops a request's work: its deadline, its client leaving, or the end of the drain. */
#ifndef CONVD_SERVER_OVERSIGHT_H
#define CONVD_SERVER_OVERSIGHT_H

#include "sched/pool.h"
#include "server/route.h"

team_options oversight_options(request *req);

/* If `err` says that the work was stopped, rewrites it to say why. Always false. */
bool oversight_explain(const request *req, error *err);

#endif
