#include "kernels/conv/winograd/weights.h"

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
        winograd_store_pixels(pixels, move->staged + at, move->weight + offset,
                              &(pixel_finish){.relu = false});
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
