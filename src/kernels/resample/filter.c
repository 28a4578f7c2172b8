#include "kernels/resample/filter.h"

#include <math.h>
#include <string.h>

double cubic_weight(double distance, double a) {
    const double x = fabs(distance);
    return x < 1   ? (x - 1) * (((a + 2) * x - 1) * x - 1)
           : x < 2 ? a * (x - 1) * (x - 2) * (x - 2)
                   : 0;
}

double cubic_slope(double distance, double a) {
    const double x = fabs(distance);
    const double slope = x < 1   ? (3 * (a + 2) * x - 2 * (a + 3)) * x
                         : x < 2 ? a * (x - 2) * (3 * x - 4)
                                 : 0;
    return distance < 0 ? -slope : slope;
}

static double radius_of(const resize_axis *axis) {
    return axis->stretch * (axis->filter == RESIZE_CUBIC ? 2 : 1);
}

int64_t resize_most_taps(const resize_axis *axis) {
    if (axis->filter < RESIZE_LINEAR)
        return 1;
    if (axis->filter == RESIZE_AREA)
        return min_i64(ceil_div(axis->in, axis->out) + (axis->in % axis->out != 0), axis->in);
    /* Rounding may let one more in where the radius is no whole number. */
    return (int64_t)fmin(ceil(2 * radius_of(axis)) + (axis->stretch > 1), (double)axis->in);
}

static double position_of(const resize_axis *axis, int64_t output) {
    const double shifted = (double)output + axis->before;
    if (axis->in_float32)
        return (float)shifted * (float)axis->numerator / (float)axis->denominator +
               (float)axis->after;
    return shifted * axis->numerator / axis->denominator + axis->after;
}

static int64_t nearest_to(const resize_axis *axis, double position) {
    const double nearest = axis->filter == RESIZE_FLOOR        ? floor(position)
                           : axis->filter == RESIZE_CEIL       ? ceil(position)
                           : axis->filter == RESIZE_ROUND_DOWN ? ceil(position - 0.5)
                                                               : floor(position + 0.5);
    return clamp_i64((int64_t)nearest, 0, axis->in - 1);
}

static range area_taps(const resize_axis *axis, int64_t output, double *weights) {
    const range taps = {output * axis->in / axis->out,
                        ceil_div((output + 1) * axis->in, axis->out)};
    for (int64_t i = 0; i < range_size(taps); i++)
        weights[i] = 1 / (double)range_size(taps);
    return taps;
}

/* So that an infinity reaches only the outputs that it has a part in. */
static range without_end_zeros(range taps, double *weights) {
    while (range_size(taps) > 1 && weights[range_size(taps) - 1] == 0)
        taps.end--;
    int64_t skipped = 0;
    while (skipped < range_size(taps) - 1 && weights[skipped] == 0)
        skipped++;
    taps.begin += skipped;
    memmove(weights, weights + skipped, (size_t)range_size(taps) * sizeof *weights);
    return taps;
}

static range filter_taps(const resize_axis *axis, double position, double *weights) {
    /* Counted from the input just before, so that large positions round no more than small ones. */
    const double whole = floor(position), fraction = position - whole, radius = radius_of(axis);
    const int64_t origin = (int64_t)whole, last_input = axis->in - 1;
    const int64_t first = origin + (int64_t)floor(fraction - radius) + 1;
    const int64_t last = origin + (int64_t)ceil(fraction + radius) - 1;
    const range taps = {clamp_i64(first, 0, last_input), clamp_i64(last, 0, last_input) + 1};
    memset(weights, 0, (size_t)range_size(taps) * sizeof *weights);
    double total = 0;
    for (int64_t tap = first; tap <= last; tap++) {
        if (axis->excludes_outside && (tap < 0 || tap > last_input))
            continue;
        const double distance = ((double)(tap - origin) - fraction) / axis->stretch;
        const double weight = axis->filter == RESIZE_CUBIC ? cubic_weight(distance, axis->cubic_a)
                                                           : fmax(1 - fabs(distance), 0);
        weights[clamp_i64(tap, 0, last_input) - taps.begin] += weight;
        total += weight;
    }
    for (int64_t i = 0; i < range_size(taps) && total != 0; i++)
        weights[i] /= total;
    return without_end_zeros(taps, weights);
}

range resize_taps(const resize_axis *axis, int64_t output, double *weights) {
    if (axis->filter == RESIZE_AREA)
        return area_taps(axis, output, weights);
    const double position = position_of(axis, output), last = (double)(axis->in - 1);
    if (axis->crops && !(position >= 0 && position <= last))
        return (range){0, 0};
    if (axis->filter >= RESIZE_LINEAR)
        return filter_taps(axis, position, weights);
    const int64_t nearest = nearest_to(axis, position);
    weights[0] = 1;
    return (range){nearest, nearest + 1};
}
