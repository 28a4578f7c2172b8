#include "kernels/conv/winograd/cost.h"

#include "kernels/conv/winograd/filter.h"
#include "kernels/conv/winograd/strip.h"

/* Most are counted in vectors. */
typedef enum {
    WORK_PRODUCT,
    WORK_OPERAND,      /* Loaded for products. */
    WORK_SUM,          /* Leaves a register tile. */
    WORK_POINT_ROW,    /* One call for the products of a row of points. */
    WORK_LINE_VALUE,   /* A point of a line, along one axis. */
    WORK_LINE_TERM,    /* The same, for each term of the line. */
    WORK_PIXEL,        /* Moved to or from an image. */
    WORK_FOLDED_VALUE, /* One value of an image or a filter, moved alone. */
    WORK_STRIP,        /* One vector of channels of a strip. */
    WORK_TAP,          /* Moved to or from the weights. */
    WORK_FAR_WRITE,    /* Of planes that don't stay in L2. */
    WORK_FAR_READ,
    WORK_KINDS
} work_kind;

/* Fitted by least squares to timings of varied layers and plans, with AVX2 on Zen 3. */
static const double cycles_each[WORK_KINDS] = {
    // FIT
    0.5, 0.1, 1, 100, 0.8, 0.2, 3,
    1,   200, 2, 1.5, 0.3
    // END
};

typedef struct {
    double amount[WORK_KINDS];
} work;

static void count_lines(work *total, double lines, int points, int terms) {
    if (points == 1)
        return;
    total->amount[WORK_LINE_VALUE] += lines * points;
    total->amount[WORK_LINE_TERM] += lines * points * terms;
}

static double side_bytes(const winograd_plan *plan, const image_side *side) {
    return (double)plan->points * (double)plan->block_tiles * (double)side_vectors(side) *
           VEC_BYTES;
}

static void count_image(work *total, const winograd_plan *plan, const image_side *side) {
    const tile_axis *axes = plan->axis;
    const int *span = side->span;
    double tiles = (double)plan->groups * (double)plan->tiles * (double)side_vectors(side);
    double fitting =
        (double)most_columns(plan) / (double)(strip_layers(side) * axes[AXIS_W].outputs);
    double in_row = (double)min_i64(axes[AXIS_W].tiles, plan->block_tiles);
    double strips = tiles * (1 / in_row + 1 / fitting);
    double shared = axes[AXIS_W].dilation > 1 ? tiles : strips;
    double columns = tiles * axes[AXIS_W].outputs + shared * (span[AXIS_W] - axes[AXIS_W].outputs);
    double pixels = columns * span[AXIS_D] * span[AXIS_H];
    total->amount[WORK_STRIP] += strips * span[AXIS_D];
    if (side->folded)
        total->amount[WORK_FOLDED_VALUE] +=
            pixels * (double)side->layer_channels / (double)side->layer_vectors;
    else
        total->amount[WORK_PIXEL] += pixels;
    count_lines(total, columns * span[AXIS_H], axes[AXIS_D].points, span[AXIS_D]);
    count_lines(total, columns * axes[AXIS_D].points, axes[AXIS_H].points, span[AXIS_H]);
    count_lines(total, tiles * (double)point_rows(plan), axes[AXIS_W].points, span[AXIS_W]);
    bool shared_out = side_bytes(plan, side) > L2_BYTES / 2;
    if (plan->pass == PASS_WEIGHT_GRAD || (side == &plan->source && shared_out)) {
        double readers = side == &plan->source ? (double)(plan->panels * plan->result.layers)
                                               : (double)(plan->chunks * plan->source.layers);
        total->amount[WORK_FAR_WRITE] += tiles * (double)plan->points;
        total->amount[WORK_FAR_READ] += tiles * (double)plan->points * readers;
    }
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

static double filter_lines(const winograd_plan *plan) {
    return (double)plan->groups * (double)plan->source.layer_channels *
           (double)plan->result.layer_vectors;
}

static void count_filter(work *total, const winograd_plan *plan, double blocks) {
    const tile_axis *d = &plan->axis[AXIS_D], *h = &plan->axis[AXIS_H], *w = &plan->axis[AXIS_W];
    double lines = filter_lines(plan);
    if (plan->keeps_filter) {
        total->amount[WORK_FAR_WRITE] += lines * live_points(plan);
        if (lines * live_points(plan) * VEC_BYTES > L2_BYTES / 4 * (double)plan->groups)
            total->amount[WORK_FAR_READ] += lines * live_points(plan) * blocks;
    } else {
        lines *= blocks;
    }
    double taps = lines * (double)staged_taps(plan);
    total->amount[WORK_TAP] += taps;
    total->amount[WORK_FOLDED_VALUE] += is_folded(plan) ? taps * LANES : 0;
    lines *= (double)(plan->source.layers * plan->result.layers);
    count_lines(total, lines * h->taps * w->taps, d->points, d->taps);
    count_lines(total, lines * d->points * w->taps, h->points, h->taps);
    count_lines(total, lines * d->points * h->points, w->points, w->taps);
}

static void count_products(work *total, const winograd_plan *plan, double blocks) {
    bool gradient = plan->pass == PASS_WEIGHT_GRAD;
    int64_t rows = gradient ? plan->chunk_channels : plan->block_tiles;
    double tile_rows = (double)rows / (double)ceil_div(rows, gradient ? CHANNEL_ROWS : TILE_ROWS);
    double filter = filter_lines(plan) * live_points(plan), products = filter * (double)plan->tiles;
    double panel_vectors = (double)plan->result.layer_vectors / (double)plan->panels;
    total->amount[WORK_PRODUCT] = products;
    total->amount[WORK_OPERAND] = products * (1 / tile_rows + 1 / panel_vectors);
    total->amount[WORK_SUM] =
        products / (double)(gradient ? plan->block_tiles : plan->chunk_channels);
    total->amount[WORK_POINT_ROW] = (double)plan->groups * blocks * (double)plan->panels *
                                    (double)plan->chunks * (double)point_rows(plan) *
                                    (double)(plan->source.layers * plan->result.layers);
}

static work work_of(const winograd_plan *plan) {
    double blocks = (double)ceil_div(plan->tiles, plan->block_tiles);
    work total = {0};
    count_products(&total, plan, blocks);
    count_image(&total, plan, &plan->source);
    count_image(&total, plan, &plan->result);
    count_filter(&total, plan, blocks);
    return total;
}

double winograd_cycles(const winograd_plan *plan) {
    work total = work_of(plan);
    double cycles = 0;
    for (int kind = 0; kind < WORK_KINDS; kind++)
        cycles += total.amount[kind] * cycles_each[kind];
    return cycles;
}
