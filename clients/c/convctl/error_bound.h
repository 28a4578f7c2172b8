/* How far each element of an output may be from its exact value. */
#ifndef CONVCTL_ERROR_BOUND_H
#define CONVCTL_ERROR_BOUND_H

#include "convctl/operand.h"

typedef struct {
    job_output of;
    operand data, filter, addend;
    /* For each element, or NULL: the magnitudes that it sums, apart from its addend's; its
     * addend's; a convolution's M * W; and its products with a factor that is subnormal in float32.
     */
    double *sums, *addends, *windows, *subnormals;
    size_t terms; /* In a convolution's sums; else 0. */
} error_bound;

/* False for a graph, and for an op whose terms may cancel in a way that no job here measures. */
bool error_bound_is_local(const order *job, const char *output);

/* Runs the job on its inputs' magnitudes. */
error_bound error_bound_create(const order *job, convd_client *client, tensor_info output);
void error_bound_free(error_bound *bound);

/* A convolution's bound starts from the magnitudes of its products, which sum to no more than M *
 * W. This widens it to M * W, at the cost of another job. False if nothing changed. */
bool error_bound_widen(error_bound *bound);

/* What an element's error is measured against: all the magnitudes that it sums. */
double error_bound_scale(const error_bound *bound, size_t index, double exact);

/* The error allowed to a kernel that computes in float32 or float64, before it rounds its result.
 */
double error_bound_at(const error_bound *bound, size_t index, double exact, dtype compute);

#endif
