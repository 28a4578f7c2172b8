#include "kernels/conv/depthwise/staged/box.h"

#include <stdlib.h>

/* More lines than this would push each other out of L2. */
enum { MAX_LINES = 4096 };

/* The part of a segment that lies inside the tensor. */
typedef struct {
    int64_t tensor, staged, count;
} segment_part;

/* What listing needs to know about one image. */
typedef struct {
    const staged_plan *plan;
    const range *results;
    const staged_shape *shape;
    const image_strides *strides;
    bool is_source;
} side_view;

static box_side side_take(arena *from, const staged_plan *plan, const staged_shape *shape,
                          int64_t channels, int64_t planes) {
    bool pixels = plan->stencil.lanes == LANES_ARE_CHANNELS;
    int64_t spans = shape->size / (pixels ? LANES : shape->axis[AXIS_W].segment_pitch);
    box_side side = {0};
    side.spans = arena_take(from, (size_t)spans * sizeof *side.spans);
    /* A short row is moved as a whole vector, which may reach past the last one. */
    side.staged = arena_take(from, (size_t)(shape->size * planes + LANES) * sizeof(real));
    side.line_room = min_i64((shape->size / LINE_VALUES + spans) * channels, MAX_LINES);
    side.lines = arena_take(from, (size_t)(side.line_room + LINE_GROUP) * sizeof *side.lines);
    return side;
}

staged_box box_take(arena *from, const staged_plan *plan) {
    staged_box box = {.index = -1};
    box.source = side_take(from, plan, &plan->source, plan->stencil.reads, plan->stencil.reads);
    box.result = side_take(from, plan, &plan->result, plan->stencil.filters, 1);
    box.blocks = arena_take(from, (size_t)plan->box_blocks * sizeof *box.blocks);
    box.phase_ends = arena_take(from, (size_t)plan->stencil.phases * sizeof *box.phase_ends);
    box.source_row = plan->vector[plan->slide] * plan->source.axis[plan->slide].pitch;
    return box;
}

void box_results(const staged_plan *plan, int64_t index, range results[AXES]) {
    for (int i = AXES - 1; i >= 0; i--) {
        const stencil_axis *axis = &plan->stencil.axis[i];
        results[i] =
            range_piece(index % plan->boxes[i], plan->box[i] * axis->spread, axis->results);
        index /= plan->boxes[i];
    }
}

static int64_t segment_step(const side_view *view, int index) {
    const stencil_axis *axis = &view->plan->stencil.axis[index];
    return view->is_source ? axis->step : axis->spread;
}

static segment_part part_inside(const side_view *view, int index, int64_t segment) {
    const stencil_axis *axis = &view->plan->stencil.axis[index];
    const staged_axis *staged = &view->shape->axis[index];
    int64_t first = view->results[index].begin, step = segment_step(view, index);
    int64_t start = view->is_source ? first / axis->spread * axis->step + tap_source(axis, segment)
                                    : first + segment;
    range inside =
        steps_inside(start, step, staged->length, view->is_source ? axis->sources : axis->results);
    if (range_size(inside) == 0)
        return (segment_part){0};
    return (segment_part){.tensor = (start + inside.begin * step) * view->strides->axis[index],
                          .staged = segment * staged->segment_pitch + inside.begin * staged->pitch,
                          .count = range_size(inside)};
}

/* From one position of a segment to the next, in the tensor. */
static int64_t tensor_step(const side_view *view, int index) {
    return count_mul(segment_step(view, index), view->strides->axis[index]);
}

static int by_tensor(const void *a, const void *b) {
    int64_t left = ((const box_span *)a)->tensor, right = ((const box_span *)b)->tensor;
    return (left > right) - (left < right);
}

/* Lists the first row. Pixels go in the tensor's order, so that neighbours follow each other. */
static void list_row(box_side *side, const side_view *view) {
    const staged_axis *staged = &view->shape->axis[AXIS_W];
    bool pixels = view->plan->stencil.lanes == LANES_ARE_CHANNELS;
    side->count = 0;
    side->padded = false;
    for (int64_t segment = 0; segment < staged->segments; segment++) {
        segment_part part = part_inside(view, AXIS_W, segment);
        side->padded |= part.count < staged->length;
        for (int64_t i = 0; i < (pixels ? part.count : part.count > 0); i++)
            side->spans[side->count++] =
                (box_span){.tensor = part.tensor + i * tensor_step(view, AXIS_W),
                           .staged = (int32_t)(part.staged + i * staged->pitch),
                           .count = (int32_t)part.count};
    }
    if (pixels && staged->segments > 1 && view->strides->channel != 1)
        qsort(side->spans, (size_t)side->count, sizeof *side->spans, by_tensor);
}

/* Repeats the spans at each position of a further axis, last first since they are overwritten. */
static void repeat_spans(box_side *side, const side_view *view, int index) {
    const staged_axis *staged = &view->shape->axis[index];
    int64_t positions = 0, inner = side->count, step = tensor_step(view, index);
    for (int64_t segment = 0; segment < staged->segments; segment++)
        positions += part_inside(view, index, segment).count;
    side->padded |= positions < staged->segments * staged->length;
    side->count *= positions;
    for (int64_t segment = staged->segments - 1; segment >= 0; segment--) {
        segment_part part = part_inside(view, index, segment);
        for (int64_t i = part.count - 1; i >= 0; i--) {
            box_span *copy = side->spans + --positions * inner;
            for (int64_t j = 0; j < inner; j++) {
                box_span span = side->spans[j];
                span.tensor += part.tensor + i * step;
                span.staged += (int32_t)(part.staged + i * staged->pitch);
                copy[j] = span;
            }
        }
    }
}

static void count_neighbours(box_side *side) {
    int32_t count = 0;
    for (int64_t i = side->count - 1; i >= 0; i--) {
        bool joined = count > 0 && side->spans[i + 1].tensor == side->spans[i].tensor + 1;
        count = joined ? count + (count < LANES) : 1;
        side->spans[i].count = count;
    }
}

static void list_spans(box_side *side, const side_view *view) {
    list_row(side, view);
    repeat_spans(side, view, AXIS_H);
    repeat_spans(side, view, AXIS_D);
    if (view->plan->stencil.lanes == LANES_ARE_CHANNELS && view->strides->channel != 1)
        count_neighbours(side);
}

/* Lists the lines of the first channel, and repeats them for the others that a unit takes. */
static void list_lines(box_side *side, const side_view *view, int64_t channels, int64_t blocks) {
    bool pixels = view->plan->stencil.lanes == LANES_ARE_CHANNELS;
    int64_t step = tensor_step(view, AXIS_W), count = 0, next = 0;
    for (const box_span *span = side->spans; span < side->spans + side->count; span++) {
        int64_t last = span->tensor + (pixels ? 0 : (span->count - 1) * step);
        if (span->tensor > next || last + LINE_VALUES < next)
            next = span->tensor;
        for (; next <= last && count < side->line_room; next += LINE_VALUES)
            side->lines[count++] = next * (int64_t)sizeof(real);
    }
    int64_t channel_bytes = view->strides->channel * (int64_t)sizeof(real);
    side->line_count =
        view->strides->channel == 1 ? count : min_i64(count * channels, side->line_room);
    for (int64_t i = count; i < side->line_count; i++)
        side->lines[i] = side->lines[i - count] + channel_bytes;
    for (; side->line_count % LINE_GROUP != 0; side->line_count++)
        side->lines[side->line_count] = side->lines[0];
    side->lines_per_block = ceil_div(side->line_count, blocks);
}

/* A block that would cross the edge can step back and compute some results twice, if there is room.
 * The weight gradient would count those twice. */
static bool blocks_fit(const staged_box *box, const staged_plan *plan) {
    for (int axis = 0; axis < AXES; axis++) {
        int64_t results = range_size(box->results[axis]) / plan->stencil.axis[axis].spread;
        if (results < plan->block[axis] || (plan->weight_grad && results % plan->block[axis] != 0))
            return false;
    }
    return true;
}

/* The blocks of one phase along one axis. */
typedef struct {
    int64_t count, last; /* Where the last one starts. */
    int64_t result, result_pitch;
} block_line;

static block_line block_line_of(const staged_box *box, const staged_plan *plan, int axis,
                                int64_t phase) {
    int64_t spread = plan->stencil.axis[axis].spread, block = plan->block[axis];
    int64_t results = ceil_div(range_size(box->results[axis]) - phase, spread);
    block_line line = {.count = ceil_div(results, block)};
    if (box->in_place) {
        line.last = results - block;
        line.result = (box->results[axis].begin + phase) * plan->stencil.result.axis[axis];
        line.result_pitch = spread * plan->stencil.result.axis[axis];
    } else {
        line.last = (line.count - 1) * block;
        line.result = phase * plan->result.axis[axis].segment_pitch;
        line.result_pitch = plan->result.axis[axis].pitch;
    }
    return line;
}

static void list_phase_blocks(staged_box *box, const staged_plan *plan, int64_t phase) {
    const staged_axis *source = plan->source.axis;
    int64_t interleaved = plan->stencil.interleaved, result = 0;
    block_line lines[AXES];
    for (int64_t axis = AXES - 1, rest = phase; axis >= 0; axis--) {
        lines[axis] = block_line_of(box, plan, (int)axis, rest % plan->stencil.axis[axis].spread);
        rest /= plan->stencil.axis[axis].spread;
        result += lines[axis].result;
    }
    box->result_row = plan->vector[plan->slide] * lines[plan->slide].result_pitch;
    for (int64_t d = 0; d < lines[AXIS_D].count; d++) {
        for (int64_t row = 0; row < lines[AXIS_H].count; row++) {
            int64_t h = min_i64(row * plan->block[AXIS_H], lines[AXIS_H].last);
            for (int64_t column = 0; column < lines[AXIS_W].count; column++) {
                int64_t w = min_i64(column * plan->block[AXIS_W], lines[AXIS_W].last);
                box->blocks[box->block_count++] = (box_block){
                    .result = result + d * lines[AXIS_D].result_pitch +
                              h * lines[AXIS_H].result_pitch + w * lines[AXIS_W].result_pitch,
                    .source = (int32_t)(d * source[AXIS_D].pitch + h * source[AXIS_H].pitch +
                                        w * source[AXIS_W].pitch),
                    .entry = (int32_t)(interleaved == 1
                                           ? 0
                                           : (box->results[AXIS_W].begin + w) % interleaved)};
            }
        }
    }
}

void box_move(staged_box *box, const staged_plan *plan, int64_t index, bool allow_in_place) {
    if (index == box->index)
        return;
    const stencil *form = &plan->stencil;
    box->index = index;
    box_results(plan, index, box->results);
    box->in_place = allow_in_place && results_are_vectors(form) && blocks_fit(box, plan);

    box->block_count = 0;
    for (int64_t phase = 0; phase < form->phases; phase++) {
        list_phase_blocks(box, plan, phase);
        box->phase_ends[phase] = box->block_count;
    }
    int64_t blocks = max_i64(box->block_count * form->filters, 1);
    int64_t writes = form->lanes == LANES_ARE_CHANNELS ? LANES : form->writes;

    side_view source = {plan, box->results, &plan->source, &form->source, true};
    list_spans(&box->source, &source);
    list_lines(&box->source, &source, ceil_div(writes, form->writes) * form->reads, blocks);
    if (box->source.padded)
        memset(box->source.staged, 0, (size_t)(plan->source.size * form->reads) * sizeof(real));

    side_view result = {plan, box->results, &plan->result, &form->result, false};
    list_spans(&box->result, &result);
    list_lines(&box->result, &result, writes, blocks);
    if (plan->weight_grad && !box->in_place && box->result.padded)
        memset(box->result.staged, 0, (size_t)plan->result.size * sizeof(real));
}
