/* Restates a convolution as the dense correlation of plan.h, and chooses the size of a tile and the
 * blocks: the cheapest that round little enough. */
#include "kernels/conv/winograd/plan.h"

#include <math.h>

#include "kernels/conv/winograd/passes.h"

/* These bound the scratch that holds one chunk of the filter, and one strip of an image. */
enum { MAX_TAPS = 512, MAX_PHASES = 16 };
/* A longer row is cut into segments of up to this many taps, which leave a tile most outputs. */
enum { SEGMENT_TAPS = 6, LONGEST_WHOLE_ROW = 8 };

static range clipped(int64_t begin, int64_t count, int64_t size) {
    int64_t first = clamp_i64(begin, 0, size);
    return (range){first, clamp_i64(begin + count, first, size)};
}

static void describe_forward_axis(const window_axis *window, int index, winograd_plan *plan) {
    tile_axis *axis = &plan->axis[index];
    int64_t reach = (window->out - 1) * axis->phases + (axis->kernel - 1) * axis->dilation + 1;
    axis->length = window->out;
    plan->source.origin[index] = -window->pad;
    plan->source.phases[index] = axis->phases;
    plan->source.valid[index] = clipped(-window->pad, reach, window->in);
    plan->result.phases[index] = 1;
    plan->result.valid[index] = (range){0, window->out};
}

/* With the filter reversed, its phase q takes outputs u, u + 1, ... to input
 * `u * stride + base + stride - 1 - q`. */
static void describe_backward_axis(const window_axis *window, int index, winograd_plan *plan) {
    tile_axis *axis = &plan->axis[index];
    int64_t base = (axis->kernel - 1) * axis->dilation - window->pad - (axis->phases - 1);
    int64_t first = floor_div(-base, axis->phases);
    axis->length = floor_div(window->in - 1 - base, axis->phases) - first + 1;
    plan->source.origin[index] = first;
    plan->source.phases[index] = 1;
    plan->source.valid[index] =
        clipped(first, axis->length + (ceil_div(axis->kernel, axis->phases) - 1) * axis->dilation,
                window->out);
    plan->result.origin[index] = base + first * axis->phases;
    plan->result.phases[index] = axis->phases;
    plan->result.valid[index] = (range){0, window->in};
}

static void describe_side(image_side *side, const image_strides *strides, int64_t channels) {
    int64_t phases = side->phases[AXIS_D] * side->phases[AXIS_H] * side->phases[AXIS_W];
    side->strides = *strides;
    side->channels = channels;
    side->folded = phases > 1 && 2 * channels <= LANES;
    side->layers = side->folded ? 1 : phases;
    side->layer_channels = side->folded ? channels * phases : channels;
    side->layer_vectors = ceil_div(side->layer_channels, LANES);
}

static filter_side describe_filter(const conv_problem *problem) {
    const filter_strides *strides = &problem->weight;
    bool backward = problem->pass == PASS_INPUT_GRAD;
    filter_side filter = {.group = problem->out_channels * strides->out_channel,
                          .source_channel = backward ? strides->out_channel : strides->in_channel,
                          .result_channel = backward ? strides->in_channel : strides->out_channel};
    for (int axis = 0; axis < AXES; axis++) {
        bool flipped = strides->axis[axis] < 0;
        filter.tap[axis] = flipped ? -strides->axis[axis] : strides->axis[axis];
        filter.start -= flipped ? (problem->axis[axis].kernel - 1) * filter.tap[axis] : 0;
        filter.reversed[axis] = flipped != backward;
    }
    return filter;
}

static int64_t segments_of(const conv_problem *problem, int axis) {
    const int64_t kernel = problem->axis[axis].kernel;
    if (axis != AXIS_W || kernel <= LONGEST_WHOLE_ROW || kernel > MAX_TAPS)
        return 1;
    for (const window_axis *window = problem->axis; window < problem->axis + AXES; window++)
        if (window->stride > 1)
            return 1;
    for (int64_t taps = SEGMENT_TAPS; taps > 2; taps--)
        if (round_up(kernel, taps) - kernel <= 1)
            return ceil_div(kernel, taps);
    return 1;
}

static bool has_transform(const conv_problem *problem) {
    bool strided = false, dilated = false, overlapping = false;
    for (int axis = 0; axis < AXES; axis++) {
        const window_axis *window = &problem->axis[axis];
        if (window->stride > min_i64(window->kernel, MAX_PHASES) ||
            window->kernel > (MAX_POINTS - 1) * window->stride * segments_of(problem, axis))
            return false;
        strided |= window->stride > 1;
        dilated |= window->dilation > 1 && window->kernel > 1;
        overlapping |= window->kernel > window->stride;
    }
    return overlapping && !(strided && dilated) && conv_taps(problem) <= MAX_TAPS;
}

/* Fills in all that doesn't depend on the size of a tile. */
static bool describe(const conv_problem *problem, winograd_plan *plan) {
    if (!has_transform(problem))
        return false;
    bool backward = problem->pass == PASS_INPUT_GRAD;
    *plan = (winograd_plan){.pass = problem->pass,
                            .filter = describe_filter(problem),
                            .batch = problem->batch,
                            .groups = problem->groups,
                            .packed_once = problem->hints & HINT_PACKED,
                            .is_uneven = problem->hints & HINT_UNEVEN};
    for (int axis = 0; axis < AXES; axis++) {
        const window_axis *window = &problem->axis[axis];
        plan->axis[axis] = (tile_axis){
            .taps = (int)ceil_div(window->kernel, window->stride * segments_of(problem, axis)),
            .segments = segments_of(problem, axis),
            .kernel = window->kernel,
            .phases = window->stride,
            .dilation = window->kernel > 1 ? window->dilation : 1};
        if (backward)
            describe_backward_axis(window, axis, plan);
        else
            describe_forward_axis(window, axis, plan);
    }
    describe_side(backward ? &plan->result : &plan->source, &problem->input, problem->in_channels);
    describe_side(backward ? &plan->source : &plan->result, &problem->output,
                  problem->out_channels);
    plan->source.layers *= plan->axis[AXIS_W].segments;
    plan->panels = ceil_div(plan->result.layer_vectors, PANEL_VECTORS);
    return true;
}

static void set_points(winograd_plan *plan, int index, int points) {
    tile_axis *axis = &plan->axis[index];
    axis->points = plan->source.span[index] = points;
    axis->outputs = plan->result.span[index] = points - axis->taps + 1;
    int64_t period = axis->outputs * axis->dilation;
    axis->tiles =
        axis->length / period * axis->dilation + min_i64(axis->length % period, axis->dilation);
    plan->points = 1;
    plan->tiles = plan->batch;
    for (int each = 0; each < AXES; each++) {
        plan->points *= plan->axis[each].points;
        plan->tiles = count_mul(plan->tiles, plan->axis[each].tiles);
    }
}

/* A transform of n points magnifies the variance of rounding errors by about this, divided by the
 * number of products that each of its results stands for. The factors of the axes multiply. */
static const double error_growth[MAX_POINTS + 1] = {0, 1, 2, 4, 5, 10, 22, 50, 131, 343, 930};

/* These keep the largest error in float32 near 3e-5 of the largest result. The first allows F(7, 3)
 * along two axes. The weight gradient's sums are longer. */
#define MAX_ERROR_GROWTH 14000.0
#define MAX_GRADIENT_ERROR_GROWTH 9000.0
/* A gradient with few loud values cancels little of its error, and the guard would refuse more. */
#define MAX_UNEVEN_GRADIENT_GROWTH 500.0

/* The bound for float64, 1e-12, is five times as many units in the last place. */
#define ERROR_ALLOWANCE (sizeof(real) == sizeof(double) ? 8 : 1)

enum {
    /* Source channels in one product. Longer chunks write their sums less often. But with few
     * tiles, most of the work is the transform of the filter, and a row of its points must stay in
     * L1, as must the weight gradient's. */
    SHORT_CHUNK = 32,
    USUAL_CHUNK = 64,
    KEPT_CHUNK = MAX_CHUNK_CHANNELS,
    FEW_TILES = 16,
    /* On flat data, a sum of more parts would drift past the error bound. */
    MAX_SUMMED_PARTS = 2048,
    /* A block is from two register tiles up, in steps that double. */
    LEAST_BLOCK_TILES = 2 * TILE_ROWS,
    MOST_BLOCK_TILES = 192
};

/* Both should stay in a share of L3. */
#define MAX_SOURCE_BYTES (6.0 * MIB)
#define MAX_KEPT_BYTES (8.0 * MIB)
/* Each worker slot holds a block in all of its channels, so even the smallest has a limit. */
#define MAX_SMALLEST_SOURCE_BYTES (32.0 * MIB)

/* The largest error in units of roundoff: this times the root of its growth, and a little more.
 * Measured on images whose values all have one magnitude, which is the worst case. */
#define ERROR_SCALE 20.0
#define ERROR_BASE 120.0

/* Fewer channels leave more windows quiet, and fewer terms cancel less of the error. Such layers
 * get smaller tiles, or else the guard would seldom let ordinary data through. So do gradients. */
#define GROWTH_FOR_A_TERM 25.0
enum { MANY_CHANNELS = 32, LEAST_GROWTH = 60 };

static double growth_of(const winograd_plan *plan) {
    const bool gradient = plan->pass == PASS_WEIGHT_GRAD;
    double growth = 1;
    for (const tile_axis *axis = plan->axis; axis < plan->axis + AXES; axis++)
        growth *= error_growth[axis->points] / (gradient ? axis->outputs : axis->taps);
    return growth;
}

double winograd_noise(const winograd_plan *plan) {
    /* Each phase of an input gradient has only its share of the filter. */
    const int64_t *phases = plan->result.phases;
    const double shares = (double)(phases[AXIS_D] * phases[AXIS_H] * phases[AXIS_W]);
    return (ERROR_SCALE * sqrt(growth_of(plan)) + ERROR_BASE) * sqrt(shares) * REAL(EPSILON) / 2;
}

static bool rounds_too_much(const winograd_plan *plan) {
    if (plan->pass == PASS_WEIGHT_GRAD)
        return growth_of(plan) > ERROR_ALLOWANCE * (plan->is_uneven ? MAX_UNEVEN_GRADIENT_GROWTH
                                                                    : MAX_GRADIENT_ERROR_GROWTH);
    const double channels = (double)plan->source.channels;
    double terms = channels;
    for (int axis = 0; axis < AXES; axis++)
        terms *= (double)plan->axis[axis].kernel / (double)plan->result.phases[axis];
    const double affordable =
        plan->is_uneven ? 0 : GROWTH_FOR_A_TERM * terms * fmin(channels / MANY_CHANNELS, 1);
    return growth_of(plan) >
           ERROR_ALLOWANCE * fmin(fmax(affordable, LEAST_GROWTH), MAX_ERROR_GROWTH);
}

static double tile_bytes(const winograd_plan *plan, int64_t vectors) {
    return (double)plan->points * (double)vectors * VEC_BYTES;
}

static int64_t longest_chunk(const winograd_plan *plan) {
    if (plan->keeps_filter)
        return KEPT_CHUNK;
    bool short_rows = plan->pass == PASS_WEIGHT_GRAD || plan->block_tiles <= FEW_TILES;
    return short_rows ? SHORT_CHUNK : USUAL_CHUNK;
}

static void set_chunks(winograd_plan *plan, int64_t most) {
    int64_t channels = plan->source.layer_channels;
    int64_t even_share = ceil_div(channels, ceil_div(channels, most));
    plan->chunk_channels = min_i64(channels, round_up(even_share, LANES));
    plan->chunks = ceil_div(channels, plan->chunk_channels);
}

static void set_blocks(winograd_plan *plan, int64_t blocks) {
    plan->block_tiles = ceil_div(plan->tiles, blocks);
    plan->blocks = ceil_div(plan->tiles, plan->block_tiles);
}

static bool may_keep_filter(const winograd_plan *plan) {
    double bytes = (double)plan->groups * (double)plan->source.layers *
                   (double)plan->source.layer_channels *
                   tile_bytes(plan, side_vectors(&plan->result));
    return plan->pass != PASS_WEIGHT_GRAD && bytes <= MAX_KEPT_BYTES;
}

/* Those that are added one after another: waves of blocks, or else chunks. */
static int64_t summed_parts(const winograd_plan *plan) {
    return plan->pass == PASS_WEIGHT_GRAD ? ceil_div(plan->blocks, wave_size_of(plan).blocks)
                                          : count_mul(plan->chunks, plan->source.layers);
}

static void consider(winograd_plan *candidate, winograd_plan *best) {
    set_chunks(candidate, longest_chunk(candidate));
    if (summed_parts(candidate) > MAX_SUMMED_PARTS)
        return;
    const work_count work = winograd_work(candidate);
    candidate->cycles = work_cycles(&work, VEC_BYTES);
    if (candidate->cycles < best->cycles)
        *best = *candidate;
}

/* Blocks come alone or in an even number, which two cores can share. */
static void search_blocks(winograd_plan *candidate, winograd_plan *best) {
    double source_bytes = tile_bytes(candidate, side_vectors(&candidate->source));
    int64_t tried = 0;
    for (int64_t most = LEAST_BLOCK_TILES; most <= MOST_BLOCK_TILES; most *= 2) {
        int64_t blocks = ceil_div(candidate->tiles, most);
        blocks += blocks > 1 && blocks % 2 && candidate->groups % 2;
        set_blocks(candidate, blocks);
        double room = tried ? MAX_SOURCE_BYTES : MAX_SMALLEST_SOURCE_BYTES;
        if (blocks == tried || source_bytes * (double)candidate->block_tiles > room)
            return;
        tried = blocks;
        candidate->keeps_filter = false;
        consider(candidate, best);
        candidate->keeps_filter = blocks > 1 && may_keep_filter(candidate);
        if (candidate->keeps_filter)
            consider(candidate, best);
    }
}

/* Tiles of one output save nothing, so they are only for axes that have no more. */
static range point_choices(const tile_axis *axis) {
    int64_t outputs = axis->taps == 1 ? 1 : ceil_div(axis->length, axis->dilation);
    return (range){axis->taps + (outputs > 1), min_i64(axis->taps + outputs, MAX_POINTS + 1)};
}

/* Tries every size of tile along `axis` and the axes after it. */
static void search(winograd_plan *candidate, int axis, winograd_plan *best) {
    if (axis == AXES) {
        if (!rounds_too_much(candidate))
            search_blocks(candidate, best);
        return;
    }
    range choices = point_choices(&candidate->axis[axis]);
    int64_t fewest_tiles = INT64_MAX;
    for (int64_t points = choices.begin; points < choices.end; points++) {
        set_points(candidate, axis, (int)points);
        if (candidate->axis[axis].tiles == fewest_tiles)
            continue;
        fewest_tiles = candidate->axis[axis].tiles;
        search(candidate, axis + 1, best);
    }
}

bool winograd_plan_for(const conv_problem *problem, winograd_plan *plan) {
    winograd_plan candidate;
    *plan = (winograd_plan){.cycles = INFINITY};
    if (!describe(problem, &candidate))
        return false;
    search(&candidate, AXIS_D, plan);
    return !isinf(plan->cycles);
}
