/* Chooses the size of a tile, the schedule and the blocks, by estimating the cycles of each. */
#include "kernels/conv/winograd/plan.h"

#include <math.h>

#include "kernels/conv/winograd/filter.h"

/* How many times a transform of n points magnifies rounding errors, squared and times the number
 * of products that each of its outputs stands for. */
static const double error_growth[MAX_POINTS + 1] = {0, 1, 2, 4, 5, 10, 22, 50, 131, 343, 930};

/* The most growth over all axes, squared. */
#define MAX_ERROR_GROWTH 14000.0

enum {
    /* Source channels in one product. A row of the transformed filter then fits L1. */
    CHUNK_CHANNELS = 32,
    /* The same for a filter that is only read, when longer products save passes over the sums. */
    PACKED_CHUNK_CHANNELS = 64,
    /* Tiles in one product of the weight gradient, whose operands at one point then fit L1. */
    GRADIENT_BLOCK_TILES = 128,
    /* Tasks that are enough to keep many cores busy. */
    AMPLE_TASKS = 32
};

#define L2_BYTES (VEC_BYTES == 64 ? 1024.0 * KIB : 512.0 * KIB)
#define WAVE_BYTES (4.0 * MIB)
#define MAX_PACKED_BYTES (8.0 * MIB)

static double squared_error_growth(const winograd_plan *plan) {
    double growth = 1;
    for (int index = 0; index < AXES; index++) {
        const tile_axis *axis = &plan->axis[index];
        growth *= error_growth[axis->points] /
                  (plan->pass == PASS_WEIGHT_GRAD ? axis->outputs : axis->taps);
    }
    return growth;
}

static double tile_bytes(const winograd_plan *plan, int64_t vectors) {
    return (double)plan->points * (double)vectors * VEC_BYTES;
}

/* The size of the fewest equal pieces of at most `most`. */
static int64_t even_piece(int64_t total, int64_t most) {
    return ceil_div(total, ceil_div(total, most));
}

static int64_t fitting(double room, double each, int64_t least, int64_t most) {
    return clamp_i64((int64_t)(room / each), min_i64(least, most), most);
}

static void set_chunks(winograd_plan *plan, int64_t most) {
    int64_t channels = plan->source.layer_channels;
    plan->chunk_channels = min_i64(channels, round_up(even_piece(channels, most), LANES));
    plan->chunks = ceil_div(channels, plan->chunk_channels);
}

/* A wave stays in L3, and is no larger than gives ample tasks. */
static void set_waves(winograd_plan *plan, int64_t vectors, int64_t most_tiles) {
    double bytes = tile_bytes(plan, vectors);
    plan->block_tiles =
        even_piece(plan->tiles, fitting(2 * WAVE_BYTES, bytes, 4 * TILE_ROWS, most_tiles));
    bytes *= (double)plan->block_tiles;
    int64_t blocks = ceil_div(plan->tiles, plan->block_tiles);
    plan->wave_groups = even_piece(plan->groups, fitting(WAVE_BYTES, bytes, 1, plan->groups));
    bytes *= (double)plan->wave_groups;
    plan->wave_blocks = even_piece(blocks, fitting(WAVE_BYTES, bytes, 1, AMPLE_TASKS));
}

static void schedule_by_tiles(winograd_plan *plan) {
    plan->schedule = SCHEDULE_BY_TILES;
    set_chunks(plan, PACKED_CHUNK_CHANNELS);
    double bytes = tile_bytes(plan, side_vectors(&plan->source) + PANEL_VECTORS);
    int64_t most =
        fitting(L2_BYTES / 2, bytes * TILE_ROWS, 24 / TILE_ROWS, 96 / TILE_ROWS) * TILE_ROWS;
    int64_t blocks = ceil_div(plan->tiles, most);
    plan->block_tiles = ceil_div(plan->tiles, plan->groups > 1 ? blocks : round_up(blocks, 2));
    plan->wave_blocks = plan->wave_groups = 1;
}

static void schedule_by_panels(winograd_plan *plan) {
    plan->schedule = SCHEDULE_BY_PANELS;
    set_chunks(plan, CHUNK_CHANNELS);
    if (plan->pass == PASS_WEIGHT_GRAD)
        set_waves(plan, side_vectors(&plan->source) + side_vectors(&plan->result),
                  GRADIENT_BLOCK_TILES);
    else
        set_waves(plan, side_vectors(&plan->source), 96);
}

/* Products for each tile and pair of channels. A short phase skips the point at infinity. */
static double live_points(const winograd_plan *plan) {
    double points = 1;
    for (int index = 0; index < AXES; index++) {
        const tile_axis *axis = &plan->axis[index];
        points *= (double)(is_folded(plan) ? axis->points
                                           : axis->kernel + (axis->outputs - 1) * axis->phases);
    }
    return points;
}

static double estimate_cycles(const winograd_plan *plan) {
    double groups = (double)plan->groups, tiles = (double)plan->tiles;
    double lines =
        groups * (double)plan->source.layer_channels * (double)plan->result.layer_vectors;
    double filter = lines * live_points(plan);
    double blocks = (double)ceil_div(plan->tiles, plan->block_tiles);
    double images = groups * tiles * (double)plan->points *
                    (double)(side_vectors(&plan->source) + side_vectors(&plan->result));
    double cycles = 0.55 * filter * tiles + 5 * images;
    double transform = 2 * filter + 2 * lines * (double)staged_taps(plan);
    if (plan->schedule == SCHEDULE_BY_PANELS)
        return cycles + blocks * transform + images;
    if (filter * VEC_BYTES > MAX_PACKED_BYTES)
        return INFINITY;
    return cycles + transform + 2 * filter + blocks * filter;
}

static void consider(winograd_plan *candidate, winograd_plan *best) {
    candidate->cycles = estimate_cycles(candidate);
    if (candidate->cycles < best->cycles)
        *best = *candidate;
}

/* Tiles of one output save nothing, so they are only for axes that have no more. */
static range point_choices(const tile_axis *axis) {
    int64_t outputs = axis->taps == 1 ? 1 : ceil_div(axis->length, axis->dilation);
    return (range){axis->taps + (outputs > 1), min_i64(axis->taps + outputs, MAX_POINTS + 1)};
}

bool winograd_plan_for(const conv_problem *problem, winograd_plan *plan) {
    winograd_plan candidate;
    plan->cycles = INFINITY;
    if (!winograd_describe(problem, &candidate))
        return false;
    range depth = point_choices(&candidate.axis[AXIS_D]);
    range height = point_choices(&candidate.axis[AXIS_H]);
    range width = point_choices(&candidate.axis[AXIS_W]);
    for (int64_t d = depth.begin; d < depth.end; d++) {
        winograd_set_points(&candidate, AXIS_D, (int)d);
        for (int64_t h = height.begin; h < height.end; h++) {
            winograd_set_points(&candidate, AXIS_H, (int)h);
            for (int64_t w = width.begin; w < width.end; w++) {
                winograd_set_points(&candidate, AXIS_W, (int)w);
                if (squared_error_growth(&candidate) > MAX_ERROR_GROWTH)
                    break;
                schedule_by_panels(&candidate);
                consider(&candidate, plan);
                if (problem->pass == PASS_WEIGHT_GRAD)
                    continue;
                schedule_by_tiles(&candidate);
                consider(&candidate, plan);
            }
        }
    }
    return plan->cycles < INFINITY;
}
