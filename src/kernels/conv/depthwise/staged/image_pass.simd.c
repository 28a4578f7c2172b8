/* The forward pass and the input gradient: a tile puts its weights in tables, and applies them. */
#include "kernels/conv/depthwise/staged/walk.h"

typedef struct {
    staged_job stencil;
    const real *weight, *bias;
} image_job;

scratch_size staged_image_scratch(const staged_plan *plan) {
    arena shared = {0};
    tap_list_take(&shared, plan);
    return (scratch_size){.shared = shared.used, .per_seat = staged_tile_bytes(plan)};
}

static void fill_table(const image_job *job, real *table, int64_t unit, int64_t filter) {
    const stencil *form = &job->stencil.plan->stencil;
    const tap_term *terms = job->stencil.taps.terms;
    const int64_t pitch = job->stencil.plan->table_pitch, count = form->terms;
    bool uniform = form->lanes == LANES_ARE_PIXELS;
    for (int64_t entry = 0; entry < (uniform ? 1 : pitch); entry++) {
        int64_t channel = table_channel(form, unit, filter, entry);
        const real *weights = job->weight + channel_weights(form, channel);
        for (int64_t term = 0; term < count; term++)
            table[term * pitch + entry] = weights[terms[term].weight];
        table[count * pitch + entry] = job->bias ? job->bias[channel] : 0;
    }
    memset(table + (count + 1) * pitch, 0, (size_t)pitch * sizeof(real));
    for (int64_t term = 0; uniform && term <= count; term++)
        vec_store(table + term * pitch, vec_splat(table[term * pitch]));
}

static void image_tile(const void *context, int64_t index, int seat) {
    const image_job *job = context;
    const staged_plan *plan = job->stencil.plan;
    staged_tile tile =
        staged_tile_open(&job->stencil, index / plan->unit_tiles, index % plan->unit_tiles, seat);
    for (int64_t unit = tile.units.begin; unit < tile.units.end; unit++)
        for (int64_t filter = 0; filter < plan->stencil.filters; filter++)
            fill_table(job, tile_table(plan, &tile, unit, filter), unit, filter);
    staged_walk(&job->stencil, &tile);
}

void staged_image_run(const staged_plan *plan, const conv_operands *operands,
                      const workspace *space) {
    bool flipped = plan->stencil.flipped;
    image_job job = {.stencil = {.plan = plan,
                                 .space = space,
                                 .taps = tap_list_take(&(arena){.base = space->shared}, plan),
                                 .source = flipped ? operands->output : operands->input,
                                 .result = {.values = flipped ? operands->input : operands->output,
                                            .addend = operands->epilogue.addend,
                                            .relu = operands->epilogue.clamps}},
                     .weight = operands->weight,
                     .bias = operands->epilogue.bias};
    tap_list_fill(&job.stencil.taps, plan);
    parallel_for(space->team, plan->place_tiles * plan->unit_tiles, image_tile, &job);
}
