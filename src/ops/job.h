/* A request, from validation to its last value. This is all that the server knows of running one:
 *
 *     job_plan_op or job_plan_graph    validates, and reads no values but integers
 *     job_admit_to_device, job_admit   take the job's whole peak memory
 *     job_decode                       brings the inputs to the job's dtype
 *     job_start                        computes the first slab, or all
 *     job_next ...                     hands out the values, in order
 *     job_free
 */
#ifndef CONVD_OPS_JOB_H
#define CONVD_OPS_JOB_H

#include "codec/message.h"
#include "sched/cost.h"
#include "sched/pool.h"

typedef struct job job;
typedef struct op_def op_def;
typedef struct store store;

/* A decoded pair of the query string. */
typedef struct {
    const char *key, *value;
} query_pair;

/* The message and the query must outlive the job. */
typedef struct {
    const message *message;
    const query_pair *query; /* Without format, stream, nested and timeout. */
    size_t query_count;
    store *store;           /* Resolves references; may be NULL. */
    int seats;              /* The pool's threads, for sizing scratch. */
    bool stream;            /* False holds the whole result, and job_start finishes it. */
    bool plan_only;         /* Tensors may be shapes without values. */
    double max_flops;       /* Planning a graph stops once it is past this; 0 for no limit. */
    checkpoint *checkpoint; /* For planning; may be NULL. */
} job_request;

typedef struct {
    const tensor_info *outputs;
    size_t output_count;
    const char *algorithm;
    double flops;         /* The textbook's. */
    double planned_flops; /* Of the algorithms that will run. */
    job_cost cost;        /* Of job_decode and all that follows. */
    size_t result_bytes;  /* These two saturate. */
    size_t memory_bytes;  /* What job_admit charges to the budget. The body is not in it. */
    size_t charged;       /* What planning has already taken of the budget. */
    size_t plan_bytes;    /* About what job_describe takes. */
    size_t device_bytes;  /* What job_admit_to_device takes; 0 for a job on the CPU. */
    /* Whether job_next may still compute. If not, all that it hands out stays valid until job_free,
     * and the team's times are final once job_start returns. */
    bool streams;
} job_summary;

/* Both give NULL on failure. `model` names a bundle that holds the graph, or is NULL. */
job *job_plan_op(const op_def *op, const job_request *request, error *err);
job *job_plan_graph(const char *model, const job_request *request, error *err);

const job_summary *job_summarize(const job *planned);

/* The answer to /v1/plan. NULL if out of memory. */
json_t *job_describe(const job *planned);

/* ERR_OVERLOADED if the budget has no room now; it may then be tried again. */
bool job_admit(job *planned, error *err);

/* The same for the device's memory. Call it once. */
bool job_admit_to_device(job *planned, error *err);

/* `point` may be NULL. */
bool job_decode(job *admitted, checkpoint *point, error *err);

/* The team must outlive the job. */
bool job_start(job *decoded, team *crew, error *err);

/* A value_source's `next`. Waits if the slab is still being computed. */
bool job_next(job *started, span *values, error *err);

/* Stops whatever is still being computed. Takes NULL. */
void job_free(job *any);

#endif
