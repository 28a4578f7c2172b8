/* Reading an image between its pixels, at points that data decides, and the gradients of that. */
#ifndef CONVD_KERNELS_RESAMPLE_SAMPLING_H
#define CONVD_KERNELS_RESAMPLE_SAMPLING_H

#include "kernels/geometry.h"
#include "kernels/workspace.h"

typedef enum { SAMPLE_LINEAR, SAMPLE_NEAREST, SAMPLE_CUBIC } sample_filter;
typedef enum { OUTSIDE_ZEROS, OUTSIDE_BORDER, OUTSIDE_REFLECTION } sample_padding;

/* On one axis. */
static inline int sample_filter_taps(sample_filter filter) {
    return filter == SAMPLE_CUBIC ? 4 : filter == SAMPLE_LINEAR ? 2 : 1;
}

typedef struct sampler sampler;

/* Where a point lies, in pixels, and what its sample is multiplied by. */
typedef struct {
    double position[AXES], factor;
} sample_point;

/* One item's image, and some points of it. The channels fall into runs of `run_channels`, and each
 * run may have its own positions and its own place among the samples. */
struct sampler {
    dtype dtype;    /* DTYPE_F32 or DTYPE_F64. */
    bool reference; /* Plain loops in float64. */
    sample_filter filter;
    sample_padding padding;
    bool aligns_corners; /* Reflection is about the edge pixels' centres. */
    int axes;            /* The last of `size`. */
    int64_t size[AXES], channels, run_channels;
    const void *image;
    image_strides strides;

    int64_t points;
    void *samples; /* Or their gradients. */
    int64_t point_stride, channel_stride;
    /* In `samples`, of the first channel of a run. */
    int64_t (*run_offset)(const sampler *self, int64_t channel);
    sample_point (*locate)(const sampler *self, int64_t channel, int64_t point);

    /* The channels that share their positions, which are whole runs; and what takes the gradients
     * of one such point's position and factor. */
    int64_t group_channels;
    void (*take_gradient)(const sampler *self, int64_t channel, int64_t point,
                          const sample_point *gradient);
};

/* Writes the samples. */
void sampler_gather(team *crew, const sampler *self);

/* Adds the image's gradient to `sums`, which is dense with its channels last. Each sum takes its
 * terms in the order of the points. */
void sampler_scatter(team *crew, const sampler *self, double *sums);

/* Calls `take_gradient` once for each point of each group. */
void sampler_differentiate(team *crew, const sampler *self);

/* Rounds such sums into one item of an image whose pixels are evenly spaced, and zeroes them. */
void sampler_flush(team *crew, const sampler *self, double *sums, void *image,
                   const image_strides *strides);

#endif
