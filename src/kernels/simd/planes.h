/* Moves a run of pixels between channels-first planes and a staged copy whose lanes are those
 * planes, so that a kernel for channels last can serve both layouts. */
#ifndef CONVD_KERNELS_SIMD_PLANES_H
#define CONVD_KERNELS_SIMD_PLANES_H

#include "kernels/simd/vec.h"

/* Distances are in values. */
typedef struct {
    int64_t planes, plane_step; /* From 1 to LANES of them. Spare lanes repeat the last. */
    int64_t pixels, staged_step;
    int64_t ahead; /* From a value in the planes to one that is prefetched with it; 0 for none. */
} plane_run;

#define planes_to_lanes SIMD_NAME(planes_to_lanes)
void planes_to_lanes(real *staged, const real *planes, const plane_run *run);

#define lanes_to_planes SIMD_NAME(lanes_to_planes)
void lanes_to_planes(real *planes, const real *staged, const plane_run *run);

#endif
