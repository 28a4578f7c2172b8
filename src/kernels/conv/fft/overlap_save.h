/* Convolution by overlap-save. Every pass is restated on one grid, where it is a correlation at
 * stride 1: result[u] is the sum of filter[t] * source[u + t]. Strides and dilations only say which
 * points of the grid hold values.
 *
 * A box of the grid is laid out row after row and transformed as one long signal, whatever its
 * rank: what wraps from one row into the next reaches only results that are thrown away. The data
 * is real, so two boxes go through each transform, as its real and imaginary parts. They share
 * their rounding errors, so they are of one batch item unless the items are to be summed. */
#ifndef CONVD_KERNELS_CONV_FFT_OVERLAP_SAVE_H
#define CONVD_KERNELS_CONV_FFT_OVERLAP_SAVE_H

#include "kernels/conv/conv.h"
#include "kernels/conv/fft/transform.h"

/* Further channels are summed apart, since a long chain of equal terms drifts in float32. */
enum { READS_IN_CHAIN = 512 };

/* Element i of a tensor's axis is at `origin + i * spacing` on the grid. */
typedef struct {
    int64_t count, origin, spacing;
    int64_t stride; /* In the tensor. */
} lattice_axis;

typedef struct {
    lattice_axis axis[AXES];
    int64_t first;          /* The offset of element 0. */
    int64_t batch, channel; /* Strides of an image. */
} lattice;

typedef struct {
    conv_problem problem;
    int64_t groups, reads, writes; /* Source and result channels are those of one group. */
    lattice source, result, filter;
    int64_t weight_group, weight_read, weight_write; /* Strides. */

    int64_t size;                       /* Of the transform. */
    int64_t box[AXES], useful[AXES];    /* Points in a box, and the results that it gives. */
    int64_t boxes[AXES], places, pairs; /* A place is a box of one batch item. */
    int64_t paired_places;              /* Pairs are formed within runs of this many. */
    /* A tile takes this many of each, in one group. */
    int64_t tile_reads, tile_writes, tile_pairs, pair_tiles;
    /* Or, with channels last and one in a group, LANES groups: a vector has a value of each. */
    int64_t tile_groups;
} fft_plan;

/* False if the filter is too long, or the grid too sparse. */
#define fft_plan_make SIMD_NAME(fft_plan_make)
bool fft_plan_make(fft_plan *plan, const conv_problem *problem);

#define fft_work SIMD_NAME(fft_work)
work_count fft_work(const fft_plan *plan);

/* To gather a pair of boxes and transform them, or the reverse. */
#define fft_pair_cycles SIMD_NAME(fft_pair_cycles)
double fft_pair_cycles(const fft_plan *plan, const lattice *image);

/* The largest error, as a share of the largest magnitude in a pair times the filter's 1-norm. */
#define fft_noise SIMD_NAME(fft_noise)
double fft_noise(const fft_plan *plan, double concentration);

/* A place, or the filter, as a part of the grid. */
typedef struct {
    int64_t item;
    int64_t start[AXES];
} grid_place;

/* The one or two places of a pair. */
static inline range places_of_pair(const fft_plan *plan, int64_t pair) {
    const int64_t pairs = ceil_div(plan->paired_places, 2),
                  first = pair / pairs * plan->paired_places;
    const range within = range_piece(pair % pairs, 2, plan->paired_places);
    return (range){first + within.begin, first + within.end};
}

#define fft_place SIMD_NAME(fft_place)
grid_place fft_place(const fft_plan *plan, int64_t place);

/* The elements of a tensor that lie in a box. */
typedef struct {
    range elements[AXES];
    int64_t tensor, tensor_step[AXES];
    int64_t box, box_step[AXES];
} box_overlap;

/* Only `extent` points from the place's start count. */
#define fft_overlap SIMD_NAME(fft_overlap)
box_overlap fft_overlap(const fft_plan *plan, const lattice *of, const grid_place *place,
                        const int64_t extent[AXES]);

/* Fills half of a signal with those elements, and zeros. */
#define fft_gather SIMD_NAME(fft_gather)
void fft_gather(const fft_plan *plan, real *to, const real *tensor, const box_overlap *overlap);

/* What half of a pair holds of the source or of the result, which may be nothing. */
#define fft_half_overlap SIMD_NAME(fft_half_overlap)
box_overlap fft_half_overlap(const fft_plan *plan, const lattice *image, int64_t pair,
                             int64_t half);

/* Gathers a pair of places from one channel of an image. */
#define fft_gather_pair SIMD_NAME(fft_gather_pair)
void fft_gather_pair(const fft_plan *plan, fft_signal to, const lattice *image, const real *channel,
                     int64_t pair);

/* The same from LANES adjacent channels of a channels-last image into as many signals. */
#define fft_gather_pairs SIMD_NAME(fft_gather_pairs)
void fft_gather_pairs(const fft_plan *plan, real *signals, const lattice *image,
                      const real *channels, int64_t pair);

/* The forward pass and the input gradient. */
#define fft_image_scratch SIMD_NAME(fft_image_scratch)
scratch_size fft_image_scratch(const fft_plan *plan);
#define fft_image_run SIMD_NAME(fft_image_run)
void fft_image_run(const fft_plan *plan, const conv_operands *operands, const workspace *space);

#define fft_weight_grad_scratch SIMD_NAME(fft_weight_grad_scratch)
scratch_size fft_weight_grad_scratch(const fft_plan *plan);
#define fft_weight_grad_run SIMD_NAME(fft_weight_grad_run)
void fft_weight_grad_run(const conv_plan *plan, const conv_operands *operands,
                         const workspace *space);

static inline int64_t fft_filter_offset(const fft_plan *plan, int64_t group, int64_t write,
                                        int64_t read) {
    return group * plan->weight_group + write * plan->weight_write + read * plan->weight_read;
}

/* Tiles take `tile_groups` groups each, and then the rest one at a time. */
static inline int64_t group_tiles(const fft_plan *plan, int64_t groups) {
    return groups / plan->tile_groups + groups % plan->tile_groups;
}

static inline range groups_of_tile(const fft_plan *plan, int64_t groups, int64_t tile) {
    const int64_t size = plan->tile_groups, whole = groups / size;
    const int64_t first = tile < whole ? tile * size : whole * size + tile - whole;
    return (range){first, first + (tile < whole ? size : 1)};
}

static inline int64_t overlap_rows(const box_overlap *overlap) {
    if (range_size(overlap->elements[AXIS_W]) == 0)
        return 0;
    return range_size(overlap->elements[AXIS_D]) * range_size(overlap->elements[AXIS_H]);
}

typedef struct {
    int64_t tensor, box;
} row_start;

static inline row_start overlap_row(const box_overlap *overlap, int64_t row) {
    int64_t height = range_size(overlap->elements[AXIS_H]), d = row / height, h = row % height;
    return (row_start){
        overlap->tensor + d * overlap->tensor_step[AXIS_D] + h * overlap->tensor_step[AXIS_H],
        overlap->box + d * overlap->box_step[AXIS_D] + h * overlap->box_step[AXIS_H]};
}

#endif
