/* M * W for each output of a convolution's pass: the largest magnitude in its window of the data,
 * times the sum of its filter's magnitudes. */
#ifndef CONVCTL_WINDOW_BOUND_H
#define CONVCTL_WINDOW_BOUND_H

#include "convctl/operand.h"

/* `filter` is `weight`, or for a weight gradient `grad_output`. `bias` may be absent. Gives an
 * array to free. */
double *window_bound(const job_output *of, operand data, operand filter, operand bias);

/* The most products that one output sums. */
size_t window_terms(const job_output *of, operand filter);

#endif
