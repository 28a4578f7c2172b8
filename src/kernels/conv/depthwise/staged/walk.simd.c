#include "kernels/conv/depthwise/staged/walk.h"

/* Channels last, a unit this far on starts in a later cache line, however the tensor is aligned. */
enum { UNITS_AHEAD = LINE_VECTORS + 1 };

static staged_tile tile_take(arena *from, const staged_plan *plan) {
    int64_t values = plan->tile_units * plan->stencil.filters * table_size(plan);
    staged_tile tile = {.box = box_take(from, plan)};
    tile.tables = arena_take(from, (size_t)values * sizeof(real));
    return tile;
}

size_t staged_tile_bytes(const staged_plan *plan) {
    arena seat = {0};
    tile_take(&seat, plan);
    return seat.used;
}

staged_tile staged_tile_open(const staged_job *job, int64_t place_tile, int64_t unit_tile,
                             int seat) {
    const staged_plan *plan = job->plan;
    staged_tile tile = tile_take(&(arena){.base = workspace_seat(job->space, seat)}, plan);
    tile.places = range_piece(place_tile, plan->tile_places, plan->places);
    tile.units = range_piece(unit_tile, plan->tile_units, plan->stencil.units);
    return tile;
}

static image_pair unit_start(const stencil *form, int64_t item, int64_t unit) {
    int64_t channel = unit * (form->lanes == LANES_ARE_CHANNELS ? LANES : form->writes);
    int64_t group = form->lanes == LANES_ARE_CHANNELS ? channel / form->writes : unit;
    return (image_pair){item * form->source.batch + group * form->reads * form->source.channel,
                        item * form->result.batch + channel * form->result.channel};
}

/* Where the box's lists would have to start to describe this unit of the next place. */
static image_pair next_place_start(const staged_plan *plan, const staged_tile *tile, int64_t place,
                                   int64_t unit) {
    const stencil *form = &plan->stencil;
    int64_t item = (place + 1) % form->batch;
    image_pair start = unit_start(form, item, unit);
    if (item > 0)
        return start;
    range next[AXES];
    box_results(plan, tile->box.index + 1, next);
    for (int i = 0; i < AXES; i++) {
        int64_t shift = next[i].begin - tile->box.results[i].begin;
        int64_t sources = form->axis[i].sources;
        start.result += shift * form->result.axis[i];
        start.source +=
            clamp_i64(shift / form->axis[i].spread * form->axis[i].step, -sources, sources) *
            form->source.axis[i];
    }
    return start;
}

static lookahead lookahead_at(const box_side *side, const real *tensor, int64_t start) {
    return (lookahead){.tensor = (uintptr_t)tensor + (uintptr_t)start * sizeof(real),
                       .line = side->lines,
                       .end = side->lines + side->line_count,
                       .per_block = side->lines_per_block};
}

/* Neighbouring units of a channels-last image lie in the same cache lines, so they each ask for a
 * part of those of a later unit. */
static void share_lookahead(lookahead *ahead, int64_t unit) {
    int64_t part = round_up(ceil_div(ahead->end - ahead->line, LINE_VECTORS), LINE_GROUP);
    ahead->line += min_i64(unit % LINE_VECTORS * part, ahead->end - ahead->line);
    ahead->end = ahead->line + min_i64(part, ahead->end - ahead->line);
    ahead->per_block = ceil_div(ahead->per_block, LINE_VECTORS);
}

static void aim_ahead(slide_task *task, const staged_job *job, const staged_tile *tile,
                      int64_t place, int64_t item, int64_t unit) {
    const stencil *form = &job->plan->stencil;
    const bool shares = form->lanes == LANES_ARE_CHANNELS && form->source.channel == 1 &&
                        form->result.channel == 1 && range_size(tile->units) >= UNITS_AHEAD;
    const int64_t later = unit + (shares ? UNITS_AHEAD : 1);
    image_pair next = later < tile->units.end ? unit_start(form, item, later)
                                              : next_place_start(job->plan, tile, place,
                                                                 later - range_size(tile->units));
    task->ahead[0] = lookahead_at(&tile->box.source, job->source, next.source);
    task->ahead[1] = lookahead_at(&tile->box.result, job->result.values, next.result);
    if (shares) {
        share_lookahead(&task->ahead[0], unit);
        share_lookahead(&task->ahead[1], unit);
    }
}

static void compute_results(const staged_job *job, slide_task *task, int64_t start, int64_t unit) {
    const stencil *form = &job->plan->stencil;
    const box_side *side = &task->box->result;
    result_target target = {.values = job->result.values + start,
                            .addend = job->result.addend ? job->result.addend + start : NULL,
                            .relu = job->result.relu};
    task->results = task->box->in_place ? target.values : side->staged;
    task->relu = task->box->in_place && target.relu;
    slide_filter(task);
    if (task->box->in_place)
        return;
    if (form->lanes == LANES_ARE_CHANNELS)
        emit_lanes(job->plan, &target, side, unit);
    else
        emit_rows(&target, side, form->axis[AXIS_W].spread * form->result.axis[AXIS_W]);
}

static void correlate_results(const staged_job *job, slide_task *task, int64_t start,
                              int64_t unit) {
    const stencil *form = &job->plan->stencil;
    const box_side *side = &task->box->result;
    real *results = job->result.values + start;
    task->results = task->box->in_place ? results : side->staged;
    if (!task->box->in_place && form->lanes == LANES_ARE_CHANNELS)
        stage_result_lanes(job->plan, side, results, unit);
    else if (!task->box->in_place)
        stage_rows(side->staged, side, results, form->result.axis[AXIS_W]);
    slide_correlate(task);
}

static void walk_place(const staged_job *job, staged_tile *tile, int64_t place) {
    const staged_plan *plan = job->plan;
    const stencil *form = &plan->stencil;
    const staged_box *box = &tile->box;
    box_move(&tile->box, plan, place / form->batch, !job->result.addend);
    int64_t item = place % form->batch;
    slide_task task = {.plan = plan, .taps = &job->taps, .box = box};
    for (int64_t unit = tile->units.begin; unit < tile->units.end; unit++) {
        image_pair start = unit_start(form, item, unit);
        aim_ahead(&task, job, tile, place, item, unit);
        stage_source(plan, &box->source, job->source + start.source, unit);
        for (int64_t filter = 0; filter < form->filters; filter++) {
            task.table = tile_table(plan, tile, unit, filter);
            int64_t results = start.result + filter * form->result.channel;
            if (plan->weight_grad)
                correlate_results(job, &task, results, unit);
            else
                compute_results(job, &task, results, unit);
        }
    }
}

void staged_walk(const staged_job *job, staged_tile *tile) {
    for (int64_t place = tile->places.begin; place < tile->places.end; place++)
        walk_place(job, tile, place);
}
