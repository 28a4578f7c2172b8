/* A strip is a run of tiles along the width, which share most of their samples. Its pixels are
 * staged in L1, one vector of channels at a time, as a box with the padding filled in. */
#ifndef CONVD_KERNELS_CONV_WINOGRAD_STRIP_H
#define CONVD_KERNELS_CONV_WINOGRAD_STRIP_H

#include "kernels/conv/winograd/pixels.h"
#include "kernels/conv/winograd/plan.h"

/* The part of a box that lies in the image. */
typedef struct {
    range inside[AXES]; /* Slices, rows and columns of the box. */
    int64_t offset;     /* Of its first pixel in the image, in the group's first channel. */
    int64_t slice;      /* In the image. */
    pixel_block block;  /* One slice. */
} strip_window;

typedef struct {
    const image_side *side;
    int64_t item, group;
    int64_t start[AXES], step[AXES]; /* Positions in the image of samples, in its first phase. */
    /* Its tiles are `along` neighbours in each of `images` dense images. */
    int64_t along, images;
    /* If only the width is transformed, a strip may also hold several whole rows of tiles. */
    int64_t tile_rows;
    /* Each of `samples` along the width has `interleaved` columns: its images, or its phases. */
    int64_t samples, interleaved;
    int64_t row, slice, box; /* Strides in a box, and from one to the next. */
    strip_window window;     /* Of its first run of adjacent pixels, which is usually all of it. */
} strip;

static inline int64_t strip_tiles(const strip *of) {
    return of->along * of->images * of->tile_rows;
}

static inline int64_t strip_samples(const strip *of, int axis) {
    return axis == AXIS_W ? of->samples
                          : of->side->span[axis] * (axis == AXIS_H ? of->tile_rows : 1);
}

/* Two thirds of a small L1, which leaves room for the lines that pass through. */
enum { BOX_VECTORS = 20 * 1024 / VEC_BYTES };

/* Shorter rows would waste too much on their overlap, so 3-D strips may spill into L2. */
enum { LEAST_COLUMNS = 20 };

static inline int64_t most_columns(const winograd_plan *plan) {
    const tile_axis *width = &plan->axis[AXIS_W];
    return max_i64(max_i64(BOX_VECTORS / point_rows(plan), LEAST_COLUMNS),
                   width->points * width->phases);
}

/* Enough for any strip of the plan. */
static inline int64_t box_vectors(const winograd_plan *plan) {
    return point_rows(plan) * (most_columns(plan) + 1);
}

static inline int64_t all_box_vectors(const winograd_plan *plan) {
    return LINE_VECTORS * box_vectors(plan);
}

/* The longest strip that these tiles begin with. */
#define winograd_strip_at SIMD_NAME(winograd_strip_at)
strip winograd_strip_at(const winograd_plan *plan, const image_side *side, int64_t group,
                        int64_t first_layer, range tiles);

/* The vectors of channels that are moved together, from the first of `left`. Where channels are
 * adjacent that is a whole cache line, which would be gone from L1 before its next part was due. */
static inline range strip_vectors(const strip *part, range left) {
    const image_side *side = part->side;
    bool whole_line = side->strides.channel == 1 && !side->folded &&
                      range_size(left) >= LINE_VECTORS &&
                      left.begin * LANES + LINE_VALUES <= side->channels;
    return (range){left.begin, left.begin + (whole_line ? LINE_VECTORS : 1)};
}

/* These two move strip_vectors, each with a box of its own. */
#define winograd_load_strip SIMD_NAME(winograd_load_strip)
void winograd_load_strip(const strip *part, range vectors, const real *image, vec *box);

#define winograd_store_strip SIMD_NAME(winograd_store_strip)
void winograd_store_strip(const strip *part, range vectors, const vec *box, real *image,
                          const epilogue *after);

#endif
