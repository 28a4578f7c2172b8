/* The weight gradient: stage a box, and sum its products with the results in tables of vectors. A
 * tile ends by adding those to its copy of the gradient. */
#include <math.h>

#include "kernels/conv/depthwise/slide.h"
#include "kernels/conv/depthwise/staging.h"
#include "kernels/conv/gradient_copies.h"

typedef struct {
    const stencil_plan *plan;
    const workspace *space;
    tap_list taps;
    gradient_copies copies;
    const real *source, *result;
} gradient_job;

typedef struct {
    stencil_box box;
    real *tables; /* For each filter of the tile's units. */
    size_t table_bytes;
} gradient_seat;

static gradient_job job_take(arena *from, const stencil_plan *plan, const conv_problem *problem) {
    gradient_job job = {.plan = plan, .taps = tap_list_take(from, plan)};
    job.copies = gradient_copies_take(from, problem, plan->place_tiles, plan->unit_tiles);
    return job;
}

static gradient_seat seat_take(arena *from, const stencil_plan *plan) {
    int64_t values = plan->tile_units * plan->stencil.filters * table_size(plan);
    gradient_seat seat = {.box = box_take(from, plan),
                          .table_bytes = (size_t)values * sizeof(real)};
    seat.tables = arena_take(from, seat.table_bytes);
    return seat;
}

scratch_size stencil_weight_grad_scratch(const stencil_plan *plan, const conv_problem *problem) {
    arena shared = {0}, seat = {0};
    job_take(&shared, plan, problem);
    seat_take(&seat, plan);
    return (scratch_size){.shared = shared.used, .per_seat = seat.used};
}

static void correlate_filter(const gradient_job *job, const stencil_box *box, real *table,
                             int64_t item, int64_t unit, int64_t filter) {
    const stencil_plan *plan = job->plan;
    const stencil *form = &plan->stencil;
    const real *results = job->result + result_start(form, item, unit, filter);
    if (box->in_place) {
        slide_correlate(plan, &job->taps, box, table, results);
        return;
    }
    if (form->lanes == LANES_ARE_CHANNELS)
        stage_result_lanes(plan, &box->result, results, unit);
    else
        stage_rows(box->result.staged, &box->result, results, form->result.axis[AXIS_W]);
    slide_correlate(plan, &job->taps, box, table, box->result.staged);
}

/* One weight's gradient in one place, from only the products that it depends on. */
static double plain_sum(const gradient_job *job, int64_t channel, const tap_term *term,
                        int64_t place) {
    const stencil *form = &job->plan->stencil;
    int64_t item = place % form->batch, shift[AXES], read = term->index;
    range box[AXES];
    box_results(job->plan, place / form->batch, box);
    for (int i = AXES - 1; i >= 0; i--) {
        const stencil_axis *axis = &form->axis[i];
        shift[i] = tap_source(axis, read % axis->taps);
        read /= axis->taps;
        range met = steps_inside(shift[i], axis->step, box[i].end, axis->sources);
        box[i] = (range){max_i64(met.begin, box[i].begin), met.end};
    }
    read += channel / form->writes * form->reads;
    if (form->lanes == LANES_ARE_INTERLEAVED) {
        box[AXIS_W].begin += floor_mod(channel - box[AXIS_W].begin, form->interleaved);
        read = channel = 0;
    }
    double sum = 0;
    for (int64_t d = box[AXIS_D].begin; d < box[AXIS_D].end; d++)
        for (int64_t h = box[AXIS_H].begin; h < box[AXIS_H].end; h++)
            for (int64_t w = box[AXIS_W].begin; w < box[AXIS_W].end; w += form->interleaved)
                sum += (double)job->result[image_offset(&form->result, item, channel, d, h, w)] *
                       job->source[image_offset(&form->source, item, read,
                                                d * form->axis[AXIS_D].step + shift[AXIS_D],
                                                h * form->axis[AXIS_H].step + shift[AXIS_H],
                                                w * form->axis[AXIS_W].step + shift[AXIS_W])];
    return sum;
}

/* A sum that isn't finite may have met the zeros that pad a box, so it is made again without. */
static double checked_sum(const gradient_job *job, double sum, int64_t channel, int64_t term,
                          range places) {
    if (isfinite(sum))
        return sum;
    sum = 0;
    for (int64_t place = places.begin; place < places.end && !isnan(sum); place++)
        sum += plain_sum(job, channel, &job->taps.terms[term], place);
    return sum;
}

static void add_table(const gradient_job *job, const gradient_share *share, const real *table,
                      int64_t first, range places) {
    const stencil *form = &job->plan->stencil;
    int64_t pitch = job->plan->table_pitch;
    int64_t period = form->lanes == LANES_ARE_CHANNELS ? LANES : form->interleaved;
    for (int64_t channel = first; channel < min_i64(first + period, result_channels(form));
         channel++) {
        double *totals = gradient_totals(share, channel, 0, form->reads);
        for (int64_t term = 0; term < form->terms; term++) {
            double sum = 0;
            for (int64_t entry = channel - first; entry < pitch; entry += period)
                sum += table[term * pitch + entry];
            totals[job->taps.terms[term].index] += checked_sum(job, sum, channel, term, places);
        }
    }
}

static void gradient_tile(const void *context, const gradient_share *share, int seat_number) {
    const gradient_job *job = context;
    const stencil_plan *plan = job->plan;
    const stencil *form = &plan->stencil;
    gradient_seat seat = seat_take(&(arena){.base = workspace_seat(job->space, seat_number)}, plan);
    range places = range_piece(share->places, plan->tile_places, plan->places);
    range units = range_piece(share->channels, plan->tile_units, form->units);

    memset(seat.tables, 0, seat.table_bytes);
    for (int64_t place = places.begin; place < places.end; place++) {
        int64_t item = place % form->batch;
        box_move(&seat.box, plan, place / form->batch, true);
        real *table = seat.tables;
        for (int64_t unit = units.begin; unit < units.end; unit++) {
            stage_source(plan, &seat.box.source, job->source + item * form->source.batch, unit);
            for (int64_t filter = 0; filter < form->filters; filter++, table += table_size(plan))
                correlate_filter(job, &seat.box, table, item, unit, filter);
        }
    }

    const real *table = seat.tables;
    for (int64_t unit = units.begin; unit < units.end; unit++)
        for (int64_t filter = 0; filter < form->filters; filter++, table += table_size(plan))
            add_table(job, share, table, table_channel(form, unit, filter, 0), places);
}

void stencil_weight_grad_run(const stencil_plan *plan, const conv_problem *problem,
                             const conv_operands *operands, const workspace *space) {
    gradient_job job = job_take(&(arena){.base = space->shared}, plan, problem);
    job.space = space;
    job.source = operands->input;
    job.result = operands->output;
    tap_list_fill(&job.taps, plan);
    gradient_copies_run(&job.copies, space->team, gradient_tile, &job, operands->weight);
}
