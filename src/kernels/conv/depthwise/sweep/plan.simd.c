/* Which problems a sweep takes, their places and tiles, and their cost. */
#include <math.h>

#include "kernels/conv/depthwise/sweep/walk.h"

enum {
    TILE_TABLE_BYTES = 96 << 10,
    /* Places share a tile's tables; more than this many would gain little. */
    PLACES_FOR_A_TABLE = 8,
    /* Where lanes are channels, a tile takes runs of at least this many vectors from each pixel,
     * and a place is as many rows as leave a cache line in L1 for the next unit that shares it. */
    ADJACENT_UNITS = 16,
    PLACE_BYTES = 16 << 10,
    /* The strips that the weight gradient adds up before it moves to float64. */
    MAX_SUMMED_STRIPS = 512
};

static bool choose_lanes(sweep_plan *plan, const conv_problem *problem) {
    bool pixels = problem->input.axis[AXIS_W] == 1 && problem->output.axis[AXIS_W] == 1;
    plan->stencil = stencil_of(problem, pixels ? LANES_ARE_PIXELS : LANES_ARE_CHANNELS);
    plan->along = pixels ? AXIS_H : AXIS_W;
    plan->across = pixels ? AXIS_W : AXIS_H;
    if (pixels)
        plan->stencil.units = result_channels(&plan->stencil);
    return plan->stencil.reads == 1 &&
           (pixels || (problem->input.channel == 1 && problem->output.channel == 1 &&
                       plan->stencil.writes == 1));
}

/* Whether each slice of results comes from the same slice of the source. */
static bool is_flat(const stencil_axis *depth) {
    return depth->taps == 1 && depth->step * depth->spread == 1 && depth->pad == 0 &&
           depth->results <= depth->sources;
}

static bool choose_shape(sweep_plan *plan) {
    const stencil *form = &plan->stencil;
    const stencil_axis *along = &form->axis[plan->along], *across = &form->axis[plan->across];
    int64_t stride = along->step * along->spread;
    if (along->taps != across->taps || along->taps < 3 || along->taps > MAX_TAPS ||
        along->taps % 2 == 0 || stride != across->step * across->spread || stride > 2 ||
        max_i64(along->dilation, across->dilation) > (stride == 1 ? MAX_LINES : 1) ||
        !is_flat(&form->axis[AXIS_D]))
        return false;
    plan->shape = (sweep_shape){(int)along->taps, (int)along->step, (int)along->spread, READ_WHOLE};
    if (form->lanes == LANES_ARE_PIXELS && stride == 2)
        plan->shape.reading = along->step == 2 ? READ_ALTERNATE : READ_DOUBLED;
    return true;
}

static int64_t strips_of(const sweep_plan *plan, int64_t results) {
    return plan->stencil.lanes == LANES_ARE_PIXELS ? ceil_div(results, LANES) : results;
}

static void choose_places(sweep_plan *plan) {
    const stencil *form = &plan->stencil;
    const stencil_axis *along = &form->axis[plan->along], *across = &form->axis[plan->across];
    image_tiling *places = &plan->places;
    *places = (image_tiling){.whole = {.items = {0, form->batch}, .channels = {0, 1}},
                             .items = 1,
                             .channels = 1,
                             .size = {1, 1, 1}};
    for (int axis = 0; axis < AXES; axis++)
        places->whole.axis[axis] = (range){0, form->axis[axis].results};
    int64_t *size = places->size;
    size[plan->along] = equal_piece(along->results, MAX_LINE_RESULTS * along->dilation);
    if (form->lanes == LANES_ARE_PIXELS)
        size[AXIS_W] = equal_piece(strips_of(plan, across->results), MAX_STRIPS) * LANES;
    else
        size[AXIS_H] =
            equal_piece(across->results,
                        min_i64(PLACE_BYTES / VEC_BYTES /
                                    (size[AXIS_W] * across->step * across->step) / plan->tile_units,
                                MAX_STRIPS));
}

/* For one row of the source, or two at a step of 2. */
static double beat_cycles(const sweep_plan *plan) {
    sweep_shape shape = plan->shape;
    double products = shape.taps * shape_columns(shape);
    double loads = shape_columns(shape) * shape.step;
    if (plan->weight_grad)
        return products * (shape.reading == READ_ALTERNATE ? 1.2 : 0.8);
    return products * 0.62 + loads * (shape.reading == READ_WHOLE ? 0.3 : 1) + 1.2 * shape.spread;
}

/* For one unit in one place. */
static double place_cycles(const sweep_plan *plan) {
    const stencil_axis *along = &plan->stencil.axis[plan->along];
    double strips = (double)strips_of(plan, plan->places.size[plan->across]);
    int64_t results = plan->places.size[plan->along];
    double lines = (double)min_i64(along->dilation, results);
    double beats = (double)ceil_div(results, along->spread);
    if (results < along->results && !plan->weight_grad)
        beats += lines * (plan->shape.taps - 1) / (double)(along->step * along->spread);
    double sweep = beats * beat_cycles(plan) + lines * (30 + (double)table_vectors(plan->shape));
    /* Five rows of a channels-last image crowd each other out of L1. */
    bool crowded = plan->stencil.lanes == LANES_ARE_CHANNELS && plan->shape.taps == MAX_TAPS;
    return 30 + strips * sweep * (crowded ? 1.3 : 1);
}

static double table_cycles(const sweep_plan *plan) {
    bool splat = plan->stencil.lanes == LANES_ARE_PIXELS && !plan->weight_grad;
    return (double)table_vectors(plan->shape) * (splat ? 2 : GATHER_CYCLES);
}

static double sweep_cycles(const sweep_plan *plan) {
    return place_cycles(plan) * (double)tiling_count(&plan->places) * (double)plan->stencil.units;
}

/* How many times a tile should sweep a unit in a place. */
static int64_t wanted_in_tile(const sweep_plan *plan) {
    return (int64_t)(stencil_tile_cycles(&plan->stencil, sweep_cycles(plan)) / place_cycles(plan)) +
           1;
}

static void choose_units(sweep_plan *plan) {
    const stencil *form = &plan->stencil;
    int64_t wanted = wanted_in_tile(plan);
    int64_t units = wanted / min_i64(tiling_count(&plan->places), PLACES_FOR_A_TABLE);
    if (form->lanes == LANES_ARE_CHANNELS) {
        double all_tables = table_cycles(plan) * (double)form->units;
        bool all = all_tables * PLACES_FOR_A_TABLE < stencil_tile_cycles(form, sweep_cycles(plan));
        units = all ? form->units : max_i64(units, ADJACENT_UNITS);
    } else if (form->writes > 1) { /* They share their source. */
        units = max_i64(units, min_i64(form->writes, wanted));
    }
    units = min_i64(units, TILE_TABLE_BYTES / VEC_BYTES / table_vectors(plan->shape));
    plan->tile_units = equal_piece(form->units, units);
    plan->unit_tiles = ceil_div(form->units, plan->tile_units);
    plan->gapless = form->lanes == LANES_ARE_CHANNELS
                        ? plan->unit_tiles == 1
                        : plan->places.size[AXIS_W] >= form->axis[AXIS_W].results;
}

static void choose_tiles(sweep_plan *plan) {
    const stencil *form = &plan->stencil;
    int64_t places = tiling_count(&plan->places);
    int64_t most = ceil_div(wanted_in_tile(plan), plan->tile_units);
    if (plan->weight_grad) {
        int64_t strips = strips_of(plan, plan->places.size[plan->across]);
        most = min_i64(most, MAX_SUMMED_STRIPS / (strips * form->axis[plan->along].dilation));
    }
    plan->tile_places = equal_piece(places, most);
    plan->place_tiles = ceil_div(places, plan->tile_places);
    double tables = (double)plan->place_tiles * (double)form->units;
    plan->cycles = stencil_cycles(form, sweep_cycles(plan)) + tables * table_cycles(plan) + 2000;
}

static bool plan_make(sweep_plan *plan, const conv_problem *problem) {
    *plan = (sweep_plan){.weight_grad = problem->pass == PASS_WEIGHT_GRAD};
    if (!choose_lanes(plan, problem) || !choose_shape(plan))
        return false;
    /* The places and the units of a tile each depend on the other. */
    plan->tile_units = min_i64(plan->stencil.units, ADJACENT_UNITS);
    choose_places(plan);
    choose_units(plan);
    choose_places(plan);
    choose_tiles(plan);
    return true;
}

static bool supports(const conv_problem *problem) {
    sweep_plan plan;
    return plan_make(&plan, problem);
}

static sweep_plan plan_of(const conv_problem *problem) {
    sweep_plan plan;
    plan_make(&plan, problem);
    return plan;
}

static double cost(const conv_problem *problem) {
    return plan_of(problem).cycles;
}

static scratch_size scratch(const conv_problem *problem) {
    sweep_plan plan = plan_of(problem);
    return (scratch_size){.shared =
                              plan.weight_grad ? sweep_weight_grad_scratch(&plan, problem) : 0,
                          .per_seat = sweep_tile_bytes(&plan)};
}

static void run(const conv_problem *problem, const conv_operands *operands,
                const workspace *space) {
    sweep_plan plan = plan_of(problem);
    if (plan.weight_grad)
        sweep_weight_grad_run(&plan, problem, operands, space);
    else
        sweep_image_run(&plan, operands, space);
}

const conv_kernel sweep_kernel = {.name = "depthwise_sweep",
                                  .algorithm = ALGORITHM_DIRECT,
                                  .supports = supports,
                                  .cost = cost,
                                  .scratch = scratch,
                                  .run = run};
