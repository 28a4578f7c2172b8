/* The sizes of a tensor's values, channel by channel, at about the speed of reading them. */
#ifndef CONVD_KERNELS_CONV_GUARD_STATISTICS_H
#define CONVD_KERNELS_CONV_GUARD_STATISTICS_H

#include <math.h>

#include "kernels/conv/conv.h"
#include "kernels/simd/vec.h"

typedef struct {
    int64_t count, stride;
} dimension;

/* The spatial axes, the dimension that is summed over, and room to take in the channels. */
enum { SUMMED = AXES, WITHIN_CHANNEL = AXES + 3 };

/* Channels count through `groups` and then `channels`. A dimension that is left zeroed is unused.
 */
typedef struct {
    dimension groups, channels, within[WITHIN_CHANNEL];
} channel_layout;

typedef struct {
    double magnitude; /* The sum of the magnitudes, which is finite only if they all are. */
    double energy;    /* The sum of the squares. */
    real least, most; /* Of the values and zero. */
    bool has_zero;
} statistics;

static inline real statistics_peak(const statistics *of) {
    return of->most > -of->least ? of->most : -of->least;
}

/* Of all the channels that aren't zero throughout. */
typedef struct {
    bool finite, negative, may_be_whole, has_zero;
    double least_magnitude, most_magnitude; /* 1-norms. */
    double concentration;                   /* The largest 2-norm over its 1-norm. */
} tensor_summary;

/* Values of one sign may be all alike, and then round the same way: that many errors add up instead
 * of cancelling. */
#define summary_of SIMD_NAME(summary_of)
tensor_summary summary_of(const statistics *channels, int64_t count, double alike);

static inline int64_t layout_channels(const channel_layout *of) {
    return max_i64(of->groups.count, 1) * max_i64(of->channels.count, 1);
}

static inline int64_t layout_offset(const channel_layout *of, int64_t channel) {
    const int64_t in_group = max_i64(of->channels.count, 1);
    return channel / in_group * of->groups.stride + channel % in_group * of->channels.stride;
}

static inline int64_t layout_point(const channel_layout *of, const int64_t at[AXES]) {
    return at[AXIS_D] * of->within[AXIS_D].stride + at[AXIS_H] * of->within[AXIS_H].stride +
           at[AXIS_W] * of->within[AXIS_W].stride;
}

/* Of the input, or of the output. */
#define image_layout SIMD_NAME(image_layout)
channel_layout image_layout(const conv_problem *problem, bool output);

/* Its channels are those that the pass writes. */
#define filter_layout SIMD_NAME(filter_layout)
channel_layout filter_layout(const conv_problem *problem);

#define statistics_bytes SIMD_NAME(statistics_bytes)
size_t statistics_bytes(const channel_layout *layout);

/* A channel is runs of adjacent values, one at each point of the `outer` dimensions. */
typedef struct {
    dimension groups, channels, outer[WITHIN_CHANNEL];
    int rank;
    int64_t first; /* The lowest offset. */
    int64_t run, run_pieces, pieces;
    int64_t tile_channels, channel_tiles, part_pieces, parts;
    const real *values;
    statistics *results; /* [part][channel] */
} channel_scan;

/* Gives the loop that takes the statistics, in `memory`. */
#define scan_begin SIMD_NAME(scan_begin)
tile_loop scan_begin(channel_scan *scan, const channel_layout *layout, const real *values,
                     void *memory);

/* Those of each channel, if the job wasn't stopped while that loop ran. */
#define scan_finish SIMD_NAME(scan_finish)
const statistics *scan_finish(const channel_scan *scan);

/* Also false if the sum of the magnitudes overflows. */
#define tensor_is_finite SIMD_NAME(tensor_is_finite)
bool tensor_is_finite(const channel_layout *layout, const real *values, team *crew);

#endif
