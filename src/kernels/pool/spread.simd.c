/* The gradient of an average, channels first, a row at a time: sum the divided gradients of the
 * output rows that hold this row, then spread that one row of sums along the width. */
#include "kernels/pool/kernel.h"
#include "kernels/simd/shuffle.h"

/* These bound a row of sums, and its margins, under a very wide window. */
enum { MAX_SUMS = 1 << 18, MAX_VECTOR_REACH = 1 << 10 };
enum { TILE_PIXELS = 1 << 12 };

typedef struct {
    const pooling_problem *problem;
    const image_box *box;
    range outputs[AXES]; /* That hold any of the box. The row of sums covers the last of these. */
    int64_t margin;      /* Zeros on each side of it. */
    real *sums, *divisors[AXES];
    progression *holding[AXES]; /* The outputs that hold each position of the box. */
    /* For vectors: where the sums lie that reach the box's first column, and those of its second.
     */
    progression phases[2];
} spreading;

/* Whether a vector of columns can read its sums at fixed offsets. */
static bool spreads_by_vectors(const pooling_problem *problem) {
    const window_axis *along = &problem->axis[AXIS_W];
    return !problem->adaptive && along->stride <= 2 &&
           (along->kernel - 1) * along->dilation <= MAX_VECTOR_REACH;
}

static spreading spreading_in(arena *memory, const pooling_problem *problem,
                              const int64_t size[AXES]) {
    const window_axis *along = &problem->axis[AXIS_W];
    spreading row = {.problem = problem};
    for (int axis = 0; axis < AXES; axis++) {
        size_t outputs = (size_t)pooling_read_length(problem, axis, size[axis]) + LANES;
        row.divisors[axis] = arena_take(memory, outputs * sizeof(real));
        row.holding[axis] = arena_take(memory, (size_t)size[axis] * sizeof(progression));
    }
    if (spreads_by_vectors(problem))
        row.margin = size[AXIS_W] + (along->kernel - 1) * along->dilation + 2 * LANES;
    int64_t sums = pooling_read_length(problem, AXIS_W, size[AXIS_W]) + 2 * row.margin + LANES;
    row.sums = arena_take(memory, (size_t)sums * sizeof(real));
    return row;
}

static void list_axis(spreading *row, int axis) {
    const pooling_problem *problem = row->problem;
    const range inputs = row->box->axis[axis];
    const range outputs = row->outputs[axis] = pooling_read_range(problem, axis, inputs);
    for (int64_t i = outputs.begin; i < outputs.end + LANES; i++)
        row->divisors[axis][i - outputs.begin] =
            i < outputs.end ? (real)pooling_window_at(problem, axis, i).divisor : 1;
    if (axis == AXIS_W && spreads_by_vectors(problem))
        return;
    for (int64_t i = inputs.begin; i < inputs.end; i++) {
        progression *holding = &row->holding[axis][i - inputs.begin];
        *holding = pooling_outputs_holding(problem, axis, i);
        holding->first -= outputs.begin;
    }
}

static progression phase_at(const spreading *row, int64_t x) {
    const window_axis *along = &row->problem->axis[AXIS_W];
    int64_t from_window_start = x + along->pad - row->outputs[AXIS_W].begin * along->stride;
    progression sums = {.step = along->dilation /
                                (along->dilation % along->stride ? 1 : along->stride)};
    for (int64_t tap = 0; tap < along->kernel; tap++, from_window_start -= along->dilation) {
        if (from_window_start % along->stride == 0) {
            sums.first = from_window_start / along->stride;
            sums.count++;
        }
    }
    return sums;
}

static spreading prepare_tile(const pooling_problem *problem, const image_box *box, void *scratch) {
    int64_t size[AXES];
    box_sizes(box, size);
    spreading row = spreading_in(&(arena){scratch, 0}, problem, size);
    row.box = box;
    for (int axis = 0; axis < AXES; axis++)
        list_axis(&row, axis);
    memset(row.sums, 0, (size_t)(range_size(row.outputs[AXIS_W]) + 2 * row.margin) * sizeof(real));
    row.sums += row.margin;
    for (int phase = 0; phase < 2 && spreads_by_vectors(problem); phase++)
        row.phases[phase] = range_size(row.outputs[AXIS_W]) > 0
                                ? phase_at(&row, box->axis[AXIS_W].begin + phase)
                                : (progression){0};
    return row;
}

static inline void sum_output_rows(const spreading *row, const real *plane, progression d,
                                   progression h) {
    const int64_t outputs = range_size(row->outputs[AXIS_W]);
    if (d.count * h.count == 0)
        memset(row->sums, 0, (size_t)outputs * sizeof(real));
    for (int64_t i = 0; i < d.count; i++) {
        for (int64_t j = 0; j < h.count; j++) {
            const int64_t z = progression_at(d, i), y = progression_at(h, j);
            const real divisor = row->divisors[AXIS_D][z] * row->divisors[AXIS_H][y];
            const real *gradients = plane + image_offset(&row->problem->output, 0, 0, z, y, 0);
            for (int64_t x = 0; x < outputs; x += LANES) {
                vec share = vec_load_up_to(gradients + x, outputs - x) /
                            (vec_load(row->divisors[AXIS_W] + x) * divisor);
                vec_store(row->sums + x, i + j == 0 ? share : share + vec_load(row->sums + x));
            }
        }
    }
}

SPECIALIZED vec sum_phase(const real *sums, progression phase) {
    vec sum = vec_zero();
    for (int64_t i = 0; i < phase.count; i++)
        sum += vec_load(sums + progression_at(phase, i));
    return sum;
}

static inline void spread_by_vectors(const spreading *row, real *to, int64_t width) {
    if (row->problem->axis[AXIS_W].stride == 1) {
        for (int64_t x = 0; x < width; x += LANES) {
            vec_store_up_to(to + x, sum_phase(row->sums + x, row->phases[0]), width - x);
        }
        return;
    }
    for (int64_t x = 0; x < width; x += 2 * LANES) {
        vec even = sum_phase(row->sums + x / 2, row->phases[0]);
        vec odd = sum_phase(row->sums + x / 2, row->phases[1]);
        vec_store_up_to(to + x, vec_zip_low(even, odd), width - x);
        if (x + LANES < width)
            vec_store_up_to(to + x + LANES, vec_zip_high(even, odd), width - x - LANES);
    }
}

static inline void spread_by_columns(const spreading *row, real *to, int64_t width) {
    for (int64_t x = 0; x < width; x++) {
        real sum = 0;
        for (int64_t i = 0; i < row->holding[AXIS_W][x].count; i++)
            sum += row->sums[progression_at(row->holding[AXIS_W][x], i)];
        to[x] = sum;
    }
}

static bool same_outputs(progression a, progression b) {
    return a.first == b.first && a.count == b.count;
}

/* `gradients` points at the first of the outputs. */
static void spread_plane(const spreading *listed, const real *gradients, real *plane) {
    const spreading row = *listed; /* A copy that the stores can't change. */
    const image_strides *strides = &row.problem->input;
    const int64_t width = range_size(row.box->axis[AXIS_W]);
    const progression *rows = row.holding[AXIS_H];
    for (int64_t z = 0; z < range_size(row.box->axis[AXIS_D]); z++) {
        for (int64_t y = 0; y < range_size(row.box->axis[AXIS_H]); y++) {
            real *to = plane + image_offset(strides, 0, 0, z, y, 0);
            bool repeats = y > 0 && same_outputs(rows[y], rows[y - 1]);
            if (!repeats)
                sum_output_rows(&row, gradients, row.holding[AXIS_D][z], rows[y]);
            if (row.margin > 0)
                spread_by_vectors(&row, to, width);
            else if (repeats)
                memcpy(to, to - strides->axis[AXIS_H], (size_t)width * sizeof(real));
            else
                spread_by_columns(&row, to, width);
        }
    }
}

/* Global pooling, where a plane is one value repeated. */
static bool fills_planes(const pooling_problem *problem, const image_box *box) {
    for (int axis = 0; axis < AXES; axis++) {
        int64_t size = problem->axis[axis].in;
        if (problem->axis[axis].out > 1 || range_size(box->axis[axis]) < size ||
            pooling_window_at(problem, axis, 0).inputs.count < size)
            return false;
    }
    return true;
}

static void fill_plane(real *plane, int64_t pixels, real value) {
    for (int64_t i = 0; i < pixels; i += LANES)
        vec_store_up_to(plane + i, vec_splat(value), pixels - i);
}

static __attribute__((nonnull)) void compute(const pooling_problem *problem,
                                             const pooling_operands *operands, const image_box *box,
                                             void *scratch) {
    const spreading row = prepare_tile(problem, box, scratch);
    const bool fills = fills_planes(problem, box);
    const real divisor = *row.divisors[AXIS_D] * *row.divisors[AXIS_H] * *row.divisors[AXIS_W];
    const int64_t first = image_offset(&problem->output, 0, 0, row.outputs[AXIS_D].begin,
                                       row.outputs[AXIS_H].begin, row.outputs[AXIS_W].begin);
    image_point at = box_first(box);
    do {
        const real *gradients = (const real *)operands->output + first +
                                image_offset(&problem->output, at.item, at.channel, 0, 0, 0);
        real *plane = (real *)operands->input + pooling_written_offset(problem, &at);
        if (fills)
            fill_plane(plane, box_pixels(box), *gradients / divisor);
        else
            spread_plane(&row, gradients, plane);
    } while (box_next(box, &at, BY_PLANE));
}

static bool supports(const pooling_problem *problem) {
    for (int axis = 0; axis < AXES; axis++)
        if (pooling_read_length(problem, axis, 1) > MAX_SUMS)
            return false;
    return problem->pass == POOLING_AVERAGE_GRAD && !pooling_channels_last(problem) &&
           pooling_terms(problem) <= POOLING_MAX_TERMS;
}

static image_tiling tiling(const pooling_problem *problem) {
    return pooling_tiling(problem, TILE_PIXELS);
}

static size_t scratch(const pooling_problem *problem, const image_tiling *tiles) {
    arena measured = {0};
    spreading_in(&measured, problem, tiles->size);
    return measured.used;
}

const pooling_kernel SIMD_NAME(pooling_spread) = {
    .supports = supports, .tiling = tiling, .scratch = scratch, .compute = compute};
