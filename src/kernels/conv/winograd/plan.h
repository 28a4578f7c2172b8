/* How a convolution becomes tiles of transformed products.
 *
 * Every pass is put as one dense correlation of a `source` image with a filter, giving a `result`
 * image. The input gradient has the images swapped and the filter reversed. A stride of s splits
 * the filter into s phases, each of every s-th tap, and the forward pass's input likewise: the
 * phases then count as further channels. So do the segments of a row of taps that is too long for
 * one transform. A dilation of d interleaves d dense images.
 *
 * All transforms work on vectors of channels. Between them, each point of a tile is one matrix
 * product of tiles by source channels by result channels. Those are cut into blocks of tiles,
 * chunks of source channels and panels of result channels. */
#ifndef CONVD_KERNELS_CONV_WINOGRAD_PLAN_H
#define CONVD_KERNELS_CONV_WINOGRAD_PLAN_H

#include "kernels/conv/conv.h"
#include "kernels/conv/winograd/multiply.h"
#include "kernels/conv/winograd/transform.h"
#include "kernels/simd/tuning.h"

typedef struct {
    int points, taps, outputs; /* n, r and m of F(m, r). */
    int64_t kernel, phases;    /* Late phases may have a tap fewer than `taps`. */
    int64_t segments;          /* Only without any stride. The last may have a tap fewer. */
    int64_t dilation;
    int64_t length; /* Of the dense result. */
    int64_t tiles;  /* Tile i is number i / dilation of dense image i % dilation. */
} tile_axis;

/* Sample j of phase e of dense image d lies at `origin + j * dilation * phases + d + e`. */
typedef struct {
    image_strides strides;
    int64_t origin[AXES], phases[AXES];
    range valid[AXES]; /* The rest reads as zero and is never written. */
    int span[AXES];    /* Samples of one tile. */
    int64_t channels;  /* Of one group. */
    /* Each phase is a layer of channels with vectors of its own, unless the channels are so few
     * that all phases are folded into one layer. */
    bool folded;
    int64_t layers, layer_channels, layer_vectors;
} image_side;

/* Strides count from `start` and are never negative. */
typedef struct {
    int64_t start, group, source_channel, result_channel, tap[AXES];
    bool reversed[AXES];
} filter_side;

typedef struct {
    conv_pass pass;
    tile_axis axis[AXES];
    image_side source, result;
    filter_side filter;
    int64_t batch, groups;
    int64_t points, tiles;  /* Over all axes, and tiles over the batch too. */
    int64_t chunk_channels; /* Source channels in one product. */
    int64_t chunks, panels; /* Of one layer of the source, and of the result. */
    int64_t block_tiles;    /* Tiles in one product. */
    int64_t blocks;         /* Of one group. */
    /* The filter is transformed once for all blocks. Otherwise each block transforms it as it goes,
     * and the transform, many times the size of the weights, never leaves the cache. */
    bool keeps_filter;
    bool packed_once, is_uneven; /* From the problem's hints. */
    double cycles;
} winograd_plan;

/* False if no transform fits the problem. */
#define winograd_plan_for SIMD_NAME(winograd_plan_for)
bool winograd_plan_for(const conv_problem *problem, winograd_plan *plan);

/* The plan's transform_noise.share. */
#define winograd_noise SIMD_NAME(winograd_noise)
double winograd_noise(const winograd_plan *plan);

#define winograd_work SIMD_NAME(winograd_work)
work_count winograd_work(const winograd_plan *plan);

/* Rows of points along the width, in one tile. */
static inline int64_t point_rows(const winograd_plan *plan) {
    return (int64_t)plan->axis[AXIS_D].points * plan->axis[AXIS_H].points;
}

static inline range tiles_of_block(const winograd_plan *plan, int64_t block) {
    return range_piece(block, plan->block_tiles, plan->tiles);
}

typedef struct {
    int64_t group, block;
} block_place;

/* Counts through some groups' blocks in the order of the source's memory. */
static inline block_place block_place_of(const winograd_plan *plan, int64_t index, int64_t groups,
                                         int64_t blocks) {
    if (plan->source.strides.channel == 1)
        return (block_place){index % groups, index / groups};
    return (block_place){index / blocks, index % blocks};
}

/* A register tile of fused.h has a panel's sums for each tile at two points. Only the widest
 * vectors take long enough to store for it to pay. */
enum { MAX_FUSED_TILES = FULLY_TUNED && VEC_BYTES == 64 ? TILE_ROWS / 2 : 0 };

static inline bool fuses_filter(const winograd_plan *plan) {
    const tile_axis *width = &plan->axis[AXIS_W];
    return plan->pass != PASS_WEIGHT_GRAD && !plan->keeps_filter &&
           plan->block_tiles <= MAX_FUSED_TILES && width->points > 2 &&
           (width->taps == 2 || width->taps == 3);
}

static inline double block_cycles(const winograd_plan *plan) {
    return plan->cycles / (double)plan->groups / (double)plan->blocks;
}

static inline int64_t side_vectors(const image_side *side) {
    return side->layers * side->layer_vectors;
}

/* The layers that one strip of an image holds: its phases along the width. */
static inline int64_t strip_layers(const image_side *side) {
    return side->folded ? 1 : side->phases[AXIS_W];
}

static inline int64_t layer_strips(const image_side *side) {
    return side->layers / strip_layers(side);
}

static inline void split_phase(const int64_t phases[AXES], int64_t index, int64_t phase[AXES]) {
    for (int axis = AXES - 1; axis >= 0; axis--) {
        phase[axis] = phases[axis] > 1 ? index % phases[axis] : 0;
        index = phases[axis] > 1 ? index / phases[axis] : index;
    }
}

/* Lines that lie a multiple of a kibibyte apart crowd into a few sets of the cache. */
static inline int64_t spread_stride(int64_t vectors) {
    int64_t whole_lines = round_up(vectors, LINE_VECTORS);
    return whole_lines % (1024 / VEC_BYTES) ? whole_lines : whole_lines + LINE_VECTORS;
}

static inline vec *take_vectors(arena *from, int64_t count) {
    return arena_take(from, size_mul((size_t)count, sizeof(vec)));
}

#endif
