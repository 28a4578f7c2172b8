#include "kernels/conv/depthwise/sweep/walk.h"

#include <math.h>

#include "kernels/conv/depthwise/sweep/ahead.h"
#include "kernels/simd/shuffle.h"

sweep_job sweep_job_of(const sweep_plan *plan, const conv_operands *operands,
                       const workspace *space) {
    const stencil *form = &plan->stencil;
    const stencil_axis *axis = form->axis;
    sweep_shape copied = plan->shape;
    copied.reading = READ_WHOLE;
    roll_function *(*choose)(sweep_shape) = plan->weight_grad ? roll_correlator : roll_filter;
    sweep_job job = {.plan = plan,
                     .space = space,
                     .source = form->flipped ? operands->output : operands->input,
                     .result = form->flipped ? operands->input : operands->output,
                     .in_place = choose(plan->shape),
                     .from_copy = choose(copied),
                     .weight = operands->weight,
                     .epilogue = operands->epilogue};
    job.sizes.source = 1 + image_offset(&form->source, form->batch - 1,
                                        form->groups * form->reads - 1, axis[AXIS_D].sources - 1,
                                        axis[AXIS_H].sources - 1, axis[AXIS_W].sources - 1);
    job.sizes.result = 1 + image_offset(&form->result, form->batch - 1, result_channels(form) - 1,
                                        axis[AXIS_D].results - 1, axis[AXIS_H].results - 1,
                                        axis[AXIS_W].results - 1);
    return job;
}

static sweep_tile tile_take(arena *from, const sweep_plan *plan) {
    int64_t sources = MAX_LINE_RESULTS * plan->shape.step + plan->shape.taps;
    sweep_tile tile = {.place = arena_take(from, sizeof *tile.place)};
    tile.tables = arena_take(from, (size_t)(plan->tile_units * unit_vectors(plan)) * sizeof(vec));
    tile.source_copy = arena_take(from, (size_t)(sources * plan->shape.taps) * sizeof(vec));
    tile.result_copy = arena_take(from, MAX_LINE_RESULTS * sizeof(vec));
    tile.live_weights = arena_take(from, (size_t)table_vectors(plan->shape) * sizeof(vec));
    return tile;
}

size_t sweep_tile_bytes(const sweep_plan *plan) {
    arena seat = {0};
    tile_take(&seat, plan);
    return seat.used;
}

sweep_tile sweep_tile_open(const sweep_job *job, int64_t place_tile, int64_t unit_tile, int seat) {
    const sweep_plan *plan = job->plan;
    sweep_tile tile = tile_take(&(arena){.base = workspace_seat(job->space, seat)}, plan);
    tile.places = range_piece(place_tile, plan->tile_places, tiling_count(&plan->places));
    tile.units = range_piece(unit_tile, plan->tile_units, plan->stencil.units);
    tile.place->box = (image_box){0};
    return tile;
}

/* Runs the task on a copy of the live lanes of its source, which starts at this offset. */
static vec roll_from_copy(const sweep_job *job, const sweep_tile *tile, roll_task task,
                          int64_t source) {
    const sweep_shape shape = job->plan->shape;
    const int64_t columns = shape_columns(shape), rows = task.line->sources;
    int64_t offsets[MAX_TAPS];
    memset(tile->source_copy, 0, (size_t)(rows * columns) * sizeof(vec));
    for (int64_t column = 0; column < columns; column++) {
        offsets[column] = column * LANES;
        for (int64_t lane = 0; lane < task.lanes; lane++) {
            if (!task.strip->live[column][lane])
                continue;
            int64_t distance =
                shape.reading == READ_WHOLE ? lane : lane * shape.step / shape.spread;
            const real *from = job->source + (source + task.strip->source[column] + distance);
            real *to = (real *)(tile->source_copy + column) + lane;
            for (int64_t row = 0; row < rows; row++)
                to[row * columns * LANES] = from[row * task.source_step];
        }
    }
    task.source = (const real *)tile->source_copy;
    task.source_step = columns * LANES;
    task.columns = offsets;
    if (job->plan->weight_grad) {
        for (int64_t row = 0; row < task.line->results; row++)
            tile->result_copy[row] =
                vec_load_first(task.results + row * task.result_step, task.lanes);
        task.results = (real *)tile->result_copy;
        task.result_step = LANES;
    }
    return job->from_copy(&task);
}

/* Spare lanes may fall on later results of the same line, where those follow with no gap. */
static int64_t whole_results(const roll_task *task) {
    if (task->lanes == LANES)
        return task->line->results;
    if (task->result_step != task->lanes)
        return 0;
    return max_i64(task->line->results - (LANES - 1) / (int)task->lanes, 0);
}

/* One unit in the tile's current place. */
typedef struct {
    image_pair start;
    bool exact; /* Read only the values that the results depend on. */
    sweep_ahead ahead;
} sweep_unit;

/* The offsets within a row that lie in the tensor on each of these rows. */
static inline range offsets_inside(int64_t size, int64_t start, int64_t rows, int64_t step) {
    return (range){-start, size - start - (rows - 1) * step};
}

/* Sweeps each strip of the task's line. Returns a probe of the results. */
static inline vec sweep_strips(const sweep_job *job, const sweep_tile *tile, sweep_unit *unit,
                               roll_task *task) {
    const sweep_place *place = tile->place;
    const sweep_line *line = task->line;
    const real *addend = job->epilogue.addend;
    const image_pair start = pair_sum(unit->start, (image_pair){line->source, line->result});
    range sources =
        offsets_inside(job->sizes.source, start.source, line->sources, task->source_step);
    range results =
        offsets_inside(job->sizes.result, start.result, line->results, task->result_step);
    task->source = job->source + start.source;
    task->whole_results = whole_results(task);
    vec probe = vec_zero();
    for (int64_t i = 0; i < place->strip_count; i++) {
        const sweep_strip *strip = task->strip = &place->strips[i];
        task->columns = strip->source;
        task->results = job->result + start.result + strip->result;
        task->addend = addend ? addend + start.result + strip->result : NULL;
        ahead_aim(&unit->ahead, task, i);
        bool inside = strip->reach.begin >= sources.begin && strip->reach.end <= sources.end &&
                      (!job->plan->weight_grad || strip->result + LANES <= results.end);
        probe += inside && !unit->exact ? job->in_place(task)
                                        : roll_from_copy(job, tile, *task, start.source);
    }
    return probe;
}

/* False if some result isn't finite. */
static inline bool sweep_lines(const sweep_job *job, const sweep_tile *tile, sweep_unit *unit,
                               roll_task *task) {
    const sweep_place *place = tile->place;
    vec probe = vec_zero();
    for (task->line = place->lines; task->line < place->lines + place->line_count; task->line++)
        probe += sweep_strips(job, tile, unit, task);
    return isfinite(vec_total(probe));
}

static void sweep_units(const sweep_job *job, const sweep_tile *tile, const image_box *next,
                        roll_task *task) {
    const stencil *form = &job->plan->stencil;
    const image_pair slice = slice_start(form, &tile->place->box);
    sweep_unit unit = {.ahead = ahead_of(job, tile, next)};
    task->lanes = tile->place->lanes;
    for (int64_t index = tile->units.begin; index < tile->units.end; index++) {
        unit.start = pair_sum(slice, channel_start(form, index));
        ahead_start_unit(&unit.ahead, index);
        task->table = unit_table(job->plan, tile, index);
        unit.exact = false;
        while (!sweep_lines(job, tile, &unit, task) && !unit.exact)
            unit.exact = true;
    }
}

void sweep_walk(const sweep_job *job, const sweep_tile *tile) {
    const sweep_plan *plan = job->plan;
    roll_task task = {.taps = plan->shape.taps,
                      .source_step = line_steps(plan).source,
                      .result_step = line_steps(plan).result,
                      .live_weights = tile->live_weights,
                      .relu = job->epilogue.clamps};
    image_box next = tiling_box(&plan->places, tile->places.begin);
    for (int64_t place = tile->places.begin; place < tile->places.end; place++) {
        sweep_place_move(tile->place, plan, &next);
        next = tiling_box(&plan->places, place + 1);
        sweep_units(job, tile, &next, &task);
    }
}
