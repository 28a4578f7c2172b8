/* What a request says about its own delivery, in its query string and its Accept header. */
#ifndef CONVD_SERVER_ROUTES_JOB_OPTIONS_H
#define CONVD_SERVER_ROUTES_JOB_OPTIONS_H

#include "jobs/job.h"

typedef struct {
    media_options result;
    bool stream, nested, with_alpha, profile;
    int64_t top;    /* 0 for the tensors themselves. */
    unsigned seen;  /* A bit for each key. */
    double timeout; /* 0 if none is given. */
} job_options;

/* Takes the request's own keys out of the query, and leaves the op's. */
bool job_options_take(job_options *out, query_pair *query, size_t *count, error *err);

/* The same for a form's fields, which may be NULL. They come too late for a `timeout`. */
bool job_options_take_fields(job_options *out, json_t *fields, error *err);
/* And for a body's params, which may hold those keys that describe files and results. */
bool job_options_take_params(job_options *out, json_t *params, error *err);

/* The format that an Accept header, which may be NULL, likes best; `usual` wins a tie. */
bool negotiate_format(const char *accept, wire_format usual, wire_format *chosen, error *err);

/* Whether it asks for this format by name, and not just by a wildcard. */
bool accept_names(const char *accept, wire_format format);

#endif
