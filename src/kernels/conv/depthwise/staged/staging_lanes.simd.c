/* Staging where lanes are channels. */
#include "kernels/conv/depthwise/staged/staging.h"
#include "kernels/simd/shuffle.h"

/* The channel that each lane takes, counted from the first lane's. */
typedef struct {
    vec_int channel;
    int64_t channels; /* The last lane's, plus one. */
    bool in_order;    /* Lane i takes channel i, or is spare. */
} lane_map;

SPECIALIZED vec vec_pick(vec from, vec_int lanes) {
#if defined(__clang__)
    vec picked = from;
    UNROLL
    for (int lane = 0; lane < LANES; lane++)
        picked[lane] = from[lanes[lane]];
    return picked;
#else
    return __builtin_shuffle(from, lanes);
#endif
}

static void stage_channels_last(real *staged, const box_side *side, const real *tensor,
                                const lane_map *map) {
    const box_span *span = side->spans, *end = span + side->count;
    const vec_int channel = map->channel;
    const int64_t channels = map->channels;
    if (map->in_order && channels == LANES) {
        for (; span < end; span++)
            vec_store(staged + span->staged, vec_load(tensor + span->tensor));
    } else if (channels <= LANES) {
        for (; span < end; span++)
            vec_store(staged + span->staged,
                      vec_pick(vec_load_first(tensor + span->tensor, channels), channel));
    } else {
        for (; span < end; span++)
            for (int lane = 0; lane < LANES; lane++)
                staged[span->staged + lane] = tensor[span->tensor + channel[lane]];
    }
}

/* For groups that just fill a vector: each pixel is loaded once, and dealt to all their planes. */
SPECIALIZED void deal_channels(const staged_plan *plan, const box_side *side, const real *tensor,
                               vec_int first_channels, int reads) {
    real *const staged = side->staged;
    const int64_t plane = plan->source.size;
    for (const box_span *span = side->spans, *end = span + side->count; span < end; span++) {
        const vec pixel = vec_load(tensor + span->tensor);
        real *to = staged + span->staged;
        UNROLL
        for (int read = 0; read < reads; read++, to += plane)
            vec_store(to, vec_pick(pixel, first_channels + read));
    }
}

/* Transposes the `count` neighbouring pixels that start at this span. */
SPECIALIZED void stage_strip(real *staged, const box_span *span, const real *const rows[LANES],
                             int count) {
    vec strip[LANES];
    UNROLL
    for (int lane = 0; lane < LANES; lane++)
        strip[lane] = count == LANES ? vec_load(rows[lane] + span->tensor)
                                     : vec_load_first(rows[lane] + span->tensor, count);
    vec_transpose(strip);
    UNROLL
    for (int pixel = 0; pixel < LANES; pixel++)
        if (pixel < count)
            vec_store(staged + span[pixel].staged, strip[pixel]);
}

static void stage_channels_first(real *staged, const box_side *side, const real *tensor,
                                 const lane_map *map, int64_t channel_stride) {
    const real *rows[LANES];
    for (int lane = 0; lane < LANES; lane++)
        rows[lane] = tensor + map->channel[lane] * channel_stride;
    for (const box_span *span = side->spans, *end = span + side->count; span < end;) {
        int count = span->count;
        if (count == LANES)
            stage_strip(staged, span, rows, LANES);
        else
            stage_strip(staged, span, rows, count);
        span += count;
    }
}

static void stage_lanes(real *staged, const box_side *side, const real *tensor, const lane_map *map,
                        int64_t channel_stride) {
    if (channel_stride == 1)
        stage_channels_last(staged, side, tensor, map);
    else
        stage_channels_first(staged, side, tensor, map, channel_stride);
}

static lane_map result_lanes(const stencil *form, int64_t unit) {
    lane_map map = {
        .channel = vec_lane_numbers(), .channels = unit_channels(form, unit), .in_order = true};
    for (int64_t lane = map.channels; lane < LANES; lane++)
        map.channel[lane] = (lane_int)(map.channels - 1);
    return map;
}

/* Each lane takes its own group's channels, so the lanes of one group hold copies. */
void stage_source_lanes(const staged_plan *plan, const box_side *side, const real *tensor,
                        int64_t unit) {
    const stencil *form = &plan->stencil;
    lane_map map = result_lanes(form, unit);
    if (form->reads > 1 || form->writes > 1) {
        lane_int skipped = (lane_int)(unit * LANES % form->writes);
        map.channel = (map.channel + skipped) / (lane_int)form->writes * (lane_int)form->reads;
        map.channels = map.channel[LANES - 1] + 1;
        map.in_order = false;
    }
    const bool deals = form->source.channel == 1 && map.channels + form->reads - 1 == LANES;
    if (deals && form->reads == 4)
        deal_channels(plan, side, tensor, map.channel, 4);
    else if (deals && form->reads == 2)
        deal_channels(plan, side, tensor, map.channel, 2);
    else
        for (int64_t read = 0; read < form->reads; read++)
            stage_lanes(side->staged + read * plan->source.size, side,
                        tensor + read * form->source.channel, &map, form->source.channel);
}

void stage_result_lanes(const staged_plan *plan, const box_side *side, const real *tensor,
                        int64_t unit) {
    const stencil *form = &plan->stencil;
    lane_map map = result_lanes(form, unit);
    stage_lanes(side->staged, side, tensor, &map, form->result.channel);
}

SPECIALIZED void emit_strip(const result_target *target, const real *staged, const box_span *span,
                            int64_t channel_stride, int64_t channels, int count) {
    vec strip[LANES];
    UNROLL
    for (int pixel = 0; pixel < LANES; pixel++)
        strip[pixel] = pixel < count ? vec_load(staged + span[pixel].staged) : vec_zero();
    vec_transpose(strip);
    int64_t at = span->tensor;
    UNROLL
    for (int lane = 0; lane < LANES; lane++)
        if (lane < channels)
            emit_vector(target, at + lane * channel_stride, strip[lane], count);
}

void emit_lanes(const staged_plan *plan, const result_target *target, const box_side *side,
                int64_t unit) {
    const result_target to = *target; /* A copy that the stores can't change. */
    const real *staged = side->staged;
    int64_t stride = plan->stencil.result.channel, channels = unit_channels(&plan->stencil, unit);
    for (const box_span *span = side->spans, *end = span + side->count; span < end;) {
        int count = stride == 1 ? 1 : span->count;
        if (stride == 1)
            emit_vector(&to, span->tensor, vec_load(staged + span->staged), channels);
        else if (count == LANES)
            emit_strip(&to, staged, span, stride, channels, LANES);
        else
            emit_strip(&to, staged, span, stride, channels, count);
        span += count;
    }
}
