/* Chooses the size of a tile, the schedule and the blocks: the cheapest that round little enough.
 */
#include "kernels/conv/winograd/plan.h"

#include <math.h>

#include "kernels/conv/winograd/cost.h"
#include "kernels/conv/winograd/strip.h"

/* A transform of n points magnifies the variance of rounding errors by about this, divided by the
 * number of products that each of its results stands for. The factors of the axes multiply. */
static const double error_growth[MAX_POINTS + 1] = {0, 1, 2, 4, 5, 10, 22, 50, 131, 343, 930};

/* These keep the largest error in float32 near 3e-5 of the largest result. The first allows F(7, 3)
 * along two axes. The weight gradient's sums are longer. */
#define MAX_ERROR_GROWTH 14000.0
#define MAX_GRADIENT_ERROR_GROWTH 9000.0

enum {
    /* Source channels in one product: a panel's row of points is then about the size of L1. */
    CHUNK_CHANNELS = 64,
    /* Tiles in one product: a panel's sums at all points are then about the size of L2. */
    BLOCK_TILES = 96,
    /* The weight gradient sums over tiles, so its blocks are longer, and its chunks shorter. */
    GRADIENT_CHUNK_CHANNELS = 32,
    GRADIENT_BLOCK_TILES = 128,
    /* With fewer tiles, a block would use the filter faster than L3 supplies it. */
    LEAST_BLOCK_TILES = 24,
    /* Enough to keep many cores busy, and few enough that their partial sums stay small. */
    WAVE_BLOCKS = 32
};

/* Both should stay in a share of L3. */
#define WAVE_BYTES (4.0 * MIB)
#define MAX_PACKED_BYTES (8.0 * MIB)

static bool rounds_too_much(const winograd_plan *plan) {
    bool gradient = plan->pass == PASS_WEIGHT_GRAD;
    double growth = 1;
    for (const tile_axis *axis = plan->axis; axis < plan->axis + AXES; axis++)
        growth *= error_growth[axis->points] / (gradient ? axis->outputs : axis->taps);
    return growth > (gradient ? MAX_GRADIENT_ERROR_GROWTH : MAX_ERROR_GROWTH);
}

static double tile_bytes(const winograd_plan *plan, int64_t vectors) {
    return (double)plan->points * (double)vectors * VEC_BYTES;
}

/* The size of the fewest equal pieces of at most `most`. */
static int64_t even_piece(int64_t total, int64_t most) {
    return ceil_div(total, ceil_div(total, most));
}

static int64_t fitting(double room, double each, int64_t least, int64_t most) {
    return clamp_i64((int64_t)(room / each), least, most);
}

static void set_chunks(winograd_plan *plan, int64_t most) {
    int64_t channels = plan->source.layer_channels;
    plan->chunk_channels = min_i64(channels, round_up(even_piece(channels, most), LANES));
    plan->chunks = ceil_div(channels, plan->chunk_channels);
}

/* Tasks that can run at once for each block of tiles. */
static int64_t block_tasks(const winograd_plan *plan) {
    if (plan->schedule == SCHEDULE_BY_TILES)
        return plan->groups;
    int64_t parts = plan->pass == PASS_WEIGHT_GRAD
                        ? plan->chunks
                        : plan->result.layers / strip_layers(&plan->result);
    return count_mul(plan->groups, count_mul(plan->panels, parts));
}

/* A few tasks come in an even number, which two cores can share. */
static void set_blocks(winograd_plan *plan, int64_t most_tiles) {
    int64_t blocks = ceil_div(plan->tiles, most_tiles), tasks = block_tasks(plan);
    bool uneven = tasks % 2 && blocks % 2 && tasks < 8;
    plan->block_tiles = ceil_div(plan->tiles, blocks + uneven);
}

static bool schedule_by_tiles(winograd_plan *plan) {
    plan->schedule = SCHEDULE_BY_TILES;
    set_chunks(plan, CHUNK_CHANNELS);
    double bytes = TILE_ROWS * tile_bytes(plan, side_vectors(&plan->source) + PANEL_VECTORS);
    set_blocks(plan, TILE_ROWS * fitting(L2_BYTES / 2, bytes, LEAST_BLOCK_TILES / TILE_ROWS,
                                         BLOCK_TILES / TILE_ROWS));
    plan->wave_blocks = ceil_div(plan->tiles, plan->block_tiles);
    plan->wave_groups = plan->groups;
    double packed_bytes = (double)plan->groups * (double)plan->source.layers *
                          (double)plan->source.layer_channels *
                          tile_bytes(plan, side_vectors(&plan->result));
    return plan->pass != PASS_WEIGHT_GRAD && packed_bytes <= MAX_PACKED_BYTES;
}

static void schedule_by_panels(winograd_plan *plan) {
    bool gradient = plan->pass == PASS_WEIGHT_GRAD;
    plan->schedule = SCHEDULE_BY_PANELS;
    set_chunks(plan, gradient ? GRADIENT_CHUNK_CHANNELS : CHUNK_CHANNELS);
    double bytes = tile_bytes(plan, side_vectors(&plan->source) +
                                        (gradient ? side_vectors(&plan->result) : 0));
    set_blocks(plan, fitting(2 * WAVE_BYTES, bytes, LEAST_BLOCK_TILES,
                             gradient ? GRADIENT_BLOCK_TILES : BLOCK_TILES));
    bytes *= (double)plan->block_tiles;
    plan->wave_groups = even_piece(plan->groups, fitting(WAVE_BYTES, bytes, 1, plan->groups));
    bytes *= (double)plan->wave_groups;
    int64_t blocks = ceil_div(plan->tiles, plan->block_tiles), tasks = block_tasks(plan);
    int64_t together = tasks % 2 && tasks < 8 ? 2 : 1;
    int64_t most = fitting(WAVE_BYTES, bytes * (double)together, 1, WAVE_BLOCKS / together);
    plan->wave_blocks = min_i64(blocks, together * even_piece(ceil_div(blocks, together), most));
}

/* Its cycles, and more if it has so few tasks at a time that cores would wait for the last. */
static double merit(const winograd_plan *plan) {
    return plan->cycles * (1 + 0.25 / ((double)block_tasks(plan) * (double)plan->wave_blocks));
}

static void consider(winograd_plan *candidate, winograd_plan *best) {
    candidate->cycles = winograd_cycles(candidate);
    if (isinf(best->cycles) || merit(candidate) < merit(best))
        *best = *candidate;
}

/* Tiles of one output save nothing, so they are only for axes that have no more. */
static range point_choices(const tile_axis *axis) {
    int64_t outputs = axis->taps == 1 ? 1 : ceil_div(axis->length, axis->dilation);
    return (range){axis->taps + (outputs > 1), min_i64(axis->taps + outputs, MAX_POINTS + 1)};
}

/* Tries every size of tile along `axis` and the axes after it. */
static void search(winograd_plan *candidate, int axis, winograd_plan *best) {
    if (axis == AXES) {
        if (rounds_too_much(candidate))
            return;
        schedule_by_panels(candidate);
        consider(candidate, best);
        if (schedule_by_tiles(candidate))
            consider(candidate, best);
        return;
    }
    range choices = point_choices(&candidate->axis[axis]);
    int64_t fewest_tiles = INT64_MAX;
    for (int64_t points = choices.begin; points < choices.end; points++) {
        winograd_set_points(candidate, axis, (int)points);
        if (candidate->axis[axis].tiles == fewest_tiles)
            continue;
        fewest_tiles = candidate->axis[axis].tiles;
        search(candidate, axis + 1, best);
    }
}

bool winograd_plan_for(const conv_problem *problem, winograd_plan *plan) {
    winograd_plan candidate;
    *plan = (winograd_plan){.cycles = INFINITY};
    if (winograd_describe(problem, &candidate))
        search(&candidate, AXIS_D, plan);
    return !isinf(plan->cycles);
}
