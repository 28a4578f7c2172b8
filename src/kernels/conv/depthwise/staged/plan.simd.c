/* Chooses a stencil's blocks, boxes and tiles. */
#include "kernels/conv/depthwise/staged/plan.h"

enum {
    /* Past these, the implicit GEMM has enough to reuse. */
    MAX_NARROW_SIDE = 8,
    MAX_WIDE_SIDE = 128,
    /* These bound the tables, which hold a vector for each weight, and the time to list them. */
    MAX_UNIT_WEIGHTS = 1 << 16,
    MAX_PHASES = 64,
    MAX_STAGED_BYTES = 32 << 20,
    /* A box should stay in L1 with its tables. It may use L2 where its halo makes that cheaper. */
    L1_BOX_BYTES = 28 << 10,
    L2_BOX_BYTES = 160 << 10,
    TILE_TABLE_BYTES = 32 << 10,
    /* A tile of a channels-last image takes runs of at least this many vectors from each pixel. */
    ADJACENT_UNITS = 16,
    /* The blocks that the weight gradient adds up before it moves to float64. */
    MAX_SUMMED_BLOCKS = 512
};

static bool is_narrow(const stencil *form) {
    return min_i64(form->reads, form->writes) <= MAX_NARROW_SIDE &&
           max_i64(form->reads, form->writes) <= MAX_WIDE_SIDE &&
           count_mul(form->terms, form->filters) <= MAX_UNIT_WEIGHTS && form->phases <= MAX_PHASES;
}

/* Rows of whole pixels are one long row, in which neighbours lie `groups` apart. */
static bool fold_channels(stencil *form) {
    stencil_axis *axis = &form->axis[AXIS_W];
    int64_t channels = form->groups;
    if (channels == 1 || channels >= 2 * LANES || form->reads > 1 || form->writes > 1 ||
        axis->step > 1 || axis->spread > 1 || form->source.channel != 1 ||
        form->result.channel != 1 || form->source.axis[AXIS_W] != channels ||
        form->result.axis[AXIS_W] != channels)
        return false;
    axis->sources *= channels;
    axis->results *= channels;
    axis->dilation *= channels;
    axis->pad *= channels;
    form->source.axis[AXIS_W] = form->result.axis[AXIS_W] = 1;
    form->interleaved = channels;
    form->units = 1;
    return true;
}

static int64_t phase_results(const stencil_axis *axis) {
    return ceil_div(axis->results, axis->spread);
}

/* Taps that meet the same phase of the source share a segment, unless they lie so far apart that
 * one segment each is less to copy. */
static staged_axis source_segments(const stencil_axis *axis, int64_t results) {
    int64_t phases = axis->step / greatest_common_divisor(axis->step, axis->dilation);
    if (phases < axis->taps) {
        int64_t last = (axis->taps - 1) / phases * phases;
        int64_t length = results + (tap_source(axis, last) - tap_source(axis, 0)) / axis->step;
        if (count_mul(phases, length) <= axis->taps * results)
            return (staged_axis){.segments = phases, .length = length};
    }
    return (staged_axis){.segments = axis->taps, .length = results};
}

static void set_pitches(staged_shape *shape, lane_use lanes) {
    /* Rows that lie a multiple of this apart would crowd into a few cache sets. */
    const int64_t crowded = 512 / sizeof(real);
    int64_t pitch = lanes == LANES_ARE_CHANNELS ? LANES : 1;
    for (int index = AXES - 1; index >= 0; index--) {
        staged_axis *axis = &shape->axis[index];
        axis->pitch = pitch;
        axis->segment_pitch = count_mul(pitch, axis->length);
        if (index == AXIS_W)
            axis->segment_pitch = round_up(axis->segment_pitch, LANES);
        pitch = count_mul(axis->segment_pitch, axis->segments);
        if (pitch % crowded == 0)
            pitch += LANES;
    }
    shape->size = pitch;
}

/* Fills in all that follows from `box`. */
static void shape_box(staged_plan *plan) {
    const stencil *form = &plan->stencil;
    plan->places = form->batch;
    plan->box_blocks = form->phases;
    for (int index = 0; index < AXES; index++) {
        const stencil_axis *axis = &form->axis[index];
        int64_t results = plan->box[index];
        plan->source.axis[index] = source_segments(axis, results);
        plan->result.axis[index] = (staged_axis){.segments = axis->spread, .length = results};
        plan->boxes[index] = ceil_div(phase_results(axis), results);
        plan->places *= plan->boxes[index];
        plan->box_blocks *= results / plan->block[index];
    }
    set_pitches(&plan->source, form->lanes);
    set_pitches(&plan->result, form->lanes);
}

static double staged_bytes(const staged_plan *plan) {
    return ((double)plan->source.size * (double)plan->stencil.reads + (double)plan->result.size) *
           sizeof(real);
}

/* For one block of each phase. Two multiply-adds issue in a cycle, but each sum waits four for its
 * last one, and loads that straddle cache lines take longer. */
static double block_cycles(const staged_plan *plan) {
    const stencil *form = &plan->stencil;
    int64_t taps = form->axis[plan->slide].taps, period = run_period(plan);
    double runs = (double)(period * ceil_div(ceil_div(taps, period), MAX_RUN));
    double length = (double)taps / runs;
    double multiplies = length * (double)max_i64(plan->rows, 8) / 2;
    /* Measured: on rows that a stride has split up, they get about 70% of that rate. */
    const stencil_axis *height = &form->axis[AXIS_H];
    if (form->lanes == LANES_ARE_PIXELS && height->step * height->spread > 1)
        multiplies *= 1.4;
    double loads = (plan->rows + 2 * length) * (form->lanes == LANES_ARE_CHANNELS ? 0.5 : 0.8);
    double run = (multiplies > loads ? multiplies : loads) + (plan->weight_grad ? 4 : 2);
    return (double)form->terms / length * run + (double)form->phases * (plan->rows + 4);
}

/* To move one channel of a box between a tensor and its staged copy. */
static double staging_cycles(const staged_plan *plan, const staged_shape *shape,
                             const image_strides *strides, int64_t step) {
    const staged_axis *row = &shape->axis[AXIS_W];
    double vectors = (double)shape->size * sizeof(real) / VEC_BYTES;
    if (plan->stencil.lanes == LANES_ARE_CHANNELS) {
        /* Transposing a part of each plane fetches the same cache lines several times. */
        double transposing = plan->places > plan->stencil.batch ? 14 : 4.5;
        bool picks = plan->stencil.reads > 1 || plan->stencil.writes > 1;
        double copying = sets_reached(strides->axis[AXIS_W]) == 1 ? 10 : picks ? 7 : 3.5;
        return vectors * (strides->channel == 1 ? copying : transposing);
    }
    double rows = (double)shape->size / (double)row->segment_pitch;
    bool by_values = strides->axis[AXIS_W] > 1 || step > 2;
    return rows * 4 + (by_values ? 2.5 * (double)shape->size : vectors * 2 * (double)step);
}

static double plan_cycles(const staged_plan *plan) {
    const stencil *form = &plan->stencil;
    const stencil_axis *row = &form->axis[AXIS_W];
    double blocks = (double)form->batch;
    for (int axis = 0; axis < AXES; axis++)
        blocks *= (double)ceil_div(phase_results(&form->axis[axis]), plan->block[axis]);
    double reading = staging_cycles(plan, &plan->source, &form->source, row->step);
    double writing = staging_cycles(plan, &plan->result, &form->result, row->spread);
    if (results_are_vectors(form) && row->results >= plan->block[AXIS_W])
        writing = 0;
    double place = 60 + reading * (double)form->reads + writing * (double)form->filters;
    return (double)form->units *
           (blocks * block_cycles(plan) * (double)form->filters + place * (double)plan->places);
}

static void set_box(staged_plan *plan, int axis, int64_t results) {
    plan->box[axis] = round_up(results, plan->block[axis]);
    shape_box(plan);
    plan->cycles = plan_cycles(plan);
}

/* Starts from a box that is too large for the caches, unless it is the whole image. */
static void set_block(staged_plan *plan, int slide, int rows) {
    plan->slide = slide;
    plan->rows = rows;
    for (int axis = 0; axis < AXES; axis++) {
        bool along_lanes = axis == AXIS_W && plan->stencil.lanes != LANES_ARE_CHANNELS;
        plan->vector[axis] = along_lanes ? LANES : 1;
        plan->block[axis] = plan->vector[axis] * (axis == slide ? rows : 1);
        int64_t results = phase_results(&plan->stencil.axis[axis]);
        int64_t pieces = ceil_div(results, axis == AXIS_W ? 8192 : 256);
        plan->box[axis] = round_up(ceil_div(results, pieces), plan->block[axis]);
    }
    set_box(plan, slide, plan->box[slide]);
}

static void choose_block(staged_plan *plan) {
    const stencil *form = &plan->stencil;
    staged_plan trial = *plan;
    plan->rows = 0;
    for (int slide = AXIS_H; slide < AXES; slide++) {
        /* The rows of a block share their weights, so they must start on the same channel. */
        if (slide == AXIS_W && LANES % form->interleaved != 0)
            continue;
        for (int rows = PLAIN_BLOCK; rows >= SHORT_BLOCK; rows--) {
            set_block(&trial, slide, rows);
            if (plan->rows == 0 || trial.cycles < plan->cycles)
                *plan = trial;
        }
    }
}

/* Halves the box along the axis where that costs least. False if it is down to one block. */
static bool halve_box(const staged_plan *plan, staged_plan *half) {
    bool found = false;
    for (int axis = 0; axis < AXES; axis++) {
        if (plan->box[axis] == plan->block[axis])
            continue;
        staged_plan trial = *plan;
        set_box(&trial, axis, plan->box[axis] / 2);
        if (!found || trial.cycles < half->cycles)
            *half = trial;
        found = true;
    }
    return found;
}

static double unit_cycles(const staged_plan *plan) {
    return plan->cycles / (double)plan->places / (double)plan->stencil.units;
}

static void choose_box(staged_plan *plan) {
    for (;;) {
        bool must = staged_bytes(plan) > L2_BOX_BYTES ||
                    unit_cycles(plan) > 2 * stencil_tile_cycles(&plan->stencil, plan->cycles);
        staged_plan half;
        if ((!must && staged_bytes(plan) <= L1_BOX_BYTES) || !halve_box(plan, &half))
            return;
        if (!must && half.cycles > plan->cycles * 1.05)
            return;
        *plan = half;
    }
}

/* Units share a tile's list of a box, and places share its tables of weights. Neighbouring units
 * of a channels-last image also share cache lines. */
static void choose_tiles(staged_plan *plan) {
    const stencil *form = &plan->stencil;
    int64_t wanted = (int64_t)(stencil_tile_cycles(form, plan->cycles) / unit_cycles(plan)) + 1;
    bool channels_last = form->source.channel == 1 || form->result.channel == 1;
    int64_t units =
        channels_last ? max_i64(wanted, ADJACENT_UNITS) : max_i64(wanted / form->batch, 1);
    int64_t table_bytes = form->filters * table_size(plan) * (int64_t)sizeof(real);
    plan->tile_units = equal_piece(form->units, min_i64(units, TILE_TABLE_BYTES / table_bytes));
    plan->unit_tiles = ceil_div(form->units, plan->tile_units);
    int64_t places = ceil_div(wanted, plan->tile_units);
    if (plan->weight_grad)
        places = min_i64(places, MAX_SUMMED_BLOCKS / plan->box_blocks);
    plan->tile_places = equal_piece(plan->places, places);
    plan->place_tiles = ceil_div(plan->places, plan->tile_places);
}

/* Where lanes are channels a box lists each pixel, and sorts those of strided planes. */
static double listing_cycles(const staged_plan *plan) {
    const stencil *form = &plan->stencil;
    if (form->lanes != LANES_ARE_CHANNELS)
        return 0;
    const staged_axis *source = &plan->source.axis[AXIS_W], *result = &plan->result.axis[AXIS_W];
    double pixels = (double)(plan->source.size + plan->result.size) * sizeof(real) / VEC_BYTES;
    double sorted = (double)(source->segments > 1 ? source->segments * source->length : 0) +
                    (double)(result->segments > 1 ? result->segments * result->length : 0);
    int64_t boxes = max_i64(plan->place_tiles, plan->places / form->batch);
    double box = form->source.channel == 1 ? pixels * 8 : pixels * 16 + sorted * 80;
    return box * (double)plan->unit_tiles * (double)boxes;
}

static double setup_cycles(const staged_plan *plan) {
    const stencil *form = &plan->stencil;
    double tables = (double)plan->place_tiles * (double)form->units * (double)form->filters;
    double entry = form->lanes == LANES_ARE_PIXELS && !plan->weight_grad ? 2 : GATHER_CYCLES;
    return 3000 + listing_cycles(plan) + (double)form->terms * (40 + tables * entry);
}

bool staged_plan_make(staged_plan *plan, const conv_problem *problem, lane_use lanes) {
    *plan = (staged_plan){.stencil = stencil_of(problem, lanes),
                          .weight_grad = problem->pass == PASS_WEIGHT_GRAD};
    stencil *form = &plan->stencil;
    if (!is_narrow(form) || (lanes == LANES_ARE_INTERLEAVED && !fold_channels(form)) ||
        (lanes == LANES_ARE_CHANNELS && result_channels(form) == 1))
        return false;
    plan->table_pitch = round_up(LANES + form->interleaved - 1, LANES);
    choose_block(plan);
    choose_box(plan);
    if (staged_bytes(plan) > MAX_STAGED_BYTES)
        return false;
    choose_tiles(plan);
    plan->cycles = stencil_cycles(form, plan->cycles) + setup_cycles(plan);
    return true;
}
