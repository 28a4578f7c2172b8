/* A strip is a run of tiles along the width, which share most of their samples. Its pixels are
 * staged in L1, one vector of channels at a time, as a box with the padding filled in. */
#ifndef CONVD_KERNELS_CONV_WINOGRAD_STRIP_H
#define CONVD_KERNELS_CONV_WINOGRAD_STRIP_H

#include "kernels/conv/winograd/plan.h"

typedef struct {
    const image_side *side;
    int64_t item;
    int64_t start[AXES], step[AXES]; /* Positions in the image of samples, in phase zero. */
    /* Its tiles are `along` neighbours in each of `images` dense images. */
    int64_t along, images;
    /* Each of `samples` along the width has `interleaved` columns: its images, or its phases. */
    int64_t samples, interleaved;
    int64_t row, slice; /* Strides of the box. */
} strip;

static inline int64_t strip_tiles(const strip *of) {
    return of->along * of->images;
}

/* Enough for any strip of the plan. */
#define winograd_strip_vectors SIMD_NAME(winograd_strip_vectors)
int64_t winograd_strip_vectors(const winograd_plan *plan);

/* The longest strip that these tiles begin with. */
#define winograd_strip_at SIMD_NAME(winograd_strip_at)
strip winograd_strip_at(const winograd_plan *plan, const image_side *side, range tiles);

/* One vector of channels of one group, in all the phases along the width. */
typedef struct {
    int64_t group;
    int64_t layer; /* The first of those phases. */
    int64_t vector;
} strip_channels;

#define winograd_load_strip SIMD_NAME(winograd_load_strip)
void winograd_load_strip(const strip *part, strip_channels channels, const real *image, vec *box);

/* Returns the vec_probe of what it stored, before the epilogue. */
#define winograd_store_strip SIMD_NAME(winograd_store_strip)
vec winograd_store_strip(const strip *part, strip_channels channels, const vec *box, real *image,
                         const conv_epilogue *epilogue);

/* The layers that one strip holds. */
static inline int64_t strip_layers(const image_side *side) {
    return side->folded ? 1 : side->phases[AXIS_W];
}

#endif
