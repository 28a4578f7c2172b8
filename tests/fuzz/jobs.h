/* What the targets that run jobs share. */
#ifndef CONVD_TESTS_FUZZ_JOBS_H
#define CONVD_TESTS_FUZZ_JOBS_H

#include "base/arith.h"
#include "fuzz/fuzz.h"
#include "jobs/job.h"
#include "kernels/kernels.h"

/* Call it before planning. */
static inline pool *start_workers(void) {
    static pool *workers;
    if (!workers) {
        kernels_init(ISA_GENERIC);
        workers = pool_create(1);
    }
    require(workers, "the workers can start");
    return workers;
}

static inline team *new_team(void) {
    team *crew = team_create(start_workers(), &(team_options){0});
    require(crew, "a team can start");
    return crew;
}

static inline void require_description(const job *planned) {
    json_t *plan = job_describe(planned);
    require(plan != NULL, "a planned job can be described");
    json_decref(plan);
}

/* `values` is NULL, or has room for the result. */
static inline bool run_to_end(job *planned, team *crew, char *values, error *err) {
    require(job_admit(planned, err), "a small job is admitted");
    if (!job_decode(planned, NULL, err) || !job_start(planned, crew, err))
        return false;
    for (size_t left = job_summarize(planned)->result_bytes; left > 0;) {
        span run;
        require(job_next(planned, &run, err), "a started job gives its values");
        require(run.size > 0 && run.size <= left, "they are as many as it announced");
        if (values)
            values = mempcpy(values, run.data, run.size);
        left -= run.size;
    }
    return true;
}

/* Runs it only if it is small. */
static inline bool plan_and_run(const job_request *request, error *err) {
    const size_t most_bytes = 2 * MIB;
    const double most_flops = 2e5;
    job *planned = job_plan(request, err);
    if (!planned)
        return false;
    require_description(planned);
    const job_summary *summary = job_summarize(planned);
    const bool small = summary->memory_bytes <= most_bytes && summary->result_bytes <= most_bytes &&
                       summary->flops <= most_flops && summary->planned_flops <= most_flops;
    team *crew = new_team();
    const bool ok = request->plan_only || !small || run_to_end(planned, crew, NULL, err);
    job_free(planned);
    team_free(crew);
    return ok;
}

#endif
