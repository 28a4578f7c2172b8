/* What a plan costs. */
#ifndef CONVD_KERNELS_CONV_WINOGRAD_COST_H
#define CONVD_KERNELS_CONV_WINOGRAD_COST_H

#include "kernels/conv/winograd/plan.h"

#define winograd_work SIMD_NAME(winograd_work)
work_count winograd_work(const winograd_plan *plan);

/* What two cores lose on top of that: to work done twice, to waiting, and to each other's caches.
 */
#define winograd_sharing_cycles SIMD_NAME(winograd_sharing_cycles)
double winograd_sharing_cycles(const winograd_plan *plan);

#endif
