/* One way to compute the tiles of POOLING_MAX, POOLING_AVERAGE or POOLING_AVERAGE_GRAD. */
#ifndef CONVD_KERNELS_POOL_KERNEL_H
#define CONVD_KERNELS_POOL_KERNEL_H

#include "kernels/pool/window.h"
#include "kernels/tiling.h"

struct pooling_kernel {
    bool (*supports)(const pooling_problem *problem);
    image_tiling (*tiling)(const pooling_problem *problem);
    /* Optional. */
    size_t (*scratch)(const pooling_problem *problem, const image_tiling *tiling);
    void (*compute)(const pooling_problem *problem, const pooling_operands *operands,
                    const image_box *tile, void *scratch);
    int planes; /* Channels first, how many it takes side by side; 0 if it takes them in turn. */
};

/* Plain loops in float64, for any problem. */
extern const pooling_kernel pooling_plain;

/* The first maximum, or the last NaN, of one window of one channel. */
typedef struct {
    double value;
    int64_t index;
} pooling_maximum;

const pooling_kernel *pooling_choose(const pooling_problem *problem);

/* Values read or written by one tile. Pooling is bound by memory, so this is about 0.1 ms. */
enum { POOLING_TILE_WORK = 1 << 18 };

/* Tiles that are as contiguous as they can be, with at most this many positions of a channel. */
image_tiling pooling_tiling(const pooling_problem *problem, int64_t pixels);

/* A float32 sum of this many values is safely within the error bound. */
enum { POOLING_MAX_TERMS = 1024 };

static inline bool pooling_channels_last(const pooling_problem *problem) {
    return problem->input.axis[AXIS_W] != 1 || problem->output.axis[AXIS_W] != 1;
}

static inline image_box pooling_written_box(const pooling_problem *problem) {
    const range *part = problem->part;
    return (image_box){{0, problem->batch}, {0, problem->channels}, {part[0], part[1], part[2]}};
}

static inline const image_strides *pooling_read_strides(const pooling_problem *problem) {
    return pooling_writes_input(problem) ? &problem->output : &problem->input;
}

static inline const image_strides *pooling_written_strides(const pooling_problem *problem) {
    return pooling_writes_input(problem) ? &problem->input : &problem->output;
}

/* Where a point lies in the written tensor, whose pointer is at the start of `part`. */
static inline int64_t pooling_written_offset(const pooling_problem *problem,
                                             const image_point *point) {
    const range *part = problem->part;
    return image_offset(pooling_written_strides(problem), point->item, point->channel,
                        point->at[AXIS_D] - part[AXIS_D].begin,
                        point->at[AXIS_H] - part[AXIS_H].begin,
                        point->at[AXIS_W] - part[AXIS_W].begin);
}

static inline int64_t pooling_index(const pooling_problem *problem, int64_t z, int64_t y,
                                    int64_t x) {
    return (z * problem->axis[AXIS_H].in + y) * problem->axis[AXIS_W].in + x;
}

/* Channels first, the values from the input's first to its last. */
static inline int64_t pooling_input_size(const pooling_problem *problem) {
    return image_offset(&problem->input, problem->batch - 1, problem->channels - 1,
                        problem->axis[AXIS_D].in, 0, 0);
}

#endif
