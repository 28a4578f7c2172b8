#include "kernels/conv/depthwise/sweep/place.h"

/* The lanes whose source exists, when the first lane's is at `position`. */
static vec_int live_lanes(const sweep_plan *plan, int64_t position, int64_t tap) {
    const stencil_axis *axis = &plan->stencil.axis[AXIS_W];
    vec_int lanes = vec_lane_numbers(), distance = lanes * (lane_int)axis->step,
            taps = (vec_int){0} + (lane_int)tap;
    if (plan->shape.reading == READ_DOUBLED) {
        distance = lanes >> 1;
        taps -= lanes & 1;
    }
    return (distance >= (lane_int)clamp_i64(-position, 0, 2 * LANES)) &
           (distance < (lane_int)clamp_i64(axis->sources - position, 0, 2 * LANES)) & (taps >= 0) &
           (taps < (lane_int)axis->taps);
}

static void list_strip(sweep_strip *strip, const sweep_plan *plan, int64_t result, vec_int wanted) {
    const stencil_axis *axis = &plan->stencil.axis[AXIS_W];
    const int columns = shape_columns(plan->shape);
    int64_t start = result * axis->step - axis->pad;
    int64_t position = axis->spread == 1 ? start : ceil_div(start, 2);
    strip->first_column = position * axis->spread - start;
    strip->result = result;
    /* A column that is all padding reads whatever is near. Adjacent ones stay adjacent. */
    const int64_t lowest = -2 * LANES - MAX_TAPS;
    for (int column = 0; column < columns; column++, position += axis->dilation) {
        strip->live[column] =
            wanted & live_lanes(plan, position, strip->first_column + column * axis->spread);
        const bool adjacent = column > 0 && axis->dilation == 1;
        strip->source[column] = adjacent ? strip->source[column - 1] + 1
                                         : clamp_i64(position, lowest, axis->sources - 1);
    }
    int64_t loaded = plan->shape.reading == READ_ALTERNATE ? 2 * LANES : LANES;
    strip->reach = (range){strip->source[0], strip->source[columns - 1] + loaded};
}

/* The last strip steps back over the one before, to be whole. The weight gradient must
 * not count those twice. */
static void list_strips(sweep_place *place, const sweep_plan *plan, range results) {
    const int64_t width = place->lanes = min_i64(range_size(results), LANES);
    place->strip_count = 0;
    for (int64_t next = results.begin; next < results.end; next += width) {
        int64_t result = min_i64(next, results.end - width);
        vec_int wanted = (vec_lane_numbers() < (lane_int)place->lanes) &
                         (vec_lane_numbers() >= (lane_int)(plan->weight_grad ? next - result : 0));
        list_strip(&place->strips[place->strip_count++], plan, result, wanted);
    }
}

static sweep_line line_of(const sweep_plan *plan, int64_t result, int64_t results) {
    const stencil *form = &plan->stencil;
    const stencil_axis *axis = &form->axis[AXIS_H];
    int64_t start = result * axis->step - axis->pad, first = ceil_div(start, axis->spread);
    int64_t last = floor_div(start + (results - 1) * axis->step + axis->taps - 1, axis->spread);
    range inside = steps_inside(first, axis->dilation, last - first + 1, axis->sources);
    sweep_line line = {.result = result * form->result.axis[AXIS_H],
                       .sources = range_size(inside),
                       .results = results,
                       .origin = -inside.begin,
                       .first_source = -inside.begin - (axis->step - 1),
                       .first_result =
                           first * axis->spread - start - (axis->taps - 1) / axis->step};
    if (line.sources > 0)
        line.source = (first + inside.begin * axis->dilation) * form->source.axis[AXIS_H];
    int64_t idle = min_i64(-line.first_source / axis->step, -line.first_result / axis->spread);
    line.first_source += idle * axis->step;
    line.first_result += idle * axis->spread;
    return line;
}

static void list_lines(sweep_place *place, const sweep_plan *plan, range results) {
    int64_t dilation = plan->stencil.axis[AXIS_H].dilation;
    place->line_count = 0;
    for (int64_t first = results.begin; first < results.end; first += plan->band) {
        const int64_t rows = min_i64(plan->band, results.end - first);
        for (int64_t i = 0; i < min_i64(dilation, rows); i++)
            place->lines[place->line_count++] =
                line_of(plan, first + i, ceil_div(rows - i, dilation));
    }
}

static bool differ(range a, range b) {
    return a.begin != b.begin || a.end != b.end;
}

void sweep_place_move(sweep_place *place, const sweep_plan *plan, const image_box *box) {
    if (differ(place->box.axis[AXIS_W], box->axis[AXIS_W]))
        list_strips(place, plan, box->axis[AXIS_W]);
    if (differ(place->box.axis[AXIS_H], box->axis[AXIS_H]))
        list_lines(place, plan, box->axis[AXIS_H]);
    place->box = *box;
}
