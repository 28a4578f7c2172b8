/* Moves a box of pixels between channels-first planes and a staged copy whose lanes are those
 * planes, so that a kernel for channels last can serve both layouts. */
#ifndef CONVD_KERNELS_SIMD_PLANES_H
#define CONVD_KERNELS_SIMD_PLANES_H

#include "kernels/simd/vec.h"
#include "kernels/tiling.h"

typedef struct {
    const range *box; /* On each axis. */
    const image_strides *strides;
    int64_t planes;  /* Spare lanes repeat the last. */
    int64_t depth;   /* The values of a staged pixel: whole vectors. */
    bool prefetches; /* The same box of the planes that follow. */
} plane_box;

/* `planes` points at the box's first pixel. */
#define planes_to_lanes SIMD_NAME(planes_to_lanes)
void planes_to_lanes(real *staged, const real *planes, const plane_box *part);

#define lanes_to_planes SIMD_NAME(lanes_to_planes)
void lanes_to_planes(real *planes, const real *staged, const plane_box *part);

static inline image_strides staged_strides(const plane_box *part) {
    const range *box = part->box;
    int64_t size[AXES] = {range_size(box[AXIS_D]), range_size(box[AXIS_H]),
                          range_size(box[AXIS_W])};
    return image_strides_dense(part->depth, size, true);
}

#endif
