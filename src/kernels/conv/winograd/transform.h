/* Winograd's F(m, r) along one axis: m outputs of an r-tap filter from n = m + r - 1 products.
 *
 * The taps are evaluated, as a polynomial, at n points, of which the last is infinity. Each value
 * meets the matching interpolation weight of n samples, and the transpose of an evaluation turns
 * the n products into outputs. Taps and outputs swap roles for the weight gradient, so three
 * transforms serve every pass and every filter size. Several axes take them one after another. */
#ifndef CONVD_KERNELS_CONV_WINOGRAD_TRANSFORM_H
#define CONVD_KERNELS_CONV_WINOGRAD_TRANSFORM_H

#include "kernels/simd/vec.h"

enum { MAX_POINTS = 10 };

typedef enum {
    TRANSFORM_SAMPLES,  /* From n samples to n points. */
    TRANSFORM_EVALUATE, /* From up to n terms to n points. */
    TRANSFORM_COLLECT   /* From n points to up to n terms: the transpose of an evaluation. */
} transform_kind;

/* In vectors: `step` runs along a line, and the other two from line to line. */
typedef struct {
    vec *start;
    int64_t step, inner, outer;
} line_grid;

/* `inner` times `outer` lines. A line's terms and its points may share their place. */
typedef struct {
    line_grid terms, points;
    int64_t inner, outer;
} line_set;

/* The points are zero if there is an even number, then pairs of a number and its negative, and
 * infinity. This gives that number. */
#define winograd_pair_point SIMD_NAME(winograd_pair_point)
real winograd_pair_point(int points, int pair);

#define winograd_transform SIMD_NAME(winograd_transform)
void winograd_transform(transform_kind kind, int points, int terms, const line_set *lines);

#endif
