#include "kernels/conv/depthwise/indirect/walk.h"

#include "kernels/simd/planes.h"
#include "kernels/simd/stream.h"

static indirect_tile tile_take(arena *from, const indirect_plan *plan) {
    const size_t units = (size_t)plan->tile_channels / LANES + 1;
    arena_take(from, sizeof(indirect_tile));
    indirect_tile tile = {.lists = lists_take(from, plan)};
    tile.tables = arena_take(from, units * (size_t)(plan->stencil.terms + 1) * sizeof(vec));
    tile.weights = arena_take(from, (size_t)plan->stencil.terms * sizeof(vec));
    tile.held = arena_take(from, (size_t)PLAIN_BLOCK * CACHE_LINE);
    if (plan->weight_grad)
        tile.sums = arena_take(from, (size_t)plan->stencil.terms * sizeof(vec));
    if (plan->reading == SOURCE_COPIED)
        tile.source = arena_take(from, (size_t)place_sources(plan) * CACHE_LINE);
    if (transposes(plan)) {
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

void indirect_seats_clear(const workspace *space) {
    for (int seat = 0; seat < team_seats(space->team); seat++)
        ((indirect_tile *)workspace_seat(space, seat))->tables = NULL;
}

indirect_tile *indirect_tile_open(const indirect_job *job, int64_t place_tile, int64_t channel_tile,
                                  int seat) {
    const indirect_plan *plan = job->plan;
    indirect_tile *tile = workspace_seat(job->space, seat);
    if (!tile->tables) {
        *tile = tile_take(&(arena){.base = (char *)tile}, plan);
        lists_open(&tile->lists, plan);
    }
    tile->places = range_piece(place_tile, plan->tile_places, tiling_count(&plan->places));
    tile->channels = range_piece(channel_tile, plan->tile_channels, plan->stencil.groups);
    if (channel_tile == plan->channel_tiles - 1)
        tile->channels.end = plan->stencil.groups;
    return tile;
}

static place_side side_of(const real *tensor, const image_strides *strides, const range box[AXES],
                          int64_t item, int64_t channel) {
    return (place_side){tensor,
                        strides,
                        {box[AXIS_D], box[AXIS_H], box[AXIS_W]},
                        image_offset(strides, item, channel, box[AXIS_D].begin, box[AXIS_H].begin,
                                     box[AXIS_W].begin)};
}

static void take_blocks(block_task *task) {
    (task->plan->weight_grad ? blocks_correlate : blocks_filter)(task);
}

/* Whether to write past the caches, for which the task must have whole cache lines. */
static bool streams(const block_task *task) {
    const stencil *form = &task->plan->stencil;
    int64_t values = form->batch * form->groups, offsets = task->channels;
    for (int axis = 0; axis < AXES; axis++) {
        values *= form->axis[axis].results;
        offsets |= form->result.axis[axis];
    }
    return !task->plan->weight_grad && worth_streaming(values) && offsets % LINE_VALUES == 0 &&
           (uintptr_t)task->results % CACHE_LINE == 0;
}

/* One cache line of each pixel. */
static void copy_lines(real *to, const place_side *side, int64_t channel) {
    const int64_t width = range_size(side->box[AXIS_W]), step = side->strides->axis[AXIS_W];
    for (int64_t z = 0; z < range_size(side->box[AXIS_D]); z++) {
        for (int64_t y = 0; y < range_size(side->box[AXIS_H]); y++) {
            const real *row =
                side->tensor + side->start + image_offset(side->strides, 0, channel, z, y, 0);
            for (int64_t x = 0; x < width; x++, to += LINE_VALUES) {
                UNROLL
                for (int64_t i = 0; i < LINE_VALUES; i += LANES)
                    vec_store(to + i, vec_load(row + x * step + i));
            }
        }
    }
}

static void take_copies(block_task *task, const indirect_tile *tile, const place_side *source) {
    task->channels = LINE_VALUES;
    for (int64_t channel = 0; channel < range_size(tile->channels); channel += LINE_VALUES) {
        copy_lines(tile->source, source, channel);
        take_blocks(task);
        task->tables += LINE_VECTORS * (task->plan->stencil.terms + 1);
        task->results += LINE_VALUES;
        if (task->addend)
            task->addend += LINE_VALUES;
    }
}

static void walk_channels_last(const indirect_job *job, indirect_tile *tile,
                               const place_side *source, const place_side *result) {
    const indirect_plan *plan = job->plan;
    const real *addend = job->epilogue.addend;
    listed_images images = {job->source + source->start, *source->strides, *result->strides};
    if (plan->reading == SOURCE_COPIED) {
        images.source = tile->source;
        images.source_strides =
            staged_strides(&(plane_box){.box = source->box, .depth = LINE_VALUES});
    }
    lists_move(&tile->lists, plan, result->box, &images);
    block_task task = {.plan = plan,
                       .lists = &tile->lists,
                       .channels = range_size(tile->channels),
                       .tables = tile->tables,
                       .results = job->result + result->start,
                       .addend = addend ? addend + result->start : NULL,
                       .relu = job->epilogue.clamps};
    task.ahead = ahead_in_rows(plan, &tile->lists, source, result, task.channels);
    if (streams(&task)) {
        task.held = tile->held;
        task.ahead.result = ahead_at_rest(tile->held);
    }
    if (plan->reading == SOURCE_COPIED)
        take_copies(&task, tile, source);
    else
        take_blocks(&task);
    if (task.held)
        stream_finish();
}

static plane_box unit_planes(const place_side *side) {
    return (plane_box){.box = side->box, .strides = side->strides, .planes = LANES, .depth = LANES};
}

static void walk_transposed(const indirect_job *job, indirect_tile *tile, const place_side *source,
                            const place_side *result) {
    const real *addend = job->epilogue.addend;
    const plane_box sources = unit_planes(source), results = unit_planes(result);
    lists_move(&tile->lists, job->plan, result->box,
               &(listed_images){tile->source, staged_strides(&sources), staged_strides(&results)});
    const place_ahead ahead = ahead_in_planes(&tile->lists, source, result);
    block_task task = {.plan = job->plan,
                       .lists = &tile->lists,
                       .channels = LANES,
                       .results = tile->result,
                       .addend = addend ? tile->addend : NULL,
                       .relu = job->epilogue.clamps,
                       .ahead = ahead};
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
        task.ahead.source = ahead_moved(ahead.source, channel * source->strides->channel);
        task.ahead.result = ahead_moved(ahead.result, channel * result->strides->channel);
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
        (transposes(job->plan) ? walk_transposed : walk_channels_last)(job, tile, &source, &result);
    }
}
