#include "server/http/cancellation.h"

#include "server/http/request.h"
#include "server/process/metrics.h"
#include "server/routes/job_run.h"

static bool is_abandoned(void *context) {
    const request *req = context;
    return req->server->phase == PHASE_STOPPING || connection_client_gone(req->link);
}

team_options cancellation_options(request *req) {
    return (team_options){
        .deadline = req->arrived + req->timeout, .abandoned = is_abandoned, .context = req};
}

bool cancellation_explain(const request *req, error *err) {
    if (err->code == ERR_DEADLINE_EXCEEDED)
        return FAIL(err, err->code, NULL,
                    "the job did not finish within its deadline of %g s, which --timeout sets and "
                    "?timeout= can shorten",
                    req->timeout);
    if (err->code == ERR_CANCELLED && req->server->phase == PHASE_STOPPING)
        return FAIL(err, ERR_DRAINING, NULL,
                    "the daemon stopped the job, which did not finish within --drain-timeout");
    if (err->code == ERR_CANCELLED)
        return FAIL(err, err->code, NULL, "the client left while its job ran");
    return false;
}

void request_shorten_timeout(request *req, double seconds) {
    if (seconds > 0 && seconds < req->timeout)
        req->timeout = seconds;
}

checkpoint *request_begin_serial(request *req) {
    team_options options = cancellation_options(req);
    return serial_section_begin(&req->serial, req->server->workers, &options);
}

bool request_end_serial(request *req, bool succeeded, error *err) {
    req->waited += serial_section_end(&req->serial);
    if (succeeded)
        return true;
    cancellation_explain(req, err);
    /* The pipeline counts a job that has reached the queue. */
    if (req->route->flags & ROUTE_JOB && !job_run_times(req->run, &(team_times){0}))
        metrics_count_stop(err->code);
    return false;
}
