#include "kernels/conv/depthwise/indirection.h"

#include "kernels/tiling.h"

void block_space(block_shape *shape, int64_t stride, int64_t vectors, const tap_series *taps) {
    /* Beyond these, blocks would be mostly empty, or their sources too scattered. */
    enum { FEWEST_IN_BLOCK = 4, WIDEST_GAP = 64 };
    const int64_t common = greatest_common_divisor(stride, taps->source_step);
    const int64_t in_segment = ceil_div(taps->count, taps->segments);
    const int64_t gap = taps->source_step / common, period = stride / common;
    const bool shares =
        period < in_segment && gap <= clamp_i64(vectors / FEWEST_IN_BLOCK, 1, WIDEST_GAP);
    shape->stride = stride;
    shape->gap = shares ? gap : 1;
    shape->period = shares ? period : in_segment;
}

int64_t blocks_in_phase(const block_shape *shape, int64_t vectors) {
    return min_i64(shape->gap, vectors) * ceil_div(ceil_div(vectors, shape->gap), shape->size);
}

int64_t runs_in_block(const block_shape *shape, const tap_series *taps) {
    const int64_t series = min_i64(taps->segments * shape->period, taps->count);
    return series * ceil_div(ceil_div(taps->count, series), shape->longest_run);
}

box_lists lists_take(arena *from, const list_sizes *sizes) {
    box_lists lists = {0};
    lists.blocks = arena_take(from, size_mul((size_t)sizes->blocks, sizeof *lists.blocks));
    lists.runs = arena_take(from, size_mul((size_t)sizes->runs, sizeof *lists.runs));
    lists.lines = arena_take(from, size_mul((size_t)sizes->lines, sizeof *lists.lines));
    lists.rows = arena_take(from, size_mul((size_t)sizes->rows, sizeof *lists.rows));
    return lists;
}

typedef struct {
    box_lists *lists;
    const block_shape *shape;
    const box_strides *strides;
    const block_span *span;
} block_lister;

/* Cuts taps that lie as far apart as a block's sources into runs of about one length. */
static void add_runs(const block_lister *self, tap_series taps, int64_t results) {
    const int64_t most = self->shape->longest_run;
    const int64_t longest = taps.count <= most ? taps.count : equal_piece(taps.count, most);
    const int axis = self->shape->axis;
    for (int64_t done = 0; done < taps.count; done += longest) {
        const int64_t length = min_i64(taps.count - done, longest);
        const int64_t start = taps.source + done * taps.source_step;
        const range kept =
            window_inside(start, taps.source_step, results + length - 1, self->span->sources);
        if (range_size(kept) == 0)
            continue;
        /* From the first source inside, since the padding may be too wide for an offset. */
        const int64_t first = start + kept.begin * taps.source_step;
        *self->lists->runs_end++ = (tap_run){
            first * self->strides->source.axis[axis] - kept.begin * self->lists->source_pitch,
            (taps.weight + done * taps.weight_step) * self->strides->weight.axis[axis],
            (1U << kept.end) - (1U << kept.begin), (uint8_t)length, THEN_NOTHING};
    }
}

/* Repeats the runs from `first` on for each further channel, and says what follows each. */
static void finish_runs(const block_lister *self, tap_run *first) {
    const block_shape *shape = self->shape;
    const int64_t count = self->lists->runs_end - first, all = count * shape->reads;
    for (int64_t i = count; i < all; i++) {
        first[i] = first[i - count];
        first[i].source += shape->rotates ? 0 : self->strides->source.channel;
        first[i].weight += self->strides->weight.read;
    }
    self->lists->runs_end = first + all;
    for (int64_t i = count; shape->rotates && count > 0 && i <= all; i += count)
        first[i - 1].then = THEN_ROTATE;
    for (int64_t i = 0, chain = 0; i < all; i++) {
        chain += first[i].length * shape->rows;
        if (chain > MAX_CHAIN) {
            first[i - 1].then = THEN_SET_ASIDE;
            chain = first[i].length * shape->rows;
        }
    }
}

static void add_block(const block_lister *self, const tap_series *taps, int64_t vector,
                      int64_t count) {
    const block_shape *shape = self->shape;
    const block_span *span = self->span;
    box_lists *lists = self->lists;
    const int64_t apart = taps->segments * shape->period;
    tap_run *runs = lists->runs_end;
    for (int64_t segment = 0; segment < taps->segments; segment++) {
        int64_t source = taps->source + segment * taps->segment_pitch + vector * shape->stride;
        for (int64_t tap = segment; tap < min_i64(apart, taps->count); tap += taps->segments) {
            const tap_series series = {.count = ceil_div(taps->count - tap, apart),
                                       .source = source,
                                       .source_step = shape->gap * shape->stride,
                                       .weight = taps->weight + tap * taps->weight_step,
                                       .weight_step = apart * taps->weight_step};
            add_runs(self, series, count);
            source += taps->source_step;
        }
    }
    finish_runs(self, runs);
    *lists->blocks_end++ =
        (result_block){span->result + vector * span->result_stride, (int32_t)count,
                       (int32_t)span->lanes, runs, lists->runs_end};
}

void lists_add_blocks(box_lists *lists, const block_shape *shape, const box_strides *strides,
                      const tap_series *taps, const block_span *span) {
    const block_lister lister = {lists, shape, strides, span};
    const range vectors = span->vectors;
    const int64_t apart = taps->segments * shape->period;
    lists->source_pitch =
        min_i64(shape->gap * shape->stride, span->sources) * strides->source.axis[shape->axis];
    lists->result_pitch = shape->gap * span->result_stride;
    if (taps->count > apart)
        lists->weight_pitch = apart * taps->weight_step * strides->weight.axis[shape->axis];
    for (int64_t start = vectors.begin; start < vectors.end; start += shape->gap * shape->size)
        for (int64_t first = start; first < min_i64(start + shape->gap, vectors.end); first++)
            add_block(&lister, taps, first,
                      min_i64(ceil_div(vectors.end - first, shape->gap), shape->size));
}

void list_blocks(box_lists *lists, const block_shape *shape, const stencil_axis axes[AXES],
                 const box_strides *strides, int64_t lanes) {
    const int along = shape->axis;
    const stencil_axis *axis = &axes[along];
    const int64_t phases = axis_phases(axis);
    lists_clear_blocks(lists);
    for (int64_t phase = 0; phase < phases; phase++) {
        const tap_series taps = taps_of(axis, phase);
        const block_span span = {.vectors = {0, phase_results(axis, phase)},
                                 .lanes = lanes,
                                 .sources = axis->sources,
                                 .result = phase * strides->result.axis[along],
                                 .result_stride = phases * strides->result.axis[along]};
        lists_add_blocks(lists, shape, strides, &taps, &span);
    }
}

void list_lines(box_lists *lists, const stencil_axis axes[AXES], int along,
                const box_strides *strides, int64_t lanes) {
    const int other = cross_axis(along);
    const int64_t *source = strides->source.axis, *result = strides->result.axis,
                  *weight = strides->weight.axis;
    lists_clear_lines(lists);
    for (int64_t z = 0; z < axes[AXIS_D].results; z++) {
        const tap_series outer = taps_inside(&axes[AXIS_D], z, source[AXIS_D], weight[AXIS_D]);
        for (int64_t at = 0; at < axes[other].results; at++) {
            const tap_series inner = taps_inside(&axes[other], at, source[other], weight[other]);
            const filter_row *rows = lists->rows_end;
            for (int64_t i = 0; i < inner.count; i++)
                lists_add_rows(lists, &outer,
                               (filter_row){inner.source + i * inner.source_step,
                                            inner.weight + i * inner.weight_step, ~0U});
            *lists->lines_end++ = (result_line){z * result[AXIS_D] + at * result[other],
                                                (uint8_t)lanes,
                                                LINE_PLAIN,
                                                0,
                                                rows,
                                                lists->rows_end};
        }
    }
}
