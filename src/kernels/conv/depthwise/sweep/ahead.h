/* What the sweeps of one place prefetch. A sweep strides through memory in a way that the processor
 * can't follow, so each asks for as much of what comes soon as it uses itself. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_SWEEP_AHEAD_H
#define CONVD_KERNELS_CONV_DEPTHWISE_SWEEP_AHEAD_H

#include "kernels/conv/depthwise/sweep/walk.h"

typedef struct {
    const sweep_job *job;
    range units;
    int64_t lead;            /* In units. */
    image_pair here, onward; /* The start of this place, and the way to the next. */
    image_pair share;        /* Of the values in each image, for one line of one strip. */
    /* All but the last of a unit's bands ask for its next band. */
    image_pair band;
    int64_t early_sweeps, early_left;
    image_pair next, later; /* For the next sweep, and in the later unit. */
} sweep_ahead;

#define ahead_of SIMD_NAME(ahead_of)
sweep_ahead ahead_of(const sweep_job *job, const sweep_tile *tile, const image_box *next_place);

static inline void ahead_start_unit(sweep_ahead *ahead, int64_t unit) {
    const stencil *form = &ahead->job->plan->stencil;
    int64_t later = unit + ahead->lead;
    image_pair place = ahead->here;
    if (later >= ahead->units.end) {
        later -= range_size(ahead->units);
        place = pair_sum(place, ahead->onward);
    }
    ahead->next = ahead->later = pair_sum(place, channel_start(form, later));
    ahead->early_left = ahead->early_sweeps;
    if (ahead->early_left > 0)
        ahead->next = pair_sum(pair_sum(ahead->here, ahead->band), channel_start(form, unit));
}

static inline prefetch_cursor cursor_at(const real *tensor, int64_t start, int64_t step) {
    return (prefetch_cursor){(uintptr_t)tensor + (uintptr_t)start * sizeof(real),
                             step * (int64_t)sizeof(real)};
}

/* Without gaps, each strip takes the next share of memory, which streams best. Otherwise it takes
 * its own values in a later unit, and strips that share cache lines take turns with the rows. */
static inline void ahead_aim(sweep_ahead *ahead, roll_task *task, int64_t strip) {
    const int64_t sharers = LINE_VECTORS;
    image_pair start = ahead->next, step = {LANES, LANES};
    if (ahead->job->plan->gapless) {
        ahead->next = --ahead->early_left == 0 ? ahead->later : pair_sum(start, ahead->share);
    } else {
        step = (image_pair){task->source_step, task->result_step};
        start.source += task->line->source + task->strip->source[1] + strip % sharers * step.source;
        start.result += task->line->result + task->strip->result + strip % sharers * step.result;
    }
    task->source_ahead = cursor_at(ahead->job->source, start.source, step.source);
    task->result_ahead = cursor_at(ahead->job->result, start.result, step.result);
}

#endif
