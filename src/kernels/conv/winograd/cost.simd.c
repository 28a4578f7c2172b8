/* The work of a plan. */
#include <math.h>

#include "kernels/conv/winograd/filter.h"
#include "kernels/conv/winograd/image.h"

static const double lanes = (double)VEC_BYTES / sizeof(real);

/* Caches and memory move bytes no faster for a wider vector. */
#define TRAFFIC_SCALE (VEC_BYTES / 32.0)

/* Fused products fetch the weights in short bursts, and wait less for them. */
#define FUSED_WAIT_SHARE 0.5

/* Fewer sums than this in a register tile wait on the multipliers' latency. */
enum { BUSY_SUMS = 8 };

static void count_lines(work_count *total, double lines, int points, int terms) {
    if (points == 1)
        return;
    total->amount[WORK_WINOGRAD_LINE_VALUE] += lines * points;
    total->amount[WORK_WINOGRAD_LINE_TERM] += lines * points * terms;
}

/* The share of repeated visits to these vectors that miss L3. */
static double miss_rate(double vectors) {
    return fmin(1, fmax(0, vectors * VEC_BYTES / (double)L3_BYTES - 0.25));
}

static double tile_vectors(const winograd_plan *plan, const image_side *side) {
    return (double)plan->groups * (double)plan->tiles * (double)side_vectors(side);
}

static double tiles_per_strip(const winograd_plan *plan, const image_side *side) {
    const tile_axis *width = &plan->axis[AXIS_W];
    double fitting = (double)most_columns(plan) / (double)(strip_layers(side) * width->outputs);
    double in_row = (double)width->tiles;
    if (point_rows(plan) == 1)
        in_row *= (double)plan->axis[AXIS_H].tiles;
    return 1 / (1 / in_row + 1 / fitting + 1 / (double)plan->block_tiles);
}

static void count_pixels(work_count *total, const image_side *side, double pixels) {
    if (side->folded) {
        total->amount[WORK_WINOGRAD_LONE_VALUE] +=
            pixels * (double)side->layer_channels / (double)side->layer_vectors;
        return;
    }
    total->amount[WORK_WINOGRAD_PIXEL] += pixels * TRAFFIC_SCALE;
    if (side->channels % LANES)
        total->amount[WORK_WINOGRAD_PART_PIXEL] += pixels / (double)side->layer_vectors;
    if (side->strides.channel != 1 && range_size(side->valid[AXIS_W]) < PIXELS_PER_TRANSPOSE)
        total->amount[WORK_WINOGRAD_LONE_VALUE] += pixels * lanes / 2;
}

static void count_image(work_count *total, const winograd_plan *plan, const image_side *side) {
    const tile_axis *axes = plan->axis;
    const int *span = side->span;
    double tiles = tile_vectors(plan, side), strips = tiles / tiles_per_strip(plan, side);
    double overlaps =
        axes[AXIS_W].dilation > 1 ? tiles : fmax(strips, tiles / (double)axes[AXIS_W].tiles);
    double columns =
        tiles * axes[AXIS_W].outputs + overlaps * (span[AXIS_W] - axes[AXIS_W].outputs);
    int64_t vectors_in_strip =
        side == &plan->source ? side->layer_vectors : min_i64(side->layer_vectors, PANEL_VECTORS);
    total->amount[WORK_WINOGRAD_STRIP] += strips / (double)vectors_in_strip;
    total->amount[WORK_WINOGRAD_STRIP_PASS] += strips;
    total->amount[WORK_WINOGRAD_SLICE] += strips * span[AXIS_D];
    total->amount[WORK_WINOGRAD_STRIP_ROW] += strips * (double)point_rows(plan);
    count_pixels(total, side, columns * span[AXIS_D] * span[AXIS_H]);
    count_lines(total, columns * span[AXIS_H], axes[AXIS_D].points, span[AXIS_D]);
    count_lines(total, columns * axes[AXIS_D].points, axes[AXIS_H].points, span[AXIS_H]);
    count_lines(total, tiles * (double)point_rows(plan), axes[AXIS_W].points, span[AXIS_W]);
}

static void count_tensor(work_count *total, double values, double wait_share) {
    total->amount[WORK_WINOGRAD_TENSOR] +=
        wait_share * values / lanes * miss_rate(2 * values / lanes) * TRAFFIC_SCALE;
}

static double image_values(const winograd_plan *plan, const image_side *side) {
    double values = (double)plan->batch * (double)plan->groups * (double)side->channels;
    for (int axis = 0; axis < AXES; axis++)
        values *= (double)range_size(side->valid[axis]);
    return values;
}

/* These vectors are each written once and read `reads` times, and `live` are in use at once. */
static void count_traffic(work_count *total, double vectors, double reads, double live) {
    double missed = vectors * miss_rate(live) * TRAFFIC_SCALE;
    const double past_l2 = fmin(1, fmax(0, live * VEC_BYTES / (double)(4 * L2_BYTES) - 0.25));
    total->amount[WORK_WINOGRAD_L2_MISS] += vectors * (1 + reads) * past_l2 * TRAFFIC_SCALE;
    total->amount[WORK_WINOGRAD_L3_WRITE] += missed;
    total->amount[WORK_WINOGRAD_L3_READ] += missed * reads;
}

/* Each panel reads all of the source's planes, and each chunk goes over the panel's. */
static void count_planes(work_count *total, const winograd_plan *plan) {
    double points = (double)plan->points, block = points * (double)plan->block_tiles;
    double panel = block * (double)(strip_layers(&plan->result) *
                                    min_i64(PANEL_VECTORS, plan->result.layer_vectors));
    count_traffic(total, points * tile_vectors(plan, &plan->source),
                  (double)(plan->panels * plan->result.layers),
                  block * (double)side_vectors(&plan->source) + panel);
    count_traffic(total, points * tile_vectors(plan, &plan->result),
                  (double)(plan->chunks * plan->source.layers), 2 * panel);
}

static double filter_lines(const winograd_plan *plan) {
    return (double)plan->groups * (double)plan->source.layer_channels *
           (double)plan->result.layer_vectors;
}

/* Of the transformed filter, less the points at infinity that short phases skip. */
static double live_vectors(const winograd_plan *plan) {
    double vectors = filter_lines(plan);
    for (const tile_axis *axis = plan->axis; axis < plan->axis + AXES; axis++)
        vectors *= (double)(is_folded(plan) ? axis->points
                                            : axis->kernel + (axis->outputs - 1) * axis->phases *
                                                                 axis->segments);
    return vectors;
}

static void count_filter(work_count *total, const winograd_plan *plan) {
    const tile_axis *d = &plan->axis[AXIS_D], *h = &plan->axis[AXIS_H], *w = &plan->axis[AXIS_W];
    double lines = filter_lines(plan) * (plan->keeps_filter ? 1 : (double)plan->blocks);
    if (plan->keeps_filter) {
        double kept = live_vectors(plan);
        total->amount[WORK_WINOGRAD_KEPT] += kept * TRAFFIC_SCALE;
        count_traffic(total, kept, (double)plan->blocks, kept);
        if (plan->packed_once)
            return;
    }
    double taps = plan->packed_once ? 0 : lines * (double)staged_taps(plan);
    total->amount[WORK_WINOGRAD_TAP] += taps;
    total->amount[WORK_WINOGRAD_LONE_VALUE] += is_folded(plan) ? taps * lanes : 0;
    lines *= (double)(plan->source.layers * plan->result.layers);
    count_lines(total, lines * h->taps * w->taps, d->points, d->taps);
    count_lines(total, lines * d->points * w->taps, h->points, h->taps);
    if (fuses_filter(plan))
        total->amount[WORK_WINOGRAD_FUSED_TERM] +=
            lines * d->points * h->points * w->points * w->taps;
    else
        count_lines(total, lines * d->points * h->points, w->points, w->taps);
}

static void count_products(work_count *total, const winograd_plan *plan) {
    bool gradient = plan->pass == PASS_WEIGHT_GRAD;
    int64_t rows = gradient ? plan->chunk_channels : plan->block_tiles;
    int64_t steps = gradient ? plan->block_tiles : plan->chunk_channels;
    double tile_rows = (double)rows / (double)ceil_div(rows, gradient ? CHANNEL_ROWS : TILE_ROWS);
    tile_rows *= fuses_filter(plan) ? 2 : 1; /* Two points share each load of the taps. */
    double panel_vectors = (double)plan->result.layer_vectors / (double)plan->panels;
    double products = live_vectors(plan) * (double)plan->tiles;
    total->amount[WORK_WINOGRAD_PRODUCT] =
        products * fmax(1, BUSY_SUMS / (tile_rows * panel_vectors));
    total->amount[WORK_WINOGRAD_OPERAND] = products * (1 / tile_rows + 1 / panel_vectors);
    total->amount[WORK_WINOGRAD_CALL] = products / (double)rows / (double)steps / panel_vectors;
    total->amount[WORK_WINOGRAD_SUM] = products / (double)steps;
}

/* What two cores lose to work done twice, to waiting, and to each other's caches. */
static void count_sharing(work_count *total, const winograd_plan *plan) {
    total->amount[WORK_STAGE] = 1 + (plan->keeps_filter && !plan->packed_once);
    if (plan->groups > 1 || plan->blocks > 1)
        return;
    const int64_t pieces = plan->panels * layer_strips(&plan->result);
    count_image(total, plan, &plan->source);
    for (int kind = 0; kind < WORK_KINDS && pieces % 2; kind++)
        total->amount[kind] *= (double)(pieces + 1) / (double)pieces;
}

work_count winograd_work(const winograd_plan *plan) {
    work_count total = {0};
    count_products(&total, plan);
    count_image(&total, plan, &plan->source);
    count_image(&total, plan, &plan->result);
    count_filter(&total, plan);
    count_planes(&total, plan);
    count_tensor(&total, image_values(plan, &plan->source), 1);
    count_tensor(&total, image_values(plan, &plan->result), 1);
    count_tensor(&total, filter_lines(plan) * lanes * (double)staged_taps(plan),
                 fuses_filter(plan) ? FUSED_WAIT_SHARE : 1);
    count_sharing(&total, plan);
    return total;
}
