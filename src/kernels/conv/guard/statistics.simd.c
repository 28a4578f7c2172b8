#include "kernels/conv/guard/statistics.h"

#include "kernels/simd/shuffle.h"

enum {
    TILE_VALUES = 1 << 15,
    /* Tiles that share their channels, whose results are then added in order. */
    MAX_PARTS = 64,
    /* Longer runs are cut, to share them out and to keep the sums in `real` short. */
    RUN_VALUES = 1 << 12,
    SUMMED_RUNS = 1 << 8,
    /* Channels whose runs are shorter are read side by side, with their totals in L1. */
    SHORT_RUN = 2 * LANES,
    COLUMN_VALUES = 4096 / sizeof(real),
    ROWS_AT_ONCE = 8
};

static void insert_by_stride(channel_scan *self, dimension one) {
    if (one.count <= 1 || one.stride == 0)
        return;
    if (one.stride < 0) {
        self->first += (one.count - 1) * one.stride;
        one.stride = -one.stride;
    }
    int at = self->rank++;
    for (; at > 0 && self->outer[at - 1].stride > one.stride; at--)
        self->outer[at] = self->outer[at - 1];
    self->outer[at] = one;
}

/* Joins the dimensions that continue one another. Those that continue a single value are the run.
 */
static void join_dimensions(channel_scan *self) {
    int kept = 0;
    self->run = 1;
    for (int i = 0; i < self->rank; i++) {
        const dimension one = self->outer[i];
        dimension *last = &self->outer[kept > 0 ? kept - 1 : 0];
        if (kept == 0 && one.stride == self->run)
            self->run *= one.count;
        else if (kept > 0 && one.stride == last->count * last->stride)
            last->count *= one.count;
        else
            self->outer[kept++] = one;
    }
    self->rank = kept;
}

static void set_channels(channel_scan *self, const channel_layout *layout) {
    const dimension one = {1, 0};
    self->groups = layout->groups.count > 1 ? layout->groups : one;
    self->channels = layout->channels.count > 1 ? layout->channels : one;
    if (self->channels.count == 1)
        self->channels.stride = self->groups.stride;
    if (self->groups.stride == self->channels.count * self->channels.stride) {
        self->channels.count *= self->groups.count;
        self->groups = one;
    }
}

static bool side_by_side(const channel_scan *self) {
    return self->run < SHORT_RUN && self->channels.stride == self->run;
}

static channel_scan scan_of(const channel_layout *layout) {
    channel_scan self = {0};
    set_channels(&self, layout);
    for (int i = 0; i < WITHIN_CHANNEL; i++)
        insert_by_stride(&self, layout->within[i]);
    join_dimensions(&self);
    self.pieces = self.run_pieces = ceil_div(self.run, RUN_VALUES);
    for (int i = 0; i < self.rank; i++)
        self.pieces *= self.outer[i].count;

    const int64_t channels = layout_channels(layout), piece = min_i64(self.run, RUN_VALUES);
    const int64_t least = side_by_side(&self) ? COLUMN_VALUES / self.run : 1;
    self.tile_channels =
        min_i64(round_up(TILE_VALUES / (self.pieces * piece) + 1, least), channels);
    self.channel_tiles = ceil_div(channels, self.tile_channels);
    const int64_t values =
        TILE_VALUES * (side_by_side(&self) ? 4 : 1); /* Their totals take long. */
    self.part_pieces =
        max_i64(ceil_div(values, self.tile_channels * piece), ceil_div(self.pieces, MAX_PARTS));
    self.parts = ceil_div(self.pieces, self.part_pieces);
    return self;
}

/* Pieces that are evenly spaced and of one length. */
typedef struct {
    int64_t offset, count, stride, length;
} piece_row;

static piece_row first_row(const channel_scan *self, range pieces) {
    const int64_t start = pieces.begin % self->run_pieces * RUN_VALUES;
    piece_row row = {self->first + start, 1, 0, min_i64(self->run - start, RUN_VALUES)};
    int64_t index = pieces.begin / self->run_pieces;
    for (int i = 0; i < self->rank; index /= self->outer[i++].count) {
        const int64_t at = index % self->outer[i].count;
        row.offset += at * self->outer[i].stride;
        if (i == 0 && self->run_pieces == 1) {
            row.count =
                min_i64(min_i64(self->outer[0].count - at, SUMMED_RUNS), range_size(pieces));
            row.stride = self->outer[0].stride;
        }
    }
    return row;
}

typedef struct {
    vec magnitude, energy, least, most;
    vec_int zero;
} lane_statistics;

SPECIALIZED void watch(lane_statistics *seen, const real *from, int64_t left) {
    const vec values = vec_load_up_to(from, left);
    const vec_int zero = values == 0;
    seen->zero |= left >= LANES ? zero : zero & (vec_lane_numbers() < (lane_int)left);
    seen->magnitude += vec_abs(values);
    seen->energy = vec_fma(values, values, seen->energy);
    seen->least = vec_min(values, seen->least);
    seen->most = vec_max(values, seen->most);
}

static inline void merge(statistics *total, statistics part) {
    total->magnitude += part.magnitude;
    total->energy += part.energy;
    total->least = part.least < total->least ? part.least : total->least;
    total->most = part.most > total->most ? part.most : total->most;
    total->has_zero |= part.has_zero;
}

static void scan_runs(const real *values, piece_row row, statistics *total) {
    lane_statistics even = {0}, odd = {0};
    for (int64_t piece = 0; piece < row.count; piece++, values += row.stride) {
        int64_t i = 0;
        for (; i + SHORT_RUN <= row.length; i += SHORT_RUN) {
            watch(&even, values + i, LANES);
            watch(&odd, values + i + LANES, LANES);
        }
        for (; i < row.length; i += LANES)
            watch(&even, values + i, row.length - i);
    }
    merge(total, (statistics){
                     vec_total(even.magnitude + odd.magnitude), vec_total(even.energy + odd.energy),
                     -vec_largest(-vec_min(even.least, odd.least)),
                     vec_largest(vec_max(even.most, odd.most)), vec_any(even.zero | odd.zero)});
}

/* A few rows at a time, so that each is read in order and the totals are seldom stored. */
static void scan_columns(const real *values, piece_row row, int64_t width, lane_statistics *seen) {
    memset(seen, 0, (size_t)ceil_div(width, LANES) * sizeof *seen);
    for (int64_t first = 0; first < row.count; first += ROWS_AT_ONCE) {
        const int64_t rows = min_i64(row.count - first, ROWS_AT_ONCE);
        for (int64_t column = 0; column < width; column += LANES) {
            const real *from = values + first * row.stride + column;
            lane_statistics totals = seen[column / LANES];
            if (rows == ROWS_AT_ONCE && width - column >= LANES) {
                UNROLL
                for (int i = 0; i < ROWS_AT_ONCE; i++)
                    watch(&totals, from + i * row.stride, LANES);
            } else {
                for (int64_t i = 0; i < rows; i++)
                    watch(&totals, from + i * row.stride, width - column);
            }
            seen[column / LANES] = totals;
        }
    }
}

static void scan_side_by_side(const real *values, piece_row row, int64_t channels,
                              statistics *totals) {
    const int64_t at_once = COLUMN_VALUES / row.length;
    for (int64_t first = 0; first < channels; first += at_once) {
        const int64_t count = min_i64(channels - first, at_once);
        lane_statistics seen[COLUMN_VALUES / LANES];
        scan_columns(values + first * row.length, row, count * row.length, seen);
        for (size_t i = 0, channel = 0; channel < (size_t)count; channel++) {
            statistics total = totals[first + (int64_t)channel];
            for (const size_t end = i + (size_t)row.length; i < end; i++) {
                const lane_statistics *of = &seen[i / LANES];
                const size_t lane = i % LANES;
                merge(&total, (statistics){of->magnitude[lane], of->energy[lane], of->least[lane],
                                           of->most[lane], of->zero[lane] != 0});
            }
            totals[first + (int64_t)channel] = total;
        }
    }
}

static void scan_channels(const channel_scan *self, piece_row row, range channels,
                          statistics *totals) {
    while (range_size(channels) > 0) {
        const int64_t group = channels.begin / self->channels.count;
        const int64_t first = channels.begin % self->channels.count;
        const int64_t count = min_i64(range_size(channels), self->channels.count - first);
        const real *values =
            self->values + row.offset + group * self->groups.stride + first * self->channels.stride;
        if (side_by_side(self))
            scan_side_by_side(values, row, count, totals + channels.begin);
        else
            for (int64_t i = 0; i < count; i++)
                scan_runs(values + i * self->channels.stride, row, totals + channels.begin + i);
        channels.begin += count;
    }
}

static void scan_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const channel_scan *self = context;
    const int64_t all = self->groups.count * self->channels.count;
    const int64_t part = tile / self->channel_tiles;
    const range channels = range_piece(tile % self->channel_tiles, self->tile_channels, all);
    statistics *totals = self->results + part * all;
    memset(totals + channels.begin, 0, (size_t)range_size(channels) * sizeof *totals);
    for (range left = range_piece(part, self->part_pieces, self->pieces); range_size(left) > 0;) {
        const piece_row row = first_row(self, left);
        scan_channels(self, row, channels, totals);
        left.begin += row.count;
    }
}

channel_layout image_layout(const conv_problem *problem, bool output) {
    const image_strides *strides = output ? &problem->output : &problem->input;
    const int64_t channels = output ? problem->out_channels : problem->in_channels;
    channel_layout layout = {.channels = {problem->groups * channels, strides->channel},
                             .within[SUMMED] = {problem->batch, strides->batch}};
    for (int axis = 0; axis < AXES; axis++)
        layout.within[axis] = (dimension){output ? problem->axis[axis].out : problem->axis[axis].in,
                                          strides->axis[axis]};
    return layout;
}

channel_layout filter_layout(const conv_problem *problem) {
    const filter_strides *strides = &problem->weight;
    const dimension outs = {problem->out_channels, strides->out_channel};
    const dimension ins = {problem->in_channels, strides->in_channel};
    const bool writes_ins = problem->pass == PASS_INPUT_GRAD;
    channel_layout layout = {.groups = {problem->groups, outs.count * outs.stride},
                             .channels = writes_ins ? ins : outs,
                             .within[SUMMED] = writes_ins ? outs : ins};
    for (int axis = 0; axis < AXES; axis++)
        layout.within[axis] = (dimension){problem->axis[axis].kernel, strides->axis[axis]};
    return layout;
}

size_t statistics_bytes(const channel_layout *layout) {
    size_t count = size_mul((size_t)scan_of(layout).parts, (size_t)layout_channels(layout));
    return size_mul(count, sizeof(statistics));
}

tile_loop scan_begin(channel_scan *scan, const channel_layout *layout, const real *values,
                     void *memory) {
    *scan = scan_of(layout);
    scan->values = values;
    scan->results = memory;
    return (tile_loop){scan->parts * scan->channel_tiles, scan_tile, scan};
}

const statistics *scan_finish(const channel_scan *scan) {
    const int64_t channels = scan->groups.count * scan->channels.count;
    for (int64_t part = 1; part < scan->parts; part++)
        for (int64_t channel = 0; channel < channels; channel++)
            merge(&scan->results[channel], scan->results[part * channels + channel]);
    return scan->results;
}

bool tensor_is_finite(const channel_layout *layout, const real *values, team *crew) {
    channel_layout whole = {.within = {[SUMMED + 1] = layout->groups, layout->channels}};
    memcpy(whole.within, layout->within, (SUMMED + 1) * sizeof(dimension));
    statistics parts[MAX_PARTS];
    channel_scan scan;
    const tile_loop loop = scan_begin(&scan, &whole, values, parts);
    parallel_for(crew, loop.tiles, loop.function, loop.context);
    return team_stopped(crew) || isfinite(scan_finish(&scan)->magnitude);
}

/* False if some value is certain to have a fraction. */
static bool statistics_may_be_whole(const statistics *of) {
    return floor(of->most) == of->most && floor(of->least) == of->least;
}

/* The square of the 2-norm over the 1-norm, which is how far independent errors in a sum's terms
 * cancel. */
static double statistics_concentration(const statistics *of) {
    double peak = statistics_peak(of);
    bool squares_fit = peak * peak > REAL(MIN) / REAL(EPSILON) && isfinite(of->energy);
    return squares_fit ? of->energy / of->magnitude / of->magnitude : peak / of->magnitude;
}

tensor_summary summary_of(const statistics *channels, int64_t count, double alike) {
    tensor_summary all = {.finite = true, .may_be_whole = true, .least_magnitude = INFINITY};
    for (const statistics *one = channels; one < channels + count; one++) {
        if (one->magnitude == 0)
            continue;
        const double concentration =
            statistics_concentration(one) * (one->least == 0 || one->most == 0 ? alike : 1);
        all.finite &= isfinite(one->magnitude) != 0;
        all.negative |= one->least < 0;
        all.has_zero |= one->has_zero;
        all.may_be_whole = all.may_be_whole && statistics_may_be_whole(one);
        all.least_magnitude =
            one->magnitude < all.least_magnitude ? one->magnitude : all.least_magnitude;
        all.most_magnitude =
            one->magnitude > all.most_magnitude ? one->magnitude : all.most_magnitude;
        all.concentration = concentration > all.concentration ? concentration : all.concentration;
    }
    all.concentration = sqrt(fmin(all.concentration, 1));
    return all;
}
