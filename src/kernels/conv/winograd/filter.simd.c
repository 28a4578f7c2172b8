#include "kernels/conv/winograd/filter.h"

/* The planes of the view that follows the transform of `axis`. */
static int64_t view_planes(const winograd_plan *plan, int axis) {
    const tile_axis *axes = plan->axis;
    if (axes[axis].points == 1)
        return 0;
    return (int64_t)axes[AXIS_D].points * axes[AXIS_W].taps *
           (axis == AXIS_D ? axes[AXIS_H].taps : axes[AXIS_H].points);
}

int64_t winograd_filter_vectors(const winograd_plan *plan) {
    return (view_planes(plan, AXIS_D) + view_planes(plan, AXIS_H)) * filter_plane_stride(plan);
}

/* Picks one phase's taps out of the staged block, in the order in which they meet the source. */
static void view_phase(filter_transform *filter, int64_t layer, vec *staged) {
    const winograd_plan *plan = filter->plan;
    int64_t phase[AXES];
    filter_phase(plan, layer, phase);
    filter_view view = {.start = staged, .line = 1};
    for (int index = AXES - 1; index >= 0; view.line *= staged_length(plan, index--)) {
        const tile_axis *axis = &plan->axis[index];
        filter->taps[index] = axis->taps;
        view.step[index] = view.line;
        if (is_folded(plan))
            continue;
        bool reversed = plan->filter.reversed[index];
        filter->taps[index] -= phase[index] + (axis->taps - 1) * axis->phases >= axis->kernel;
        view.start += (reversed ? axis->kernel - 1 - phase[index] : phase[index]) * view.line;
        view.step[index] *= reversed ? -axis->phases : axis->phases;
    }
    filter->view[AXIS_D] = view;
}

filter_transform winograd_filter_transform(const winograd_plan *plan, const filter_block *block,
                                           int64_t layer, vec *staged, vec *scratch) {
    filter_transform filter = {.plan = plan, .lines = block_lines(block)};
    view_phase(&filter, layer, staged);
    int64_t plane = filter_plane_stride(plan), row = plane * plan->axis[AXIS_W].taps;
    for (int axis = AXIS_D; axis < AXIS_W; axis++) {
        int64_t size = view_planes(plan, axis) * plane;
        filter_view own = {scratch, {size / plan->axis[AXIS_D].points, row, plane}, .line = 1};
        filter.view[axis + 1] = size ? own : filter.view[axis];
        scratch += size;
    }
    return filter;
}

static bool is_dead(const filter_transform *filter, int axis, int64_t point) {
    const tile_axis *tiling = &filter->plan->axis[axis];
    return point == tiling->points - 1 && filter->taps[axis] < tiling->taps;
}

int winograd_live_points(const filter_transform *filter, int64_t row) {
    const tile_axis *axes = filter->plan->axis;
    unsigned height = (unsigned)axes[AXIS_H].points;
    if (is_dead(filter, AXIS_D, (unsigned)row / height) ||
        is_dead(filter, AXIS_H, (unsigned)row % height))
        return 0;
    return axes[AXIS_W].points - is_dead(filter, AXIS_W, axes[AXIS_W].points - 1);
}

static line_grid lines_along(const filter_view *view, int axis, int64_t offset) {
    return (line_grid){view->start + offset, view->step[axis], view->line, view->step[AXIS_W]};
}

static void transform_axis(const filter_transform *filter, transform_kind kind, int axis) {
    const filter_view *taps = &filter->view[axis], *points = &filter->view[axis + 1];
    const tile_axis *axes = filter->plan->axis;
    int other = axis == AXIS_D ? AXIS_H : AXIS_D;
    int count = axis == AXIS_D ? filter->taps[AXIS_H] : axes[AXIS_D].points;
    for (int i = 0; i < count && axes[axis].points > 1; i++) {
        line_set lines = {lines_along(taps, axis, i * taps->step[other]),
                          lines_along(points, axis, i * points->step[other]), filter->lines,
                          filter->taps[AXIS_W]};
        winograd_transform(kind, axes[axis].points, filter->taps[axis], &lines);
    }
}

void winograd_transform_filter_columns(const filter_transform *filter, transform_kind kind) {
    transform_axis(filter, kind, kind == TRANSFORM_COLLECT ? AXIS_H : AXIS_D);
    transform_axis(filter, kind, kind == TRANSFORM_COLLECT ? AXIS_D : AXIS_H);
}

static int64_t row_offset(const filter_transform *filter, int64_t row) {
    const int64_t *step = filter->view[AXIS_W].step;
    unsigned height = (unsigned)filter->plan->axis[AXIS_H].points;
    return (unsigned)row / height * step[AXIS_D] + (unsigned)row % height * step[AXIS_H];
}

vec *winograd_filter_row_place(const filter_transform *filter, int64_t row, vec *room) {
    const filter_view *view = &filter->view[AXIS_W];
    bool stays = filter->plan->axis[AXIS_W].points == 1 && view->line == 1;
    return stays ? view->start + row_offset(filter, row) : room;
}

line_grid winograd_filter_row_taps(const filter_transform *filter, int64_t row) {
    return lines_along(&filter->view[AXIS_W], AXIS_W, row_offset(filter, row));
}

void winograd_transform_filter_row(const filter_transform *filter, transform_kind kind, int64_t row,
                                   planes points) {
    const tile_axis *axes = filter->plan->axis;
    const line_grid taps = winograd_filter_row_taps(filter, row);
    if (points.start == taps.start)
        return;
    line_set lines = {.terms = taps,
                      .points = {.start = points.start, .step = points.point, .inner = 1},
                      .inner = filter->lines,
                      .outer = 1};
    winograd_transform(kind, axes[AXIS_W].points, filter->taps[AXIS_W], &lines);
}
