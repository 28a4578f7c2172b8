/* The numerical promises of docs/ops.md as plain loops, which share no code with the kernels. */
#ifndef CONVD_TESTS_SUPPORT_CONV_BOUNDS_H
#define CONVD_TESTS_SUPPORT_CONV_BOUNDS_H

#include "support/conv_case.h"

/* For each value of the result, in channels-first order. */
typedef struct {
    double *expected, *allowed;
} conv_bounds;

conv_bounds conv_bounds_of(const conv_case *test);
void conv_bounds_free(conv_bounds *bounds);

/* The largest error as a multiple of what is allowed there. */
double conv_bounds_excess(const conv_bounds *bounds, const case_tensor *result);

#endif
