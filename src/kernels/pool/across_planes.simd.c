/* Channels-first pooling of many planes, for windows that suit no other use of the lanes. A few
 * planes at a time are transposed into L1, pooled as channels last, and transposed back. */
#include "kernels/pool/separable.h"
#include "kernels/simd/planes.h"

enum {
    /* Staged pixels of both images that a tile aims at, and that one position may need at most. */
    STAGED_TARGET = (24 << 10) / VEC_BYTES,
    STAGED_LIMIT = (256 << 10) / VEC_BYTES,
    /* Small planes are staged this many at a time, which gives their rows enough vectors. */
    MAX_PLANES = 4 * LANES,
    /* The processor prefetches runs of this many pixels better than we can. */
    STREAMING_RUN = 2048 / sizeof(real),
    /* From here on, a window of whole rows is better served with lanes inside it. */
    LONG_SUM = 4 * LANES,
    LONG_MAXIMUM = 32 * LANES
};

/* One of the two images: a box of it, and the staged copy. */
typedef struct {
    const range *box;
    const image_strides *strides, *staged_strides;
    real *staged;
} staged_side;

typedef struct {
    separable_tile pooling;
    staged_side read, written;
    int64_t *indices; /* Staged like what is written. */
} staged_tile;

static int64_t read_pixels(const pooling_problem *problem, const int64_t size[AXES]) {
    int64_t pixels = 1;
    for (int axis = 0; axis < AXES; axis++)
        pixels = count_mul(pixels, pooling_read_length(problem, axis, size[axis]));
    return pixels;
}

static int64_t staged_pixels(const pooling_problem *problem, const image_tiling *tiles) {
    return count_add(read_pixels(problem, tiles->size), tiling_pixels(tiles));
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
    tile.read.staged =
        arena_take(from, (size_t)(read_pixels(problem, size) * planes) * sizeof(real));
    tile.written.staged = arena_take(from, written * sizeof(real));
    if (problem->pass == POOLING_MAX)
        tile.indices = arena_take(from, written * sizeof *tile.indices);
    return tile;
}

static image_strides staged_strides(const range box[AXES], int64_t planes) {
    int64_t size[AXES] = {range_size(box[AXIS_D]), range_size(box[AXIS_H]),
                          range_size(box[AXIS_W])};
    return image_strides_dense(planes, size, true);
}

/* Moves these planes of the box, which starts at `tensor`. */
static void transpose(const staged_side *side, real *tensor, int64_t planes, bool staging) {
    const int64_t depth = side->staged_strides->axis[AXIS_W], step = side->strides->channel;
    int64_t runs[AXES];
    box_runs(side->box, side->strides, runs);
    plane_run run = {.plane_step = step,
                     .pixels = runs[AXIS_W],
                     .staged_step = depth,
                     .ahead = runs[AXIS_W] < STREAMING_RUN ? depth * step : 0};
    for (int64_t plane = 0; plane < planes; plane += LANES) {
        run.planes = min_i64(planes - plane, LANES);
        for (int64_t z = 0; z < runs[AXIS_D]; z++) {
            for (int64_t y = 0; y < runs[AXIS_H]; y++) {
                real *values = tensor + image_offset(side->strides, 0, plane, z, y, 0);
                real *staged = side->staged + image_offset(side->staged_strides, 0, plane, z, y, 0);
                if (staging)
                    planes_to_lanes(staged, values, &run);
                else
                    lanes_to_planes(values, staged, &run);
            }
        }
    }
}

static void emit_indices(const staged_tile *tile, int64_t *indices, int64_t planes) {
    const staged_side *side = &tile->written;
    const int64_t *size = tile->pooling.size, depth = tile->pooling.channels;
    for (int64_t plane = 0; plane < planes; plane++) {
        const int64_t *staged = tile->indices + plane;
        for (int64_t z = 0; z < size[AXIS_D]; z++) {
            for (int64_t y = 0; y < size[AXIS_H]; y++) {
                int64_t *row = indices + image_offset(side->strides, 0, plane, z, y, 0);
                for (int64_t x = 0, width = size[AXIS_W]; x < width; x++, staged += depth)
                    row[x] = *staged;
            }
        }
    }
}

static void pool_planes(const staged_tile *tile, const pooling_operands *operands,
                        const image_point *first, int64_t planes) {
    const pooling_problem *problem = tile->pooling.problem;
    const bool backward = pooling_writes_input(problem);
    const range *from = tile->read.box;
    real *read = backward ? operands->output : operands->input;
    real *written = backward ? operands->input : operands->output;
    transpose(&tile->read,
              read + image_offset(tile->read.strides, first->item, first->channel,
                                  from[AXIS_D].begin, from[AXIS_H].begin, from[AXIS_W].begin),
              planes, true);
    separable_run(&tile->pooling, &(separable_operands){tile->read.staged, tile->written.staged,
                                                        operands->indices ? tile->indices : NULL});
    if (written)
        transpose(&tile->written, written + pooling_written_offset(problem, first), planes, false);
    if (operands->indices)
        emit_indices(tile, operands->indices + pooling_written_offset(problem, first), planes);
}

static __attribute__((nonnull)) void compute(const pooling_problem *problem,
                                             const pooling_operands *operands, const image_box *box,
                                             void *scratch) {
    const bool backward = pooling_writes_input(problem);
    image_tiling shape = {0};
    box_sizes(box, shape.size);
    const int64_t planes =
        min_i64(planes_at_once(problem, &shape), round_up(range_size(box->channels), LANES));
    staged_tile tile = tile_take(&(arena){scratch, 0}, problem, shape.size, planes);
    range read_box[AXES];
    for (int axis = 0; axis < AXES; axis++)
        read_box[axis] = pooling_read_range(problem, axis, box->axis[axis]);
    tile.pooling.read = staged_strides(read_box, planes);
    tile.pooling.written = staged_strides(box->axis, planes);
    separable_list(&tile.pooling, box->axis);
    tile.read = (staged_side){read_box, backward ? &problem->output : &problem->input,
                              &tile.pooling.read, tile.read.staged};
    tile.written = (staged_side){box->axis, backward ? &problem->input : &problem->output,
                                 &tile.pooling.written, tile.written.staged};
    for (image_point at = box_first(box); at.item < box->items.end; at.item++)
        for (at.channel = box->channels.begin; at.channel < box->channels.end; at.channel += planes)
            pool_planes(&tile, operands, &at, min_i64(box->channels.end - at.channel, planes));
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

static bool spreads_well(const pooling_problem *problem) {
    const window_axis *along = &problem->axis[AXIS_W];
    return problem->pass == POOLING_AVERAGE_GRAD && !problem->adaptive && along->stride <= 2 &&
           along->in >= 4 * LANES;
}

static bool supports(const pooling_problem *problem) {
    return !pooling_channels_last(problem) && problem->channels > LANES / 2 &&
           !spreads_well(problem) &&
           window_run(problem) < (problem->pass == POOLING_MAX ? LONG_MAXIMUM : LONG_SUM) &&
           read_pixels(problem, (int64_t[]){1, 1, 1}) < STAGED_LIMIT && separable_supports(problem);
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
