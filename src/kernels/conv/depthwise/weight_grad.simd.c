/* The weight gradient. A tile sums into tables of vectors, and adds those to one of a fixed number
 * of float64 copies of the gradient. Tiles that share a copy run in separate rounds, so every sum
 * has a fixed order. */
#include <math.h>

#include "kernels/conv/depthwise/slide.h"
#include "kernels/conv/depthwise/staging.h"

enum { ROUND_TILES = 128, COPIES_BYTES = 4 << 20, MIN_COPIES = 4, TOTALS_IN_TILE = 1 << 15 };

typedef struct {
    const stencil_plan *plan;
    const workspace *space;
    tap_list taps;
    double *copies; /* [copy][result channel][term] */
    int64_t copy_count;
    int64_t first_place_tile; /* Of the round. */
    const real *source, *result;
    real *weight;
} gradient_job;

typedef struct {
    stencil_box box;
    real *tables; /* For each filter of the tile's units. */
    size_t table_bytes;
} gradient_seat;

static int64_t copy_size(const stencil *form) {
    return result_channels(form) * form->terms;
}

static gradient_job job_take(arena *from, const stencil_plan *plan) {
    size_t copy_bytes = size_mul((size_t)copy_size(&plan->stencil), sizeof(double));
    int64_t affordable = max_i64((int64_t)(COPIES_BYTES / copy_bytes), MIN_COPIES);
    int64_t wanted = min_i64(ceil_div(ROUND_TILES, plan->unit_tiles), plan->place_tiles);
    gradient_job job = {.plan = plan, .copy_count = min_i64(wanted, affordable)};
    job.taps = tap_list_take(from, plan);
    job.copies = arena_take(from, size_mul(copy_bytes, (size_t)job.copy_count));
    return job;
}

static gradient_seat seat_take(arena *from, const stencil_plan *plan) {
    int64_t values = plan->tile_units * plan->stencil.filters * table_size(plan);
    gradient_seat seat = {.box = box_take(from, plan),
                          .table_bytes = (size_t)values * sizeof(real)};
    seat.tables = arena_take(from, seat.table_bytes);
    return seat;
}

scratch_size stencil_weight_grad_scratch(const stencil_plan *plan) {
    arena shared = {0}, seat = {0};
    job_take(&shared, plan);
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
    int64_t item = place % form->batch, shift[AXES];
    range box[AXES];
    box_results(job->plan, place / form->batch, box);
    for (int i = 0; i < AXES; i++) {
        const stencil_axis *axis = &form->axis[i];
        shift[i] = tap_source(axis, term->tap[i]);
        range met = steps_inside(shift[i], axis->step, box[i].end, axis->sources);
        box[i] = (range){max_i64(met.begin, box[i].begin), met.end};
    }
    int64_t read = channel / form->writes * form->reads + term->read;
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

static void add_table(const gradient_job *job, double *copy, const real *table, int64_t first,
                      range places) {
    const stencil *form = &job->plan->stencil;
    int64_t pitch = job->plan->table_pitch;
    int64_t period = form->lanes == LANES_ARE_CHANNELS ? LANES : form->interleaved;
    for (int64_t channel = first; channel < min_i64(first + period, result_channels(form));
         channel++) {
        double *totals = copy + channel * form->terms;
        for (int64_t term = 0; term < form->terms; term++) {
            double sum = 0;
            for (int64_t entry = channel - first; entry < pitch; entry += period)
                sum += table[term * pitch + entry];
            sum = checked_sum(job, sum, channel, term, places);
            totals[term] = job->first_place_tile == 0 ? sum : totals[term] + sum;
        }
    }
}

static void gradient_tile(const void *context, int64_t tile, int seat_number) {
    const gradient_job *job = context;
    const stencil_plan *plan = job->plan;
    const stencil *form = &plan->stencil;
    gradient_seat seat = seat_take(&(arena){.base = workspace_seat(job->space, seat_number)}, plan);
    int64_t copy = tile / plan->unit_tiles;
    range places = range_piece(job->first_place_tile + copy, plan->tile_places, plan->places);
    range units = range_piece(tile % plan->unit_tiles, plan->tile_units, form->units);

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
            add_table(job, job->copies + copy * copy_size(form), table,
                      table_channel(form, unit, filter, 0), places);
}

static int64_t channels_in_total_tile(const gradient_job *job) {
    return ceil_div(TOTALS_IN_TILE, job->plan->stencil.terms * job->copy_count);
}

static void total_tile(const void *context, int64_t tile, int seat) {
    (void)seat;
    const gradient_job *job = context;
    const stencil *form = &job->plan->stencil;
    range channels = range_piece(tile, channels_in_total_tile(job), result_channels(form));
    for (int64_t channel = channels.begin; channel < channels.end; channel++) {
        real *weights = job->weight + channel_weights(form, channel);
        for (int64_t term = 0; term < form->terms; term++) {
            double total = 0;
            for (int64_t copy = 0; copy < job->copy_count; copy++)
                total += job->copies[copy * copy_size(form) + channel * form->terms + term];
            weights[job->taps.terms[term].weight] = (real)total;
        }
    }
}

void stencil_weight_grad_run(const stencil_plan *plan, const conv_operands *operands,
                             const workspace *space) {
    gradient_job job = job_take(&(arena){.base = space->shared}, plan);
    job.space = space;
    job.source = operands->input;
    job.result = operands->output;
    job.weight = operands->weight;
    tap_list_fill(&job.taps, plan);
    for (; job.first_place_tile < plan->place_tiles; job.first_place_tile += job.copy_count) {
        int64_t copies = min_i64(job.copy_count, plan->place_tiles - job.first_place_tile);
        team_run(space->team, copies * plan->unit_tiles, gradient_tile, &job);
    }
    int64_t tiles = ceil_div(result_channels(&plan->stencil), channels_in_total_tile(&job));
    team_run(space->team, tiles, total_tile, &job);
}
