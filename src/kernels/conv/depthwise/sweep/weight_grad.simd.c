/* The weight gradient: a tile sums products in its tables, and ends by adding those to its copy of
 * the gradient. */
#include "kernels/conv/depthwise/sweep/walk.h"
#include "kernels/conv/gradient_copies.h"
#include "kernels/simd/shuffle.h"

size_t sweep_weight_grad_scratch(const sweep_plan *plan, const conv_problem *problem) {
    arena shared = {0};
    gradient_copies_take(&shared, problem, plan->place_tiles, plan->unit_tiles);
    return shared.used;
}

static void add_table(const sweep_plan *plan, const gradient_share *share, const vec *table,
                      int64_t channel) {
    const int64_t taps = plan->shape.taps;
    double *totals = gradient_totals(share, channel, 0, 1);
    for (int64_t column = 0; column < taps; column++)
        for (int64_t row = 0; row < taps; row++)
            totals[row * taps + column] += vec_total(*table++);
}

static void gradient_tile(const void *context, const gradient_share *share, int seat) {
    const sweep_job *job = context;
    const sweep_plan *plan = job->plan;
    sweep_tile tile = sweep_tile_open(job, share->places, share->channels, seat);
    memset(tile.tables, 0, (size_t)(range_size(tile.units) * unit_vectors(plan)) * sizeof(vec));
    sweep_walk(job, &tile);
    for (int64_t unit = tile.units.begin; unit < tile.units.end; unit++)
        add_table(plan, share, unit_table(plan, &tile, unit), unit);
}

void sweep_weight_grad_run(const sweep_plan *plan, const conv_problem *problem,
                           const conv_operands *operands, const workspace *space) {
    sweep_job job = sweep_job_of(plan, operands, space);
    gradient_copies copies = gradient_copies_take(&(arena){.base = space->shared}, problem,
                                                  plan->place_tiles, plan->unit_tiles);
    gradient_copies_run(&copies, space->team, gradient_tile, &job, operands->weight);
}
