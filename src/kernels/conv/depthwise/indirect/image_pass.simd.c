/* The forward pass and the input gradient: a tile puts its weights in tables, and applies them. */
#include "kernels/conv/depthwise/indirect/walk.h"
#include "kernels/simd/planes.h"

/* Whether each channel's weights are adjacent, in the order of their taps. */
static bool weights_are_planes(const stencil *form) {
    int64_t step = 1;
    for (int axis = AXES - 1; axis >= 0; step *= form->axis[axis--].taps)
        if (form->axis[axis].taps > 1 && form->weight_axis[axis] != step)
            return false;
    return true;
}

/* The weights of a unit, in the order of the filter's taps. */
static void gather_weights(vec *gathered, const stencil *form, const real *weights) {
    if (weights_are_planes(form)) {
        const image_strides strides = {.channel = form->weight_group, .axis = {0, 0, 1}};
        const range box[AXES] = {{0, 1}, {0, 1}, {0, form->terms}};
        planes_to_lanes(
            (real *)gathered, weights,
            &(plane_box){.box = box, .strides = &strides, .planes = LANES, .depth = LANES});
        return;
    }
    const int64_t *stride = form->weight_axis;
    for (int64_t d = 0; d < form->axis[AXIS_D].taps; d++)
        for (int64_t h = 0; h < form->axis[AXIS_H].taps; h++)
            for (int64_t w = 0; w < form->axis[AXIS_W].taps; w++, gathered++)
                for (int lane = 0; lane < LANES; lane++)
                    (*gathered)[lane] = weights[lane * form->weight_group + d * stride[AXIS_D] +
                                                h * stride[AXIS_H] + w * stride[AXIS_W]];
}

static void fill_table(const indirect_job *job, const indirect_tile *tile, int64_t unit) {
    const stencil *form = &job->plan->stencil;
    const int64_t channel = tile_channel(tile, unit), terms = form->terms,
                  width = form->axis[AXIS_W].taps;
    const real *bias = job->epilogue.bias;
    vec *table = tile_unit_table(job->plan, tile, unit);
    gather_weights(tile->weights, form, job->weight + channel * form->weight_group);
    for (int64_t row = 0; row < terms; row += width) {
        for (int64_t i = 0; i < width; i++) {
            int64_t tap = row + tile->lists.taps[i];
            table[row + i] = tile->weights[form->flipped ? terms - 1 - tap : tap];
        }
    }
    table[terms] = bias ? vec_load(bias + channel) : vec_zero();
}

/* Neighbouring tiles follow each other in memory. */
static void image_tile(const void *context, int64_t index, int seat) {
    const indirect_job *job = context;
    const indirect_plan *plan = job->plan;
    indirect_tile *tile = transposes(plan) ? indirect_tile_open(job, index / plan->channel_tiles,
                                                                index % plan->channel_tiles, seat)
                                           : indirect_tile_open(job, index % plan->place_tiles,
                                                                index / plan->place_tiles, seat);
    if (tile->filled.end != tile->channels.end)
        for (int64_t unit = 0; unit < tile_units(tile); unit++)
            fill_table(job, tile, unit);
    tile->filled = tile->channels;
    indirect_walk(job, tile);
}

void indirect_image_run(const indirect_plan *plan, const conv_operands *operands,
                        const workspace *space) {
    const bool flipped = plan->stencil.flipped;
    indirect_job job = {.plan = plan,
                        .space = space,
                        .source = flipped ? operands->output : operands->input,
                        .result = flipped ? operands->input : operands->output,
                        .weight = operands->weight,
                        .epilogue = operands->epilogue};
    indirect_seats_clear(space);
    parallel_for(space->team, plan->place_tiles * plan->channel_tiles, image_tile, &job);
}
