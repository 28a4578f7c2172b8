#include "kernels/conv/repair.h"

#include <math.h>
#include <string.h>

/* Each band packs the weights again, and sizing scratch visits them all, so there are few. */
enum { MAX_BANDS = 16, MIN_BAND_PIXELS = 512 };
#define MIN_BAND_FLOPS 2e7

static conv_damage bands_of(const conv_problem *problem) {
    const conv_extent result = conv_result_extent(problem);
    conv_damage damage = {.items = problem->batch};
    memcpy(damage.size, result.size, sizeof damage.size);
    while (damage.axis < AXIS_W && damage.size[damage.axis] == 1)
        damage.axis++;
    const int64_t pixels = result.size[AXIS_D] * result.size[AXIS_H] * result.size[AXIS_W];
    const double by_work = conv_flops(problem) / (double)problem->batch / MIN_BAND_FLOPS;
    const int64_t wanted = min_i64(pixels / MIN_BAND_PIXELS, (int64_t)fmin(by_work, MAX_BANDS));
    damage.band_length = ceil_div(damage.size[damage.axis], max_i64(wanted, 1));
    damage.bands = ceil_div(damage.size[damage.axis], damage.band_length);
    return damage;
}

size_t conv_damage_bytes(const conv_problem *problem) {
    const int64_t marks = problem->pass == PASS_WEIGHT_GRAD
                              ? problem->groups * problem->in_channels
                              : problem->batch * bands_of(problem).bands;
    return size_round_up((size_t)marks, CACHE_LINE);
}

conv_damage conv_damage_take(const conv_problem *problem, workspace *space) {
    conv_damage damage = bands_of(problem);
    damage.marked = (atomic_bool *)space->shared;
    for (int64_t i = 0; i < damage.items * damage.bands; i++)
        atomic_init(&damage.marked[i], false);
    *space = workspace_after(space, conv_damage_bytes(problem));
    return damage;
}

void conv_band_box(const conv_damage *damage, int64_t band, range box[AXES]) {
    for (int axis = 0; axis < AXES; axis++)
        box[axis] = (range){0, damage->size[axis]};
    box[damage->axis] = range_piece(band, damage->band_length, damage->size[damage->axis]);
}

static int64_t band_at(const conv_damage *damage, int64_t position) {
    return clamp_i64(position / damage->band_length, 0, damage->bands - 1);
}

void conv_damage_mark_band(conv_damage *damage, int64_t item, int64_t band) {
    damage->marked[item * damage->bands + band] = true;
}

void conv_damage_mark(conv_damage *damage, int64_t item, range positions) {
    const int64_t last = band_at(damage, positions.end - 1);
    for (int64_t band = band_at(damage, positions.begin); band <= last; band++)
        conv_damage_mark_band(damage, item, band);
}

bool conv_damage_covers(const conv_damage *damage, range items, range positions) {
    const int64_t last = (items.end - 1) * damage->bands + band_at(damage, positions.end - 1);
    for (int64_t i = items.begin * damage->bands + band_at(damage, positions.begin); i <= last; i++)
        if (!damage->marked[i])
            return false;
    return true;
}

static conv_part band_part(const conv_damage *damage, const conv_problem *problem, int64_t item,
                           int64_t band) {
    range box[AXES];
    conv_band_box(damage, band, box);
    conv_part part = {.problem = *problem};
    conv_part_batch(&part, (range){item, item + 1});
    conv_part_positions(&part, damage->axis, box[damage->axis]);
    return part;
}

conv_part conv_channel_part(const conv_problem *problem, int64_t channel) {
    conv_part part = {.problem = *problem};
    const int64_t group = channel / problem->in_channels, within = channel % problem->in_channels;
    conv_part_groups(&part, (range){group, group + 1});
    conv_part_in_channels(&part, (range){within, within + 1});
    return part;
}

void conv_run_direct(const conv_problem *problem, const conv_operands *operands,
                     const workspace *space) {
    conv_plan plan;
    conv_plan_make(&plan, problem, ALGORITHM_DIRECT);
    conv_run(&plan, operands, space);
}

static scratch_size with_direct(scratch_size size, const conv_problem *problem) {
    conv_plan plan;
    conv_plan_make(&plan, problem, ALGORITHM_DIRECT);
    return scratch_max(size, plan.scratch);
}

scratch_size conv_repair_scratch(const conv_problem *problem) {
    scratch_size size = with_direct((scratch_size){0}, problem);
    const conv_damage damage = bands_of(problem);
    conv_part last = {.problem = *problem};
    for (int64_t band = 0; band < (problem->pass == PASS_WEIGHT_GRAD ? 1 : damage.bands); band++) {
        const conv_part part = problem->pass == PASS_WEIGHT_GRAD
                                   ? conv_channel_part(problem, 0)
                                   : band_part(&damage, problem, 0, band);
        if (memcmp(&part.problem, &last.problem, sizeof last.problem) != 0)
            size = with_direct(size, &part.problem);
        last = part;
    }
    size.shared = size_add(size.shared, conv_damage_bytes(problem));
    return size;
}

void conv_repair(const conv_problem *problem, const conv_operands *operands,
                 const conv_damage *damage, const workspace *space) {
    if (damage->everywhere) {
        const conv_operands unpacked =
            conv_part_operands(&(conv_part){.problem = *problem}, operands);
        conv_run_direct(problem, &unpacked, space);
        return;
    }
    for (int64_t i = 0; i < damage->items * damage->bands; i++) {
        if (!damage->marked[i] || team_stopped(space->team))
            continue;
        const conv_part part = band_part(damage, problem, i / damage->bands, i % damage->bands);
        const conv_operands narrowed = conv_part_operands(&part, operands);
        conv_run_direct(&part.problem, &narrowed, space);
    }
}
