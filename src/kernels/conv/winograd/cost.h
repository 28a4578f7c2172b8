/* What a plan costs. */
#ifndef CONVD_KERNELS_CONV_WINOGRAD_COST_H
#define CONVD_KERNELS_CONV_WINOGRAD_COST_H

#include "kernels/conv/winograd/plan.h"

/* Estimated cycles on one core. */
#define winograd_cycles SIMD_NAME(winograd_cycles)
double winograd_cycles(const winograd_plan *plan);

#endif
