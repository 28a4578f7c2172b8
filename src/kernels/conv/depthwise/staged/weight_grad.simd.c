/* The weight gradient: a tile sums products in its tables, and ends by adding those to its copy of
 * the gradient. */
#include <math.h>

#include "kernels/conv/depthwise/staged/walk.h"
#include "kernels/conv/gradient_copies.h"

scratch_size staged_weight_grad_scratch(const staged_plan *plan, const conv_problem *problem) {
    arena shared = {0};
    tap_list_take(&shared, plan);
    gradient_copies_take(&shared, problem, plan->place_tiles, plan->unit_tiles);
    return (scratch_size){.shared = shared.used, .per_seat = staged_tile_bytes(plan)};
}

/* A sum that isn't finite may have met the zeros that pad a box, so it is made again without. */
static double checked_sum(const staged_job *job, double sum, int64_t channel, int64_t term,
                          range places) {
    if (isfinite(sum))
        return sum;
    sum = 0;
    const stencil *form = &job->plan->stencil;
    for (int64_t place = places.begin; place < places.end && !isnan(sum); place++) {
        image_box box = {.items = {place % form->batch, place % form->batch + 1},
                         .channels = {channel, channel + 1}};
        box_results(job->plan, place / form->batch, box.axis);
        sum += stencil_plain_gradient(form, job->source, job->result.values, box,
                                      job->taps.terms[term].index);
    }
    return sum;
}

static void add_table(const staged_job *job, const gradient_share *share, const real *table,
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

static void gradient_tile(const void *context, const gradient_share *share, int seat) {
    const staged_job *job = context;
    const staged_plan *plan = job->plan;
    const stencil *form = &plan->stencil;
    staged_tile tile = staged_tile_open(job, share->places, share->channels, seat);
    int64_t values = range_size(tile.units) * form->filters * table_size(plan);
    memset(tile.tables, 0, (size_t)values * sizeof(real));
    staged_walk(job, &tile);
    for (int64_t unit = tile.units.begin; unit < tile.units.end; unit++)
        for (int64_t filter = 0; filter < form->filters; filter++)
            add_table(job, share, tile_table(plan, &tile, unit, filter),
                      table_channel(form, unit, filter, 0), tile.places);
}

void staged_weight_grad_run(const staged_plan *plan, const conv_problem *problem,
                            const conv_operands *operands, const workspace *space) {
    arena shared = {.base = space->shared};
    staged_job job = {.plan = plan,
                      .space = space,
                      .taps = tap_list_take(&shared, plan),
                      .source = operands->input,
                      .result = {.values = operands->output}};
    gradient_copies copies =
        gradient_copies_take(&shared, problem, plan->place_tiles, plan->unit_tiles);
    tap_list_fill(&job.taps, plan);
    gradient_copies_run(&copies, space->team, gradient_tile, &job, operands->weight);
}
