/* The gradient of an average, a row at a time: sum the divided gradients of the output rows that
 * hold this row, then spread that one row of sums along the width. */
#include "kernels/pool/kernel.h"
#include "kernels/simd/shuffle.h"

/* These bound a row of sums, and its margins, under a very wide window. */
enum { MAX_SUMS = 1 << 18, MAX_VECTOR_REACH = 1 << 10 };

typedef struct {
    const pooling_problem *problem;
    const image_box *box;
    int64_t depth;  /* Adjacent values of one position: its channels, or 1. */
    range outputs;  /* That the row of sums covers. */
    int64_t margin; /* Zeros on each side of it. */
    real *sums, *divisors;
    progression *rows, *columns; /* The outputs that hold each of the tile's. */
} spreading;

static int64_t reach_in_outputs(const pooling_problem *problem) {
    const window_axis *along = &problem->axis[AXIS_W];
    return problem->adaptive ? along->out / along->in + 2
                             : (along->kernel - 1) * along->dilation / along->stride + 2;
}

/* Whether a vector of columns can read its sums at fixed offsets. */
static bool spreads_by_vectors(const pooling_problem *problem) {
    return !pooling_channels_last(problem) && !problem->adaptive &&
           problem->axis[AXIS_W].stride <= 2 && reach_in_outputs(problem) <= MAX_VECTOR_REACH;
}

static spreading spreading_in(arena *memory, const pooling_problem *problem, int64_t height,
                              int64_t width, int64_t channels) {
    const window_axis *along = &problem->axis[AXIS_W];
    spreading row = {.problem = problem, .depth = pooling_channels_last(problem) ? channels : 1};
    int64_t covered = problem->adaptive ? ceil_div(width * along->out, along->in) : width;
    size_t outputs = (size_t)min_i64(covered + reach_in_outputs(problem), along->out);
    row.margin = spreads_by_vectors(problem) ? width + reach_in_outputs(problem) + LANES : 0;
    size_t sums = outputs * (size_t)row.depth + 2 * (size_t)row.margin + LANES;
    row.sums = arena_take(memory, sums * sizeof(real));
    row.divisors = arena_take(memory, (outputs + LANES) * sizeof(real));
    row.rows = arena_take(memory, (size_t)height * sizeof(progression));
    row.columns = arena_take(memory, (size_t)width * sizeof(progression));
    return row;
}

static spreading prepare_tile(const pooling_problem *problem, const image_box *box, void *scratch) {
    range rows = box->axis[AXIS_H], columns = box->axis[AXIS_W];
    spreading row = spreading_in(&(arena){scratch, 0}, problem, range_size(rows),
                                 range_size(columns), range_size(box->channels));
    row.box = box;
    row.outputs = pooling_outputs_over(problem, AXIS_W, columns);
    int64_t outputs = range_size(row.outputs);
    memset(row.sums, 0, (size_t)(outputs * row.depth + 2 * row.margin) * sizeof(real));
    row.sums += row.margin;
    for (int64_t i = 0; i < outputs + LANES; i++)
        row.divisors[i] =
            i < outputs ? (real)pooling_window_at(problem, AXIS_W, row.outputs.begin + i).divisor
                        : 1;
    for (int64_t y = rows.begin; y < rows.end; y++)
        row.rows[y - rows.begin] = pooling_outputs_holding(problem, AXIS_H, y);
    for (int64_t x = columns.begin; x < columns.end; x++)
        row.columns[x - columns.begin] = pooling_outputs_holding(problem, AXIS_W, x);
    return row;
}

static void add_output_row(const spreading *row, const real *gradients, real divisor, bool first) {
    int64_t outputs = range_size(row->outputs), pixel = row->problem->output.axis[AXIS_W];
    if (!pooling_channels_last(row->problem)) {
        for (int64_t i = 0; i < outputs; i += LANES) {
            vec share = vec_load_up_to(gradients + i, outputs - i) /
                        (vec_load(row->divisors + i) * divisor);
            vec_store(row->sums + i, first ? share : share + vec_load(row->sums + i));
        }
        return;
    }
    for (int64_t i = 0; i < outputs; i++) {
        real *sums = row->sums + i * row->depth;
        for (int64_t c = 0; c < row->depth; c += LANES) {
            int64_t left = row->depth - c;
            vec share =
                vec_load_up_to(gradients + i * pixel + c, left) / (row->divisors[i] * divisor);
            vec_store_up_to(sums + c, first ? share : share + vec_load(sums + c), left);
        }
    }
}

static void sum_output_rows(const spreading *row, const real *plane, progression d, progression h) {
    const pooling_problem *problem = row->problem;
    if (d.count * h.count == 0)
        memset(row->sums, 0, (size_t)(range_size(row->outputs) * row->depth) * sizeof(real));
    for (int64_t i = 0; i < d.count; i++) {
        for (int64_t j = 0; j < h.count; j++) {
            int64_t z = progression_at(d, i), y = progression_at(h, j);
            double divisor = pooling_window_at(problem, AXIS_D, z).divisor *
                             pooling_window_at(problem, AXIS_H, y).divisor;
            add_output_row(row,
                           plane + image_offset(&problem->output, 0, 0, z, y, row->outputs.begin),
                           (real)divisor, i + j == 0);
        }
    }
}

/* The columns `x`, `x + stride`, ... of the input. */
SPECIALIZED vec spread_phase(const spreading *row, int64_t x, int64_t stride) {
    const window_axis *along = &row->problem->axis[AXIS_W];
    int64_t from_window_start = x + along->pad - row->outputs.begin * stride;
    vec sum = vec_zero();
    for (int64_t tap = 0; tap < along->kernel; tap++, from_window_start -= along->dilation)
        if (from_window_start % stride == 0)
            sum += vec_load(row->sums + from_window_start / stride);
    return sum;
}

static void spread_by_vectors(const spreading *row, real *to) {
    range columns = row->box->axis[AXIS_W];
    if (row->problem->axis[AXIS_W].stride == 1) {
        for (int64_t x = columns.begin; x < columns.end; x += LANES, to += LANES)
            vec_store_up_to(to, spread_phase(row, x, 1), columns.end - x);
        return;
    }
    for (int64_t x = columns.begin; x < columns.end; x += 2 * LANES, to += 2 * LANES) {
        vec even = spread_phase(row, x, 2), odd = spread_phase(row, x + 1, 2);
        vec_store_up_to(to, vec_zip_low(even, odd), columns.end - x);
        if (x + LANES < columns.end)
            vec_store_up_to(to + LANES, vec_zip_high(even, odd), columns.end - x - LANES);
    }
}

static void spread_by_columns(const spreading *row, real *to) {
    for (int64_t x = 0; x < range_size(row->box->axis[AXIS_W]); x++) {
        progression holding = row->columns[x];
        holding.first -= row->outputs.begin;
        for (int64_t c = 0; c < row->depth; c += LANES) {
            vec sum = vec_zero();
            for (int64_t i = 0; i < holding.count; i++)
                sum += vec_load(row->sums + progression_at(holding, i) * row->depth + c);
            if (row->depth == 1)
                *to = sum[0];
            else
                vec_store_up_to(to + c, sum, row->depth - c);
        }
        to += row->problem->input.axis[AXIS_W];
    }
}

static bool same_outputs(progression a, progression b) {
    return a.first == b.first && a.count == b.count;
}

static void spread_plane(const spreading *row, const real *gradients, real *plane) {
    const pooling_problem *problem = row->problem;
    const range *axis = row->box->axis;
    int64_t row_values = range_size(axis[AXIS_W]) * row->depth;
    bool contiguous = problem->input.axis[AXIS_W] == row->depth;
    bool by_vectors = spreads_by_vectors(problem) && range_size(row->outputs) > 0;
    for (int64_t z = axis[AXIS_D].begin; z < axis[AXIS_D].end; z++) {
        progression d = pooling_outputs_holding(problem, AXIS_D, z);
        real *to = plane + (z - axis[AXIS_D].begin) * problem->input.axis[AXIS_D];
        for (int64_t y = 0; y < range_size(axis[AXIS_H]); y++, to += problem->input.axis[AXIS_H]) {
            if (y > 0 && contiguous && same_outputs(row->rows[y], row->rows[y - 1])) {
                memcpy(to, to - problem->input.axis[AXIS_H], (size_t)row_values * sizeof(real));
                continue;
            }
            sum_output_rows(row, gradients, d, row->rows[y]);
            (by_vectors ? spread_by_vectors : spread_by_columns)(row, to);
        }
    }
}

/* Global pooling, channels first, where a plane is one value repeated. */
static bool fills_planes(const pooling_problem *problem, const image_box *box) {
    for (int axis = 0; axis < AXES; axis++) {
        int64_t size = problem->axis[axis].in;
        if (problem->axis[axis].out > 1 || range_size(box->axis[axis]) < size ||
            pooling_window_at(problem, axis, 0).inputs.count < size)
            return false;
    }
    return !pooling_channels_last(problem);
}

static void fill_plane(real *plane, int64_t pixels, real value) {
    for (int64_t i = 0; i < pixels; i += LANES)
        vec_store_up_to(plane + i, vec_splat(value), pixels - i);
}

static __attribute__((nonnull)) void compute(const pooling_problem *problem,
                                             const pooling_operands *operands, const image_box *box,
                                             void *scratch) {
    spreading row = prepare_tile(problem, box, scratch);
    bool fills = fills_planes(problem, box);
    double divisor = 1;
    for (int axis = 0; axis < AXES; axis++)
        divisor *= pooling_window_at(problem, axis, 0).divisor;
    image_box planes = pooling_channels_last(problem) ? box_of_first_channel(box) : *box;
    image_point at = box_first(&planes);
    do {
        const real *gradients = (const real *)operands->output +
                                image_offset(&problem->output, at.item, at.channel, 0, 0, 0);
        real *plane = (real *)operands->input + pooling_written_offset(problem, &at);
        if (fills)
            fill_plane(plane, box_pixels(box), *gradients / (real)divisor);
        else
            spread_plane(&row, gradients, plane);
    } while (box_next(&planes, &at, BY_PLANE));
}

static bool supports(const pooling_problem *problem) {
    int64_t depth = pooling_channels_last(problem) ? problem->channels : 1;
    int64_t reach = min_i64(reach_in_outputs(problem), problem->axis[AXIS_W].out);
    return problem->pass == POOLING_AVERAGE_GRAD && pooling_overlap(problem) <= POOLING_MAX_TERMS &&
           count_mul(reach, depth) <= MAX_SUMS;
}

static size_t scratch(const pooling_problem *problem, const image_tiling *tiling) {
    arena measured = {0};
    spreading_in(&measured, problem, tiling->size[AXIS_H], tiling->size[AXIS_W], tiling->channels);
    return measured.used;
}

const pooling_kernel SIMD_NAME(pooling_spread) = {
    .supports = supports, .scratch = scratch, .compute = compute};
