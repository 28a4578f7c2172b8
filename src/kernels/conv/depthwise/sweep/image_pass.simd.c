/* The forward pass and the input gradient: a tile puts its weights in tables, and applies them. */
#include "kernels/conv/depthwise/sweep/walk.h"

static void fill_table(const sweep_job *job, vec *table, int64_t unit) {
    const sweep_plan *plan = job->plan;
    const stencil *form = &plan->stencil;
    const int64_t taps = plan->shape.taps, vectors = table_vectors(plan->shape);
    const plane_filter filter = plane_filter_of(form, job->weight, unit);
    for (int64_t column = 0; column < taps; column++)
        for (int64_t tap = 0; tap < taps; tap++)
            table[column * taps + tap] = vec_splat(plane_weight(filter, tap, column));
    for (int64_t entry = taps * taps; entry < vectors; entry++)
        table[entry] = vec_zero();
    /* The second of two lanes that read one value meets it with the tap before. */
    if (plan->shape.reading == READ_DOUBLED)
        for (int64_t entry = vectors - 1; entry >= taps; entry--)
            table[entry] = vec_select(-(vec_lane_numbers() & 1), table[entry - taps], table[entry]);
    const real *bias = job->epilogue.bias;
    table[vectors] = bias ? vec_splat(bias[unit]) : vec_zero();
}

static void image_tile(const void *context, int64_t index, int seat) {
    const sweep_job *job = context;
    const sweep_plan *plan = job->plan;
    sweep_tile tile =
        sweep_tile_open(job, index / plan->unit_tiles, index % plan->unit_tiles, seat);
    for (int64_t unit = tile.units.begin; unit < tile.units.end; unit++)
        fill_table(job, unit_table(plan, &tile, unit), unit);
    sweep_walk(job, &tile);
}

void sweep_image_run(const sweep_plan *plan, const conv_operands *operands,
                     const workspace *space) {
    sweep_job job = sweep_job_of(plan, operands, space);
    parallel_for(space->team, plan->place_tiles * plan->unit_tiles, image_tile, &job);
}
