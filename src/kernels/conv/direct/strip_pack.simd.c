#include "kernels/conv/direct/strip_pack.h"

/* How far prefetching runs ahead of the copy. */
enum { PREFETCHED_VALUES = 1024 };

typedef struct {
    strip_cut cut;
    int64_t strip_pitch;
    int64_t ahead; /* From a value to the same one of a later channel. */
} run_shape;

SPECIALIZED void copy_strip(real *to, const real *from, int64_t ahead) {
    UNROLL
    for (int i = 0; i < PACKED_STRIP; i += LINE_VALUES)
        __builtin_prefetch(from + i + ahead);
    UNROLL
    for (int i = 0; i < PACKED_STRIP; i += LANES)
        vec_store(to + i, vec_load(from + i));
}

/* The values of one term. */
SPECIALIZED void pack_run(const run_shape *run, const real *from, real *to, real *loose) {
    const strip_cut *cut = &run->cut;
    for (int64_t pixel = 0; pixel < cut->last_start; pixel += PACKED_STRIP, to += run->strip_pitch)
        copy_strip(to, from + pixel, run->ahead);
    if (cut->loose.begin >= PACKED_STRIP)
        copy_strip(to, from + cut->last_start, run->ahead);
    else
        for (int64_t i = 0; i < PACKED_STRIP; i += LANES)
            vec_store(to + i, load_some(from + i, cut->loose.begin - i));
    __builtin_prefetch(from + cut->loose.end - 1 + run->ahead);
    for (int64_t pixel = cut->loose.begin; pixel < cut->loose.end;
         pixel++, loose += MAX_CHUNK_TERMS)
        *loose = from[pixel];
}

void strip_pack(const tile_state *tile, const real *source, real *packed) {
    const image_plan *plan = tile->plan;
    const tile_step *step = &tile->step;
    bool in_place = plan->patch.kind == PATCH_IN_PLACE;
    run_shape run = {.cut = tile_strips(tile), .strip_pitch = plan->strip_pitch};
    run.ahead =
        in_place ? ceil_div(PREFETCHED_VALUES, run.cut.loose.end) * plan->patch.channel_pitch : 0;
    real *loose = packed + image_plan_loose_start(plan);

    const range channels = step->part.channels;
    const int64_t taps = dims_volume(step->part.taps.size), pitch = plan->patch.channel_pitch;
    const int64_t tap_step = step->part.channels_inner ? range_size(channels) : 1;
    const int64_t channel_step = step->part.channels_inner ? 1 : taps;
    chunk few = step->part;
    int64_t tap_offsets[MAX_CHUNK_TERMS];
    patch_tap_offsets(&plan->patch, &few.taps, tap_offsets);
    for (int64_t first = channels.begin; first < channels.end; first = few.channels.end) {
        few.channels = (range){first, min_i64(first + plan->staged_channels, channels.end)};
        const real *rows = patch_stage(&plan->patch, &step->phase, source, &step->pixels, &few,
                                       tile->buffers.unpacked);
        for (int64_t channel = first; channel < few.channels.end; channel++, rows += pitch) {
            for (int64_t tap = 0; tap < taps; tap++) {
                int64_t term = (channel - channels.begin) * channel_step + tap * tap_step;
                pack_run(&run, rows + tap_offsets[tap], packed + term * PACKED_STRIP, loose + term);
            }
        }
    }
}
