/* The forward pass and the input gradient: transform the source, multiply, collect the result. */
#include "kernels/conv/winograd/filter.h"
#include "kernels/conv/winograd/passes.h"
#include "kernels/conv/winograd/wave.h"

typedef struct {
    const winograd_plan *plan;
    const workspace *space;
    const real *weight;
    vec *packed; /* May be NULL if the schedule is by panels. */
    wave_image source;
    result_image result;
    wave part;
} correlation;

typedef struct {
    vec *box, *staged, *filter, *filter_row, *source, *sums;
} seat_scratch;

static bool by_tiles(const winograd_plan *plan) {
    return plan->schedule == SCHEDULE_BY_TILES;
}

static seat_scratch seat_layout(const winograd_plan *plan, arena *memory) {
    int64_t column = block_planes(plan).column;
    seat_scratch seat;
    seat.box = take_vectors(memory, box_vectors(plan));
    seat.staged = take_vectors(memory, staged_vectors(plan));
    seat.filter = take_vectors(memory, winograd_filter_vectors(plan));
    seat.filter_row = take_vectors(memory, plan->axis[AXIS_W].points * filter_plane_stride(plan));
    seat.sums = take_vectors(memory, strip_layers(&plan->result) * PANEL_VECTORS * column);
    seat.source =
        take_vectors(memory, by_tiles(plan) ? count_mul(side_vectors(&plan->source), column) : 0);
    return seat;
}

static seat_scratch seat_of(const correlation *job, int seat) {
    return seat_layout(job->plan, &(arena){.base = workspace_seat(job->space, seat)});
}

/* Packed weights are [group][panel][chunk], and then either a staged block or [layer][point]. Only
 * one of the images has more than one layer. */
static int64_t layer_count(const winograd_plan *plan) {
    return plan->source.layers * plan->result.layers;
}

static int64_t packed_block_vectors(const winograd_plan *plan) {
    return by_tiles(plan) ? layer_count(plan) * plan->points * filter_plane_stride(plan)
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

static void pack_task(const void *context, int64_t task, int seat) {
    const correlation *job = context;
    const winograd_plan *plan = job->plan;
    seat_scratch scratch = seat_of(job, seat);
    vec *packed = job->packed + task * packed_block_vectors(plan);
    filter_block block = filter_block_at(plan, task / plan->chunks / plan->panels,
                                         task / plan->chunks % plan->panels, task % plan->chunks);
    winograd_load_weights(plan, &block, job->weight, by_tiles(plan) ? scratch.staged : packed);
    for (int64_t layer = 0; by_tiles(plan) && layer < layer_count(plan); layer++) {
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
    team_run(space->team, block_count(plan), pack_task, &job);
}

/* A block of tiles by a panel of result channels, in the layers that one strip holds. */
typedef struct {
    const correlation *job;
    seat_scratch scratch;
    int64_t group, first_layer, panel;
    range tiles;
    planes source;
} panel_task;

/* The next point of whichever operand streams from beyond L2. Long columns of the source are left
 * to the processor, since two points of them would crowd L1. */
static planes upcoming_planes(const winograd_plan *plan, const plane_product *product) {
    enum { LONG_COLUMN_TILES = 48 };
    planes next = planes_at(product->filter, 1, 0, 0);
    if (by_tiles(plan))
        return (planes){next.start, next.point, (int64_t)product->result_vectors * LANES};
    if (product->tiles < LONG_COLUMN_TILES)
        return planes_at(product->source, 1, 0, 0);
    return (planes){.start = product->filter.start};
}

/* One block of the filter in one phase, at all points. `weights` is a packed block. */
static void multiply_layer(const panel_task *task, const filter_block *block, vec *weights,
                           int64_t source_layer, int64_t result_layer) {
    const winograd_plan *plan = task->job->plan;
    int64_t layer = source_layer + result_layer, width = plan->axis[AXIS_W].points;
    bool first = block->channels.begin == 0 && source_layer == 0;
    filter_transform filter =
        winograd_filter_transform(plan, block, layer, weights, task->scratch.filter);
    if (!by_tiles(plan))
        winograd_transform_filter_columns(&filter, TRANSFORM_EVALUATE);
    planes sums = {task->scratch.sums, task->source.point, task->source.column};
    int64_t source_column =
        source_layer * plan->source.layer_vectors + block->channels.begin / LANES;
    int64_t sums_column = (result_layer - task->first_layer) * PANEL_VECTORS;
    for (int64_t row = 0; row < point_rows(plan); row++) {
        plane_product product = {.source = planes_at(task->source, row * width, source_column, 0),
                                 .filter = filter_planes(plan, block, task->scratch.filter_row),
                                 .result = planes_at(sums, row * width, sums_column, 0),
                                 .points = winograd_live_points(&filter, row),
                                 .tiles = range_size(task->tiles),
                                 .source_channels = range_size(block->channels),
                                 .result_vectors = (int)range_size(block->vectors),
                                 .accumulate = !first};
        if (by_tiles(plan))
            product.filter = packed_row(plan, block, weights, layer, row);
        else if (product.points)
            winograd_transform_filter_row(&filter, TRANSFORM_EVALUATE, row, product.filter);
        product.upcoming = upcoming_planes(plan, &product);
        winograd_multiply(product);
        if (first)
            clear_planes(product.result, (range){product.points, width}, product.result_vectors,
                         product.tiles);
    }
}

static void run_panel(const panel_task *task) {
    const correlation *job = task->job;
    const winograd_plan *plan = job->plan;
    filter_block block = {0};
    for (int64_t chunk = 0; chunk < plan->chunks; chunk++) {
        block = filter_block_at(plan, task->group, task->panel, chunk);
        int64_t index = (task->group * plan->panels + task->panel) * plan->chunks + chunk;
        vec *weights = task->scratch.staged;
        if (job->packed)
            weights = job->packed + index * packed_block_vectors(plan);
        else
            winograd_load_weights(plan, &block, job->weight, weights);
        for (int64_t source = 0; source < plan->source.layers; source++)
            for (int64_t result = 0; result < strip_layers(&plan->result); result++)
                multiply_layer(task, &block, weights, source, task->first_layer + result);
    }
    image_block sums = {.tiles = task->tiles,
                        .group = task->group,
                        .first_layer = task->first_layer,
                        .vectors = block.vectors,
                        .values = {task->scratch.sums, task->source.point, task->source.column},
                        .layer_columns = PANEL_VECTORS,
                        .box = task->scratch.box};
    winograd_collect_image(plan, &job->result, &sums);
}

static void tiles_task(const void *context, int64_t index, int seat) {
    const correlation *job = context;
    const winograd_plan *plan = job->plan;
    const image_side *source = &plan->source;
    int64_t blocks = ceil_div(plan->tiles, plan->block_tiles);
    panel_task task = {.job = job,
                       .scratch = seat_of(job, seat),
                       .group = index / blocks,
                       .tiles = range_piece(index % blocks, plan->block_tiles, plan->tiles),
                       .source = block_planes(plan)};
    task.source.start = task.scratch.source;
    for (int64_t layer = 0; layer < source->layers; layer += strip_layers(source)) {
        image_block part = {.tiles = task.tiles,
                            .group = task.group,
                            .first_layer = layer,
                            .vectors = {0, source->layer_vectors},
                            .values = planes_at(task.source, 0, layer * source->layer_vectors, 0),
                            .layer_columns = source->layer_vectors,
                            .box = task.scratch.box};
        winograd_transform_image(plan, source, job->source.image, &part);
    }
    for (task.panel = 0; task.panel < plan->panels; task.panel++)
        for (task.first_layer = 0; task.first_layer < plan->result.layers;
             task.first_layer += strip_layers(&plan->result))
            run_panel(&task);
}

static int64_t panel_tasks_per_block(const winograd_plan *plan) {
    return plan->result.layers / strip_layers(&plan->result) * plan->panels;
}

static void wave_task(const void *context, int64_t index, int seat) {
    const correlation *job = context;
    const winograd_plan *plan = job->plan;
    int64_t blocks = wave_blocks(plan, &job->part), per_block = panel_tasks_per_block(plan);
    int64_t group = index / per_block / blocks, block = index / per_block % blocks;
    run_panel(
        &(panel_task){.job = job,
                      .scratch = seat_of(job, seat),
                      .group = job->part.groups.begin + group,
                      .first_layer = index % per_block / plan->panels * strip_layers(&plan->result),
                      .panel = index % plan->panels,
                      .tiles = wave_block_tiles(plan, &job->part, block),
                      .source = wave_planes(plan, &job->source, group, block)});
}

static void run_by_tiles(correlation *job) {
    const winograd_plan *plan = job->plan;
    if (!job->packed) {
        job->packed = (vec *)job->space->shared;
        winograd_pack(plan, job->weight, job->packed, job->space);
    }
    team_run(job->space->team, plan->groups * ceil_div(plan->tiles, plan->block_tiles), tiles_task,
             job);
}

static void run_by_panels(correlation *job) {
    const winograd_plan *plan = job->plan;
    job->source.values = (vec *)job->space->shared;
    while (winograd_next_wave(plan, &job->part)) {
        winograd_transform_wave(plan, &job->part, &job->source, 1, job->space);
        int64_t blocks = range_size(job->part.groups) * wave_blocks(plan, &job->part);
        team_run(job->space->team, blocks * panel_tasks_per_block(plan), wave_task, job);
    }
}

scratch_size winograd_correlate_scratch(const winograd_plan *plan) {
    arena shared = {0}, seat = {0};
    take_vectors(&shared, by_tiles(plan) ? winograd_packed_vectors(plan)
                                         : wave_vectors(plan, &plan->source));
    seat_layout(plan, &seat);
    return (scratch_size){shared.used, seat.used};
}

void winograd_correlate(const winograd_plan *plan, const conv_problem *problem,
                        const conv_operands *operands, conv_damage *damage,
                        const workspace *space) {
    bool forward = plan->pass == PASS_FORWARD;
    correlation job = {
        .plan = plan,
        .space = space,
        .weight = operands->weight,
        .packed = (vec *)operands->packed,
        .source = {.side = &plan->source, .image = forward ? operands->input : operands->output},
        .result = {problem, forward ? operands->output : operands->input, &operands->epilogue,
                   damage}};
    if (by_tiles(plan))
        run_by_tiles(&job);
    else
        run_by_panels(&job);
}
