/* The register tile, which runs along one plane. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_RIBBON_PLANE_H
#define CONVD_KERNELS_CONV_DEPTHWISE_RIBBON_PLANE_H

#include "kernels/conv/depthwise/stencil.h"
#include "kernels/simd/mask.h"

enum { MAX_RIBBON_TAPS = 7 };

/* A step takes one vector of the plane. Its masks give, for each row of the filter, the lanes whose
 * source lies in the plane. Then come those for each column, where it lies in the result's row. */
static inline int64_t step_masks(int64_t taps) {
    return 2 * taps;
}

typedef struct {
    const lane_mask *masks; /* For each step, and one more. */
    const real *source;     /* Under the filter's first row. Whole vectors are read. */
    real *results;
    int64_t width, pixels; /* Of the results. */

    real weights[MAX_RIBBON_TAPS * MAX_RIBBON_TAPS]; /* [row][column] */
    real bias;
    const real *addend;
    bool relu;
} ribbon_plane;

#define ribbon_plane_run SIMD_NAME(ribbon_plane_run)
void ribbon_plane_run(const ribbon_plane *plane, int64_t taps);

#endif
