/* What a job runs: one op, or a graph of them. A planner builds it like this, and the job then does
 * the decoding, admission, rounding and streaming:
 *
 *     job_create
 *     job_add_input or job_add_reference ...
 *     job_choose_dtype
 *     job_set_program
 *
 * After any failure, call job_free. */
#ifndef CONVD_OPS_PROGRAM_H
#define CONVD_OPS_PROGRAM_H

#include "ops/step.h"
#include "store/store.h"

/* Owned by the job, and never moved. */
typedef struct {
    const wire_tensor *tensor; /* Never a reference: the stored tensor in its place. */
    bundle *owner;             /* Or NULL, if it came in the request. */
    bool is_index;             /* May be set until job_choose_dtype. */
    /* From job_start on: row-major, in the compute dtype or int64. Not to be written. */
    const void *values;
} job_input;

/* Where the values of one of the response's tensors come from. */
typedef struct {
    /* With a step, the job computes its output `slot` after `run`, and can stream it. Outputs of
     * one step go next to each other, and together are all that the step wants. */
    const step *step;
    int slot;
    const step_operands *operands; /* Complete once `run` returns. */
    /* Without one, `run` sets this: row-major, in the compute dtype or int64. */
    const void *values;
} program_output;

/* Embed it first in the planner's own struct. */
typedef struct program program;
struct program {
    const tensor_info *output_infos; /* With the job's dtype, or int64. */
    const program_output *outputs;
    size_t output_count;
    const char *algorithm;
    double flops, planned_flops;
    job_cost cost;
    size_t memory_bytes;  /* For its own use, until the job is freed. Saturates. */
    size_t charged;       /* To the budget, for the program itself. */
    size_t plan_bytes;    /* About what `describe` takes, as a tree and as text; 0 if little. */
    scratch_size scratch; /* Enough for every step. */

    bool on_device;                           /* Every step has been moved there. */
    size_t device_bytes;                      /* What `admit` takes. Saturates. */
    bool (*admit)(program *self, error *err); /* Optional. */

    /* Called once, seated, with the inputs decoded. `memory` is aligned to CACHE_LINE. */
    bool (*run)(program *self, char *memory, const workspace *space, error *err);
    /* The plan, to which the job adds its device and memory. NULL if out of memory. */
    json_t *(*describe)(const program *self);
    void (*destroy)(program *self);
};

/* These give NULL on failure. */
job *job_create(const job_request *request, error *err);

/* Follows a reference, and refuses a tensor without values unless the job is only planned. `given`
 * must outlive the job. `owner` is the held bundle that it belongs to, if any. */
job_input *job_add_input(job *building, const wire_tensor *given, bundle *owner, bool is_index,
                         error *err);
/* `reference` is "bundle/tensor". */
job_input *job_add_reference(job *building, const char *reference, bool is_index, error *err);

/* The job keeps one version of each bundle, however often it is named, until it is freed. */
bundle *job_hold_bundle(job *building, const char *name, error *err);

/* Fixes the job's dtype: `requested`, or with DTYPE_NONE what the inputs imply, by their types
 * and their integers. DTYPE_NONE on failure. */
dtype job_choose_dtype(job *building, dtype requested, error *err);

/* Call it last, when the program is complete. On success, the job has taken it over. */
bool job_set_program(job *building, program *complete, error *err);

static inline weight_origin job_input_origin(const job_input *weight) {
    return (weight_origin){.bundle = weight->owner, .tensor = weight->tensor};
}

#endif
