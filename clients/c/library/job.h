/* The inside of a job, and the bodies that it is sent as. */
#ifndef CONVD_LIBRARY_JOB_H
#define CONVD_LIBRARY_JOB_H

#include <jansson.h>

#include "base/span.h"
#include "library/failure.h"

typedef struct {
    char *name;
    span bytes;
} job_file;

struct convd_job {
    convd_tensor *tensors; /* It owns their names. */
    size_t count, capacity;
    job_file *files;
    size_t file_count;
    json_t *query;    /* An object of strings. */
    json_t *metadata; /* The texts of "params" and "graph". */
    failure fault;    /* The first bad argument. */
};

typedef struct {
    const char *content_type;
    char *head;
    span *pieces; /* The head, then any data, which stays where the caller has it. */
    size_t piece_count;
    char *framing; /* Of a form: its type, and all that lies between its parts. */
} job_body;

/* Call job_body_free whether or not these succeed. */
bool job_body_with_data(job_body *out, const convd_job *job, failure *fault);
bool job_body_with_shapes(job_body *out, const convd_job *job, failure *fault);
/* Makes a body that one of those wrote the first part of a form, if the job has files. */
bool job_body_add_files(job_body *body, const convd_job *job, failure *fault);
void job_body_free(job_body *body);

#endif
