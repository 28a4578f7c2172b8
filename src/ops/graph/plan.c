#include "ops/job.h"

job *job_plan_graph(const char *model, const job_request *request, error *err) {
    (void)model, (void)request;
    error_set(err, ERR_NOT_FOUND, NULL, "this build runs no graphs");
    return NULL;
}
