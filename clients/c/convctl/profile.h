#ifndef CONVCTL_PROFILE_H
#define CONVCTL_PROFILE_H

#include "convctl/order.h"

/* Runs the job, and prints its profile in place of its result. */
void profile_print(const invocation *call, order *wanted);

#endif
