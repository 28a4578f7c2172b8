/* Channels-first pooling: each lane is an output of one row.
 *
 * A tile's inputs are first staged in L1 with their padding, each row split by position modulo the
 * stride. A tap is then one unaligned load at a fixed offset, at any stride and dilation. */
#include "kernels/pool/kernel.h"
#include "kernels/pool/maximum.h"
#include "kernels/simd/shuffle.h"

/* Staged values that a tile aims at, to stay in L1, and that one output may need at most. */
enum { STAGED_TARGET = 20 * 1024 / sizeof(real), STAGED_LIMIT = 1 << 15 };
/* Beyond these, a wide window or a narrow result is better served with lanes inside the window. */
enum { MAX_STRIDE = 4, MIN_WIDTH = 3 };
/* Vectors of outputs reduced together, which hides the latency of each one's chain. */
enum { GROUP = 4 };

typedef struct {
    int64_t span[AXES];        /* Input positions under the tile, padding included. */
    int64_t phase, row, slice; /* Strides of the staged values. */
    int64_t values, taps, spots;
} stage_shape;

/* One vector of outputs. A tile lists them all once, for each of its planes to go through. */
typedef struct {
    int64_t staged, written, count;
    int64_t index;  /* Of the first lane's first tap. */
    int64_t column; /* Within the tile. */
    real divisor;   /* Of its depth and row. */
} spot;

typedef struct {
    const pooling_problem *problem;
    stage_shape shape;
    int64_t origin[AXES];
    range inside[AXES]; /* The input positions that exist. */
    real padding;
    real *staged, *divisors;
    int32_t *tap_offsets, *tap_indices;
    spot *spots;
} staging;

static stage_shape stage_shape_of(const pooling_problem *problem, const int64_t size[AXES]) {
    stage_shape shape = {.taps = 1};
    for (int axis = 0; axis < AXES; axis++) {
        const window_axis *along = &problem->axis[axis];
        shape.span[axis] =
            window_position(along, size[axis] - 1, along->kernel - 1) + along->pad + 1;
        shape.taps = count_mul(shape.taps, along->kernel);
    }
    int64_t stride = problem->axis[AXIS_W].stride;
    shape.phase = ceil_div(shape.span[AXIS_W], stride) + LANES; /* Whole vectors overshoot. */
    shape.row = count_mul(shape.phase, stride);
    shape.slice = count_mul(shape.row, shape.span[AXIS_H]);
    shape.values = count_mul(shape.slice, shape.span[AXIS_D]);
    shape.spots = size[AXIS_D] * size[AXIS_H] * ceil_div(size[AXIS_W], LANES);
    return shape;
}

static staging staging_in(arena *memory, const pooling_problem *problem, const int64_t size[AXES]) {
    staging tile = {.problem = problem, .shape = stage_shape_of(problem, size)};
    tile.staged = arena_take(memory, (size_t)tile.shape.values * sizeof(real));
    tile.divisors = arena_take(memory, (size_t)round_up(size[AXIS_W], LANES) * sizeof(real));
    tile.tap_offsets = arena_take(memory, (size_t)tile.shape.taps * sizeof(int32_t));
    tile.tap_indices = arena_take(memory, (size_t)tile.shape.taps * sizeof(int32_t));
    tile.spots = arena_take(memory, (size_t)tile.shape.spots * sizeof(spot));
    return tile;
}

/* Where an input is staged, by its distance from the tile's origin. */
static int64_t staged_offset(const staging *tile, int64_t z, int64_t y, int64_t x) {
    int64_t stride = tile->problem->axis[AXIS_W].stride;
    return z * tile->shape.slice + y * tile->shape.row + x % stride * tile->shape.phase +
           x / stride;
}

static void list_taps(const staging *tile) {
    const window_axis *axis = tile->problem->axis;
    int64_t tap = 0;
    for (int64_t i = 0; i < axis[AXIS_D].kernel; i++) {
        for (int64_t j = 0; j < axis[AXIS_H].kernel; j++) {
            for (int64_t k = 0; k < axis[AXIS_W].kernel; k++, tap++) {
                int64_t z = i * axis[AXIS_D].dilation, y = j * axis[AXIS_H].dilation;
                int64_t x = k * axis[AXIS_W].dilation;
                tile->tap_offsets[tap] = (int32_t)staged_offset(tile, z, y, x);
                tile->tap_indices[tap] = (int32_t)pooling_index(tile->problem, z, y, x);
            }
        }
    }
}

static void list_spots(const staging *tile, const image_box *box) {
    const pooling_problem *problem = tile->problem;
    const window_axis *axis = problem->axis;
    int64_t width = range_size(box->axis[AXIS_W]);
    spot *next = tile->spots;
    for (int64_t i = box->axis[AXIS_D].begin; i < box->axis[AXIS_D].end; i++) {
        for (int64_t j = box->axis[AXIS_H].begin; j < box->axis[AXIS_H].end; j++) {
            int64_t z = window_position(&axis[AXIS_D], i, 0),
                    y = window_position(&axis[AXIS_H], j, 0);
            int64_t staged =
                staged_offset(tile, z - tile->origin[AXIS_D], y - tile->origin[AXIS_H], 0);
            int64_t written = pooling_written_offset(
                problem, &(image_point){.at = {i, j, box->axis[AXIS_W].begin}});
            double divisor = pooling_window_at(problem, AXIS_D, i).divisor *
                             pooling_window_at(problem, AXIS_H, j).divisor;
            for (int64_t k = 0; k < width; k += LANES) {
                /* The last vector of a row steps back over the one before, to be whole. */
                int64_t column = max_i64(min_i64(k, width - LANES), 0);
                int64_t x = tile->origin[AXIS_W] + column * axis[AXIS_W].stride;
                *next++ = (spot){staged + column,
                                 written + column,
                                 min_i64(width, LANES),
                                 pooling_index(problem, z, y, x),
                                 column,
                                 (real)divisor};
            }
        }
    }
    for (int64_t k = 0; k < round_up(width, LANES); k++) {
        int64_t output = box->axis[AXIS_W].begin + k;
        tile->divisors[k] =
            k < width ? (real)pooling_window_at(problem, AXIS_W, output).divisor : 1;
    }
}

static staging prepare_tile(const pooling_problem *problem, const image_box *box, void *scratch) {
    int64_t size[AXES] = {range_size(box->axis[AXIS_D]), range_size(box->axis[AXIS_H]),
                          range_size(box->axis[AXIS_W])};
    staging tile = staging_in(&(arena){scratch, 0}, problem, size);
    for (int axis = 0; axis < AXES; axis++) {
        tile.origin[axis] = window_position(&problem->axis[axis], box->axis[axis].begin, 0);
        tile.inside[axis] =
            steps_inside(tile.origin[axis], 1, tile.shape.span[axis], problem->axis[axis].in);
    }
    tile.padding = problem->pass == POOLING_MAX ? -INFINITY : 0;
    for (int64_t i = 0; i < tile.shape.values; i++)
        tile.staged[i] = tile.padding;
    list_taps(&tile);
    list_spots(&tile, box);
    return tile;
}

/* The last values of a row, followed by padding. */
SPECIALIZED vec load_row_end(const real *from, int64_t left, real padding, vec *probe) {
    int64_t count = clamp_i64(left, 0, LANES);
    vec value = vec_load_first(from, count);
    *probe += value;
    return vec_select(vec_lane_numbers() < (lane_int)count, value, vec_splat(padding));
}

/* Each stage_row function returns a sum of what it read, which shows any NaN. */
SPECIALIZED vec stage_row(real *to, const real *from, int64_t width, real padding) {
    vec probe = vec_zero();
    int64_t x = 0;
    for (; x + LANES <= width; x += LANES) {
        probe += vec_load(from + x);
        vec_store(to + x, vec_load(from + x));
    }
    if (x < width)
        vec_store(to + x, load_row_end(from + x, width - x, padding, &probe));
    return probe;
}

SPECIALIZED vec stage_row_in_two(real *even, real *odd, const real *from, int64_t width,
                                 real padding) {
    vec probe = vec_zero();
    for (; width >= 2 * LANES; width -= 2 * LANES, from += 2 * LANES, even += LANES, odd += LANES) {
        vec a = vec_load(from), b = vec_load(from + LANES);
        probe += a + b;
        vec_store(even, vec_even(a, b));
        vec_store(odd, vec_odd(a, b));
    }
    if (width > 0) {
        vec a = load_row_end(from, width, padding, &probe);
        vec b = load_row_end(from + min_i64(width, LANES), width - LANES, padding, &probe);
        vec_store(even, vec_even(a, b));
        vec_store(odd, vec_odd(a, b));
    }
    return probe;
}

static vec stage_row_in_many(real *row, const int64_t *starts, int64_t stride, const real *from,
                             int64_t width) {
    real probe = 0;
    for (int64_t phase = 0; phase < stride; phase++) {
        real *to = row + starts[phase];
        for (int64_t x = phase; x < width; x += stride)
            probe += *to++ = from[x];
    }
    return vec_splat(probe);
}

/* False if the plane may hold a NaN. */
static bool stage_plane(const staging *tile, const real *plane) {
    const range *inside = tile->inside;
    const int64_t *origin = tile->origin;
    int64_t stride = tile->problem->axis[AXIS_W].stride, width = range_size(inside[AXIS_W]);
    int64_t starts[MAX_STRIDE];
    for (int64_t phase = 0; phase < MAX_STRIDE; phase++)
        starts[phase] =
            phase < stride ? staged_offset(tile, 0, 0, inside[AXIS_W].begin + phase) : 0;
    vec probe = vec_zero();
    for (int64_t z = inside[AXIS_D].begin; z < inside[AXIS_D].end && width > 0; z++) {
        for (int64_t y = inside[AXIS_H].begin; y < inside[AXIS_H].end; y++) {
            real *row = tile->staged + z * tile->shape.slice + y * tile->shape.row;
            const real *from =
                plane + pooling_index(tile->problem, origin[AXIS_D] + z, origin[AXIS_H] + y,
                                      origin[AXIS_W] + inside[AXIS_W].begin);
            if (stride == 1)
                probe += stage_row(row + starts[0], from, width, tile->padding);
            else if (stride == 2)
                probe +=
                    stage_row_in_two(row + starts[0], row + starts[1], from, width, tile->padding);
            else
                probe += stage_row_in_many(row, starts, stride, from, width);
        }
    }
    return vec_probe_finite(vec_probe(vec_zero(), probe));
}

/* An average, or the maximum of a plane without NaN. */
SPECIALIZED void reduce_plane(const staging *tile, real *output, bool average) {
    for (int64_t next = 0; next < tile->shape.spots; next += GROUP) {
        const spot *spots[GROUP];
        const real *staged[GROUP];
        vec values[GROUP];
        UNROLL
        for (int v = 0; v < GROUP; v++) {
            spots[v] = &tile->spots[min_i64(next + v, tile->shape.spots - 1)];
            staged[v] = tile->staged + spots[v]->staged;
            values[v] = vec_load(staged[v]);
        }
        for (int64_t tap = 1; tap < tile->shape.taps; tap++) {
            UNROLL
            for (int v = 0; v < GROUP; v++) {
                vec value = vec_load(staged[v] + tile->tap_offsets[tap]);
                values[v] = average ? values[v] + value : vec_max(value, values[v]);
            }
        }
        UNROLL
        for (int v = 0; v < GROUP; v++) {
            if (average)
                values[v] /= vec_load(tile->divisors + spots[v]->column) * spots[v]->divisor;
            vec_store_up_to(output + spots[v]->written, values[v], spots[v]->count);
        }
    }
}

/* False if a window had nothing above -Infinity, since padding would have tied with it. */
static bool find_maxima(const staging *tile, real *output, int64_t *indices) {
    int64_t stride = tile->problem->axis[AXIS_W].stride;
    vec_int unfound = {0}, lane_indices = vec_lane_numbers() * (lane_int)stride;
    for (const spot *at = tile->spots; at < tile->spots + tile->shape.spots; at++) {
        lane_maximum best = maximum_start(-1);
        for (int64_t tap = 0; tap < tile->shape.taps; tap++)
            best = maximum_with(best, vec_load(tile->staged + at->staged + tile->tap_offsets[tap]),
                                tile->tap_indices[tap]);
        if (output)
            vec_store_up_to(output + at->written, best.value, at->count);
        if (!indices)
            continue;
        unfound |= (best.tag < 0) & (vec_lane_numbers() < (lane_int)at->count);
        store_indices(indices + at->written, best.tag + lane_indices + (lane_int)at->index,
                      at->count);
    }
    return vec_sum((vec)(unfound & (vec_int)vec_splat(1))) == 0;
}

static __attribute__((nonnull)) void compute(const pooling_problem *problem,
                                             const pooling_operands *operands, const image_box *box,
                                             void *scratch) {
    staging tile = prepare_tile(problem, box, scratch);
    image_point at = box_first(box);
    do {
        int64_t written = image_offset(&problem->output, at.item, at.channel, 0, 0, 0);
        real *output = operands->output ? (real *)operands->output + written : NULL;
        int64_t *indices = operands->indices ? operands->indices + written : NULL;
        bool finite =
            stage_plane(&tile, (const real *)operands->input +
                                   image_offset(&problem->input, at.item, at.channel, 0, 0, 0));
        if (problem->pass == POOLING_AVERAGE) {
            reduce_plane(&tile, output, true);
        } else if (finite && !indices) {
            reduce_plane(&tile, output, false);
        } else if (!find_maxima(&tile, output, indices)) {
            image_box plane = *box;
            plane.items = (range){at.item, at.item + 1};
            plane.channels = (range){at.channel, at.channel + 1};
            pooling_plain.compute(
                problem,
                &(pooling_operands){.input = operands->input, .indices = operands->indices}, &plane,
                NULL);
        }
    } while (box_next(box, &at, BY_PLANE));
}

static int64_t staged_values(const pooling_problem *problem, int64_t pixels) {
    const range *part = problem->part;
    image_box plane = {{0, 1}, {0, 1}, {part[AXIS_D], part[AXIS_H], part[AXIS_W]}};
    return stage_shape_of(problem, tiling_of(&plane, false, pixels, pixels).size).values;
}

static image_tiling tiling(const pooling_problem *problem) {
    int64_t target = max_i64(STAGED_TARGET, 4 * staged_values(problem, 4 * LANES));
    int64_t pixels = STAGED_TARGET;
    while (pixels > LANES && staged_values(problem, pixels) > target)
        pixels = pixels * 3 / 4;
    return pooling_tiling(problem, pixels);
}

static bool supports(const pooling_problem *problem) {
    if (pooling_channels_last(problem) || problem->adaptive ||
        problem->pass == POOLING_AVERAGE_GRAD)
        return false;
    int64_t padded_plane = 1; /* Bounds every index that a lane holds. */
    for (const window_axis *along = problem->axis; along < problem->axis + AXES; along++) {
        if (along->stride > MAX_STRIDE)
            return false;
        int64_t reach = (along->kernel - 1) * along->dilation;
        padded_plane = count_mul(padded_plane, along->in + 4 * reach);
    }
    return problem->axis[AXIS_W].out >= MIN_WIDTH && padded_plane < INT32_MAX / 2 &&
           stage_shape_of(problem, (int64_t[]){1, 1, 1}).taps <= POOLING_MAX_TERMS &&
           staged_values(problem, 1) <= STAGED_LIMIT;
}

static size_t scratch(const pooling_problem *problem, const image_tiling *tiles) {
    arena measured = {0};
    staging_in(&measured, problem, tiles->size);
    return measured.used;
}

const pooling_kernel SIMD_NAME(pooling_across_outputs) = {
    .supports = supports, .tiling = tiling, .scratch = scratch, .compute = compute};
