/* The forward pass and the input gradient: stage a box, slide each filter over it, emit. */
#include "kernels/conv/depthwise/slide.h"
#include "kernels/conv/depthwise/staging.h"

typedef struct {
    const stencil_plan *plan;
    const workspace *space;
    tap_list taps;
    const real *source, *weight, *bias;
    result_target target;
} image_job;

typedef struct {
    stencil_box box;
    real *tables; /* For each filter of the tile's units. */
} image_seat;

static image_seat seat_take(arena *from, const stencil_plan *plan) {
    int64_t values = plan->tile_units * plan->stencil.filters * table_size(plan);
    image_seat seat = {.box = box_take(from, plan)};
    seat.tables = arena_take(from, (size_t)values * sizeof(real));
    return seat;
}

scratch_size stencil_image_scratch(const stencil_plan *plan) {
    arena shared = {0}, seat = {0};
    tap_list_take(&shared, plan);
    seat_take(&seat, plan);
    return (scratch_size){.shared = shared.used, .per_seat = seat.used};
}

static void fill_table(const image_job *job, real *table, int64_t unit, int64_t filter) {
    const stencil *form = &job->plan->stencil;
    const tap_term *terms = job->taps.terms;
    const int64_t pitch = job->plan->table_pitch, count = form->terms;
    bool uniform = form->lanes == LANES_ARE_PIXELS;
    for (int64_t entry = 0; entry < (uniform ? 1 : pitch); entry++) {
        int64_t channel = table_channel(form, unit, filter, entry);
        const real *weights = job->weight + channel_weights(form, channel);
        for (int64_t term = 0; term < count; term++)
            table[term * pitch + entry] = weights[terms[term].weight];
        table[count * pitch + entry] = job->bias ? job->bias[channel] : 0;
    }
    for (int64_t term = 0; uniform && term <= count; term++)
        vec_store(table + term * pitch, vec_splat(table[term * pitch]));
}

static void compute_filter(const image_job *job, const stencil_box *box, const real *table,
                           int64_t offset, int64_t unit) {
    const stencil_plan *plan = job->plan;
    const stencil *form = &plan->stencil;
    result_target target = {.values = job->target.values + offset,
                            .addend = job->target.addend ? job->target.addend + offset : NULL,
                            .relu = job->target.relu};
    if (box->in_place) {
        slide_filter(plan, &job->taps, box, table, target.values, target.relu);
        return;
    }
    slide_filter(plan, &job->taps, box, table, box->result.staged, false);
    if (form->lanes == LANES_ARE_CHANNELS)
        emit_lanes(plan, &target, &box->result, unit);
    else
        emit_rows(&target, &box->result, form->axis[AXIS_W].spread * form->result.axis[AXIS_W]);
}

static void image_tile(const void *context, int64_t tile, int seat_number) {
    const image_job *job = context;
    const stencil_plan *plan = job->plan;
    const stencil *form = &plan->stencil;
    image_seat seat = seat_take(&(arena){.base = workspace_seat(job->space, seat_number)}, plan);
    range places = range_piece(tile / plan->unit_tiles, plan->tile_places, plan->places);
    range units = range_piece(tile % plan->unit_tiles, plan->tile_units, form->units);

    real *table = seat.tables;
    for (int64_t unit = units.begin; unit < units.end; unit++)
        for (int64_t filter = 0; filter < form->filters; filter++, table += table_size(plan))
            fill_table(job, table, unit, filter);

    for (int64_t place = places.begin; place < places.end; place++) {
        int64_t item = place % form->batch;
        box_move(&seat.box, plan, place / form->batch, !job->target.addend);
        table = seat.tables;
        for (int64_t unit = units.begin; unit < units.end; unit++) {
            stage_source(plan, &seat.box.source, job->source + item * form->source.batch, unit);
            for (int64_t filter = 0; filter < form->filters; filter++, table += table_size(plan))
                compute_filter(job, &seat.box, table, result_start(form, item, unit, filter), unit);
        }
    }
}

void stencil_image_run(const stencil_plan *plan, const conv_operands *operands,
                       const workspace *space) {
    bool flipped = plan->stencil.flipped;
    image_job job = {.plan = plan,
                     .space = space,
                     .taps = tap_list_take(&(arena){.base = space->shared}, plan),
                     .source = flipped ? operands->output : operands->input,
                     .weight = operands->weight,
                     .bias = operands->epilogue.bias,
                     .target = {.values = flipped ? operands->input : operands->output,
                                .addend = operands->epilogue.addend,
                                .relu = operands->epilogue.relu}};
    tap_list_fill(&job.taps, plan);
    team_run(space->team, plan->place_tiles * plan->unit_tiles, image_tile, &job);
}
