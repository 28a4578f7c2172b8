/* The weight gradient: transform both images a wave at a time, sum their products over the tiles
 * of a block, and collect those sums into taps. Blocks are added up as taps, which are far fewer
 * than points and round far less. */
#include "kernels/conv/winograd/filter.h"
#include "kernels/conv/winograd/passes.h"
#include "kernels/conv/winograd/wave.h"

enum { SOURCE, RESULT, IMAGES };

typedef struct {
    const winograd_plan *plan;
    const workspace *space;
    real *weight;
    conv_damage *damage;
    wave_image images[IMAGES];
    /* [block of the wave][block of the filter], so that each task adds to sums of its own. */
    vec *sums;
    wave part;
} gradient;

typedef struct {
    vec *staged, *filter, *filter_row;
} seat_scratch;

static seat_scratch seat_layout(const winograd_plan *plan, arena *memory) {
    seat_scratch seat;
    take_vectors(memory, box_vectors(plan));
    seat.staged = take_vectors(memory, staged_vectors(plan));
    seat.filter = take_vectors(memory, winograd_filter_vectors(plan));
    seat.filter_row = take_vectors(memory, plan->axis[AXIS_W].points * filter_plane_stride(plan));
    return seat;
}

static bool has_one_block(const winograd_plan *plan) {
    return plan->tiles <= plan->block_tiles;
}

static int64_t wave_filter_blocks(const winograd_plan *plan) {
    return count_mul(plan->wave_groups, count_mul(plan->panels, plan->chunks));
}

static void shared_layout(gradient *job, arena *memory) {
    const winograd_plan *plan = job->plan;
    job->images[SOURCE].values = take_vectors(memory, wave_vectors(plan, &plan->source));
    job->images[RESULT].values = take_vectors(memory, wave_vectors(plan, &plan->result));
    int64_t sums = count_mul(wave_filter_blocks(plan), plan->wave_blocks * staged_vectors(plan));
    job->sums = take_vectors(memory, has_one_block(plan) ? 0 : sums);
}

/* Neighbouring tasks take different panels, and so write far apart in the usual layout. */
static filter_block numbered_block(const gradient *job, int64_t index) {
    const winograd_plan *plan = job->plan;
    return filter_block_at(plan, job->part.groups.begin + index / plan->panels / plan->chunks,
                           index % plan->panels, index / plan->panels % plan->chunks);
}

static vec *sums_of(const gradient *job, int64_t tile_block, int64_t index) {
    return job->sums +
           (tile_block * wave_filter_blocks(job->plan) + index) * staged_vectors(job->plan);
}

static void add_staged(const gradient *job, const filter_block *block, const vec *from, vec *to) {
    int64_t count = block_lines(block) * staged_taps(job->plan);
    for (int64_t i = 0; i < count; i++)
        to[i] += from[i];
}

static void store_block(const gradient *job, const filter_block *block, const vec *staged) {
    if (!winograd_store_weights(job->plan, block, staged, job->weight))
        conv_damage_mark_all(job->damage);
}

/* The taps of one phase, from one block of tiles. */
static void collect_layer(const gradient *job, const filter_block *block, int64_t tile_block,
                          int64_t layer, const seat_scratch *scratch) {
    const winograd_plan *plan = job->plan;
    int64_t group = block->group - job->part.groups.begin, width = plan->axis[AXIS_W].points;
    planes source = wave_planes(plan, &job->images[SOURCE], group, tile_block);
    planes result = wave_planes(plan, &job->images[RESULT], group, tile_block);
    int64_t source_column = layer * plan->source.layer_vectors + block->channels.begin / LANES;
    filter_transform filter =
        winograd_filter_transform(plan, block, layer, scratch->staged, scratch->filter);
    for (int64_t row = 0; row < point_rows(plan); row++) {
        plane_product product = {.source = planes_at(source, row * width, source_column, 0),
                                 .filter = filter_planes(plan, block, scratch->filter_row),
                                 .result = planes_at(result, row * width, block->vectors.begin, 0),
                                 .points = winograd_live_points(&filter, row),
                                 .tiles =
                                     range_size(wave_block_tiles(plan, &job->part, tile_block)),
                                 .source_channels = range_size(block->channels),
                                 .result_vectors = (int)range_size(block->vectors)};
        winograd_multiply_tiles(product);
        clear_planes(product.filter, (range){product.points, width}, 1, block_lines(block));
        winograd_transform_filter_row(&filter, TRANSFORM_COLLECT, row, product.filter);
    }
    winograd_transform_filter_columns(&filter, TRANSFORM_COLLECT);
}

static int64_t filter_blocks_now(const gradient *job) {
    return range_size(job->part.groups) * job->plan->panels * job->plan->chunks;
}

static void multiply_task(const void *context, int64_t task, int seat) {
    const gradient *job = context;
    const winograd_plan *plan = job->plan;
    int64_t tile_block = task / filter_blocks_now(job), index = task % filter_blocks_now(job);
    filter_block block = numbered_block(job, index);
    seat_scratch scratch = seat_layout(plan, &(arena){.base = workspace_seat(job->space, seat)});
    bool first_wave = job->part.tiles.begin == 0;
    if (first_wave && !has_one_block(plan))
        scratch.staged = sums_of(job, tile_block, index);
    for (int64_t layer = 0; layer < plan->source.layers; layer++)
        collect_layer(job, &block, tile_block, layer, &scratch);
    if (has_one_block(plan))
        store_block(job, &block, scratch.staged);
    else if (!first_wave)
        add_staged(job, &block, scratch.staged, sums_of(job, tile_block, index));
}

static void total_task(const void *context, int64_t index, int seat) {
    (void)seat;
    const gradient *job = context;
    filter_block block = numbered_block(job, index);
    for (int64_t tile_block = 1; tile_block < job->plan->wave_blocks; tile_block++)
        add_staged(job, &block, sums_of(job, tile_block, index), sums_of(job, 0, index));
    store_block(job, &block, sums_of(job, 0, index));
}

scratch_size winograd_weight_grad_scratch(const winograd_plan *plan) {
    arena shared = {0}, seat = {0};
    shared_layout(&(gradient){.plan = plan}, &shared);
    seat_layout(plan, &seat);
    return (scratch_size){shared.used, seat.used};
}

void winograd_weight_grad(const winograd_plan *plan, const conv_operands *operands,
                          conv_damage *damage, const workspace *space) {
    gradient job = {.plan = plan,
                    .space = space,
                    .weight = operands->weight,
                    .damage = damage,
                    .images = {[SOURCE] = {.side = &plan->source, .image = operands->input},
                               [RESULT] = {.side = &plan->result, .image = operands->output}}};
    shared_layout(&job, &(arena){.base = space->shared});
    while (winograd_next_wave(plan, &job.part)) {
        winograd_transform_wave(plan, &job.part, job.images, IMAGES, space);
        team_run(space->team, wave_blocks(plan, &job.part) * filter_blocks_now(&job), multiply_task,
                 &job);
        if (job.part.tiles.end == plan->tiles && !has_one_block(plan))
            team_run(space->team, filter_blocks_now(&job), total_task, &job);
    }
}
