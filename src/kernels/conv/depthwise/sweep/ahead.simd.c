#include "kernels/conv/depthwise/sweep/ahead.h"

/* How far ahead of itself a sweep asks for cache lines, at least, in values. */
enum { PIXELS_AHEAD = 2048 / sizeof(real) };

/* The sources that this many results of an axis move over. */
static int64_t sources_under(const stencil_axis *axis, int64_t results) {
    return results * axis->step / axis->spread;
}

/* The same for an area. */
static int64_t sources_under_pixels(const stencil *form, int64_t pixels) {
    return sources_under(&form->axis[AXIS_H], sources_under(&form->axis[AXIS_W], pixels));
}

/* Where a box starts in the result, and about where in the source. */
static image_pair box_start(const stencil *form, const image_box *box) {
    image_pair start = slice_start(form, box);
    for (int i = AXIS_H; i < AXES; i++) {
        int64_t result = box->axis[i].begin;
        int64_t source = min_i64(sources_under(&form->axis[i], result), form->axis[i].sources);
        start.source += source * form->source.axis[i];
        start.result += result * form->result.axis[i];
    }
    return start;
}

sweep_ahead ahead_of(const sweep_job *job, const sweep_tile *tile, const image_box *next_place) {
    const sweep_plan *plan = job->plan;
    const stencil *form = &plan->stencil;
    const sweep_place *place = tile->place;
    int64_t results = box_pixels(&place->box) / (place->strip_count * place->line_count);
    sweep_ahead ahead = {
        .job = job, .units = tile->units, .share = {sources_under_pixels(form, results), results}};
    image_pair start = box_start(form, &place->box), next = box_start(form, next_place);
    int64_t lead = ceil_div(PIXELS_AHEAD, tiling_pixels(&plan->places));
    ahead.lead = min_i64(lead * form->writes, range_size(tile->units));
    ahead.here = plan->gapless ? start : slice_start(form, &place->box);
    ahead.onward = (image_pair){next.source - start.source, next.result - start.result};
    if (plan->band < range_size(place->box.axis[AXIS_H])) {
        ahead.early_sweeps = (place->line_count - 1) * place->strip_count;
        ahead.band = (image_pair){ahead.share.source * place->strip_count,
                                  ahead.share.result * place->strip_count};
    }
    return ahead;
}
