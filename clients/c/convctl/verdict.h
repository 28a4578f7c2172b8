/* Judges one of a user's outputs against the reference's. */
#ifndef CONVCTL_VERDICT_H
#define CONVCTL_VERDICT_H

#include "convctl/order.h"

typedef struct {
    size_t index;
    double error, claimed, exact, allowed;
} deviation;

typedef struct {
    tensor_info output; /* The reference's. */
    shape claimed_shape;
    dtype type;       /* The claim's. JSON without one counts as float32. */
    double tolerance; /* NaN where each element has its own bound. */
    double magnitude; /* The reference's largest finite one. */
    size_t failures;
    shape low, high;          /* The corners of the box that holds the failures. */
    deviation largest, worst; /* By its error, and by its error over what is allowed. */
    double bits;              /* NaN if unknown. */
} verdict;

static inline bool verdict_agrees(const verdict *of) {
    return of->failures == 0 && shape_equal(&of->claimed_shape, &of->output.shape);
}

/* Has the daemon work out the bounds. `least` is the narrowest type whose bounds may apply. */
verdict verdict_for_job(const invocation *call, const order *job, wire_tensor claim,
                        const convd_tensor *reference, dtype least);

/* Those bounds for a result in `type`, as an array to free. */
double *verdict_bounds(convd_client *client, const order *job, const convd_tensor *reference,
                       dtype type);

/* Needs no daemon. The arrays are in the shapes of `claim` and `output`. */
verdict verdict_within(const command_line *line, tensor_info claim, const double *claimed,
                       tensor_info output, const double *exact, const double *bounds);

void verdict_print(const verdict *of);
json_t *verdict_json(const verdict *of);

/* One line on a verdict that doesn't agree. */
const char *verdict_fault(const verdict *of);

#endif
