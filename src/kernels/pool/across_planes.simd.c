/* Channels-first pooling of many planes, for windows that suit no other use of the lanes. A few
 * planes at a time are transposed into L1, pooled as channels last, and transposed back. */
#include "kernels/pool/separable.h"
#include "kernels/simd/planes.h"

enum {
    /* Staged pixels that a tile aims at, and the most that it may have. */
    STAGED_TARGET = (24 << 10) / VEC_BYTES,
    STAGED_LIMIT = (256 << 10) / VEC_BYTES,
    /* Small planes are staged this many at a time, which gives their rows enough vectors. */
    MAX_PLANES = 4 * LANES,
    /* From here on, a window of adjacent inputs is better served with lanes inside it. Longer
     * vectors transpose more slowly, so they don't raise it. */
    LONG_RUN = 4 * (LANES < 8 ? LANES : 8)
};

typedef struct {
    separable_tile pooling;
    plane_box read, written;
    real *staged_read, *staged_written;
    int64_t *staged_indices;
} staged_tile;

static int64_t read_pixels(const pooling_problem *problem, const int64_t size[AXES]) {
    int64_t pixels = 1;
    for (int axis = 0; axis < AXES; axis++)
        pixels = count_mul(pixels, pooling_read_length(problem, axis, size[axis]));
    return pixels;
}

/* Of both images, and of the reduced rows under one window. */
static int64_t staged_pixels(const pooling_problem *problem, const image_tiling *tiles) {
    int64_t rows = pooling_rows(problem);
    return count_add(read_pixels(problem, tiles->size),
                     tiling_pixels(tiles) + rows * tiles->size[AXIS_W]);
}

/* The next tile reads the last rows again, so under a tall window a tile may outgrow L1. */
static int64_t staging_target(const pooling_problem *problem, const image_tiling *largest) {
    int64_t width = problem->axis[AXIS_H].in > 1 ? largest->size[AXIS_W] : 1;
    int64_t one_row = read_pixels(problem, (int64_t[]){1, 1, width});
    return clamp_i64(count_mul(one_row, 4), STAGED_TARGET, STAGED_LIMIT);
}

static image_tiling tiling(const pooling_problem *problem) {
    const image_box whole = pooling_written_box(problem);
    image_tiling tiles = tiling_of(&whole, false, STAGED_LIMIT, STAGED_LIMIT);
    const int64_t target = staging_target(problem, &tiles);
    for (int64_t pixels = target; pixels > 0 && staged_pixels(problem, &tiles) > target;
         pixels = pixels * 3 / 4)
        tiles = tiling_of(&whole, false, pixels, pixels);
    const int64_t planes =
        POOLING_TILE_WORK / (tiling_pixels(&tiles) * pooling_separable_work(problem));
    tiles.channels =
        equal_units(problem->channels, planes, planes < MAX_PLANES ? LANES : MAX_PLANES);
    tiles.items = equal_piece(problem->batch, planes / round_up(tiles.channels, LANES));
    return tiles;
}

static int64_t planes_at_once(const pooling_problem *problem, const image_tiling *tiles) {
    int64_t planes = MAX_PLANES;
    while (planes > LANES && planes / LANES * staged_pixels(problem, tiles) > STAGED_TARGET)
        planes /= 2;
    return planes;
}

static staged_tile tile_take(arena *from, const pooling_problem *problem, const int64_t size[AXES],
                             int64_t planes) {
    size_t written = (size_t)(size[AXIS_D] * size[AXIS_H] * size[AXIS_W] * planes);
    staged_tile tile = {.pooling = separable_take(from, problem, size, planes)};
    tile.staged_read =
        arena_take(from, (size_t)(read_pixels(problem, size) * planes) * sizeof(real));
    tile.staged_written = arena_take(from, written * sizeof(real));
    if (problem->pass == POOLING_MAX)
        tile.staged_indices = arena_take(from, written * sizeof *tile.staged_indices);
    return tile;
}

static void emit_indices(const staged_tile *tile, int64_t *indices) {
    const int64_t *size = tile->pooling.size, depth = tile->written.depth;
    for (int64_t plane = 0; plane < tile->written.planes; plane++) {
        const int64_t *staged = tile->staged_indices + plane;
        for (int64_t z = 0; z < size[AXIS_D]; z++) {
            for (int64_t y = 0; y < size[AXIS_H]; y++) {
                int64_t *row = indices + image_offset(tile->written.strides, 0, plane, z, y, 0);
                for (int64_t x = 0, width = size[AXIS_W]; x < width; x++, staged += depth)
                    row[x] = *staged;
            }
        }
    }
}

static void pool_planes(const staged_tile *tile, const pooling_operands *operands,
                        const image_point *first) {
    const separable_operands tensors = separable_operands_at(&tile->pooling, operands, first);
    planes_to_lanes(tile->staged_read, tensors.read, &tile->read);
    separable_run(&tile->pooling,
                  &(separable_operands){tile->staged_read, tile->staged_written,
                                        tensors.indices ? tile->staged_indices : NULL});
    if (tensors.written)
        lanes_to_planes(tensors.written, tile->staged_written, &tile->written);
    if (tensors.indices)
        emit_indices(tile, tensors.indices);
}

static __attribute__((nonnull)) void compute(const pooling_problem *problem,
                                             const pooling_operands *operands, const image_box *box,
                                             void *scratch) {
    image_tiling shape = {0};
    box_sizes(box, shape.size);
    const int64_t depth =
        min_i64(planes_at_once(problem, &shape), round_up(range_size(box->channels), LANES));
    staged_tile tile = tile_take(&(arena){scratch, 0}, problem, shape.size, depth);
    range read_box[AXES];
    for (int axis = 0; axis < AXES; axis++)
        read_box[axis] = pooling_read_range(problem, axis, box->axis[axis]);
    tile.read = (plane_box){.box = read_box,
                            .strides = pooling_read_strides(problem),
                            .depth = depth,
                            .prefetches = true};
    tile.written = (plane_box){.box = box->axis,
                               .strides = pooling_written_strides(problem),
                               .depth = depth,
                               .prefetches = true};
    separable_list(&tile.pooling, box->axis, staged_strides(&tile.read),
                   staged_strides(&tile.written));
    for (image_point at = box_first(box); at.item < box->items.end; at.item++) {
        for (at.channel = box->channels.begin; at.channel < box->channels.end;
             at.channel += depth) {
            tile.read.planes = tile.written.planes = min_i64(box->channels.end - at.channel, depth);
            pool_planes(&tile, operands, &at);
        }
    }
}

/* The most adjacent inputs in a window. */
static int64_t window_run(const pooling_problem *problem) {
    int64_t run = 1;
    for (int axis = AXIS_W; axis >= 0 && (problem->adaptive || problem->axis[axis].dilation == 1);
         axis--) {
        run *= pooling_window_length(problem, axis);
        if (problem->axis[axis].out > 1)
            break;
    }
    return run;
}

/* A row that is this wide needs no transposing, if it has the outputs to fill a vector's lanes. */
static bool has_wide_rows(const pooling_problem *problem) {
    const window_axis *along = &problem->axis[AXIS_W];
    return !problem->adaptive && along->in >= 4 * LANES &&
           (problem->pass == POOLING_AVERAGE_GRAD ? along->stride <= 2 : along->out > LANES / 2);
}

/* Windows that overlap gain more from sharing their rows. */
static bool has_long_runs(const pooling_problem *problem) {
    return window_run(problem) >= LONG_RUN &&
           2 * pooling_separable_work(problem) > pooling_terms(problem);
}

static bool supports(const pooling_problem *problem) {
    return !pooling_channels_last(problem) && problem->channels > LANES / 2 &&
           !has_wide_rows(problem) && !has_long_runs(problem) &&
           read_pixels(problem, (int64_t[]){1, 1, 1}) <= STAGED_LIMIT / 4 &&
           separable_supports(problem);
}

/* A tile at an edge is smaller, and may stage more planes for that. */
static size_t scratch(const pooling_problem *problem, const image_tiling *tiles) {
    arena measured = {0};
    tile_take(&measured, problem, tiles->size,
              min_i64(MAX_PLANES, round_up(tiles->channels, LANES)));
    return measured.used;
}

const pooling_kernel SIMD_NAME(pooling_across_planes) = {.supports = supports,
                                                         .tiling = tiling,
                                                         .scratch = scratch,
                                                         .compute = compute,
                                                         .planes = LANES};
