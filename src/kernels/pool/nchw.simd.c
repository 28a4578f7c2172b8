/* Small windows, channels first, forward and for the gradient of an average. A strip is up to a
 * vector of adjacent written values, whose windows lie within one or two vectors of each row that
 * they read. Those rows are reduced to one, in registers, and each tap along the width is then a
 * permutation of it. Tables hold the permutations, so one loop serves any stride, dilation and
 * padding, adaptive windows, and a few channels that are interleaved. */
#include "kernels/pool/reduce.h"
#include "kernels/simd/mask.h"

enum {
    MAX_SOURCES = 2,
    MAX_TILE_TAPS = 1 << 12, /* In either of a tile's tables. */
    MAX_COST = 40,           /* Beyond this strip_cost, the separable kernel is quicker. */
    MIN_AHEAD_BYTES = 4096
};

typedef struct {
    /* In a maximum, a lane that lacks this tap repeats its last. In a sum, it is masked. */
    vec_int lanes;
    lane_mask holds;
} pattern_tap;

/* The strips of the interior share one. */
typedef struct {
    vec_int columns[MAX_SOURCES]; /* Of each lane that is read, from the strip's first. */
    vec divisors[MAX_SOURCES];    /* Of each lane that is an output. */
    pattern_tap taps[];
} strip_pattern;

typedef struct {
    const strip_pattern *pattern;
    int64_t read, written, lanes, column;
} strip;

/* `depth` values of each pixel lie side by side. If no strip fits its sources, `pixels` is 0. */
typedef struct {
    int64_t depth, pixels, taps, sources;
} strip_size;

typedef struct {
    const pooling_job *job;
    strip_size size;
    window_table rows;
    strip *strips, *strips_end;
    char *patterns;
    int64_t planes, ahead;
    tensors at;
    /* From a plane: how far its strips load, and where the tensor ends. */
    int64_t reach, read_end;
    /* Spare lanes may be stored on what the tile writes later, up to here: from the plane if the
     * tile has no gaps, or else from the row. */
    int64_t written_end;
    bool gapless;
    vec probe;
} plane_tile;

/* What the loops are compiled for. */
typedef struct {
    reduction how;
    int sources;
    int side;     /* Of a square window, or 0 for any. */
    bool bounded; /* Whole vectors could pass the end of the tensor. */
} loop_shape;

/* The given lanes of `a`, or of `a` followed by `b`. Those of `b` are also negative, for AVX2. */
SPECIALIZED vec permute(vec a, vec b, vec_int lanes, int sources) {
#if defined(USE_AVX512)
    return sources == 1 ? X86(_mm512_permutexvar)((__m512i)lanes, a)
                        : X86(_mm512_permutex2var)(a, (__m512i)lanes, b);
#elif defined(USE_AVX2) && LANES == 8
    a = _mm256_permutevar8x32_ps(a, (__m256i)lanes);
    return sources == 1 ? a : blend(lanes, _mm256_permutevar8x32_ps(b, (__m256i)lanes), a);
#elif defined(__clang__)
    vec picked = a;
    for (int lane = 0; lane < LANES; lane++)
        picked[lane] = (sources == 1 || lanes[lane] >= 0 ? a : b)[lanes[lane] & (LANES - 1)];
    return picked;
#else
    return sources == 1 ? __builtin_shuffle(a, lanes) : __builtin_shuffle(a, b, lanes);
#endif
}

SPECIALIZED void take_row(reduced *columns, vec *probe, const plane_tile *tile, window_tap row,
                          int64_t x, int64_t nth, loop_shape shape) {
    const real *from = tile->at.read + row.offset + x;
    /* A window has about as many new rows as a strip has sources. */
    if (nth >= shape.side - shape.sources)
        prefetch_lines(from, tile->ahead, shape.sources * VEC_BYTES);
    vec values[MAX_SOURCES];
    UNROLL
    for (int64_t i = 0; i < shape.sources; i++) {
        const int64_t left = tile->read_end - row.offset - x - i * LANES;
        values[i] = vec_load_up_to(from + i * LANES, shape.bounded ? max_i64(left, 0) : LANES);
        if (needs_probe(shape.how))
            values[i] = vec_pinned(values[i]);
        const reduced next = {values[i], index_splat(row.index)};
        columns[i] = nth == 0 && shape.side
                         ? next
                         : reduce_weighted(columns[i], next, row.weight, shape.how);
    }
    *probe = vec_fma(values[0], values[shape.sources - 1], *probe);
}

SPECIALIZED reduced take_tap(const reduced *columns, const pattern_tap *tap, loop_shape shape) {
    const reduced a = columns[0], b = columns[shape.sources - 1];
    const vec value = permute(a.value, b.value, tap->lanes, shape.sources);
    return (reduced){is_maximum(shape.how) ? value : vec_keep(value, tap->holds),
                     (vec_int)permute((vec)a.index, (vec)b.index, tap->lanes, shape.sources)};
}

SPECIALIZED reduced pool_strip(plane_tile *tile, const listed_window *window, const strip *next,
                               loop_shape shape) {
    const strip_pattern *pattern = next->pattern;
    reduced columns[MAX_SOURCES];
    vec probe = probe_start();
    columns[0] = columns[1] =
        reduce_start(shape.how, has_index(shape.how) ? window->taps->index : 0);
    FOR_TAPS(y, 0, shape.side ? shape.side : window->count,
             take_row(columns, &probe, tile, window->taps[y], next->read, y, shape));
    UNROLL
    for (int i = 0; i < shape.sources; i++) {
        if (shape.how == REDUCE_SHARES)
            columns[i].value /= pattern->divisors[i] * window->divisor;
        probe = probe_negative_zero(probe, columns[i].value);
        columns[i].index += pattern->columns[i];
    }
    if (needs_probe(shape.how))
        tile->probe += probe;
    reduced result = take_tap(columns, pattern->taps, shape);
    FOR_TAPS(x, 1, shape.side ? shape.side : tile->size.taps,
             result =
                 reduce_unordered(result, take_tap(columns, pattern->taps + x, shape), shape.how));
    if (shape.how == REDUCE_SUM)
        result.value /= pattern->divisors[0] * window->divisor;
    result.index += (lane_int)next->column;
    return result;
}

SPECIALIZED void pool_row(plane_tile *tile, listed_window window, loop_shape shape) {
    /* Copies that the stores can't change. */
    window_tap rows[3];
    UNROLL
    for (int y = 0; y < shape.side; y++)
        rows[y] = window.taps[y];
    window.taps = shape.side ? rows : window.taps;
    const int64_t last_whole = tile->written_end - LANES - (tile->gapless ? window.offset : 0);
    for (const strip *next = tile->strips; next < tile->strips_end; next++) {
        const reduced result = pool_strip(tile, &window, next, shape);
        const int64_t written = window.offset + next->written,
                      indexed = window.index + next->written;
        prefetch_result(&tile->at, written, shape.how);
        if (__builtin_expect(next->written <= last_whole, true))
            store_reduced(&tile->at, written, indexed, result, LANES, shape.how);
        else
            store_reduced(&tile->at, written, indexed, result, next->lanes, shape.how);
    }
}

SPECIALIZED bool pool_planes_as(plane_tile tile, reduction how, int sources, int side) {
    const listed_window *const end = tile.rows.windows + tile.rows.count;
    for (;;) {
        const listed_window *row = tile.rows.windows;
        for (; row < end && tile.reach <= tile.read_end; row++) {
            if (side && __builtin_expect(row->count == side, true))
                pool_row(&tile, *row, (loop_shape){how, sources, side, false});
            else
                pool_row(&tile, *row, (loop_shape){how, sources, 0, false});
        }
        for (; row < end; row++)
            pool_row(&tile, *row, (loop_shape){how, sources, 0, true});
        if (--tile.planes == 0)
            return probe_passes(tile.probe);
        const pooling_job *job = tile.job;
        tile.at.read += job->read.strides.channel;
        tile.read_end -= job->read.strides.channel;
        if (!has_index(how) || tile.at.written)
            tile.at.written += job->written.strides.channel;
        if (has_index(how) && tile.at.indices)
            tile.at.indices += job->indices.strides.channel;
        tile.written_end -= tile.gapless ? job->written.strides.channel : 0;
    }
}

SPECIALIZED bool pool_planes(const plane_tile *tile, reduction how) {
    const int64_t side = FULLY_TUNED ? tile->size.taps : 0;
    if (tile->size.sources == 1)
        return side == 3 ? pool_planes_as(*tile, how, 1, 3) : pool_planes_as(*tile, how, 1, 0);
    return side == 3   ? pool_planes_as(*tile, how, 2, 3)
           : side == 2 ? pool_planes_as(*tile, how, 2, 2)
                       : pool_planes_as(*tile, how, 2, 0);
}

COMPILE_REDUCTIONS(pool_planes, const plane_tile);

static size_t pattern_bytes(const strip_size *size) {
    return sizeof(strip_pattern) + (size_t)size->taps * sizeof(pattern_tap);
}

static void fill_pattern(strip_pattern *pattern, const pooling_problem *problem,
                         const strip_size *size, range written, range read) {
    vec_int first = {0}, count = {0};
    lane_int step = 0;
    for (int64_t x = written.begin, lane = 0; x < written.end; x++) {
        const progression window = pooling_window(problem, AXIS_W, x);
        if (window.count > 1)
            step = (lane_int)(window.step * size->depth);
        for (int64_t channel = 0; channel < size->depth; channel++, lane++) {
            first[lane] =
                window.count ? (lane_int)((window.first - read.begin) * size->depth + channel) : 0;
            count[lane] = (lane_int)window.count;
        }
    }
    for (lane_int tap = 0; tap < size->taps; tap++) {
        first += (tap > 0 ? step : 0) & (count > tap);
        pattern->taps[tap] =
            (pattern_tap){first + ((first >= LANES) & INT32_MIN), lanes_where(count > tap)};
    }
    const range outputs = pooling_is_backward(problem) ? read : written;
    for (lane_int x = 0, lane = 0; lane < MAX_SOURCES * LANES; x++) {
        const bool divides = problem->pass != POOLING_MAX && x < range_size(outputs);
        const real divisor =
            divides ? (real)pooling_divisor(problem, AXIS_W, outputs.begin + x) : 1;
        for (const int64_t end = min_i64(lane + size->depth, MAX_SOURCES * LANES); lane < end;
             lane++) {
            pattern->columns[lane / LANES][lane % LANES] = x;
            pattern->divisors[lane / LANES][lane % LANES] = divisor;
        }
    }
}

static void list_strips(const plane_tile *tile, const pooling_tile *given) {
    const pooling_problem *problem = given->job->problem;
    const image_box *box = &given->box;
    const strip_size *size = &tile->size;
    const range columns = box->axis[AXIS_W];
    const pooling_interior interior = pooling_interior_of(problem, AXIS_W);
    const int64_t periods = size->pixels % interior.period ? 0 : size->pixels / interior.period;
    const int64_t last_lanes = size->depth > 1 ? range_size(box->channels) : 1;
    char *patterns = tile->patterns;
    strip *next = tile->strips;
    for (int64_t x = columns.begin; x < columns.end; x += size->pixels, next++) {
        const range written = {x, min_i64(x + size->pixels, columns.end)};
        if (periods > 0 && x - size->pixels >= max_i64(columns.begin, interior.positions.begin) &&
            written.end <= interior.positions.end) {
            *next = (strip){next[-1].pattern, .column = next[-1].column + periods * interior.shift};
        } else {
            const range read = pooling_read_range(problem, AXIS_W, written);
            fill_pattern((strip_pattern *)patterns, problem, size, written, read);
            *next = (strip){(strip_pattern *)patterns,
                            .column = read.begin - given->read.axis[AXIS_W].begin};
            patterns += pattern_bytes(size);
        }
        next->read = next->column * size->depth;
        next->written = (x - columns.begin) * size->depth;
        next->lanes = (range_size(written) - 1) * size->depth + last_lanes;
    }
}

/* Loads and permutations for each row of the output or the input, whichever is wider. */
static double strip_cost(const pooling_problem *problem, const strip_size *size) {
    const window_axis *along = &problem->axis[AXIS_W];
    const int64_t width = pooling_is_backward(problem) ? along->in : along->out;
    const int64_t rows = pooling_terms(problem) / size->taps;
    const int64_t permutations = size->taps * (VEC_BYTES == 64 ? 1 : size->sources);
    return size->pixels == 0 ? INFINITY
                             : (double)ceil_div(width, size->pixels) *
                                   (double)(rows * size->sources + permutations + 4);
}

static strip_size size_for(const pooling_problem *problem, int64_t sources) {
    const int64_t depth = problem->input.axis[AXIS_W],
                  period = pooling_interior_of(problem, AXIS_W).period;
    strip_size size = {depth, LANES / depth, pooling_taps(problem, AXIS_W), sources};
    while (size.pixels > 0 &&
           pooling_read_length(problem, AXIS_W, size.pixels) * depth > sources * LANES)
        size.pixels--;
    if (size.pixels > period)
        size.pixels -= size.pixels % period;
    return size;
}

static strip_size strip_size_of(const pooling_problem *problem) {
    const strip_size one = size_for(problem, 1), two = size_for(problem, 2);
    return strip_cost(problem, &one) <= strip_cost(problem, &two) ? one : two;
}

static plane_tile tile_take(arena *from, const pooling_problem *problem, const image_tiling *tiles,
                            const strip_size *size) {
    const size_t strips = (size_t)ceil_div(tiles->size[AXIS_W], size->pixels);
    plane_tile tile = {.size = *size, .strips = arena_take(from, strips * sizeof(strip))};
    tile.rows = table_take(from, tiles->size[AXIS_D] * tiles->size[AXIS_H],
                           pooling_terms(problem) / size->taps);
    const pooling_interior interior = pooling_interior_of(problem, AXIS_W);
    const int64_t edges =
        pooling_written_box(problem).axis[AXIS_W].end - range_size(interior.positions);
    const size_t patterns =
        size->pixels % interior.period ? strips : (size_t)(edges / size->pixels + 4);
    tile.patterns = arena_take(from, min_size(patterns, strips) * pattern_bytes(size));
    return tile;
}

static int64_t last_offset(const image_strides *strides, const image_box *box) {
    return image_offset(strides, box->items.end - 1, box->channels.end - 1,
                        box->axis[AXIS_D].end - 1, box->axis[AXIS_H].end - 1,
                        box->axis[AXIS_W].end - 1);
}

/* Within one item. */
static bool is_gapless(const image_box *box, const image_strides *strides) {
    image_point first = box_first(box);
    first.item = box->items.end - 1;
    return last_offset(strides, box) - image_point_offset(strides, &first) + 1 ==
           box_pixels(box) * range_size(box->channels);
}

/* Loads stop at the item's end unless the next follows it, since what lies between may be written
 * meanwhile. */
static int64_t readable_end(const pooling_job *job, int64_t item) {
    const int64_t step = job->read.strides.batch;
    image_box one = pooling_read_box(job->problem, pooling_written_box(job->problem));
    one.items.end = 1;
    const int64_t size = last_offset(&job->read.strides, &one) + 1;
    return (size == step ? job->problem->batch - 1 : item) * step + size;
}

static bool compute(const pooling_tile *given) {
    const pooling_job *job = given->job;
    const pooling_problem *problem = job->problem;
    const image_box *box = &given->box, *read = &given->read;
    const image_strides *strides = &job->read.strides;
    arena scratch = pooling_arena(given);
    plane_tile tile = tile_take(&scratch, problem, &job->tiles, job->state);
    tile.job = job;
    list_windows(&tile.rows, given, AXIS_H);
    if (pooling_relist(given, AXIS_W, box->axis[AXIS_W]))
        list_strips(&tile, given);
    tile.strips_end = tile.strips + ceil_div(range_size(box->axis[AXIS_W]), tile.size.pixels);
    const strip *last = tile.strips_end - 1;
    const int64_t next_row =
        strides->axis[AXIS_H] * min_i64(problem->axis[AXIS_H].stride, problem->axis[AXIS_H].in);
    tile.ahead = round_up(MIN_AHEAD_BYTES,
                          problem->axis[AXIS_H].in > 1 ? next_row * (int64_t)sizeof(real) : 1);
    tile.planes = tile.size.depth > 1 ? 1 : range_size(box->channels);
    tile.reach = image_offset(strides, 0, 0, range_size(read->axis[AXIS_D]) - 1,
                              range_size(read->axis[AXIS_H]) - 1, 0) +
                 last->read + MAX_SOURCES * LANES;
    tile.gapless = is_gapless(box, &job->written.strides) &&
                   (!job->indices.data || is_gapless(box, &job->indices.strides));
    tile.written_end =
        tile.gapless ? box_pixels(box) * range_size(box->channels) : last->written + last->lanes;
    tile.probe = probe_start();
    for (image_point at = box_first(box); at.item < box->items.end; at.item++) {
        tile.at = tensors_at(job, &at, box_first(read).at);
        tile.read_end = readable_end(job, at.item) - (tile.at.read - (const real *)job->read.data);
        if (!pool_planes_by[given->how](&tile))
            return false;
    }
    return true;
}

static bool run(const pooling_job *given) {
    strip_size size = strip_size_of(given->problem);
    pooling_job job = *given;
    job.state = &size;
    return pooling_run_tiles(&job, compute);
}

static bool has_depth(const image_strides *strides, int64_t depth) {
    return strides->axis[AXIS_W] == depth && (depth == 1 || strides->channel == 1);
}

static bool plan(pooling_stage *stage) {
    const pooling_problem *problem = &stage->problem;
    const int64_t depth = problem->input.axis[AXIS_W], terms = pooling_terms(problem);
    if (depth > LANES / 2 || (depth > 1 && depth != problem->channels) ||
        !has_depth(&problem->input, depth) || !has_depth(&problem->output, depth) ||
        (pooling_uses_indices(problem) && !has_depth(&problem->indices, depth)) ||
        terms / pooling_taps(problem, AXIS_W) > POOLING_MAX_TERMS)
        return false;
    const strip_size size = strip_size_of(problem);
    const window_axis *along = &problem->axis[AXIS_W];
    const double vectors = (double)ceil_div(max_i64(along->in, along->out) * depth, LANES);
    if (strip_cost(problem, &size) >
        MAX_COST * vectors * (double)POOLING_TILE_VALUES / (double)pooling_tile_values(problem))
        return false;
    const image_box whole = pooling_written_box(problem);
    const int64_t width =
        equal_piece(range_size(whole.axis[AXIS_W]), MAX_TILE_TAPS / size.taps * size.pixels);
    const int64_t rows =
        width < range_size(whole.axis[AXIS_W]) ? 1 : MAX_TILE_TAPS / (terms / size.taps);
    stage->tiles =
        tiling_of(&whole, depth > 1, width * rows, max_i64(pooling_tile_values(problem), LANES));
    arena measured = POOLING_MEASURE;
    tile_take(&measured, problem, &stage->tiles, &size);
    stage->scratch.per_slot = measured.used;
    return true;
}

const pooling_kernel SIMD_NAME(pooling_nchw) = {"nchw", plan, run};
