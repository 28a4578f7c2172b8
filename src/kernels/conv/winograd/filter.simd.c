#include "kernels/conv/winograd/filter.h"

#include "kernels/conv/winograd/pixels.h"

/* One direction or the other: only one of the tensor and the staged block is written. */
typedef struct {
    const winograd_plan *plan;
    const filter_block *block;
    real *weight; /* At the block's group. */
    vec *staged;
    bool storing;
} transfer;

static void move_pixels(transfer *move, const pixel_block *pixels, int64_t offset, int64_t at) {
    if (move->storing)
        winograd_store_pixels(pixels, move->staged + at, move->weight + offset, &(pixel_finish){0});
    else
        winograd_load_pixels(pixels, move->weight + offset, move->staged + at);
}

static bool taps_step_by(const winograd_plan *plan, int64_t step) {
    int64_t expected = step;
    for (int axis = AXES - 1; axis >= 0; expected *= plan->axis[axis--].kernel)
        if (plan->axis[axis].kernel > 1 && plan->filter.tap[axis] != expected)
            return false;
    return true;
}

/* Takes as pixels whichever of the taps and the source channels are adjacent in the tensor. */
static void move_vector(transfer *move, int64_t vector, int64_t at) {
    const winograd_plan *plan = move->plan;
    const filter_side *filter = &plan->filter;
    int64_t taps = staged_taps(plan), channels = range_size(move->block->channels);
    int64_t offset = vector * LANES * filter->result_channel +
                     move->block->channels.begin * filter->source_channel;
    pixel_block pixels = {.lanes = min_i64(LANES, plan->result.channels - vector * LANES),
                          .lane = filter->result_channel};
    if (taps_step_by(plan, 1)) {
        pixels.rows = filter->source_channel == taps ? 1 : channels;
        pixels.count = taps * channels / pixels.rows;
        pixels.row = filter->source_channel;
        pixels.staged_row = taps;
        pixels.pixel = pixels.staged_pixel = 1;
        move_pixels(move, &pixels, offset, at);
        return;
    }
    pixels.rows = plan->axis[AXIS_W].kernel;
    pixels.row = filter->tap[AXIS_W];
    pixels.staged_row = 1;
    pixels.count = channels;
    pixels.pixel = filter->source_channel;
    pixels.staged_pixel = taps;
    for (int64_t d = 0; d < plan->axis[AXIS_D].kernel; d++)
        for (int64_t h = 0; h < plan->axis[AXIS_H].kernel; h++, at += pixels.rows)
            move_pixels(move, &pixels, offset + d * filter->tap[AXIS_D] + h * filter->tap[AXIS_H],
                        at);
}

/* Where a tap of one phase lies along an axis of the tensor; negative if the phase has none. */
static int64_t tap_offset(const winograd_plan *plan, int axis, int64_t phase, int64_t tap) {
    int64_t index = phase + tap * plan->axis[axis].phases, last = plan->axis[axis].kernel - 1;
    if (index > last)
        return -1;
    return (plan->filter.reversed[axis] ? last - index : index) * plan->filter.tap[axis];
}

/* The dense filter of one folded source channel and one folded result channel. */
static void move_folded_lane(transfer *move, int64_t source, int64_t result, real *lane) {
    const winograd_plan *plan = move->plan;
    int64_t phase[AXES];
    filter_phase(plan, source / plan->source.channels + result / plan->result.channels, phase);
    real *weight = move->weight + source % plan->source.channels * plan->filter.source_channel +
                   result % plan->result.channels * plan->filter.result_channel;
    for (int d = 0; d < plan->axis[AXIS_D].taps; d++) {
        int64_t depth = tap_offset(plan, AXIS_D, phase[AXIS_D], d);
        for (int h = 0; h < plan->axis[AXIS_H].taps; h++) {
            int64_t height = tap_offset(plan, AXIS_H, phase[AXIS_H], h);
            for (int w = 0; w < plan->axis[AXIS_W].taps; w++, lane += LANES) {
                int64_t width = tap_offset(plan, AXIS_W, phase[AXIS_W], w);
                if (depth < 0 || height < 0 || width < 0)
                    continue;
                if (move->storing)
                    weight[depth + height + width] = *lane;
                else
                    *lane = weight[depth + height + width];
            }
        }
    }
}

static void move_folded_vector(transfer *move, int64_t vector, int64_t at) {
    range channels = move->block->channels;
    int64_t taps = staged_taps(move->plan);
    int64_t lanes = min_i64(LANES, move->plan->result.layer_channels - vector * LANES);
    for (int64_t source = channels.begin; source < channels.end; source++, at += taps) {
        if (!move->storing)
            memset(move->staged + at, 0, (size_t)taps * sizeof(vec));
        for (int64_t lane = 0; lane < lanes; lane++)
            move_folded_lane(move, source, vector * LANES + lane,
                             (real *)(move->staged + at) + lane);
    }
}

static void move_block(transfer *move) {
    const filter_block *block = move->block;
    int64_t column = range_size(block->channels) * staged_taps(move->plan);
    move->weight += move->plan->filter.start + block->group * move->plan->filter.group;
    for (int64_t i = 0; i < range_size(block->vectors); i++) {
        if (is_folded(move->plan))
            move_folded_vector(move, block->vectors.begin + i, i * column);
        else
            move_vector(move, block->vectors.begin + i, i * column);
    }
}

void winograd_load_weights(const winograd_plan *plan, const filter_block *block, const real *weight,
                           vec *staged) {
    move_block(&(transfer){plan, block, (real *)weight, staged, .storing = false});
}

void winograd_store_weights(const winograd_plan *plan, const filter_block *block, const vec *staged,
                            real *weight) {
    move_block(&(transfer){plan, block, weight, (vec *)staged, .storing = true});
}

prefetcher winograd_weights_prefetcher(const winograd_plan *plan, const filter_block *block,
                                       const real *weight) {
    if (is_folded(plan))
        return (prefetcher){0};
    const filter_side *filter = &plan->filter;
    range results = {block->vectors.begin * LANES,
                     min_i64(block->vectors.end * LANES, plan->result.channels)};
    const real *first = weight + filter->start + block->group * filter->group +
                        block->channels.begin * filter->source_channel +
                        results.begin * filter->result_channel;
    bool by_source = filter->source_channel > filter->result_channel;
    int64_t outer = range_size(by_source ? block->channels : results);
    int64_t inner = range_size(by_source ? results : block->channels);
    int64_t outer_stride = max_i64(filter->source_channel, filter->result_channel);
    int64_t inner_stride = min_i64(filter->source_channel, filter->result_channel);
    int64_t taps = staged_taps(plan), size = sizeof(real), bursts = bursts_per_block(plan);
    if (inner_stride == taps && taps_step_by(plan, 1))
        return prefetcher_over(first, outer, inner * taps * size, outer_stride * size, bursts);
    if (inner_stride == 1 && taps_step_by(plan, outer_stride / taps))
        return prefetcher_over(first, outer * taps, inner * size, outer_stride / taps * size,
                               bursts);
    return (prefetcher){0};
}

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
    if (plan->axis[AXIS_W].segments > 1)
        phase[AXIS_W] = layer * plan->axis[AXIS_W].taps;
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
