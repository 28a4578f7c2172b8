/* Channels-first pooling over wide windows, such as global pooling: the lanes share one window. */
#include "kernels/pool/kernel.h"
#include "kernels/pool/maximum.h"
#include "kernels/simd/shuffle.h"

/* Runs are summed in pieces of this many values, and that many of those before float64 takes over.
 */
enum { SUM_BLOCK = 64 * LANES, SUMMED_PIECES = 32 };

/* A window as runs of adjacent inputs. Whole rows, and then whole slices, merge into one run. */
typedef struct {
    progression slices, rows; /* In indices. */
    int64_t length;
} window_runs;

static window_runs runs_of(const pooling_problem *problem, progression d, progression h,
                           progression w) {
    int64_t row = problem->axis[AXIS_W].in, slice = problem->axis[AXIS_H].in * row;
    window_runs runs = {{d.first * slice, d.step * slice, d.count},
                        {h.first * row + w.first, h.step * row, h.count},
                        w.count};
    if (runs.length == runs.rows.step) {
        runs.length *= runs.rows.count;
        runs.rows.count = 1;
    }
    if (runs.length == runs.slices.step) {
        runs.length *= runs.slices.count;
        runs.slices.count = 1;
    }
    return runs;
}

/* The run is at most SUM_BLOCK long. */
SPECIALIZED vec sum_run(const real *values, int64_t length) {
    int64_t x = length % (2 * LANES);
    vec even = vec_load_first(values, x % LANES),
        odd = x >= LANES ? vec_load(values + x - LANES) : vec_zero();
    for (; x < length; x += 2 * LANES) {
        even += vec_load(values + x);
        odd += vec_load(values + x + LANES);
    }
    return even + odd;
}

SPECIALIZED double sum_window(const real *plane, const window_runs *runs) {
    if (runs->slices.count == 1 && runs->rows.count == 1 && runs->length <= SUM_BLOCK)
        return vec_total(sum_run(plane + runs->slices.first + runs->rows.first, runs->length));
    double total = 0;
    vec recent = vec_zero();
    int64_t pieces = 0;
    for (int64_t i = 0; i < runs->slices.count; i++) {
        for (int64_t j = 0; j < runs->rows.count; j++) {
            const real *run =
                plane + progression_at(runs->slices, i) + progression_at(runs->rows, j);
            for (int64_t x = 0; x < runs->length; x += SUM_BLOCK) {
                recent += sum_run(run + x, min_i64(runs->length - x, SUM_BLOCK));
                if (++pieces % SUMMED_PIECES == 0) {
                    total += vec_total(recent);
                    recent = vec_zero();
                }
            }
        }
    }
    return total + vec_total(recent);
}

/* Each lane has kept its own first maximum or last NaN. */
static pooling_maximum best_lane(lane_maximum lanes) {
    pooling_maximum best = {-INFINITY, -1};
    for (int lane = 0; lane < LANES; lane++) {
        pooling_maximum other = {lanes.value[lane], lanes.tag[lane] + lane};
        bool wins = isnan(other.value) ? !isnan(best.value) || other.index > best.index
                                       : other.value > best.value || (other.value == best.value &&
                                                                      other.index < best.index);
        if (wins)
            best = other;
    }
    return best;
}

static pooling_maximum maximum_of_window(const real *plane, const window_runs *runs) {
    lane_maximum lanes = maximum_start(0);
    for (int64_t i = 0; i < runs->slices.count; i++) {
        for (int64_t j = 0; j < runs->rows.count; j++) {
            int64_t index = progression_at(runs->slices, i) + progression_at(runs->rows, j);
            for (int64_t left = runs->length; left > 0; left -= LANES, index += LANES) {
                vec value = vec_select(vec_lane_numbers() < (lane_int)left,
                                       vec_load_up_to(plane + index, left), vec_splat(-INFINITY));
                lanes = maximum_with(lanes, value, (lane_int)index);
            }
        }
    }
    pooling_maximum best = best_lane(lanes);
    if (best.index < 0 && runs->slices.count * runs->rows.count * runs->length > 0)
        best.index = runs->slices.first + runs->rows.first;
    return best;
}

/* The maximum of a window that is one long run. False if it takes the rules for NaN or for the sign
 * of zero to tell. */
SPECIALIZED bool plain_maximum(const real *plane, const window_runs *runs, real *maximum) {
    if (runs->slices.count != 1 || runs->rows.count != 1 || runs->length < 2 * LANES)
        return false;
    const real *values = plane + runs->slices.first + runs->rows.first,
               *last = values + runs->length - 2 * LANES;
    vec even = vec_load(last), odd = vec_load(last + LANES), probe = even + odd;
    for (; values < last; values += 2 * LANES) {
        vec first = vec_load(values), second = vec_load(values + LANES);
        even = vec_max(first, even);
        odd = vec_max(second, odd);
        probe += first + second;
    }
    vec best = vec_max(even, odd);
    UNROLL
    for (int left = LANES; left > 1; left /= 2)
        best = vec_mix(vec_max(vec_even_mixed(best, best), vec_odd_mixed(best, best)));
    *maximum = best[0];
    return best[0] != 0 && !isnan(vec_total(probe));
}

/* One position, in each of the tile's channels. */
static void compute_position(const pooling_problem *problem, const pooling_operands *operands,
                             const image_point *first, int64_t channels) {
    pooling_window d = pooling_window_at(problem, AXIS_D, first->at[AXIS_D]);
    pooling_window h = pooling_window_at(problem, AXIS_H, first->at[AXIS_H]);
    pooling_window w = pooling_window_at(problem, AXIS_W, first->at[AXIS_W]);
    const window_runs runs = runs_of(problem, d.inputs, h.inputs, w.inputs);
    const double divisor = d.divisor * h.divisor * w.divisor;
    const real *planes = (const real *)operands->input +
                         image_offset(&problem->input, first->item, first->channel, 0, 0, 0);
    real *output = operands->output;
    int64_t at = pooling_written_offset(problem, first);
    for (int64_t channel = 0; channel < channels; channel++, at += problem->output.channel) {
        const real *plane = planes + channel * problem->input.channel;
        if (problem->pass == POOLING_AVERAGE) {
            output[at] = (real)(sum_window(plane, &runs) / divisor);
            continue;
        }
        if (!operands->indices && plain_maximum(plane, &runs, output + at))
            continue;
        pooling_maximum best = maximum_of_window(plane, &runs);
        if (output)
            output[at] = (real)best.value;
        if (operands->indices)
            operands->indices[at] = best.index;
    }
}

static void compute(const pooling_problem *problem, const pooling_operands *operands,
                    const image_box *tile, void *scratch) {
    (void)scratch;
    image_box positions = box_of_first_channel(tile);
    image_point position = box_first(&positions);
    do
        compute_position(problem, operands, &position, range_size(tile->channels));
    while (box_next(&positions, &position, BY_VALUE));
}

/* A tile of few positions has many channels to share each one's window. */
static image_tiling tiling(const pooling_problem *problem) {
    return pooling_tiling(problem, 256);
}

static bool supports(const pooling_problem *problem) {
    return !pooling_channels_last(problem) && problem->pass != POOLING_AVERAGE_GRAD &&
           (problem->adaptive || problem->axis[AXIS_W].dilation == 1) &&
           pooling_index(problem, problem->axis[AXIS_D].in, 0, LANES) <= INT32_MAX;
}

const pooling_kernel SIMD_NAME(pooling_within_window) = {
    .supports = supports, .tiling = tiling, .compute = compute};
