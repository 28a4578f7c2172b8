#include "kernels/conv/direct/strips.h"

#include "kernels/conv/direct/loose.h"
#include "kernels/conv/direct/strip_tile.h"

/* A panel, by its step and first column. */
typedef struct {
    const tile_step *step;
    int64_t column;
} panel_place;

static panel_place panel_after(const tile_state *tile, int64_t column) {
    int64_t width = tile->plan->width;
    if (column + width < tile->step.panels.end * width || !tile->has_next)
        return (panel_place){&tile->step, column + width};
    return (panel_place){&tile->next, tile->next.panels.begin * width};
}

/* Each column's weights are one run, `pitch` from the last. */
typedef struct {
    const real *first;
    int64_t pitch;
} weight_runs;

static weight_runs weights_of_panel(const tile_state *tile, panel_place panel) {
    const tile_step *step = panel.step;
    const filter_view *filter = &step->phase.filter;
    int64_t pitch = tile->packed ? step->place.terms : filter->column;
    const real *weights = tile->packed ? tile->packed + step->place.start + step->part.terms_before
                                       : tile->weight + chunk_filter_start(&step->part, filter);
    return (weight_runs){weights + panel.column * pitch, pitch};
}

static void expect_weights(const tile_state *tile, panel_place panel) {
    weight_runs runs = weights_of_panel(tile, panel);
    int64_t size = sizeof(real);
    lookahead_add_runs(tile->buffers.ahead, runs.first, panel.step->part.terms * size,
                       tile->plan->width, runs.pitch * size);
}

static void take_weights(strip_job *job, weight_runs runs) {
    UNROLL
    for (int i = 0; i < FULL_WIDTH; i++) {
        int64_t column = min_i64(i, job->columns - 1);
        job->weights_end[i] = runs.first + column * runs.pitch + job->terms;
        job->bias[i] = job->to.bias ? job->to.bias[column] : 0;
    }
}

static void aim_at_sums(strip_job *job, real *sums) {
    job->to = (destination){.values = sums};
    job->to_pitch = job->earlier_pitch;
    job->later = 0;
}

static void aim_at_target(strip_job *job, panel_place panel, panel_place next) {
    job->to_pitch = panel.step->phase.target.channel;
    job->to = destination_at(&panel.step->to, panel.column * job->to_pitch, panel.column);
    job->later = next.step->to.values - job->to.values + next.column * job->to_pitch;
}

static void gather_loose_pixels(const strip_job *job, range pixels, real *to) {
    for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel++, to += MAX_CHUNK_TERMS)
        for (int64_t term = 0; term < job->terms; term++)
            to[term] = strip_term(job->values, job->byte_offsets[term])[pixel];
}

static void run_loose_pixels(const strip_job *job, weight_runs runs, range pixels,
                             const real *values) {
    loose_pixels_run(&(loose_pixels){.values = values,
                                     .weights = runs.first,
                                     .pixels = range_size(pixels),
                                     .terms = job->terms,
                                     .columns = job->columns,
                                     .earlier = job->resume ? job->earlier + pixels.begin : NULL,
                                     .to = destination_at(&job->to, pixels.begin, 0),
                                     .value_pitch = MAX_CHUNK_TERMS,
                                     .weight_pitch = runs.pitch,
                                     .earlier_pitch = job->earlier_pitch,
                                     .to_pitch = job->to_pitch});
}

/* A last panel that computes more columns than it has would write past them. */
static int64_t direct_end(range columns, int64_t width) {
    int64_t left = range_size(columns) % width;
    return left == strip_tile_columns(width, left) ? columns.end : columns.end - left;
}

int64_t strips_multiply(const tile_state *tile, bool direct) {
    const image_plan *plan = tile->plan;
    const tile_step *step = &tile->step;
    strip_cut cut = tile_strips(tile);
    range loose = cut.loose;
    range columns = image_plan_columns(plan, step->panels);
    int64_t first_summed = direct ? direct_end(columns, plan->width) : columns.begin;
    real *sums = tile->buffers.sums, *gathered = tile->buffers.panel;
    const real *loose_values =
        plan->packs_strips ? tile->patch + image_plan_loose_start(plan) : gathered;
    strip_job job = {.byte_offsets = tile->term_offsets,
                     .terms = step->part.terms,
                     .ahead = tile->buffers.ahead,
                     .strips_end = loose.begin,
                     .strip_pitch = plan->strip_pitch,
                     .last_values = plan->packs_strips ? INT64_MAX : cut.last_start,
                     .last_start = step->last ? cut.last_start : INT64_MAX,
                     .resume = !step->first,
                     .packed = plan->packs_strips,
                     .earlier_pitch = plan->sums_pitch};
    for (int64_t column = columns.begin; column < columns.end; column += plan->width) {
        panel_place panel = {step, column}, next = panel_after(tile, column);
        if (job.values != patch_of_column(tile, column)) {
            job.values = patch_of_column(tile, column);
            if (!plan->packs_strips)
                gather_loose_pixels(&job, loose, gathered);
        }
        job.columns = min_i64(columns.end - column, plan->width);
        job.earlier = sums;
        if (column < first_summed)
            aim_at_target(&job, panel, next);
        else
            aim_at_sums(&job, sums);
        weight_runs runs = weights_of_panel(tile, panel);
        take_weights(&job, runs);
        if (image_plan_streams_weights(plan))
            expect_weights(tile, next);

        strip_tile_run(&job, plan->width);
        if (loose.begin < loose.end)
            run_loose_pixels(&job, runs, loose, loose_values);
        sums += plan->width * plan->sums_pitch;
    }
    return first_summed;
}
