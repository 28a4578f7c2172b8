#include "kernels/conv/depthwise/sweep/walk.h"

#include <math.h>

#include "kernels/simd/shuffle.h"

/* How far ahead of itself a sweep asks for cache lines, at least, in values. */
enum { PIXELS_AHEAD = 2048 / sizeof(real), CHANNELS_AHEAD = 2 * CACHE_LINE / sizeof(real) };

sweep_job sweep_job_of(const sweep_plan *plan, const conv_operands *operands,
                       const workspace *space) {
    const stencil *form = &plan->stencil;
    const stencil_axis *axis = form->axis;
    sweep_shape copied = plan->shape;
    copied.reading = READ_WHOLE;
    sweep_job job = {.plan = plan,
                     .space = space,
                     .source = form->flipped ? operands->output : operands->input,
                     .result = form->flipped ? operands->input : operands->output,
                     .in_place = roll_choose(plan->shape, plan->weight_grad),
                     .from_copy = roll_choose(copied, plan->weight_grad),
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

static image_pair sum_of(image_pair a, image_pair b) {
    return (image_pair){a.source + b.source, a.result + b.result};
}

/* One unit in the tile's current place. */
typedef struct {
    image_pair start;
    image_pair ahead; /* The start of what to prefetch. */
    bool exact;       /* Read only the values that the results depend on. */
} sweep_unit;

static inline prefetch_cursor cursor_at(const real *tensor, int64_t start, int64_t step) {
    return (prefetch_cursor){(uintptr_t)tensor + (uintptr_t)start * sizeof(real),
                             step * (int64_t)sizeof(real)};
}

/* Without gaps, each strip prefetches the next share of memory, which streams best. Otherwise it
 * takes its own values in a later unit, and strips that share cache lines take turns with rows. */
static inline void aim_ahead(const sweep_job *job, const sweep_place *place, sweep_unit *unit,
                             roll_task *task, int64_t strip) {
    const int64_t sharers = CACHE_LINE / VEC_BYTES;
    const sweep_line *line = task->line;
    if (job->plan->gapless) {
        task->source_ahead = cursor_at(job->source, unit->ahead.source, sharers * LANES);
        task->result_ahead = cursor_at(job->result, unit->ahead.result, sharers * LANES);
        unit->ahead = sum_of(unit->ahead, place->share);
        return;
    }
    image_pair ahead = {line->source + task->strip->source[task->taps / 2] +
                            strip % sharers * task->source_step,
                        line->result + task->strip->result + strip % sharers * task->result_step};
    ahead = sum_of(ahead, unit->ahead);
    task->source_ahead = cursor_at(job->source, ahead.source, sharers * task->source_step);
    task->result_ahead = cursor_at(job->result, ahead.result, sharers * task->result_step);
}

/* Returns a probe of its results. */
static inline vec sweep_line_of(const sweep_job *job, const sweep_tile *tile, sweep_unit *unit,
                                roll_task *task) {
    const sweep_place *place = tile->place;
    const sweep_line *line = task->line;
    const real *addend = job->epilogue.addend;
    const image_pair start = {unit->start.source + line->source, unit->start.result + line->result};
    /* The offsets within a row that stay in the tensors on every row. */
    range sources = {-start.source,
                     job->sizes.source - start.source - (line->sources - 1) * task->source_step};
    int64_t last_result =
        job->plan->weight_grad
            ? job->sizes.result - start.result - (line->results - 1) * task->result_step - LANES
            : INT64_MAX;
    task->source = job->source + start.source;
    task->whole_results = whole_results(task);
    vec probe = vec_zero();
    for (int64_t i = 0; i < place->strip_count; i++) {
        const sweep_strip *strip = task->strip = &place->strips[i];
        task->columns = strip->source;
        task->results = job->result + start.result + strip->result;
        task->addend = addend ? addend + start.result + strip->result : NULL;
        aim_ahead(job, place, unit, task, i);
        bool inside = strip->reach.begin >= sources.begin && strip->reach.end <= sources.end &&
                      strip->result <= last_result;
        probe += inside && !unit->exact ? job->in_place(task)
                                        : roll_from_copy(job, tile, *task, start.source);
    }
    return probe;
}

static void sweep_lines(const sweep_job *job, const sweep_tile *tile, sweep_unit *unit,
                        roll_task *task) {
    const sweep_place *place = tile->place;
    for (;; unit->exact = true) {
        vec probe = vec_zero();
        for (task->line = place->lines; task->line < place->lines + place->line_count; task->line++)
            probe += sweep_line_of(job, tile, unit, task);
        if (unit->exact || isfinite(vec_total(probe)))
            return;
    }
}

/* From a batch item's start. */
static image_pair unit_start(const stencil *form, int64_t unit) {
    int64_t channel = unit_channel(form, unit);
    int64_t group = form->writes == 1 ? channel : channel / form->writes;
    return (image_pair){group * form->source.channel, channel * form->result.channel};
}

static image_pair slice_start(const stencil *form, const image_box *box) {
    int64_t item = box->items.begin, slice = box->axis[AXIS_D].begin;
    return (image_pair){image_offset(&form->source, item, 0, slice, 0, 0),
                        image_offset(&form->result, item, 0, slice, 0, 0)};
}

/* Where a box starts in the result, and about where it starts to read new values of the source. */
static image_pair box_start(const stencil *form, const image_box *box) {
    image_pair start = slice_start(form, box);
    for (int i = AXIS_H; i < AXES; i++) {
        const stencil_axis *axis = &form->axis[i];
        int64_t result = box->axis[i].begin;
        start =
            sum_of(start, (image_pair){min_i64(result * axis->step / axis->spread, axis->sources) *
                                           form->source.axis[i],
                                       result * form->result.axis[i]});
    }
    return start;
}

static image_pair difference(image_pair a, image_pair b) {
    return (image_pair){a.source - b.source, a.result - b.result};
}

/* The units between a sweep and the one whose cache lines it asks for. */
static int64_t lead_of(const sweep_plan *plan, const sweep_tile *tile) {
    int64_t lead = plan->stencil.lanes == LANES_ARE_CHANNELS
                       ? CHANNELS_AHEAD / LANES
                       : ceil_div(PIXELS_AHEAD, tiling_pixels(&plan->places));
    return min_i64(lead * plan->stencil.writes, range_size(tile->units));
}

/* Where lanes are channels and there are no gaps, the units between them prefetch the next rows. */
static image_pair next_rows(const sweep_plan *plan, const image_box *box) {
    const stencil *form = &plan->stencil;
    const stencil_axis *axis = &form->axis[AXIS_H];
    const range rows = box->axis[AXIS_H];
    image_box next = *box;
    next.axis[AXIS_H].begin = rows.end;
    next.axis[AXIS_W].begin = 0;
    image_pair start = box_start(form, &next);
    int64_t reach = (axis->taps - 1) * axis->dilation - axis->pad - (axis->step - 1);
    int64_t pixels = box->axis[AXIS_W].begin * range_size(rows);
    start.source += clamp_i64(reach / axis->spread, 0, axis->sources) * form->source.axis[AXIS_H] +
                    pixels * axis->step * axis->step / (axis->spread * axis->spread) *
                        form->source.axis[AXIS_W];
    start.result += pixels * form->result.axis[AXIS_W];
    return start;
}

static void sweep_units(const sweep_job *job, const sweep_tile *tile, const image_box *next,
                        roll_task *task) {
    const sweep_plan *plan = job->plan;
    const stencil *form = &plan->stencil;
    const image_box *box = &tile->place->box;
    const bool channels = form->lanes == LANES_ARE_CHANNELS;
    const int64_t lead = lead_of(plan, tile), units = range_size(tile->units);
    const image_pair slice = slice_start(form, box),
                     onward = difference(box_start(form, next), box_start(form, box));
    const image_pair here = plan->gapless ? box_start(form, box) : slice;
    sweep_unit unit = {.ahead = channels && plan->gapless ? next_rows(plan, box) : here};
    for (int64_t index = tile->units.begin; index < tile->units.end; index++) {
        unit.start = sum_of(slice, unit_start(form, index));
        unit.exact = false;
        if (!channels || !plan->gapless)
            unit.ahead = sum_of(here, index + lead < tile->units.end
                                          ? unit_start(form, index + lead)
                                          : sum_of(onward, unit_start(form, index + lead - units)));
        task->table = unit_table(plan, tile, index);
        task->lanes =
            channels ? min_i64(result_channels(form) - index * LANES, LANES) : tile->place->lanes;
        sweep_lines(job, tile, &unit, task);
    }
}

void sweep_walk(const sweep_job *job, const sweep_tile *tile) {
    const sweep_plan *plan = job->plan;
    roll_task task = {.taps = plan->shape.taps,
                      .source_step = line_steps(plan).source,
                      .result_step = line_steps(plan).result,
                      .live_weights = tile->live_weights,
                      .relu = job->epilogue.relu};
    image_box next = tiling_box(&plan->places, tile->places.begin);
    for (int64_t place = tile->places.begin; place < tile->places.end; place++) {
        sweep_place_move(tile->place, plan, &next);
        next = tiling_box(&plan->places, place + 1);
        sweep_units(job, tile, &next, &task);
    }
}
