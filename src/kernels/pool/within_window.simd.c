/* Channels-first pooling over wide windows, such as global pooling: the lanes share one window. */
#include "kernels/pool/kernel.h"
#include "kernels/pool/maximum.h"

/* Values summed in float32 before the total moves on to float64. */
enum { SUM_BLOCK = 64 * LANES };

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

static double sum_run(const real *values, int64_t length) {
    double total = 0;
    for (int64_t x = 0; x < length;) {
        int64_t end = min_i64(x + SUM_BLOCK, length);
        vec even = vec_zero(), odd = vec_zero();
        for (; x + 2 * LANES <= end; x += 2 * LANES) {
            even += vec_load(values + x);
            odd += vec_load(values + x + LANES);
        }
        for (; x < end; x += LANES)
            even += vec_load_up_to(values + x, end - x);
        total += vec_sum(even + odd);
    }
    return total;
}

static double sum_window(const real *plane, const window_runs *runs) {
    double total = 0;
    for (int64_t i = 0; i < runs->slices.count; i++)
        for (int64_t j = 0; j < runs->rows.count; j++)
            total +=
                sum_run(plane + progression_at(runs->slices, i) + progression_at(runs->rows, j),
                        runs->length);
    return total;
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

static void compute_row(const pooling_problem *problem, const pooling_operands *operands,
                        const image_point *row, const pooling_window *across, int64_t width) {
    pooling_window d = pooling_window_at(problem, AXIS_D, row->at[AXIS_D]);
    pooling_window h = pooling_window_at(problem, AXIS_H, row->at[AXIS_H]);
    const real *plane = (const real *)operands->input +
                        image_offset(&problem->input, row->item, row->channel, 0, 0, 0);
    real *output = operands->output;
    int64_t at = pooling_written_offset(problem, row);
    for (const pooling_window *w = across; w < across + width; w++, at++) {
        window_runs runs = runs_of(problem, d.inputs, h.inputs, w->inputs);
        if (problem->pass == POOLING_AVERAGE) {
            output[at] = (real)(sum_window(plane, &runs) / (d.divisor * h.divisor * w->divisor));
            continue;
        }
        pooling_maximum best = maximum_of_window(plane, &runs);
        if (output)
            output[at] = (real)best.value;
        if (operands->indices)
            operands->indices[at] = best.index;
    }
}

static void compute(const pooling_problem *problem, const pooling_operands *operands,
                    const image_box *tile, void *scratch) {
    pooling_windows(scratch, problem, AXIS_W, tile->axis[AXIS_W]);
    image_point row = box_first(tile);
    do
        compute_row(problem, operands, &row, scratch, range_size(tile->axis[AXIS_W]));
    while (box_next(tile, &row, BY_ROW));
}

static bool supports(const pooling_problem *problem) {
    return !pooling_channels_last(problem) && problem->pass != POOLING_AVERAGE_GRAD &&
           (problem->adaptive || problem->axis[AXIS_W].dilation == 1) &&
           pooling_index(problem, problem->axis[AXIS_D].in, 0, LANES) <= INT32_MAX;
}

const pooling_kernel SIMD_NAME(pooling_within_window) = {
    .supports = supports, .scratch = pooling_row_of_windows, .compute = compute};
