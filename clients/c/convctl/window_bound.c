#include "convctl/window_bound.h"

#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "codec/slice.h"
#include "convctl/process.h"

/* An axis of a row-major tensor. One that is left out has the size 1. */
typedef struct {
    size_t stride, size;
} axis;

static const axis NO_AXIS = {1, 1};

static axis axis_of(const shape *of, int number) {
    int64_t strides[MAX_RANK];
    shape_strides(of, strides);
    return (axis){max_size((size_t)strides[number], 1), max_size((size_t)of->dim[number], 1)};
}

static size_t index_on(axis along, size_t offset) {
    return offset / along.stride % along.size;
}

static bool is_transposed(const order *job) {
    return span_starts_with(span_of(job->target), "conv_transpose");
}

static int spatial_rank(const order *job) {
    return job->target[strcspn(job->target, "123")] - '0';
}

static axis channel_axis(const order *job, const shape *activation) {
    int others = activation->rank - spatial_rank(job);
    if (others == 0)
        return NO_AXIS;
    return axis_of(activation, order_is_channels_last(job) ? activation->rank - 1 : others - 1);
}

/* `letter` is "o" or "i". The daemon has checked the layout. */
static axis weight_axis(const order *job, const shape *weight, const char *letter) {
    if (weight->rank == spatial_rank(job))
        return NO_AXIS;
    const char *layout = order_text(job, "weight_layout");
    const char *found = layout ? strcasestr(layout, letter) : NULL;
    return axis_of(weight, found ? (int)(found - layout) : (*letter == 'o') == is_transposed(job));
}

/* Which channel each element of a tensor belongs to. Of a weight's two channel axes, one counts
 * only within a group, and the other then says which group that is. */
typedef struct {
    axis own, other;
    size_t groups;
} channels;

static size_t channel_at(channels map, size_t offset) {
    size_t group = index_on(map.other, offset) * map.groups / map.other.size;
    return group * map.own.size + index_on(map.own, offset);
}

/* A pass pairs a weight with an activation, of which one is the filter and the other the output. */
typedef struct {
    channels filter, output;
    size_t count; /* Of distinct filters. A bare one serves every channel. */
} pairing;

static pairing pair_channels(const job_output *of, operand filter) {
    bool makes_weight = strcmp(of->output.name, "grad_weight") == 0;
    bool makes_input = strcmp(of->output.name, "grad_input") == 0;
    const shape *weight = makes_weight ? &of->output.shape : &filter.shape;
    axis shared = channel_axis(of->job, makes_weight ? &filter.shape : &of->output.shape);
    channels of_activation = {shared, NO_AXIS, 1};
    channels of_weight = {weight_axis(of->job, weight, makes_input ? "i" : "o"),
                          weight_axis(of->job, weight, makes_input ? "o" : "i"), 1};
    size_t count = weight->rank == spatial_rank(of->job) ? 1 : shared.size;
    of_weight.groups = max_size(count / of_weight.own.size, 1);
    return makes_weight ? (pairing){of_activation, of_weight, count}
                        : (pairing){of_weight, of_activation, count};
}

size_t window_terms(const job_output *of, operand filter) {
    return filter.count / pair_channels(of, filter).count;
}

/* Ones where a tap is not zero in every channel. */
static operand live_taps(operand filter, channels map) {
    operand live = operand_zeros(filter);
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < filter.count; i++) {
            size_t first = i - index_on(map.own, i) * map.own.stride -
                           index_on(map.other, i) * map.other.stride;
            if (pass == 1)
                live.values[i] = live.values[first];
            else if (filter.values[i] > 0)
                live.values[first] = 1;
        }
    }
    return live;
}

/* A convolution can't take a window's maximum, but it can take its 32-norm, which is close: within
 * a few percent on random data, and at worst the 32nd root of the window's size. Those powers fit
 * float64 for 60 binades of the data at a time. */
enum { NORM_SQUARINGS = 5, NORM = 1 << NORM_SQUARINGS, BAND_BINADES = 60 };

static double largest_below(operand data, double limit) {
    double largest = 0;
    for (size_t i = 0; i < data.count; i++)
        if (data.values[i] < limit && data.values[i] > largest)
            largest = data.values[i];
    return largest;
}

static operand powers_in_band(operand data, double low, double high) {
    operand powers = operand_zeros(data);
    for (size_t i = 0; i < data.count; i++) {
        if (data.values[i] < low || data.values[i] > high)
            continue;
        powers.values[i] = ldexp(data.values[i] / high, BAND_BINADES / 2);
        for (int step = 0; step < NORM_SQUARINGS; step++)
            powers.values[i] *= powers.values[i];
    }
    return powers;
}

static double *window_maxima(const job_output *of, operand data, operand live, operand bias) {
    size_t count = (size_t)shape_count(&of->output.shape);
    double *maxima = zeroed(count, sizeof *maxima);
    operand inputs[] = {data, live, operand_zeros(bias)};
    for (double high, low = INFINITY; (high = largest_below(data, low)) > 0;) {
        low = ldexp(high, -BAND_BINADES);
        inputs[0] = powers_in_band(data, low, high);
        double *sums = output_magnitudes(of, inputs, COUNT_OF(inputs));
        for (size_t i = 0; i < count; i++) {
            double share = ldexp(pow(sums[i], 1.0 / NORM), -BAND_BINADES / 2);
            maxima[i] = fmax(maxima[i], fmin(share, 1) * high);
        }
        free(sums);
        free(inputs[0].values);
    }
    free(inputs[2].values);
    return maxima;
}

double *window_bound(const job_output *of, operand data, operand filter, operand bias) {
    pairing pairs = pair_channels(of, filter);
    double *sums = zeroed(pairs.count, sizeof *sums);
    for (size_t i = 0; i < filter.count; i++)
        sums[channel_at(pairs.filter, i) % pairs.count] += filter.values[i];
    operand live = live_taps(filter, pairs.filter);
    double *bounds = window_maxima(of, data, live, bias);
    for (size_t i = 0, count = (size_t)shape_count(&of->output.shape); i < count; i++)
        bounds[i] *= sums[channel_at(pairs.output, i) % pairs.count];
    free(live.values);
    free(sums);
    return bounds;
}
