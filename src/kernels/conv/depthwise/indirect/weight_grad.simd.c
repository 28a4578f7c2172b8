/* The weight gradient: a tile sums products in its tables, and ends by adding those to its copy of
 * the gradient. */
#include <math.h>

#include "kernels/conv/depthwise/indirect/walk.h"
#include "kernels/conv/gradient_copies.h"
#include "kernels/simd/planes.h"

size_t indirect_weight_grad_scratch(const indirect_plan *plan, const conv_problem *problem) {
    arena shared = {0};
    gradient_copies_take(&shared, problem, plan->place_tiles, plan->channel_tiles);
    return shared.used;
}

/* A sum that isn't finite may have met the zeros that pad a block, so it is made again without. */
static double plain_sum(const indirect_job *job, range places, int64_t channel, int64_t tap) {
    double sum = 0;
    for (int64_t place = places.begin; place < places.end && !isnan(sum); place++) {
        image_box box = tiling_box(&job->plan->places, place);
        box.channels = (range){channel, channel + 1};
        sum += stencil_plain_gradient(&job->plan->stencil, job->source, job->result, box, tap);
    }
    return sum;
}

static void add_table(const indirect_job *job, const gradient_share *share,
                      const indirect_tile *tile, int64_t unit) {
    const int64_t terms = job->plan->stencil.terms, width = job->plan->stencil.axis[AXIS_W].taps;
    const int64_t first = tile_channel(tile, unit);
    const vec *table = tile_unit_table(job->plan, tile, unit);
    vec probe = vec_zero();
    for (int64_t row = 0; row < terms; row += width) {
        for (int64_t i = 0; i < width; i++) {
            tile->weights[row + tile->lists.taps[i]] = table[row + i];
            probe = vec_probe(probe, table[row + i]);
        }
    }
    const image_strides strides = {.channel = terms, .axis = {0, 0, 1}};
    const range box[AXES] = {{0, 1}, {0, 1}, {0, terms}};
    lanes_to_planes(tile->sums, (const real *)tile->weights,
                    &(plane_box){.box = box, .strides = &strides, .planes = LANES, .depth = LANES});
    /* The last unit leaves out the channels that it shares with the one before. */
    const int64_t channel = tile->channels.begin + unit * LANES, count = first + LANES - channel;
    const real *sums = tile->sums + (channel - first) * terms;
    double *totals = gradient_totals(share, channel, 0, count);
    if (vec_probe_finite(probe))
        for (int64_t i = 0; i < count * terms; i++)
            totals[i] += sums[i];
    else
        for (int64_t i = 0; i < count * terms; i++)
            totals[i] += isfinite(sums[i])
                             ? sums[i]
                             : plain_sum(job, tile->places, channel + i / terms, i % terms);
}

static void gradient_tile(const void *context, const gradient_share *share, int seat) {
    const indirect_job *job = context;
    indirect_tile *tile = indirect_tile_open(job, share->places, share->channels, seat);
    memset(tile->tables, 0,
           (size_t)(tile_units(tile) * (job->plan->stencil.terms + 1)) * sizeof(vec));
    indirect_walk(job, tile);
    for (int64_t unit = 0; unit < tile_units(tile); unit++)
        add_table(job, share, tile, unit);
}

void indirect_weight_grad_run(const indirect_plan *plan, const conv_problem *problem,
                              const conv_operands *operands, const workspace *space) {
    indirect_job job = {
        .plan = plan, .space = space, .source = operands->input, .result = operands->output};
    gradient_copies copies = gradient_copies_take(&(arena){.base = space->shared}, problem,
                                                  plan->place_tiles, plan->channel_tiles);
    indirect_seats_clear(space);
    gradient_copies_run(&copies, space->team, gradient_tile, &job, operands->weight);
}
