/* Answers with a job's best classes, in place of its tensors. */
#ifndef CONVD_SERVER_ROUTES_TOP_H
#define CONVD_SERVER_ROUTES_TOP_H

#include "server/http/route.h"

/* Runs a planned job that doesn't stream, and replies with the `count` best of each output. */
bool reply_with_top(request *req, job *planned, int64_t count, error *err);

#endif
