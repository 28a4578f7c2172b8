/* A job's inputs as magnitudes, and the same job run on other values. compare's bounds come from
 * these, so that only the daemon has to know strides, padding and groups. */
#ifndef CONVCTL_OPERAND_H
#define CONVCTL_OPERAND_H

#include "convctl/order.h"

typedef struct {
    const char *name; /* NULL if the job has no such input. */
    shape shape;
    size_t count;
    double *values;
    bool has_negative, has_fraction; /* Of the values as they were given. */
} operand;

/* The magnitudes of an input, given or stored, to free. A NaN or an infinity counts as 0, since an
 * output that reads one has to be matched exactly. `name` may be NULL. */
operand operand_magnitudes(const order *job, convd_client *client, const char *name);

/* Zeros in the same shape, to free. */
operand operand_zeros(operand like);

/* One output of the job, and how to compute it. */
typedef struct {
    const order *job;
    convd_client *client;
    const char *algorithm;
    tensor_info output;
} job_output;

/* The output's magnitudes, to free, when the job runs in float64 with these inputs replaced. */
double *output_magnitudes(const job_output *of, const operand *inputs, size_t count);

#endif
