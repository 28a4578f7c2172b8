/* The loops over a block of planes, from which norm.c makes every norm. */
#ifndef CONVD_KERNELS_NORM_KERNEL_H
#define CONVD_KERNELS_NORM_KERNEL_H

#include "kernels/geometry.h"
#include "kernels/norm/local.h"

enum { MOST_BLOCK_CHANNELS = 128 };

typedef struct {
    const norm_problem *problem;
    const norm_operands *operands;
    int64_t item;
    range channels, pixels;
} norm_block;

/* Sums over some pixels of a plane, of d = input - centre and of g = grad_output, times the weight
 * if that is the pixel's. The centre is near their mean, so a large mean costs no precision. */
typedef struct {
    double centre, d, d_d, g, g_d;
} moments;

/* A plane's result is (input - mean) * scale + shift, plus g * grad_scale for a gradient. */
typedef struct {
    double mean, variance, inverse_deviation;
    double scale, shift, grad_scale;
} plane_map;

/* The arrays start at the block's first channel, or for `sum_pixels`' results its first pixel. */
typedef struct norm_kernel {
    void (*measure)(const norm_block *block, moments *found);
    void (*apply)(const norm_block *block, const plane_map *maps);
    /* The block's share of the gradients of a weight and a bias that are the pixels'. */
    void (*sum_pixels)(const norm_block *block, const plane_map *maps, double *grad_weight,
                       double *grad_bias);
    /* Local response normalisation of adjacent values, the first of which is of `channel`. */
    void (*respond)(const local_norm_problem *problem, const void *input, void *output,
                    int64_t channel, int64_t count);
} norm_kernel;

/* It takes any strides. The vector kernel needs the same innermost axis in all tensors. */
extern const norm_kernel norm_reference;

static inline int64_t plane_offset(const plane_strides *of, const norm_block *block,
                                   int64_t channel, int64_t pixel) {
    return block->item * of->item + channel * of->channel + pixel * of->pixel;
}

#endif
