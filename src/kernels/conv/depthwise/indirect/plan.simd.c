/* Which problems it takes, their blocks, places and tiles, and their cost. */
#include <math.h>

#include "kernels/conv/depthwise/indirect/walk.h"

enum {
    /* A longer sum could pass the error bound. */
    MAX_TERMS = 1024,
    MAX_SPREAD = 64,
    MAX_LISTED = 1 << 14,
    /* Source pixels of a place. Transposed, it aims at L1, and may use L2 under a tall filter. */
    L1_SOURCES = (16 << 10) / VEC_BYTES,
    MAX_SOURCES = (384 << 10) / VEC_BYTES,
    WINDOWS_IN_PLACE = 5,
    /* Channels last, the rows under a filter should stay in L2. */
    WINDOW_BYTES = 384 << 10,
    ROW_PIECE_BYTES = 24 << 10,
    /* There a tile takes at least this many channels, and all of them if its tables are cheap. */
    ADJACENT_CHANNELS = 512 / sizeof(real),
    CHEAP_TABLE_BYTES = 24 << 10,
    MAX_TABLE_BYTES = 128 << 10,
    /* A tile takes this many times as long as its tables. One that filters in place can afford
     * less, since the next on its seat has the same channels. */
    TABLES_IN_TILE = 12,
    TABLES_IN_WIDE_TILE = 4,
    /* Each value of a copy should be in this many products. L2 holds its place and the next. */
    USES_OF_A_COPY = 32,
    COPIED_PLACE_BYTES = 128 << 10,
    /* A tile of the weight gradient adds up its pixels in one chain, before it moves to float64.
     * On a flat image they all round the same way, so a longer one could pass the error bound. */
    MAX_SUMMED_PIXELS = 2048
};

static int64_t window_rows(const stencil *form) {
    return sources_of(&form->axis[AXIS_D], 1) * sources_of(&form->axis[AXIS_H], 1);
}

/* A copy pays under a large filter, if a block's pixels would fill half of their sets of L1. */
static source_reading reading_of(const stencil *form) {
    if (form->source.channel != 1 || form->result.channel != 1)
        return SOURCE_TRANSPOSED;
    int64_t uses = form->terms;
    for (int axis = 0; axis < AXES; axis++)
        uses /= form->axis[axis].step * form->axis[axis].spread;
    const int64_t taps = form->axis[AXIS_W].taps,
                  lines = form->terms / taps * (taps + SHORT_BLOCK - 1);
    const bool crowded = lines > sets_reached(form->source.axis[AXIS_W]) * SET_WAYS / 2;
    return crowded && uses >= USES_OF_A_COPY && form->groups % LINE_VALUES == 0 ? SOURCE_COPIED
                                                                                : SOURCE_IN_PLACE;
}

static block_shape block_of(const stencil_axis *axis, int64_t width, bool shares) {
    const int64_t stride = axis->step * axis->spread,
                  common = greatest_common_divisor(stride, axis->dilation);
    block_shape block = {.width = width, .gap = axis->spread, .period = axis->taps};
    if (shares && stride / common < axis->taps) {
        block.gap *= axis->dilation / common;
        block.period = stride / common;
    }
    int64_t series = ceil_div(axis->taps, block.period);
    block.pieces = ceil_div(series, MAX_RUN);
    block.length = ceil_div(series, block.pieces);
    return block;
}

/* What a load costs besides. Channels last, a block's pixels can crowd each other out of L1 before
 * the next unit has read the rest of their cache lines. */
static double crowding_cycles(const indirect_plan *plan, const block_shape *block, double loads) {
    const stencil *form = &plan->stencil;
    const stencil_axis *axis = &form->axis[AXIS_W];
    int64_t spacing = block->gap * axis->step / axis->spread % WAY_VALUES;
    int64_t sets = sets_reached(spacing * (form->source.axis[AXIS_W] % WAY_VALUES));
    double lines =
        loads * (double)(form->axis[AXIS_D].taps * form->axis[AXIS_H].taps) + (double)block->width;
    if (plan->reading != SOURCE_IN_PLACE || lines <= (double)(sets * SET_WAYS))
        return 0;
    return (sets <= 2 ? 0.5 : 0.2) * (plan->weight_grad ? 2 : 1);
}

/* For one unit, in one row of results and one of the filter. A run is bound by its products, each
 * of which waits four cycles for the one before, or else by issuing them and its loads. */
static double row_cycles(const indirect_plan *plan, const block_shape *block, int64_t results) {
    const stencil_axis *axis = &plan->stencil.axis[AXIS_W];
    const double runs = (double)(block->period * block->pieces) / (double)axis->spread;
    const double taps = (double)axis->taps / (double)axis->spread, width = (double)block->width;
    const double loads = runs * (width - 1) + taps;
    const double issued = taps * (width + (plan->weight_grad ? 3 : 1)) + 2 * loads;
    double cycles =
        fmax(taps * 4.4, issued / 3.8) + 3.5 * runs + loads * crowding_cycles(plan, block, loads);
    return cycles * (double)blocks_in_row(block, results);
}

static void choose_block(indirect_plan *plan) {
    const stencil_axis *axis = &plan->stencil.axis[AXIS_W];
    double best = INFINITY;
    plan->block = block_of(axis, SHORT_BLOCK, false);
    for (int shares = 0; shares <= (axis->dilation <= axis->results); shares++) {
        for (int64_t width = SHORT_BLOCK; width <= PLAIN_BLOCK; width++) {
            block_shape block = block_of(axis, width, shares);
            double cycles = row_cycles(plan, &block, axis->results);
            if (cycles < best) {
                best = cycles;
                plan->block = block;
            }
        }
    }
}

/* The mean number of taps of a result that aren't padding, roughly. */
static double live_taps(const stencil_axis *axis) {
    double half_reach = (double)((axis->taps - 1) * axis->dilation) / 2;
    double lost =
        fmin((double)max_i64(axis->pad, 0), half_reach) / (double)(axis->sources * axis->spread);
    return (double)axis->taps / (double)axis->spread * (1 - fmin(lost * 0.55, 0.6));
}

/* For one unit in one place. */
static double place_cycles(const indirect_plan *plan) {
    const stencil_axis *axis = plan->stencil.axis;
    const int64_t *size = plan->places.size;
    double row = row_cycles(plan, &plan->block, size[AXIS_W]) * live_taps(&axis[AXIS_D]) *
                     live_taps(&axis[AXIS_H]) +
                 (double)blocks_in_row(&plan->block, size[AXIS_W]) * 10;
    double cycles = row * (double)(size[AXIS_D] * size[AXIS_H]);
    if (!transposes(plan))
        return cycles + (plan->reading == SOURCE_COPIED ? (double)place_sources(plan) : 0);
    double pixel = tiling_count_in_space(&plan->places) > 1 ? 3 : 2.5;
    return cycles + 150 + pixel * (double)(place_sources(plan) + tiling_pixels(&plan->places));
}

static double unit_count(const indirect_plan *plan) {
    return (double)ceil_div(plan->stencil.groups, LANES);
}

static double stencil_work(const indirect_plan *plan) {
    return place_cycles(plan) * (double)tiling_count(&plan->places) * unit_count(plan);
}

static double table_cycles(const indirect_plan *plan) {
    return 30 +
           (double)plan->stencil.terms * (plan->weight_grad ? 1.5 * sizeof(vec) / sizeof(real) : 6);
}

static void set_place(indirect_plan *plan, int64_t width, int64_t pixels) {
    image_tiling *places = &plan->places;
    const block_shape *block = &plan->block;
    places->size[AXIS_W] = equal_units(plan->stencil.axis[AXIS_W].results, min_i64(width, pixels),
                                       block->width * block->gap);
    pixels /= places->size[AXIS_W];
    for (int axis = AXIS_H; axis >= AXIS_D; axis--) {
        places->size[axis] = equal_piece(plan->stencil.axis[axis].results, pixels);
        pixels /= places->size[axis];
    }
}

static bool lists_fit(const indirect_plan *plan) {
    return count_mul(source_rows(plan), row_pointers(plan)) <= MAX_LISTED &&
           row_meetings(plan) <= MAX_LISTED;
}

static int64_t most_pixels(const indirect_plan *plan) {
    return plan->weight_grad ? MAX_SUMMED_PIXELS : MAX_SOURCES;
}

/* The largest place that has no more than `pixels` results and `sources`, and takes no more than
 * `cycles` for a unit. */
static void choose_place(indirect_plan *plan, int64_t width, int64_t pixels, int64_t sources,
                         double cycles) {
    for (pixels = min_i64(pixels, most_pixels(plan)); pixels > 0; pixels = pixels * 3 / 4) {
        set_place(plan, width, pixels);
        if (place_sources(plan) <= sources && lists_fit(plan) && place_cycles(plan) <= cycles)
            return;
    }
}

static void choose_transposed_place(indirect_plan *plan, double tile_cycles, int64_t most_units) {
    const stencil *form = &plan->stencil;
    const stencil_axis *row = &form->axis[AXIS_W];
    int64_t window =
        count_mul(window_rows(form), window_rows(form) > 1 ? row->sources : sources_of(row, 1));
    int64_t sources = clamp_i64(count_mul(window, WINDOWS_IN_PLACE), L1_SOURCES, MAX_SOURCES);
    choose_place(plan, MAX_SOURCES, sources, sources, INFINITY);
    int64_t units = min_i64(most_units, (int64_t)(tile_cycles / place_cycles(plan)));
    plan->tile_channels = equal_units(form->groups, units * LANES, LANES);
}

/* With fewer channels a copied place is taller, so less of it is overlap. Under a stride more are
 * better, since a block of one unit can prefetch no more than one pixel's. */
static int64_t fewest_channels(const indirect_plan *plan) {
    const stencil *form = &plan->stencil;
    if (plan->reading == SOURCE_COPIED)
        return ADJACENT_CHANNELS / 2;
    int64_t affordable =
        (int64_t)(CHEAP_TABLE_BYTES / sizeof(real)) / form->terms / ADJACENT_CHANNELS;
    int64_t steps = count_mul(form->axis[AXIS_H].step, form->axis[AXIS_W].step);
    int64_t fewest = ADJACENT_CHANNELS * max_i64(min_i64(steps, affordable), 1);
    /* Two equal tiles would each have less, so one takes all. */
    return form->groups < 2 * fewest ? round_up(form->groups, LINE_VALUES) : fewest;
}

/* A place that is a piece of one row is also how far ahead it is prefetched. */
static void choose_place_in_tensor(indirect_plan *plan, double tile_cycles, int64_t most_units) {
    const stencil *form = &plan->stencil;
    plan->tile_channels =
        equal_units(form->groups, max_i64(most_units * LANES, fewest_channels(plan)), LINE_VALUES);
    int64_t column = count_mul(plan->tile_channels * (int64_t)sizeof(real),
                               count_mul(window_rows(form), form->axis[AXIS_W].step));
    int64_t width = (window_rows(form) > 1 ? WINDOW_BYTES : ROW_PIECE_BYTES) / column;
    int64_t pixels = plan->reading == SOURCE_COPIED
                         ? ceil_div(COPIED_PLACE_BYTES / sizeof(real), plan->tile_channels)
                         : MAX_SOURCES;
    choose_place(plan, width, pixels, MAX_SOURCES,
                 tile_cycles / (double)ceil_div(plan->tile_channels, LANES));
}

static void choose_tiles(indirect_plan *plan) {
    const stencil *form = &plan->stencil;
    set_place(plan, MAX_SOURCES, MAX_SOURCES);
    const double tile = stencil_tile_cycles(form, stencil_work(plan));
    const bool wide = plan->reading == SOURCE_IN_PLACE && !plan->weight_grad;
    const double for_tables = tile / (wide ? TABLES_IN_WIDE_TILE : TABLES_IN_TILE);
    int64_t most_units = min_i64((int64_t)(for_tables / table_cycles(plan)),
                                 MAX_TABLE_BYTES / VEC_BYTES / form->terms);
    (transposes(plan) ? choose_transposed_place : choose_place_in_tensor)(plan, tile, most_units);
    /* The last tile takes a rest of less than a vector. */
    plan->channel_tiles = ceil_div(form->groups - (LANES - 1), plan->tile_channels);
    int64_t places =
        llround(tile / place_cycles(plan) / (double)ceil_div(plan->tile_channels, LANES));
    if (plan->weight_grad)
        places = min_i64(places, MAX_SUMMED_PIXELS / tiling_pixels(&plan->places));
    plan->tile_places = equal_piece(tiling_count(&plan->places), places);
    plan->place_tiles = ceil_div(tiling_count(&plan->places), plan->tile_places);
}

static bool plan_make(indirect_plan *plan, const conv_problem *problem) {
    *plan = (indirect_plan){.stencil = stencil_of(problem, LANES_ARE_CHANNELS),
                            .weight_grad = problem->pass == PASS_WEIGHT_GRAD,
                            .places = {.whole = {.items = {0, problem->batch}, .channels = {0, 1}},
                                       .items = 1,
                                       .channels = 1}};
    const stencil *form = &plan->stencil;
    if (form->reads > 1 || form->writes > 1 || form->groups < LANES || form->terms > MAX_TERMS ||
        form->axis[AXIS_W].spread > MAX_SPREAD)
        return false;
    plan->reading = reading_of(form);
    if (transposes(plan) && (form->source.axis[AXIS_W] != 1 || form->result.axis[AXIS_W] != 1))
        return false;
    for (int axis = 0; axis < AXES; axis++)
        plan->places.whole.axis[axis] = (range){0, form->axis[axis].results};
    choose_block(plan);
    choose_tiles(plan);
    double lists = (double)tiling_count(&plan->places) * (double)plan->channel_tiles *
                   (200 + 3 * (double)place_sources(plan));
    double tables = (double)plan->place_tiles * unit_count(plan) * table_cycles(plan);
    plan->cycles = stencil_cycles(form, stencil_work(plan)) + lists + tables + 2000;
    return lists_fit(plan) && place_sources(plan) <= MAX_SOURCES &&
           tiling_pixels(&plan->places) <= most_pixels(plan);
}

static bool supports(const conv_problem *problem) {
    indirect_plan plan;
    return plan_make(&plan, problem);
}

static indirect_plan plan_of(const conv_problem *problem) {
    indirect_plan plan;
    plan_make(&plan, problem);
    return plan;
}

static double cost(const conv_problem *problem) {
    return plan_of(problem).cycles;
}

static scratch_size scratch(const conv_problem *problem) {
    indirect_plan plan = plan_of(problem);
    return (scratch_size){.shared =
                              plan.weight_grad ? indirect_weight_grad_scratch(&plan, problem) : 0,
                          .per_seat = indirect_tile_bytes(&plan)};
}

static void run(const conv_problem *problem, const conv_operands *operands,
                const workspace *space) {
    indirect_plan plan = plan_of(problem);
    if (plan.weight_grad)
        indirect_weight_grad_run(&plan, problem, operands, space);
    else
        indirect_image_run(&plan, operands, space);
}

const conv_kernel indirect_kernel = {.name = "depthwise_indirect",
                                     .algorithm = ALGORITHM_DIRECT,
                                     .supports = supports,
                                     .cost = cost,
                                     .scratch = scratch,
                                     .run_problem = run};
