/* Which inputs an output of a resized axis reads, and with what weights. */
#ifndef CONVD_KERNELS_RESAMPLE_FILTER_H
#define CONVD_KERNELS_RESAMPLE_FILTER_H

#include "kernels/geometry.h"

typedef enum {
    RESIZE_FLOOR, /* These four take the nearest input. */
    RESIZE_CEIL,
    RESIZE_ROUND_DOWN,
    RESIZE_ROUND_UP,
    RESIZE_LINEAR,
    RESIZE_CUBIC,
    RESIZE_AREA /* Adaptive average pooling, which needs only `in` and `out`, each below 2^31. */
} resize_filter;

/* Output `o` lies at `(o + before) * numerator / denominator + after` among the inputs. */
typedef struct {
    int64_t in, out;
    resize_filter filter;
    double before, numerator, denominator, after;
    bool in_float32; /* Which rounds each of those steps, and so decides near ties. */
    double stretch;  /* At least 1. The filter is this many times as wide, to antialias. */
    double cubic_a;
    bool excludes_outside; /* Taps past an edge have no weight, and don't repeat the edge. */
    bool crops;            /* An output past an edge reads nothing. */
} resize_axis;

static inline resize_axis resize_axis_unchanged(int64_t size) {
    return (resize_axis){size, size, RESIZE_FLOOR, .numerator = 1, .denominator = 1, .stretch = 1};
}

/* The most inputs that one output reads. */
int64_t resize_most_taps(const resize_axis *axis);

/* Gives the inputs that an output reads, and writes a weight for each. Those at the ends aren't 0.
 */
range resize_taps(const resize_axis *axis, int64_t output, double *weights);

/* Keys' cubic at a signed distance, and its derivative. */
double cubic_weight(double distance, double a);
double cubic_slope(double distance, double a);

#endif
