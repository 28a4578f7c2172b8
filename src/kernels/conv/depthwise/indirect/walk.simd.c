#include "kernels/conv/depthwise/indirect/walk.h"

#include "kernels/simd/planes.h"

static indirect_tile tile_take(arena *from, const indirect_plan *plan) {
    const size_t units = (size_t)plan->tile_channels / LANES + 1;
    indirect_tile tile = {.lists = lists_take(from, plan)};
    tile.tables = arena_take(from, units * (size_t)(plan->stencil.terms + 1) * sizeof(vec));
    tile.weights = arena_take(from, (size_t)plan->stencil.terms * sizeof(vec));
    if (plan->transposes) {
        tile.source = arena_take(from, (size_t)place_sources(plan) * sizeof(vec));
        tile.result = arena_take(from, (size_t)tiling_pixels(&plan->places) * sizeof(vec));
        tile.addend = arena_take(from, (size_t)tiling_pixels(&plan->places) * sizeof(vec));
    }
    return tile;
}

size_t indirect_tile_bytes(const indirect_plan *plan) {
    arena seat = {0};
    tile_take(&seat, plan);
    return seat.used;
}

indirect_tile indirect_tile_open(const indirect_job *job, int64_t place_tile, int64_t channel_tile,
                                 int seat) {
    const indirect_plan *plan = job->plan;
    indirect_tile tile = tile_take(&(arena){.base = workspace_seat(job->space, seat)}, plan);
    tile.places = range_piece(place_tile, plan->tile_places, tiling_count(&plan->places));
    tile.channels = range_piece(channel_tile, plan->tile_channels, plan->stencil.groups);
    if (channel_tile == plan->channel_tiles - 1)
        tile.channels.end = plan->stencil.groups;
    lists_open(&tile.lists, plan);
    return tile;
}

/* A place in one of the two images. */
typedef struct {
    const real *tensor;
    const image_strides *strides;
    range box[AXES];
    int64_t start; /* Of the box, in the tile's first channel. */
} place_side;

static place_side side_of(const real *tensor, const image_strides *strides, const range box[AXES],
                          int64_t item, int64_t channel) {
    return (place_side){tensor,
                        strides,
                        {box[AXIS_D], box[AXIS_H], box[AXIS_W]},
                        image_offset(strides, item, channel, box[AXIS_D].begin, box[AXIS_H].begin,
                                     box[AXIS_W].begin)};
}

/* Evenly spaced runs of a tensor, in values. */
typedef struct {
    int64_t start, runs, run, run_step;
} tensor_runs;

/* Shares them out among the blocks and units of a task. */
static memory_ahead ahead_of(const block_task *task, const real *tensor, tensor_runs wanted) {
    if (wanted.run == wanted.run_step) {
        wanted.run = wanted.run_step = wanted.run * wanted.runs;
        wanted.runs = 1;
    }
    const int64_t blocks = task->lists->row_count * task->lists->block_count;
    memory_ahead ahead = {.address = (uintptr_t)tensor + (uintptr_t)wanted.start * sizeof(real),
                          .run = wanted.run * (int64_t)sizeof(real),
                          .run_step = wanted.run_step * (int64_t)sizeof(real)};
    ahead.run_end = ahead.address + (uintptr_t)ahead.run;
    ahead.share = ceil_div(wanted.runs * round_up(ahead.run, AHEAD_BYTES),
                           blocks * ceil_div(task->channels, LANES));
    return ahead;
}

/* Channels last: this many pixels, from `skipped` on or, in a 1-D image, from the place's end. */
static memory_ahead rows_ahead(const block_task *task, const place_side *side, int64_t skipped,
                               int64_t pixels) {
    const int64_t pixel = side->strides->axis[AXIS_W], width = range_size(side->box[AXIS_W]);
    const bool one_row = task->plan->stencil.axis[AXIS_H].results == 1;
    const int64_t start = side->start + (one_row ? width * pixel : skipped);
    if (one_row || task->channels < pixel)
        return ahead_of(task, side->tensor, (tensor_runs){start, pixels, task->channels, pixel});
    return ahead_of(
        task, side->tensor,
        (tensor_runs){start, ceil_div(pixels, width), width * pixel, side->strides->axis[AXIS_H]});
}

/* From a place's first source to the row after its first window, in that window's last slice. */
static int64_t past_first_window(const stencil *form, const place_lists *lists) {
    int64_t offset = form->source.axis[AXIS_H];
    for (int i = 0; i < AXIS_W; i++) {
        range first = source_range(&form->axis[i],
                                   (range){lists->results[i].begin, lists->results[i].begin + 1});
        offset += (range_size(first) - 1) * form->source.axis[i];
    }
    return offset;
}

static void take_blocks(const block_task *task) {
    (task->plan->weight_grad ? blocks_correlate : blocks_filter)(task);
}

static void walk_in_place(const indirect_job *job, indirect_tile *tile, const place_side *source,
                          const place_side *result) {
    const stencil *form = &job->plan->stencil;
    const real *addend = job->epilogue.addend;
    lists_move(&tile->lists, job->plan, result->box,
               &(listed_images){job->source + source->start, form->source, form->result});
    block_task task = {.plan = job->plan,
                       .lists = &tile->lists,
                       .channels = range_size(tile->channels),
                       .tables = tile->tables,
                       .results = job->result + result->start,
                       .addend = addend ? addend + result->start : NULL,
                       .relu = job->epilogue.relu};
    int64_t results = 1, sources = 1;
    for (int i = 0; i < AXES; i++) {
        results *= range_size(result->box[i]);
        sources *=
            min_i64(ceil_div(range_size(result->box[i]) * form->axis[i].step, form->axis[i].spread),
                    range_size(source->box[i]));
    }
    task.source_ahead = rows_ahead(&task, source, past_first_window(form, &tile->lists), sources);
    /* Results are fetched one block ahead. From a row ahead, they would have left L1 again. */
    const int64_t block = job->plan->block.width * job->plan->block.gap * form->result.axis[AXIS_W];
    task.result_ahead = rows_ahead(&task, result, block, results);
    take_blocks(&task);
}

static plane_box unit_planes(const place_side *side) {
    return (plane_box){.box = side->box, .strides = side->strides, .planes = LANES, .depth = LANES};
}

/* Channels first, the same box in the next unit. */
static memory_ahead planes_ahead(const block_task *task, const place_side *side) {
    int64_t runs[AXES];
    box_runs(side->box, side->strides, runs);
    const int64_t plane = side->strides->channel;
    return ahead_of(task, side->tensor,
                    (tensor_runs){side->start + LANES * plane, LANES, runs[AXIS_W], plane});
}

static memory_ahead moved_by(memory_ahead ahead, int64_t values) {
    ahead.address += (uintptr_t)values * sizeof(real);
    ahead.run_end += (uintptr_t)values * sizeof(real);
    return ahead;
}

static void walk_transposed(const indirect_job *job, indirect_tile *tile, const place_side *source,
                            const place_side *result) {
    const real *addend = job->epilogue.addend;
    const plane_box sources = unit_planes(source), results = unit_planes(result);
    lists_move(&tile->lists, job->plan, result->box,
               &(listed_images){tile->source, staged_strides(&sources), staged_strides(&results)});
    block_task task = {.plan = job->plan,
                       .lists = &tile->lists,
                       .channels = LANES,
                       .results = tile->result,
                       .addend = addend ? tile->addend : NULL,
                       .relu = job->epilogue.relu};
    const memory_ahead source_ahead = planes_ahead(&task, source),
                       result_ahead = planes_ahead(&task, result);
    for (int64_t unit = 0; unit < tile_units(tile); unit++) {
        const int64_t channel = tile_channel(tile, unit) - tile->channels.begin;
        const int64_t at = result->start + channel * result->strides->channel;
        planes_to_lanes(tile->source,
                        job->source + source->start + channel * source->strides->channel, &sources);
        if (addend)
            planes_to_lanes(tile->addend, addend + at, &results);
        if (job->plan->weight_grad)
            planes_to_lanes(tile->result, job->result + at, &results);
        task.tables = tile_unit_table(job->plan, tile, unit);
        task.source_ahead = moved_by(source_ahead, channel * source->strides->channel);
        task.result_ahead = moved_by(result_ahead, channel * result->strides->channel);
        take_blocks(&task);
        if (!job->plan->weight_grad)
            lanes_to_planes(job->result + at, tile->result, &results);
    }
}

void indirect_walk(const indirect_job *job, indirect_tile *tile) {
    const stencil *form = &job->plan->stencil;
    for (int64_t place = tile->places.begin; place < tile->places.end; place++) {
        const image_box box = tiling_box(&job->plan->places, place);
        range sources[AXES];
        for (int axis = 0; axis < AXES; axis++)
            sources[axis] = source_range(&form->axis[axis], box.axis[axis]);
        const place_side source =
            side_of(job->source, &form->source, sources, box.items.begin, tile->channels.begin);
        const place_side result =
            side_of(job->result, &form->result, box.axis, box.items.begin, tile->channels.begin);
        (job->plan->transposes ? walk_transposed : walk_in_place)(job, tile, &source, &result);
    }
}
