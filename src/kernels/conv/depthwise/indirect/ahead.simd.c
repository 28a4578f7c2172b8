#include "kernels/conv/depthwise/indirect/ahead.h"

/* Evenly spaced spans of a tensor, in values. */
typedef struct {
    int64_t start, count, size, step;
} tensor_spans;

/* Its `step` is what all the blocks together should cover. Only a block's end moves on to the next
 * span, so each span is given a whole number of blocks. */
static memory_ahead cursor_over(const real *tensor, tensor_spans spans, int64_t blocks) {
    if (spans.size == spans.step) {
        spans.size = spans.step = spans.size * spans.count;
        spans.count = 1;
    }
    memory_ahead ahead = {.address = (uintptr_t)tensor + (uintptr_t)spans.start * sizeof(real),
                          .span = spans.size * (int64_t)sizeof(real),
                          .span_step = spans.step * (int64_t)sizeof(real)};
    ahead.span_end = ahead.address + (uintptr_t)ahead.span;
    ahead.step = ceil_div(ahead.span * blocks, max_i64(blocks / spans.count, 1));
    return ahead;
}

static place_ahead shared_out(const place_lists *lists, int64_t units, const place_side *source,
                              tensor_spans sources, const place_side *result,
                              tensor_spans results) {
    const int64_t blocks = lists->row_count * lists->block_count * units;
    place_ahead ahead = {.source = cursor_over(source->tensor, sources, blocks),
                         .result = cursor_over(result->tensor, results, blocks)};
    const int64_t runs = lists->run_count * units;
    const int64_t needed = ceil_div(max_i64(ahead.source.step, ahead.result.step), AHEAD_BYTES);
    ahead.extra = ceil_div(max_i64(needed - runs, 0), blocks);
    ahead.source.step = ceil_div(ahead.source.step, runs + ahead.extra * blocks);
    ahead.result.step = ceil_div(ahead.result.step, runs + ahead.extra * blocks);
    return ahead;
}

/* This many pixels, from `skipped` on or, in a 1-D image, from the place's end. */
static tensor_spans pixel_spans(const stencil *form, const place_side *side, int64_t channels,
                                int64_t skipped, int64_t pixels) {
    const int64_t pixel = side->strides->axis[AXIS_W], width = range_size(side->box[AXIS_W]);
    const bool one_row = form->axis[AXIS_H].results == 1;
    const int64_t start = side->start + (one_row ? width * pixel : skipped);
    if (one_row || channels < pixel)
        return (tensor_spans){start, pixels, channels, pixel};
    return (tensor_spans){start, ceil_div(pixels, width), width * pixel,
                          side->strides->axis[AXIS_H]};
}

/* From a place's first source to the row after the windows of its first rows, in their last slice.
 * Where they end in padding, that is in the next slice or batch item. */
static int64_t past_windows(const stencil *form, const place_lists *lists, int64_t rows) {
    int64_t offset = form->source.axis[AXIS_H];
    for (int i = 0; i < AXIS_W; i++) {
        const stencil_axis *axis = &form->axis[i];
        const int64_t result = lists->results[i].begin + (i == AXIS_H ? rows - 1 : 0);
        const int64_t last = spread_source(axis, result, axis->taps - 1) / axis->spread;
        offset +=
            clamp_i64(last - lists->sources[i].begin, 0, axis->sources) * form->source.axis[i];
    }
    return offset;
}

/* A place that is copied needs all of its memory at once, so it asks for the next one's. Otherwise
 * sources are asked for one row ahead, and results one block: from further they'd leave L1 again.
 */
place_ahead ahead_in_rows(const indirect_plan *plan, const place_lists *lists,
                          const place_side *source, const place_side *result, int64_t channels) {
    const stencil *form = &plan->stencil;
    int64_t results = 1, sources = 1;
    for (int i = 0; i < AXES; i++) {
        const int64_t size = range_size(result->box[i]);
        results *= size;
        sources *= min_i64(ceil_div(size * form->axis[i].step, form->axis[i].spread),
                           range_size(source->box[i]));
    }
    const bool copied = plan->reading == SOURCE_COPIED;
    const int64_t rows = copied ? range_size(result->box[AXIS_H]) : 1;
    const int64_t lead = copied ? rows * form->result.axis[AXIS_H]
                                : plan->block.width * plan->block.gap * form->result.axis[AXIS_W];
    return shared_out(lists, ceil_div(channels, LANES), source,
                      pixel_spans(form, source, channels, past_windows(form, lists, rows), sources),
                      result, pixel_spans(form, result, channels, lead, results));
}

static tensor_spans next_planes(const place_side *side) {
    int64_t runs[AXES];
    box_runs(side->box, side->strides, runs);
    const int64_t plane = side->strides->channel;
    return (tensor_spans){side->start + LANES * plane, LANES, runs[AXIS_W], plane};
}

place_ahead ahead_in_planes(const place_lists *lists, const place_side *source,
                            const place_side *result) {
    return shared_out(lists, 1, source, next_planes(source), result, next_planes(result));
}
