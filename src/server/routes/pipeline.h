/* The path of a job through the server: limits, admission, computing and the reply. A handler calls
 * these three in order, once each. The request owns all that they make. */
#ifndef CONVD_SERVER_ROUTES_PIPELINE_H
#define CONVD_SERVER_ROUTES_PIPELINE_H

#include "server/http/reply.h"

/* What it points to must last until the request ends. */
typedef struct {
    const op_def *op;  /* NULL for a graph. */
    const char *model; /* The bundle that holds the graph, or NULL. */
    const message *message;
    const query_pair *query;
    size_t query_count;
    media_options result;
    bool with_alpha;
    bool stream;
    bool profile;
    bool plan_only;
} job_order;

/* Validates the job and checks it against the limits. NULL on failure. */
job *pipeline_plan(request *req, const job_order *order, error *err);

/* reply_encoder for the job's outputs, which it puts in place of the tensors in `options`. A result
 * in one of the media formats needs none. */
encoder *pipeline_encoder(request *req, const encoder_options *options, error *err);

/* Admits the job, waits for its turn, computes its first slab or all of it, and
 * replies. */
bool pipeline_run(request *req, error *err);
/* The same without the reply, for one that depends on the result. */
bool pipeline_compute(request *req, error *err);

/* In place of all these: see job_prepare. It is not counted as a job, and never waits for memory.
 */
bool pipeline_prepare(request *req, const job_order *order, error *err);

#endif
