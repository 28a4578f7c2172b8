/* Which problems a sweep takes, their places and tiles, and their cost. */
#include <math.h>

#include "kernels/conv/depthwise/sweep/walk.h"

enum {
    TILE_TABLE_BYTES = 96 << 10,
    /* The strips of a band share cache lines, which should stay in L1 while the next band arrives.
     * But each band has its own first and last beats. */
    BAND_VALUES = (26 << 10) / sizeof(real),
    FEWEST_IN_BAND = 14,
    /* Places share a tile's tables; more than this many would gain little. */
    PLACES_FOR_A_TABLE = 8,
    /* The strips that the weight gradient adds up before it moves to float64. */
    MAX_SUMMED_STRIPS = 512
};

/* Whether each slice of results comes from the same slice of the source. */
static bool is_flat(const stencil_axis *depth) {
    return depth->taps == 1 && depth->step * depth->spread == 1 && depth->pad == 0 &&
           depth->results <= depth->sources;
}

static bool choose_shape(sweep_plan *plan) {
    const stencil *form = &plan->stencil;
    const stencil_axis *along = &form->axis[AXIS_H], *across = &form->axis[AXIS_W];
    int64_t stride = along->step * along->spread;
    if (along->taps != across->taps || along->taps < 3 || along->taps > MAX_TAPS ||
        along->taps % 2 == 0 || stride != across->step * across->spread || stride > 2 ||
        max_i64(along->dilation, across->dilation) > (stride == 1 ? MAX_LINES : 1) ||
        !is_flat(&form->axis[AXIS_D]))
        return false;
    plan->shape = (sweep_shape){(int)along->taps, (int)along->step, (int)along->spread, READ_WHOLE};
    if (stride == 2)
        plan->shape.reading = along->step == 2 ? READ_ALTERNATE : READ_DOUBLED;
    return true;
}

static int64_t place_lines(const sweep_plan *plan) {
    return ceil_div(plan->places.size[AXIS_H], plan->band) *
           min_i64(plan->stencil.axis[AXIS_H].dilation, plan->band);
}

static int64_t place_strips(const sweep_plan *plan) {
    return ceil_div(plan->places.size[AXIS_W], LANES);
}

static void choose_places(sweep_plan *plan) {
    const stencil *form = &plan->stencil;
    const stencil_axis *along = &form->axis[AXIS_H], *across = &form->axis[AXIS_W];
    image_tiling *places = &plan->places;
    *places = (image_tiling){.whole = {.items = {0, form->batch}, .channels = {0, 1}},
                             .items = 1,
                             .channels = 1,
                             .size = {1, 1, 1}};
    for (int axis = 0; axis < AXES; axis++)
        places->whole.axis[axis] = (range){0, form->axis[axis].results};
    int64_t *size = places->size;
    size[AXIS_H] = equal_piece(along->results, MAX_LINE_RESULTS * along->dilation);
    size[AXIS_W] = equal_piece(ceil_div(across->results, LANES), MAX_STRIPS) * LANES;
    plan->gapless = size[AXIS_W] >= across->results;
    /* A result has four sources. At a step of 1, bands cost more than they save. */
    int64_t rows = max_i64(BAND_VALUES / 5 / across->results, FEWEST_IN_BAND);
    bool banded = plan->gapless && along->step == 2;
    plan->band = banded ? equal_piece(size[AXIS_H], rows) : size[AXIS_H];
}

/* For one row of the source, or two at a step of 2. */
static double beat_cycles(const sweep_plan *plan) {
    sweep_shape shape = plan->shape;
    double products = shape.taps * shape_columns(shape);
    double loads = shape_columns(shape) * shape.step;
    if (plan->weight_grad)
        return products * (shape.reading == READ_ALTERNATE ? 1.2 : 0.8);
    return products * 0.62 + loads * (shape.reading == READ_WHOLE ? 0.3 : 0.85) +
           1.2 * shape.spread;
}

/* For one unit in one place. */
static double place_cycles(const sweep_plan *plan) {
    const stencil_axis *along = &plan->stencil.axis[AXIS_H];
    double strips = (double)place_strips(plan);
    int64_t results = plan->places.size[AXIS_H];
    double lines = (double)place_lines(plan);
    double beats = (double)ceil_div(results, along->spread);
    if (plan->band < along->results && !plan->weight_grad)
        beats += lines * (plan->shape.taps - 1) / (double)(along->step * along->spread);
    double sweep = beats * beat_cycles(plan) + lines * (30 + (double)table_vectors(plan->shape));
    return 60 + strips * sweep;
}

static double table_cycles(const sweep_plan *plan) {
    return (double)table_vectors(plan->shape) * (plan->weight_grad ? GATHER_CYCLES : 2);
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
    if (form->writes > 1) /* They share their source. */
        units = max_i64(units, min_i64(form->writes, wanted));
    units = min_i64(units, TILE_TABLE_BYTES / VEC_BYTES / table_vectors(plan->shape));
    plan->tile_units = equal_piece(form->units, units);
    plan->unit_tiles = ceil_div(form->units, plan->tile_units);
}

static void choose_tiles(sweep_plan *plan) {
    const stencil *form = &plan->stencil;
    int64_t places = tiling_count(&plan->places);
    int64_t most = ceil_div(wanted_in_tile(plan), plan->tile_units);
    if (plan->weight_grad) {
        int64_t strips = place_strips(plan);
        most = min_i64(most, MAX_SUMMED_STRIPS / (strips * place_lines(plan)));
    }
    plan->tile_places = equal_piece(places, most);
    plan->place_tiles = ceil_div(places, plan->tile_places);
    double tables = (double)plan->place_tiles * (double)form->units;
    plan->cycles = stencil_cycles(form, sweep_cycles(plan)) + tables * table_cycles(plan) + 2000;
}

static bool plan_make(sweep_plan *plan, const conv_problem *problem) {
    *plan = (sweep_plan){.stencil = stencil_of(problem, LANES_ARE_PIXELS),
                         .weight_grad = problem->pass == PASS_WEIGHT_GRAD};
    stencil *form = &plan->stencil;
    if (form->reads > 1 || form->source.axis[AXIS_W] != 1 || form->result.axis[AXIS_W] != 1 ||
        !choose_shape(plan))
        return false;
    form->units = result_channels(form);
    choose_places(plan);
    choose_units(plan);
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
                                  .run_problem = run};
