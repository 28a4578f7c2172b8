/* The forward pass and the input gradient: transform the source, multiply, collect the result. */
#include "kernels/conv/winograd/passes.h"

typedef struct {
    const winograd_plan *plan;
    const workspace *space;
    const real *weight, *source;
    vec *packed; /* May be NULL unless the plan keeps its filter. */
    result_image result;
    const conv_damage *damage;
} correlation;

/* Packed weights are [group][panel][chunk], and then either a staged block or [layer][point]. Only
 * one of the images has more than one layer. */
static int64_t layer_count(const winograd_plan *plan) {
    return plan->source.layers * plan->result.layers;
}

static int64_t packed_block_vectors(const winograd_plan *plan) {
    return plan->keeps_filter ? layer_count(plan) * plan->points * filter_plane_stride(plan)
                              : staged_vectors(plan);
}

static int64_t block_count(const winograd_plan *plan) {
    return count_mul(plan->groups, count_mul(plan->panels, plan->chunks));
}

int64_t winograd_packed_vectors(const winograd_plan *plan) {
    return count_mul(block_count(plan), packed_block_vectors(plan));
}

static planes packed_row(const winograd_plan *plan, const filter_block *block, vec *packed_block,
                         int64_t layer, int64_t row) {
    int64_t point = layer * plan->points + row * plan->axis[AXIS_W].points;
    return planes_at(filter_planes(plan, block, packed_block), point, 0, 0);
}

static void pack_task(const void *context, int64_t task, int worker_slot) {
    const correlation *job = context;
    const winograd_plan *plan = job->plan;
    slot_scratch scratch = slot_at(plan, workspace_slot(job->space, worker_slot));
    vec *packed = job->packed + task * packed_block_vectors(plan);
    filter_block block = filter_block_at(plan, task / plan->chunks / plan->panels,
                                         task / plan->chunks % plan->panels, task % plan->chunks);
    winograd_load_weights(plan, &block, job->weight, plan->keeps_filter ? scratch.staged : packed);
    for (int64_t layer = 0; plan->keeps_filter && layer < layer_count(plan); layer++) {
        filter_transform filter =
            winograd_filter_transform(plan, &block, layer, scratch.staged, scratch.filter);
        winograd_transform_filter_columns(&filter, TRANSFORM_EVALUATE);
        for (int64_t row = 0; row < point_rows(plan); row++)
            winograd_transform_filter_row(&filter, TRANSFORM_EVALUATE, row,
                                          packed_row(plan, &block, packed, layer, row));
    }
}

void winograd_pack(const winograd_plan *plan, const real *weight, vec *packed,
                   const workspace *space) {
    correlation job = {.plan = plan, .space = space, .weight = weight, .packed = packed};
    parallel_for(space->team, block_count(plan), pack_task, &job);
}

/* A block of tiles by a panel of result channels, in the layers that one strip holds. */
typedef struct {
    const correlation *job;
    slot_scratch scratch;
    int64_t group, first_layer, panel;
    range tiles;
} panel_task;

/* The next point of whichever operand streams from beyond L2. Long columns of the source are left
 * to the processor, since two points of them would crowd L1. */
static planes upcoming_planes(const winograd_plan *plan, const plane_product *product) {
    enum { LONG_COLUMN_TILES = 48 };
    planes next = planes_at(product->filter, 1, 0, 0);
    if (plan->keeps_filter)
        return (planes){next.start, next.point, (int64_t)product->result_vectors * LANES};
    if (product->tiles < LONG_COLUMN_TILES)
        return planes_at(product->source, 1, 0, 0);
    return (planes){.start = product->filter.start};
}

/* One row of points, whose filter is transformed here unless the plan keeps it. */
static void multiply_row(plane_product product, const filter_transform *filter, int64_t row,
                         prefetcher *ahead) {
    const winograd_plan *plan = filter->plan;
    if (product.points && fuses_filter(plan)) {
        winograd_multiply_fused(&product, filter, row, ahead);
        return;
    }
    prefetch_burst(ahead);
    if (product.points && !plan->keeps_filter)
        winograd_transform_filter_row(filter, TRANSFORM_EVALUATE, row, product.filter);
    product.upcoming = upcoming_planes(plan, &product);
    prefetch_burst(ahead);
    winograd_multiply(product);
}

/* One block of the filter in one phase, at all points. `weights` is a packed block. */
static void multiply_layer(const panel_task *task, const filter_block *block, vec *weights,
                           int64_t source_layer, int64_t result_layer, prefetcher *ahead) {
    const winograd_plan *plan = task->job->plan;
    int64_t layer = source_layer + result_layer, width = plan->axis[AXIS_W].points;
    bool first = block->channels.begin == 0 && source_layer == 0;
    filter_transform filter =
        winograd_filter_transform(plan, block, layer, weights, task->scratch.filter);
    if (!plan->keeps_filter)
        winograd_transform_filter_columns(&filter, TRANSFORM_EVALUATE);
    int64_t source_column =
        source_layer * plan->source.layer_vectors + block->channels.begin / LANES;
    int64_t sums_column = (result_layer - task->first_layer) * PANEL_VECTORS;
    for (int64_t row = 0; row < point_rows(plan); row++) {
        plane_product product = {
            .source = planes_at(task->scratch.source, row * width, source_column, 0),
            .filter = filter_planes(
                plan, block, winograd_filter_row_place(&filter, row, task->scratch.filter_row)),
            .result = planes_at(task->scratch.result, row * width, sums_column, 0),
            .points = winograd_live_points(&filter, row),
            .tiles = range_size(task->tiles),
            .source_channels = range_size(block->channels),
            .result_vectors = (int)range_size(block->vectors),
            .accumulate = !first};
        if (plan->keeps_filter)
            product.filter = packed_row(plan, block, weights, layer, row);
        multiply_row(product, &filter, row, ahead);
        if (first)
            clear_planes(product.result, (range){product.points, width}, product.result_vectors,
                         product.tiles);
    }
}

/* `index` counts the blocks of one group's filter, in the order in which they are used. */
static vec *packed_block(const correlation *job, int64_t group, int64_t index) {
    const winograd_plan *plan = job->plan;
    return job->packed + (group * plan->panels * plan->chunks + index) * packed_block_vectors(plan);
}

static prefetcher weights_prefetcher(const correlation *job, int64_t group, int64_t index) {
    const winograd_plan *plan = job->plan;
    if (plan->keeps_filter || index == plan->panels * plan->chunks)
        return (prefetcher){0};
    if (job->packed)
        return prefetcher_over(packed_block(job, group, index), 1, staged_vectors(plan) * VEC_BYTES,
                               0, bursts_per_block(plan));
    filter_block block = filter_block_at(plan, group, index / plan->chunks, index % plan->chunks);
    return winograd_weights_prefetcher(plan, &block, job->weight);
}

static void multiply_chunk(const panel_task *task, int64_t chunk) {
    const correlation *job = task->job;
    const winograd_plan *plan = job->plan;
    filter_block block = filter_block_at(plan, task->group, task->panel, chunk);
    int64_t index = task->panel * plan->chunks + chunk;
    vec *weights = job->packed ? packed_block(job, task->group, index) : task->scratch.staged;
    if (!job->packed)
        winograd_load_weights(plan, &block, job->weight, weights);
    prefetcher ahead = weights_prefetcher(job, task->group, index + 1);
    for (int64_t source = 0; source < plan->source.layers; source++)
        for (int64_t result = 0; result < strip_layers(&plan->result); result++)
            multiply_layer(task, &block, weights, source, task->first_layer + result, &ahead);
}

static void run_panel(const panel_task *task) {
    const winograd_plan *plan = task->job->plan;
    for (int64_t chunk = 0; chunk < plan->chunks; chunk++)
        multiply_chunk(task, chunk);
    image_block sums = {.tiles = task->tiles,
                        .group = task->group,
                        .first_layer = task->first_layer,
                        .vectors = filter_block_at(plan, 0, task->panel, 0).vectors,
                        .values = task->scratch.result,
                        .layer_columns = PANEL_VECTORS,
                        .box = task->scratch.box};
    winograd_collect_image(plan, &task->job->result, &sums);
}

/* Tiles count through the bands' axis first, since those before it have one position. */
static bool is_all_damage(const correlation *job, range tiles) {
    const winograd_plan *plan = job->plan;
    const int index = job->damage->axis;
    const tile_axis *axis = &plan->axis[index];
    const int64_t in_item = plan->tiles / plan->batch,
                  in_step = in_item / axis->tiles * axis->dilation;
    const int64_t step = axis->outputs * axis->dilation * plan->result.phases[index];
    const int64_t first = tiles.begin % in_item / in_step,
                  last = (tiles.end - 1) % in_item / in_step;
    const int64_t origin = plan->result.origin[index];
    return conv_damage_covers(job->damage,
                              (range){tiles.begin / in_item, (tiles.end - 1) / in_item + 1},
                              (range){origin + first * step, origin + (last + 1) * step});
}

static void transform_block(const void *context, int64_t block, void *memory) {
    const correlation *job = context;
    const winograd_plan *plan = job->plan;
    slot_scratch scratch = slot_at(plan, memory);
    block_place place = block_place_of(plan, block, plan->groups, plan->blocks);
    const range tiles = tiles_of_block(plan, place.block);
    if (!is_all_damage(job, tiles))
        winograd_transform_source(plan, job->source, place.group, tiles, scratch.source,
                                  scratch.box);
}

static void correlate_piece(const void *context, int64_t block, int64_t piece, void *memory) {
    const correlation *job = context;
    const winograd_plan *plan = job->plan;
    int64_t strips = layer_strips(&plan->result);
    block_place place = block_place_of(plan, block, plan->groups, plan->blocks);
    if (is_all_damage(job, tiles_of_block(plan, place.block)))
        return;
    run_panel(&(panel_task){.job = job,
                            .scratch = slot_at(plan, memory),
                            .group = place.group,
                            .first_layer = piece % strips * strip_layers(&plan->result),
                            .panel = piece / strips,
                            .tiles = tiles_of_block(plan, place.block)});
}

scratch_size winograd_correlate_scratch(const winograd_plan *plan) {
    arena shared = {0};
    take_vectors(&shared, plan->keeps_filter ? winograd_packed_vectors(plan) : 0);
    return (scratch_size){shared.used, slot_bytes(plan)};
}

void winograd_correlate(const winograd_plan *plan, const conv_operands *operands,
                        const conv_damage *damage, const workspace *space) {
    bool forward = plan->pass == PASS_FORWARD;
    correlation job = {
        .plan = plan,
        .weight = operands->weight,
        .source = forward ? operands->input : operands->output,
        .packed = (vec *)operands->packed,
        .result = {forward ? operands->output : operands->input, &operands->epilogue},
        .damage = damage};
    if (plan->keeps_filter && !job.packed) {
        job.packed = (vec *)space->shared;
        winograd_pack(plan, job.weight, job.packed, space);
    }
    block_work work = {.blocks = plan->groups * plan->blocks,
                       .pieces = plan->panels * layer_strips(&plan->result),
                       .block_cycles = block_cycles(plan),
                       .prepare = transform_block,
                       .run_piece = correlate_piece,
                       .context = &job};
    block_work_run(&work, space);
}
