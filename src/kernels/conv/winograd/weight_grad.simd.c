/* The weight gradient: transform a block of both images, sum their products over its tiles, and
 * collect those sums into taps. Blocks are added up as taps, which are far fewer than points and
 * round far less. */
#include "kernels/conv/winograd/passes.h"

typedef struct {
    const winograd_plan *plan;
    const conv_operands *operands;
    wave_size most;
    range groups, blocks; /* Of the present wave. */
    vec *sums;            /* [group][block][panel][chunk]; unused if there is only one block. */
} gradient;

/* `group` and `block` count from the start of the wave. */
static vec *sums_of(const gradient *job, int64_t group, int64_t block, int64_t panel,
                    int64_t chunk) {
    const winograd_plan *plan = job->plan;
    return job->sums + (group * job->most.blocks + block) * group_vectors(plan) +
           (panel * plan->chunks + chunk) * staged_vectors(plan);
}

static void add_staged(const gradient *job, const filter_block *block, const vec *from, vec *to) {
    int64_t count = block_lines(block) * staged_taps(job->plan);
    for (int64_t i = 0; i < count; i++)
        to[i] += from[i];
}

static void store_block(const gradient *job, const filter_block *block, const vec *staged) {
    winograd_store_weights(job->plan, block, staged, job->operands->weight);
}

/* The taps of one phase, from one block of tiles. */
static void collect_layer(const winograd_plan *plan, const filter_block *block, int64_t tiles,
                          int64_t layer, const slot_scratch *scratch, vec *taps) {
    int64_t width = plan->axis[AXIS_W].points;
    int64_t source_column = layer * plan->source.layer_vectors + block->channels.begin / LANES;
    filter_transform filter = winograd_filter_transform(plan, block, layer, taps, scratch->filter);
    for (int64_t row = 0; row < point_rows(plan); row++) {
        plane_product product = {
            .source = planes_at(scratch->source, row * width, source_column, 0),
            .filter = filter_planes(plan, block,
                                    winograd_filter_row_place(&filter, row, scratch->filter_row)),
            .result = planes_at(scratch->result, row * width, 0, 0),
            .points = winograd_live_points(&filter, row),
            .tiles = tiles,
            .source_channels = range_size(block->channels),
            .result_vectors = (int)range_size(block->vectors)};
        winograd_multiply_tiles(product);
        clear_planes(product.filter, (range){product.points, width}, 1, block_lines(block));
        winograd_transform_filter_row(&filter, TRANSFORM_COLLECT, row, product.filter);
    }
    winograd_transform_filter_columns(&filter, TRANSFORM_COLLECT);
}

static block_place place_in_wave(const gradient *job, int64_t index) {
    return block_place_of(job->plan, index, range_size(job->groups), range_size(job->blocks));
}

static void transform_block(const void *context, int64_t index, void *memory) {
    const gradient *job = context;
    block_place place = place_in_wave(job, index);
    slot_scratch scratch = slot_at(job->plan, memory);
    winograd_transform_source(job->plan, job->operands->input, job->groups.begin + place.group,
                              tiles_of_block(job->plan, job->blocks.begin + place.block),
                              scratch.source, scratch.box);
}

static void sum_panel(const void *context, int64_t index, int64_t panel, void *memory) {
    const gradient *job = context;
    const winograd_plan *plan = job->plan;
    block_place place = place_in_wave(job, index);
    slot_scratch scratch = slot_at(plan, memory);
    image_block result = {.tiles = tiles_of_block(plan, job->blocks.begin + place.block),
                          .group = job->groups.begin + place.group,
                          .vectors = filter_block_at(plan, 0, panel, 0).vectors,
                          .values = scratch.result,
                          .box = scratch.box};
    winograd_transform_image(plan, &plan->result, job->operands->output, &result);
    bool starts_sums = plan->blocks > 1 && job->blocks.begin == 0;
    for (int64_t chunk = 0; chunk < plan->chunks; chunk++) {
        filter_block part = filter_block_at(plan, result.group, panel, chunk);
        vec *taps =
            starts_sums ? sums_of(job, place.group, place.block, panel, chunk) : scratch.staged;
        for (int64_t layer = 0; layer < plan->source.layers; layer++)
            collect_layer(plan, &part, range_size(result.tiles), layer, &scratch, taps);
        if (plan->blocks == 1)
            store_block(job, &part, taps);
        else if (!starts_sums)
            add_staged(job, &part, taps, sums_of(job, place.group, place.block, panel, chunk));
    }
}

static void total_task(const void *context, int64_t task, int worker_slot) {
    (void)worker_slot;
    const gradient *job = context;
    const winograd_plan *plan = job->plan;
    int64_t chunk = task % plan->chunks, panel = task / plan->chunks % plan->panels;
    int64_t group = task / plan->panels / plan->chunks;
    filter_block part = filter_block_at(plan, job->groups.begin + group, panel, chunk);
    vec *total = sums_of(job, group, 0, panel, chunk);
    for (int64_t block = 1; block < job->most.blocks; block++)
        add_staged(job, &part, sums_of(job, group, block, panel, chunk), total);
    store_block(job, &part, total);
}

static void sum_groups(gradient *job, const workspace *space) {
    const winograd_plan *plan = job->plan;
    for (int64_t wave = 0; wave * job->most.blocks < plan->blocks; wave++) {
        job->blocks = range_piece(wave, job->most.blocks, plan->blocks);
        block_work work = {.blocks = range_size(job->groups) * range_size(job->blocks),
                           .pieces = plan->panels,
                           .block_cycles = block_cycles(plan),
                           .prepare = transform_block,
                           .run_piece = sum_panel,
                           .context = job};
        block_work_run(&work, space);
    }
    if (plan->blocks > 1)
        parallel_for(space->team, range_size(job->groups) * plan->panels * plan->chunks, total_task,
                     job);
}

scratch_size winograd_weight_grad_scratch(const winograd_plan *plan) {
    arena shared = {0};
    wave_size most = wave_size_of(plan);
    if (plan->blocks > 1)
        take_vectors(&shared, count_mul(most.groups * most.blocks, group_vectors(plan)));
    return (scratch_size){shared.used, slot_bytes(plan)};
}

void winograd_weight_grad(const winograd_plan *plan, const conv_operands *operands,
                          const workspace *space) {
    gradient job = {.plan = plan,
                    .operands = operands,
                    .most = wave_size_of(plan),
                    .sums = (vec *)space->shared};
    for (int64_t index = 0; index * job.most.groups < plan->groups; index++) {
        job.groups = range_piece(index, job.most.groups, plan->groups);
        sum_groups(&job, space);
    }
}
