/* Windows that are one long run of pixels, in either layout: global pooling, and long strides in
 * 1-D. Channels first, the lanes share a run. A very long one is cut into blocks, whose results
 * meet in float64, so that all cores share it and its sum stays within the error bound. */
#include "kernels/pool/reduce.h"

enum {
    MIN_BLOCK_PIXELS = 256,
    MAX_BLOCKS = 1 << 18, /* Whose results are held at once. */
    VECTORS = 4,          /* That are reduced side by side. */
    MIN_STRIDED_RUN = 8 * LANES,
    /* Windows that overlap are the separable kernel's, while its scratch can hold one. */
    MAX_SEPARABLE_RUN = 3 * L3_BYTES / 8 / VEC_BYTES
};

/* The same run in some channels of one item. */
typedef struct {
    tensors at;
    int64_t channels, pixels;
    int64_t read_step, pixel_step, written_step, index_step;
    real divisor;
} run_group;

SPECIALIZED void store_lane(const run_group *runs, int64_t channel, real value, int64_t index,
                            reduction how) {
    if (runs->at.written)
        runs->at.written[channel * runs->written_step] = value;
    if (has_index(how) && runs->at.indices)
        runs->at.indices[channel * runs->index_step] = runs->at.first_index + index;
}

/* Leaves the result of all the lanes in the first. */
SPECIALIZED reduced reduce_lanes(reduced lanes, reduction how) {
    UNROLL
    for (int left = LANES; left > 1; left /= 2) {
        const vec index = (vec)lanes.index;
        lanes = reduce_unordered(
            (reduced){vec_even(lanes.value, lanes.value), (vec_int)vec_even(index, index)},
            (reduced){vec_odd(lanes.value, lanes.value), (vec_int)vec_odd(index, index)}, how);
    }
    return lanes;
}

SPECIALIZED reduced reduce_plane(const real *from, int64_t pixels, vec *probe, reduction how) {
    const vec_int indices = vec_lane_numbers();
    reduced even = reduce_start(how, 0), odd = even;
    vec seen = probe_start();
    int64_t x = 0;
    for (; x + 2 * LANES <= pixels; x += 2 * LANES) {
        const vec low = vec_load(from + x), high = vec_load(from + x + LANES);
        even = reduce(even, (reduced){low, indices + (lane_int)x}, how);
        odd = reduce(odd, (reduced){high, indices + (lane_int)(x + LANES)}, how);
        seen = vec_fma(low, high, seen);
    }
    for (; x < pixels; x += LANES) {
        vec value = vec_load_up_to(from + x, pixels - x);
        seen += value;
        if (is_maximum(how))
            value = blend(vec_lane_numbers() < (lane_int)(pixels - x), value, vec_splat(-INFINITY));
        even = reduce(even, (reduced){value, indices + (lane_int)x}, how);
    }
    even = reduce_unordered(even, odd, how);
    if (needs_probe(how))
        *probe = probe_negative_zero(probe_negative_zero(*probe + seen, odd.value), even.value);
    return reduce_lanes(even, how);
}

SPECIALIZED void pool_planes(const run_group *runs, vec *probe, reduction how) {
    for (int64_t channel = 0; channel < runs->channels; channel++) {
        const real *from = runs->at.read + channel * runs->read_step;
        if (how == REDUCE_SHARES) {
            real *to = runs->at.written + channel * runs->written_step;
            const vec share = vec_splat(*from / runs->divisor);
            for (int64_t x = 0; x < runs->pixels; x += LANES)
                vec_store_up_to(to + x, share, runs->pixels - x);
            continue;
        }
        const reduced result = reduce_plane(from, runs->pixels, probe, how);
        store_lane(runs, channel,
                   how == REDUCE_SUM ? result.value[0] / runs->divisor : result.value[0],
                   result.index[0], how);
    }
}

SPECIALIZED void pool_channels(const run_group *runs, int64_t channel, int vectors, int64_t lanes,
                               vec *probe, reduction how) {
    reduced results[VECTORS];
    UNROLL
    for (int i = 0; i < vectors; i++)
        results[i] = reduce_start(how, 0);
    const real *from = runs->at.read + channel;
    for (int64_t x = 0; x < runs->pixels; x++, from += x < runs->pixels ? runs->pixel_step : 0) {
        vec seen = probe_start();
        UNROLL
        for (int i = 0; i < vectors; i++) {
            const vec value = vec_load_up_to(from + (int64_t)i * LANES, lanes);
            results[i] = reduce(results[i], (reduced){value, index_splat(x)}, how);
            seen += value;
        }
        if (needs_probe(how))
            *probe += seen;
    }
    UNROLL
    for (int i = 0; i < vectors; i++, channel += LANES) {
        if (how == REDUCE_SUM)
            results[i].value /= runs->divisor;
        store_reduced(&runs->at, channel, channel, results[i], lanes, how);
    }
}

SPECIALIZED bool pool_runs(const run_group *given, reduction how) {
    const run_group runs = *given;
    vec probe = probe_start();
    if (runs.pixel_step == 1 || how == REDUCE_SHARES) {
        pool_planes(&runs, &probe, how);
        return probe_passes(probe);
    }
    int64_t channel = 0;
    for (; channel + (int64_t)VECTORS * LANES <= runs.channels; channel += (int64_t)VECTORS * LANES)
        pool_channels(&runs, channel, VECTORS, LANES, &probe, how);
    for (; channel + 2 * LANES <= runs.channels; channel += 2 * LANES)
        pool_channels(&runs, channel, 2, LANES, &probe, how);
    for (; channel < runs.channels; channel += LANES)
        pool_channels(&runs, channel, 1, min_i64(runs.channels - channel, LANES), &probe, how);
    return probe_passes(probe);
}

COMPILE_REDUCTIONS(pool_runs, const run_group);

static int64_t block_pixels(const pooling_problem *problem) {
    const int64_t most = problem->input.axis[AXIS_W] == 1
                             ? (int64_t)POOLING_MAX_TERMS * LANES
                             : clamp_i64(POOLING_TILE_VALUES / problem->channels, MIN_BLOCK_PIXELS,
                                         POOLING_MAX_TERMS);
    return equal_piece(pooling_terms(problem), most);
}

static int64_t block_count(const pooling_problem *problem) {
    return pooling_is_backward(problem) ? 1
                                        : ceil_div(pooling_terms(problem), block_pixels(problem));
}

static double divisor_of(const pooling_problem *problem, int64_t output) {
    return pooling_divisor(problem, AXIS_D, 0) * pooling_divisor(problem, AXIS_H, 0) *
           pooling_divisor(problem, AXIS_W, output);
}

/* In indices. */
static range run_at(const pooling_problem *problem, int64_t output) {
    const progression columns = pooling_window(problem, AXIS_W, output);
    const int64_t rows = problem->axis[AXIS_D].in * problem->axis[AXIS_H].in;
    return (range){columns.first, columns.first + rows * columns.count};
}

static run_group group_of(const pooling_tile *tile) {
    const pooling_job *job = tile->job;
    return (run_group){.channels = range_size(tile->box.channels),
                       .read_step = job->read.strides.channel,
                       .pixel_step = job->read.strides.axis[AXIS_W],
                       .written_step = job->written.strides.channel,
                       .index_step = job->indices.strides.channel};
}

/* The height of a tile counts blocks. */
static bool reduce_tile(const pooling_tile *tile) {
    const pooling_problem *problem = tile->job->problem;
    const int64_t block = block_pixels(problem);
    const image_box starts = box_of_first_channel(&tile->box);
    run_group runs = group_of(tile);
    image_point at = box_first(&starts);
    do {
        const range run = run_at(problem, at.at[AXIS_W]);
        const int64_t first = run.begin + at.at[AXIS_H] * block;
        runs.pixels = clamp_i64(run.end - first, 0, block);
        runs.divisor =
            block < pooling_terms(problem) ? 1 : (real)divisor_of(problem, at.at[AXIS_W]);
        runs.at = tensors_at(tile->job, &at, (int64_t[]){0, 0, runs.pixels > 0 ? first : 0});
        if (!pool_runs_by[tile->how](&runs))
            return false;
    } while (box_next(&starts, &at, BY_VALUE));
    return true;
}

/* Every box of a flat plane that tiling_of gives is one run. */
static bool fill_tile(const pooling_tile *tile) {
    run_group runs = group_of(tile);
    runs.pixels = box_pixels(&tile->box);
    runs.divisor = (real)divisor_of(tile->job->problem, 0);
    for (image_point at = box_first(&tile->box); at.item < tile->box.items.end; at.item++) {
        runs.at = tensors_at(tile->job, &at, (int64_t[AXES]){0});
        pool_runs_by[REDUCE_SHARES](&runs);
    }
    return true;
}

static bool combine_tile(const pooling_tile *tile) {
    const pooling_job *job = tile->job, *blocks = job->state;
    const int64_t count = block_count(job->problem), step = blocks->written.strides.axis[AXIS_H];
    const image_box starts = box_of_first_channel(&tile->box);
    run_group runs = group_of(tile);
    image_point at = box_first(&starts);
    do {
        const int64_t first = pooling_offset(&blocks->written, &at);
        const real *values = (const real *)blocks->written.data + first;
        const int64_t *indices = blocks->indices.data;
        const double divisor = divisor_of(job->problem, at.at[AXIS_W]);
        runs.at = tensors_at(job, &at, (int64_t[AXES]){0});
        for (int64_t channel = 0; channel < runs.channels; channel++) {
            int64_t best = channel;
            double sum = 0;
            for (int64_t i = channel; i < count * step; i += step) {
                sum += values[i];
                if (tile->how != REDUCE_SUM && (values[i] > values[best] || isnan(values[i])))
                    best = i;
            }
            store_lane(&runs, channel,
                       tile->how == REDUCE_SUM ? (real)(sum / divisor) : values[best],
                       indices ? indices[first + best] : 0, tile->how);
        }
    } while (box_next(&starts, &at, BY_VALUE));
    return true;
}

/* The blocks' results are a channels-last image, with a row for each block. */
static void take_blocks(pooling_job *blocks, arena *from, bool with_indices) {
    image_box *box = &blocks->tiles.whole;
    box->axis[AXIS_H].end = block_count(blocks->problem);
    int64_t size[AXES];
    box_sizes(box, size);
    const image_point first = box_first(box);
    pooling_view view = {.strides = image_strides_dense(range_size(box->channels), size, true)};
    view.origin = image_point_offset(&view.strides, &first);
    const size_t values = (size_t)count_mul(view.strides.batch, range_size(box->items));
    blocks->written = blocks->indices = view;
    blocks->written.data = arena_take(from, size_mul(values, sizeof(real)));
    if (with_indices)
        blocks->indices.data = arena_take(from, size_mul(values, sizeof(int64_t)));
}

static image_tiling pieces_of(const pooling_problem *problem, const image_box *outputs,
                              int64_t blocks) {
    return tiling_of(outputs, true, INT64_MAX, ceil_div(blocks, block_count(problem)));
}

static bool run(const pooling_job *given) {
    const pooling_problem *problem = given->problem;
    if (block_count(problem) == 1)
        return pooling_run_tiles(given, pooling_is_backward(problem) ? fill_tile : reduce_tile);
    /* No piece of a part is larger than those that the scratch was measured for. */
    const image_box whole = pooling_written_box(problem);
    image_tiling pieces = pieces_of(problem, &whole, MAX_BLOCKS);
    pieces.whole = given->tiles.whole;
    for (int64_t i = 0; i < tiling_count(&pieces) && !team_stopped(given->space->team); i++) {
        const image_box piece = tiling_box(&pieces, i);
        pooling_job blocks = *given, job = *given;
        blocks.tiles.whole = piece;
        take_blocks(&blocks, &(arena){given->space->shared, 0}, given->indices.data);
        pooling_run_tiles(&blocks, reduce_tile);
        job.tiles = pieces_of(problem, &piece, POOLING_TILE_VALUES / LANES);
        job.state = &blocks;
        pooling_run_tiles(&job, combine_tile);
    }
    return true;
}

static bool holds_axis(const pooling_problem *problem, int axis) {
    const window_axis *along = &problem->axis[axis];
    return along->out == 1 && (problem->adaptive || range_size(window_taps(along, 0)) == along->in);
}

static bool plan(pooling_stage *stage) {
    const pooling_problem *problem = &stage->problem;
    const window_axis *axis = problem->axis;
    const bool channels_last = problem->input.axis[AXIS_W] != 1;
    const int64_t least = pooling_overlap(problem) <= 2 ? MIN_STRIDED_RUN : MAX_SEPARABLE_RUN;
    const bool strided = axis[AXIS_D].in * axis[AXIS_H].in == 1 && axis[AXIS_W].dilation == 1 &&
                         pooling_terms(problem) >= least;
    if (!holds_axis(problem, AXIS_D) || !holds_axis(problem, AXIS_H) ||
        !pooling_is_flat(problem, &problem->input))
        return false;
    if (pooling_is_backward(problem) ? channels_last || !holds_axis(problem, AXIS_W)
                                     : !strided && !holds_axis(problem, AXIS_W))
        return false;
    const bool blocked = block_count(problem) > 1;
    if (channels_last && !blocked &&
        (problem->output.channel != 1 || (problem->with_indices && problem->indices.channel != 1)))
        return false;
    image_box whole = pooling_written_box(problem);
    const image_tiling pieces = pieces_of(problem, &whole, MAX_BLOCKS);
    pooling_job blocks = {.problem = problem, .tiles.whole = tiling_box(&pieces, 0)};
    arena shared = {0};
    if (blocked) {
        take_blocks(&blocks, &shared, problem->with_indices);
        whole = blocks.tiles.whole;
    }
    const int64_t values = pooling_is_backward(problem)
                               ? POOLING_TILE_VALUES
                               : POOLING_TILE_VALUES / block_pixels(problem);
    stage->tiles = tiling_of(&whole, channels_last, INT64_MAX, max_i64(values, 1));
    if (channels_last)
        stage->tiles.channels =
            equal_units(problem->channels, max_i64(values, VECTORS * LANES), VECTORS * LANES);
    stage->scratch = (scratch_size){shared.used, POOLING_MEASURE.used};
    return true;
}

const pooling_kernel SIMD_NAME(pooling_global) = {"global", plan, run};
