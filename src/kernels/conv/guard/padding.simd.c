#include "kernels/conv/guard/padding.h"

#include "kernels/conv/guard/statistics.h"
#include "kernels/conv/reference.h"
#include "kernels/tiling.h"

/* For the weight gradient, the filter is the output's gradient. */
typedef struct {
    const conv_problem *problem;
    const conv_operands *operands;
    team *crew;
    channel_layout filter_layout, result_layout;
    const real *filter;
    real *result;
    int64_t tile_channels;
} padding_guard;

enum { TILE_VALUES = 1 << 16 };

/* Along one axis, the filter's positions whose products count for one position of the result. */
static range inside(const conv_problem *problem, int index, int64_t position) {
    const window_axis *axis = &problem->axis[index];
    if (problem->pass == PASS_FORWARD)
        return window_taps(axis, position);
    if (problem->pass == PASS_WEIGHT_GRAD)
        return window_outputs(axis, position);
    const int64_t last = (axis->out - 1) * axis->stride;
    return steps_inside(last - axis->pad - position, axis->dilation, axis->kernel, last + 1);
}

static bool contains(range outer, range inner) {
    return outer.begin <= inner.begin && inner.end <= outer.end;
}

static bool meets_padding(const padding_guard *self, const range part[AXES],
                          const int64_t at[AXES]) {
    for (int axis = 0; axis < AXES; axis++)
        if (!contains(inside(self->problem, axis, at[axis]), part[axis]) ||
            (self->problem->pass == PASS_INPUT_GRAD && self->problem->axis[axis].stride > 1))
            return true;
    return false;
}

static image_box channel_box(const channel_layout *layout) {
    image_box box = {.items = {0, layout->within[SUMMED].count}, .channels = {0, 1}};
    for (int axis = 0; axis < AXES; axis++)
        box.axis[axis] = (range){0, layout->within[axis].count};
    return box;
}

static int64_t offset_of(const channel_layout *layout, const image_point *point) {
    return point->item * layout->within[SUMMED].stride + layout_point(layout, point->at);
}

/* The box around one filter's values that aren't finite. False if there are none. */
static bool find_spoilt(const padding_guard *self, int64_t channel, range spoilt[AXES]) {
    const real *filter = self->filter + layout_offset(&self->filter_layout, channel);
    const image_box box = channel_box(&self->filter_layout);
    image_point point = box_first(&box);
    bool found = false;
    do {
        if (isfinite(filter[offset_of(&self->filter_layout, &point)]))
            continue;
        for (int axis = 0; axis < AXES; axis++) {
            const int64_t at = point.at[axis];
            spoilt[axis] = (range){found ? min_i64(spoilt[axis].begin, at) : at,
                                   found ? max_i64(spoilt[axis].end, at + 1) : at + 1};
        }
        found = true;
    } while (box_next(&box, &point, BY_VALUE));
    return found;
}

/* An input gradient is the forward pass's transpose, in which no padding is multiplied. So there a
 * NaN may be the kernel's own, and elsewhere one may be missing. */
static void settle_channel(const padding_guard *self, int64_t channel, const range spoilt[AXES]) {
    real *result = self->result + layout_offset(&self->result_layout, channel);
    const image_box box = channel_box(&self->result_layout);
    image_point point = box_first(&box);
    do {
        real *value = result + offset_of(&self->result_layout, &point);
        if (self->problem->pass != PASS_INPUT_GRAD) {
            *value = meets_padding(self, spoilt, point.at) ? NAN : *value;
        } else if (isnan(*value) && meets_padding(self, spoilt, point.at)) {
            image_point in_image = point;
            in_image.channel = channel;
            conv_reference_value(self->problem, self->operands, &in_image, self->crew);
        }
    } while (box_next(&box, &point, BY_VALUE) && !team_stopped(self->crew));
}

static void settle_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const padding_guard *self = context;
    const range channels =
        range_piece(tile, self->tile_channels, layout_channels(&self->result_layout));
    for (int64_t channel = channels.begin; channel < channels.end; channel++) {
        range spoilt[AXES];
        if (find_spoilt(self, channel, spoilt))
            settle_channel(self, channel, spoilt);
    }
}

/* If the first and last taps meet every output between them, the corners of a weight gradient show
 * whether all of the far larger gradient of the output is finite. */
static bool corners_are_finite(const padding_guard *self) {
    const conv_problem *problem = self->problem;
    for (const window_axis *axis = problem->axis; axis < problem->axis + AXES; axis++) {
        const range early = window_outputs(axis, axis->kernel - 1), late = window_outputs(axis, 0);
        if (early.begin > 0 || early.end < late.begin || late.end < axis->out)
            return false;
    }
    channel_layout corners = self->result_layout;
    corners.within[SUMMED].count = 1;
    for (dimension *axis = corners.within; axis < corners.within + AXES; axis++)
        *axis = (dimension){min_i64(axis->count, 2), (axis->count - 1) * axis->stride};
    const image_box box = channel_box(&corners);
    image_point point = box_first(&box);
    real sum = 0;
    do {
        const real *values = self->result + offset_of(&corners, &point);
        for (int64_t channel = 0; channel < layout_channels(&corners); channel++)
            sum += values[channel * problem->weight.out_channel];
    } while (box_next(&box, &point, BY_VALUE));
    return isfinite(sum);
}

static int64_t channel_values(const channel_layout *layout) {
    const image_box box = channel_box(layout);
    return range_size(box.items) * box_pixels(&box);
}

bool guard_weight_is_finite(const conv_problem *problem, const void *weight, team *crew) {
    const channel_layout layout = filter_layout(problem);
    return tensor_is_finite(&layout, weight, crew);
}

void guard_padding(const conv_problem *problem, const conv_operands *operands, team *crew) {
    const bool gradient = problem->pass == PASS_WEIGHT_GRAD,
               forward = problem->pass == PASS_FORWARD;
    padding_guard self = {
        .problem = problem,
        .operands = operands,
        .crew = crew,
        .filter_layout = gradient ? image_layout(problem, true) : filter_layout(problem),
        .result_layout = gradient ? filter_layout(problem) : image_layout(problem, forward),
        .filter = gradient ? operands->output : operands->weight,
        .result = gradient  ? operands->weight
                  : forward ? operands->output
                            : operands->input};
    if (team_stopped(crew) ||
        (gradient &&
         (corners_are_finite(&self) || tensor_is_finite(&self.filter_layout, self.filter, crew))))
        return;
    self.tile_channels = ceil_div(TILE_VALUES, channel_values(&self.filter_layout) +
                                                   channel_values(&self.result_layout));
    parallel_for(crew, ceil_div(layout_channels(&self.result_layout), self.tile_channels),
                 settle_tile, &self);
}
