/* What the guard needs to know of a filter. */
#include "kernels/conv/guard/guard.h"

typedef struct {
    channel_layout layout;
    const real *weight;
    const statistics *of; /* Each filter's. */
} filter_bank;

static bool is_live_in(const real *tap, dimension channels) {
    for (int64_t channel = 0; channel < channels.count; channel++)
        if (tap[channel * channels.stride] != 0)
            return true;
    return false;
}

static bool is_live(const filter_bank *bank, const int64_t at[AXES]) {
    const channel_layout *layout = &bank->layout;
    const real *tap = bank->weight + layout_point(layout, at);
    const statistics *filter = bank->of;
    for (int64_t group = 0; group < layout->groups.count; group++, tap += layout->groups.stride)
        for (int64_t i = 0; i < layout->channels.count; i++, filter++)
            if (filter->has_zero && filter->magnitude > 0 &&
                !is_live_in(tap + i * layout->channels.stride, layout->within[SUMMED]))
                return false;
    return true;
}

static bool is_all_live(const filter_bank *bank, const range box[AXES]) {
    int64_t at[AXES];
    for (at[AXIS_D] = box[AXIS_D].begin; at[AXIS_D] < box[AXIS_D].end; at[AXIS_D]++)
        for (at[AXIS_H] = box[AXIS_H].begin; at[AXIS_H] < box[AXIS_H].end; at[AXIS_H]++)
            for (at[AXIS_W] = box[AXIS_W].begin; at[AXIS_W] < box[AXIS_W].end; at[AXIS_W]++)
                if (!is_live(bank, at))
                    return false;
    return true;
}

static void find_longest_live_run(const filter_bank *bank, range box[AXES]) {
    const dimension *axes = bank->layout.within;
    memset(box, 0, AXES * sizeof *box);
    for (int64_t row = 0; row < axes[AXIS_D].count * axes[AXIS_H].count; row++) {
        const int64_t d = row / axes[AXIS_H].count, h = row % axes[AXIS_H].count;
        for (range run = {0, 1}; run.end <= axes[AXIS_W].count; run.end++) {
            if (!is_live(bank, (int64_t[]){d, h, run.end - 1}))
                run.begin = run.end;
            else if (range_size(run) > range_size(box[AXIS_W]))
                memcpy(box, (range[]){{d, d + 1}, {h, h + 1}, run}, AXES * sizeof *box);
        }
    }
}

/* No earlier row has a run as long, so the box can only grow forwards along the height. */
static void find_live_box(const filter_bank *bank, range box[AXES]) {
    find_longest_live_run(bank, box);
    for (int axis = AXIS_H; axis >= AXIS_D && range_size(box[AXIS_W]) > 0; axis--) {
        range next[AXES];
        memcpy(next, box, sizeof next);
        for (; box[axis].end < bank->layout.within[axis].count; box[axis].end++) {
            next[axis] = (range){box[axis].end, box[axis].end + 1};
            if (!is_all_live(bank, next))
                break;
        }
    }
}

static bool repeats_taps(const filter_bank *bank, int64_t filter) {
    const dimension *within = bank->layout.within;
    const int64_t middle[AXES] = {within[AXIS_D].count / 2, within[AXIS_H].count / 2, 0};
    const real *row =
        bank->weight + layout_offset(&bank->layout, filter) + layout_point(&bank->layout, middle);
    bool repeats = false;
    for (int64_t x = 0; x < within[AXIS_W].count && within[SUMMED].count > 1; x++) {
        const real *tap = row + x * within[AXIS_W].stride;
        if (tap[0] != tap[within[SUMMED].stride] ||
            tap[0] != tap[(within[SUMMED].count - 1) * within[SUMMED].stride])
            return false;
        repeats |= tap[0] != 0;
    }
    return repeats;
}

/* Channels with the same taps round the same way. A tensor made by repeating them shows it in any
 * few of its filters. */
static bool repeats_channels(const filter_bank *bank) {
    enum { TRIED = 8 };
    const int64_t filters = layout_channels(&bank->layout);
    for (int64_t filter = 0; filter < filters; filter += ceil_div(filters, TRIED))
        if (repeats_taps(bank, filter))
            return true;
    return false;
}

size_t filter_summary_bytes(const conv_problem *problem) {
    const channel_layout layout = filter_layout(problem);
    return size_round_up(statistics_bytes(&layout), CACHE_LINE);
}

filter_summary filter_summary_of(const conv_problem *problem, const real *weight, tile_loop beside,
                                 const workspace *space) {
    filter_bank bank = {.layout = filter_layout(problem), .weight = weight};
    channel_scan scan;
    parallel_for_both(space->team, scan_begin(&scan, &bank.layout, weight, space->shared), beside);
    if (team_stopped(space->team))
        return (filter_summary){0};
    bank.of = scan_finish(&scan);
    const double channels = (double)bank.layout.within[SUMMED].count;
    filter_summary summary = {.all = summary_of(bank.of, layout_channels(&bank.layout), channels)};
    if (repeats_channels(&bank))
        summary.all.concentration = fmin(summary.all.concentration * sqrt(channels), 1);
    for (int axis = 0; axis < AXES; axis++)
        summary.live[axis] = (range){0, problem->axis[axis].kernel};
    if (summary.all.has_zero)
        find_live_box(&bank, summary.live);
    return summary;
}
