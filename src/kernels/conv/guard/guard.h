/* A transform's rounding error follows the largest value in its block, while an output's error is
 * promised to follow the largest in its own window. The guard finds the outputs for which those are
 * too far apart, so that they are summed directly. It also keeps from a transform the jobs whose
 * results must be exact, or keep their sign.
 *
 * Its decisions are a function of one batch item's data, the filter and the shapes. */
#ifndef CONVD_KERNELS_CONV_GUARD_GUARD_H
#define CONVD_KERNELS_CONV_GUARD_GUARD_H

#include "kernels/conv/guard/statistics.h"
#include "kernels/conv/repair.h"

/* The error allowed, as a share of the window's largest magnitude times the filter's 1-norm. */
#define LOCAL_ERROR (sizeof(real) == sizeof(double) ? 1e-12 : 1e-4)
/* The same as a share of the result, when no value is negative. */
#define RELATIVE_ERROR (10 * LOCAL_ERROR)
#define UNIT_ROUNDOFF ((double)REAL(EPSILON) / 2)

/* Of all the filters of a forward pass or an input gradient. Those of zeros don't count. */
typedef struct {
    tensor_summary all;
    range live[AXES]; /* A box of taps, none of which is zero throughout a filter. May be empty. */
} filter_summary;

#define filter_summary_bytes SIMD_NAME(filter_summary_bytes)
size_t filter_summary_bytes(const conv_problem *problem);

/* Works in that much of the shared scratch, and runs the loop `beside` meanwhile. */
#define filter_summary_of SIMD_NAME(filter_summary_of)
filter_summary filter_summary_of(const conv_problem *problem, const real *weight, tile_loop beside,
                                 const workspace *space);

/* What a transform can take without overflow, and without losing bits to underflow. */
typedef struct {
    double least, most;
} magnitude_range;

/* For an image that meets filters with these 1-norms, in a transform whose values stay within a
 * factor `spread` of theirs. Empty if the filters are themselves outside it. */
static inline magnitude_range transform_range(double least_filter, double most_filter,
                                              double spread) {
    const double least = REAL(MIN) / UNIT_ROUNDOFF * spread, most = REAL(MAX) / spread;
    if (least_filter < least || !(most_filter < most))
        return (magnitude_range){INFINITY, 0};
    return (magnitude_range){least / fmin(least_filter, 1), most / fmax(most_filter, 1)};
}

/* A kernel's largest error, as a share of the largest magnitude that it mixes into an output times
 * the filter's 2-norm, or times its 1-norm. */
typedef struct {
    double share;
    bool of_2_norm;
    double spread;       /* For transform_range. */
    int64_t reach[AXES]; /* It mixes the windows of outputs up to this far apart. */
} transform_noise;

/* Marks what a forward pass or an input gradient must leave to the direct kernels. `filter` may be
 * NULL. It uses the shared scratch only while it runs. */
#define guard_image SIMD_NAME(guard_image)
void guard_image(const conv_problem *problem, const conv_operands *operands,
                 const filter_summary *filter, const transform_noise *noise, conv_damage *damage,
                 const workspace *space);
#define guard_image_bytes SIMD_NAME(guard_image_bytes)
size_t guard_image_bytes(const conv_problem *problem);

/* After the transform, gives exact sums of zero to the edges of the result that read nothing. */
#define guard_clear_unread SIMD_NAME(guard_clear_unread)
void guard_clear_unread(const conv_problem *problem, const conv_operands *operands, team *crew);

/* A kernel's weight gradient, unguarded. */
typedef struct {
    void (*run)(const conv_plan *plan, const conv_operands *operands, const workspace *space);
    const conv_plan *plan;
    transform_noise noise;
} gradient_transform;

/* Runs it, and sums directly the input channels that it can't be trusted with. */
#define guard_weight_grad SIMD_NAME(guard_weight_grad)
void guard_weight_grad(const conv_problem *problem, const conv_operands *operands,
                       const gradient_transform *transform, const workspace *space);
#define guard_weight_grad_scratch SIMD_NAME(guard_weight_grad_scratch)
scratch_size guard_weight_grad_scratch(const conv_problem *problem, scratch_size transform);

#endif
