/* A request, from validation to its last value. This is all that the server knows of running one:
 *
 *     job_plan                         validates, and reads no values but integers
 *     job_admit_to_device, job_admit   take the job's whole peak memory
 *     job_decode                       brings the inputs to the job's dtype
 *     job_start                        decodes any files, and computes the first slab, or all
 *     job_next ..., or job_file        hands out the values, in order, or the file
 *     job_free
 */
#ifndef CONVD_JOBS_JOB_H
#define CONVD_JOBS_JOB_H

#include "codec/media/writer.h"
#include "codec/text_buffer.h"
#include "ops/params.h"
#include "sched/cost.h"
#include "sched/pool.h"

typedef struct job job;
typedef struct graph_cache graph_cache;
typedef struct store store;
typedef struct bundle bundle;

/* The message and the query must outlive the job. */
typedef struct {
    const op_def *op;  /* NULL for a graph. */
    const char *model; /* The bundle that holds the graph, or NULL. */
    const message *message;
    const query_pair *query; /* Without the request's own keys. */
    size_t query_count;
    media_options result; /* With one of the media formats, the job writes the file itself. */
    bool with_alpha;
    store *store;           /* Resolves references; may be NULL. */
    graph_cache *cache;     /* The store's; may be NULL. */
    int worker_slots;       /* The pool's threads, for sizing scratch. */
    bool stream;            /* False holds the whole result, and job_start finishes it. */
    bool profile;           /* Times each step. It is not for a job that streams. */
    bool plan_only;         /* Tensors may be shapes without values. */
    double max_flops;       /* Planning a graph stops once it is past this; 0 for no limit. */
    checkpoint *checkpoint; /* For planning; may be NULL. */
} job_request;

typedef struct {
    const tensor_info *outputs;
    size_t output_count;
    const bundle *model;  /* Or NULL. The job holds it. */
    const json_t *config; /* Of its model, or NULL. */
    bool is_profiled;
    double flops;         /* The textbook's. */
    double planned_flops; /* Of the algorithms that will run. */
    job_cost cost;        /* Of job_decode and all that follows. */
    size_t result_bytes;  /* These two saturate. */
    size_t memory_bytes;  /* What job_admit charges to the budget. The body is not in it. */
    size_t charged;       /* What planning has already taken of the budget. */
    size_t device_bytes;  /* What job_admit_to_device takes; 0 for a job on the CPU. */
    /* Whether job_next may still compute. If not, all that it hands out stays valid until job_free,
     * and the team's times are final once job_start returns. */
    bool streams;
} job_summary;

/* NULL on failure. */
job *job_plan(const job_request *request, error *err);

const job_summary *job_summarize(const job *planned);

/* The answer to /v1/plan. NULL if out of memory. */
json_t *job_describe(const job *planned);
/* About what that takes. */
size_t job_description_bytes(const job *planned);

/* For a job that is profiled, after job_start: see executable_profile. */
void job_write_profile(const job *done, text_buffer *text);

/* ERR_OVERLOADED if the budget has no room now; it may then be tried again. */
bool job_admit(job *planned, error *err);

/* The same for the device's memory. Call it once. */
bool job_admit_to_device(job *planned, error *err);

/* `point` may be NULL. */
bool job_decode(job *admitted, checkpoint *point, error *err);

/* In place of job_decode and all that follows, for a job on the CPU: makes the constants and packs
 * the weights that later jobs like it will share. It reads no input. */
bool job_prepare(job *admitted, team *crew, error *err);

/* The team must outlive the job. */
bool job_start(job *decoded, team *crew, error *err);

/* A value_source's `next`. Waits if the slab is still being computed. */
bool job_next(job *started, span *values, error *err);

/* For a result in one of the media formats. It is valid until job_free. */
media_output job_file(const job *started);

/* The seconds of its team's `compute` that went to files; 0 if there were none. */
typedef struct {
    double decode, encode;
} codec_times;

codec_times job_codec_times(const job *started);

/* Stops whatever is still being computed. Takes NULL. */
void job_free(job *any);

#endif
