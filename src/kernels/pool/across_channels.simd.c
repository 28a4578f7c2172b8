/* Channels-last pooling: separable, and in place. */
#include "kernels/pool/separable.h"
#include "kernels/simd/stream.h"

enum {
    /* A tile is a strip whose reduced rows stay in L1, if that leaves it this many values wide. */
    SLOT_VALUES = 16384 / sizeof(real),
    MIN_ROW_VALUES = 512,
    /* A tile of fewer channels would take only a cache line or two from each pixel. */
    MIN_CHANNELS = 128,
    MAX_CHANNELS = 1024,
    /* A tile's first row takes its windows whole, which may come to this many values. */
    FIRST_ROW_WORK = 1 << 23,
    AHEAD_BYTES = 4096
};

static image_tiling tiling(const pooling_problem *problem) {
    image_tiling tiles = {.whole = pooling_written_box(problem)};
    const range *whole = tiles.whole.axis;
    const int64_t rows = pooling_rows(problem);
    const int64_t widest = FIRST_ROW_WORK / pooling_terms(problem);
    int64_t room = max_i64(POOLING_TILE_WORK / pooling_separable_work(problem), 1);
    tiles.channels = equal_units(
        problem->channels, min_i64(clamp_i64(room, MIN_CHANNELS, MAX_CHANNELS), widest), LANES);
    int64_t row_values =
        min_i64(max_i64(SLOT_VALUES / rows, MIN_ROW_VALUES), min_i64(room, widest));
    tiles.size[AXIS_W] =
        equal_piece(range_size(whole[AXIS_W]), row_values / round_up(tiles.channels, LANES));
    /* Its later rows are far cheaper if they share the first's, so they may come to as much. */
    room = max_i64(room / (tiles.channels * tiles.size[AXIS_W]),
                   pooling_terms(problem) / pooling_separable_work(problem));
    for (int axis = AXIS_H; axis >= AXIS_D; axis--) {
        tiles.size[axis] = equal_piece(range_size(whole[axis]), room);
        room /= tiles.size[axis];
    }
    tiles.items = equal_piece(problem->batch, room);
    return tiles;
}

/* The gradient of a large image, in whole cache lines. */
static bool streams(const pooling_problem *problem, const pooling_operands *operands,
                    const image_box *box) {
    const image_box whole = pooling_written_box(problem);
    const int64_t edges = problem->input.axis[AXIS_W] | box->channels.begin | box->channels.end;
    return problem->pass == POOLING_AVERAGE_GRAD &&
           worth_streaming_gradient(problem->batch * problem->channels * box_pixels(&whole)) &&
           ((uintptr_t)operands->input | (uintptr_t)edges * sizeof(real)) % CACHE_LINE == 0;
}

/* At the same place in the next row of windows or, if there is only one, further along the row. */
static void aim_ahead(separable_tile *tile) {
    const pooling_problem *problem = tile->problem;
    const window_axis *down = &problem->axis[AXIS_H], *along = &problem->axis[AXIS_W];
    if (problem->adaptive || pooling_writes_input(problem) || along->out == 1 ||
        along->stride > pooling_taps(problem, AXIS_W) || tile->channels < tile->read.axis[AXIS_W])
        return;
    tile->ahead_step = along->stride * VEC_BYTES;
    tile->ahead = down->out > 1 ? min_i64(down->stride, down->in) * tile->read.axis[AXIS_H] *
                                      (int64_t)sizeof(real)
                                : AHEAD_BYTES;
}

static void compute(const pooling_problem *problem, const pooling_operands *operands,
                    const image_box *box, void *scratch) {
    int64_t size[AXES];
    box_sizes(box, size);
    separable_tile tile =
        separable_take(&(arena){scratch, 0}, problem, size, range_size(box->channels));
    separable_list(&tile, box->axis, *pooling_read_strides(problem),
                   *pooling_written_strides(problem));
    tile.streams = streams(problem, operands, box);
    aim_ahead(&tile);
    for (image_point at = box_first(box); at.item < box->items.end; at.item++) {
        separable_operands tensors = separable_operands_at(&tile, operands, &at);
        separable_run(&tile, &tensors);
    }
    if (tile.streams)
        stream_finish();
}

static bool supports(const pooling_problem *problem) {
    return pooling_channels_last(problem) && separable_supports(problem);
}

static size_t scratch(const pooling_problem *problem, const image_tiling *tiles) {
    arena measured = {0};
    separable_take(&measured, problem, tiles->size, tiles->channels);
    return measured.used;
}

const pooling_kernel SIMD_NAME(pooling_across_channels) = {
    .supports = supports, .tiling = tiling, .scratch = scratch, .compute = compute};
