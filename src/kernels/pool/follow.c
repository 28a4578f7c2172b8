#include "kernels/pool/follow.h"

#include <string.h>

#include "kernels/pool/kernel.h"
#include "kernels/scalar.h"

/* A gradient this small is cleared by the tile that adds to it, while it is in L2. */
enum { MAX_CLEARED_IN_TILE = 1 << 20, VALUES_PER_CLEARING_TILE = 1 << 18 };
/* Tiles of a gradient split channels, since those never add to the same value. Channels last, runs
 * of fewer than this many would defeat the processor's prefetching. */
enum { ADJACENT_CHANNELS = 256 };
/* Between turns of this many outputs, the next plane is prefetched if it is small enough for L2. */
enum { OUTPUTS_IN_TURN = 64, MAX_PREFETCHED_BYTES = 256 << 10, MIN_AHEAD_BYTES = 2048 };
/* Outputs that a tile takes before it gives the pool a chance to run other jobs. */
enum { VALUES_PER_ROUND = 1 << 17 };

typedef struct {
    const pooling_problem *problem;
    const pooling_operands *operands;
    const workspace *space;
    pooling_problem search; /* The forward pass, which finds the indices if none are given. */
    const pooling_kernel *searcher;
    image_tiling outputs;

    /* For the gradient. A part is one run of indices, because it is contiguous in memory. */
    image_tiling inputs;
    range indices, round;
    bool clears_in_tile;
    dtype sum_dtype;
    void *sums;
    image_strides sum_strides;
} follow_job;

static int64_t tile_values(const image_tiling *tiling) {
    return tiling->items * tiling->channels * tiling_pixels(tiling);
}

/* Many float32 additions to one value could pass the error bound. */
static bool sums_apart(const pooling_problem *problem) {
    return problem->pass == POOLING_MAX_GRAD && problem->dtype != DTYPE_F64 &&
           (problem->reference || pooling_terms(problem) > POOLING_MAX_TERMS);
}

static follow_job job_of(const pooling_problem *problem) {
    follow_job task = {.problem = problem, .search = *problem};
    task.search.pass = POOLING_MAX;
    if (problem->pass == POOLING_MAX_GRAD)
        for (int axis = 0; axis < AXES; axis++)
            task.search.part[axis] = (range){0, problem->axis[axis].out};
    task.searcher = pooling_choose(&task.search);
    task.outputs = task.searcher->tiling(&task.search);
    if (problem->pass == POOLING_MAX_GRAD && !pooling_channels_last(problem)) {
        /* A tile goes through whole planes, so large ones are taken singly. */
        if (tiling_count_in_space(&task.outputs) > 1) {
            task.outputs.items = 1;
            task.outputs.channels = clamp_i64(task.searcher->planes, 1, task.outputs.channels);
        }
    } else if (problem->pass == POOLING_MAX_GRAD) {
        int64_t share =
            round_up(ceil_div(problem->channels * problem->batch, 8), ADJACENT_CHANNELS);
        /* Equal shares leave the last too with the few vectors that a sweep needs. */
        task.outputs.channels =
            min_i64(task.outputs.channels,
                    equal_units(problem->channels, share, CACHE_LINE / sizeof(float)));
    }
    return task;
}

static size_t found_indices_bytes(const follow_job *task) {
    return size_round_up((size_t)tile_values(&task->outputs) * sizeof(int64_t), CACHE_LINE);
}

/* The indices of a box of outputs. */
typedef struct {
    const int64_t *first;
    image_strides strides;
} index_view;

static index_view indices_of(const follow_job *task, const image_box *box, int seat) {
    const pooling_problem *problem = task->problem;
    image_point first = box_first(box);
    if (task->operands->indices)
        return (index_view){task->operands->indices + image_point_offset(&problem->output, &first),
                            problem->output};
    pooling_problem search = task->search;
    image_box from_start = *box;
    from_start.items = (range){0, range_size(box->items)};
    from_start.channels = (range){0, range_size(box->channels)};
    search.batch = from_start.items.end;
    search.channels = from_start.channels.end;
    memcpy(search.part, box->axis, sizeof search.part);
    search.output = image_strides_dense(task->outputs.channels, task->outputs.size,
                                        pooling_channels_last(problem));
    int64_t skipped = image_offset(&problem->input, first.item, first.channel, 0, 0, 0);
    char *scratch = workspace_seat(task->space, seat);
    pooling_operands operands = {.input = (char *)task->operands->selector +
                                          (size_t)skipped * dtype_size(problem->dtype),
                                 .indices = (int64_t *)scratch};
    task->searcher->compute(&search, &operands, &from_start, scratch + found_indices_bytes(task));
    return (index_view){operands.indices, search.output};
}

static const int64_t *index_at(const index_view *view, const image_box *box,
                               const image_point *point) {
    return view->first + image_offset(&view->strides, point->item - box->items.begin,
                                      point->channel - box->channels.begin,
                                      point->at[AXIS_D] - box->axis[AXIS_D].begin,
                                      point->at[AXIS_H] - box->axis[AXIS_H].begin,
                                      point->at[AXIS_W] - box->axis[AXIS_W].begin);
}

static void gather_tile(const void *context, int64_t tile, int seat) {
    const follow_job *task = context;
    const pooling_problem *problem = task->problem;
    image_box box = tiling_box(&task->outputs, tile);
    index_view view = indices_of(task, &box, seat);
    image_point point = box_first(&box);
    do {
        int64_t index = *index_at(&view, &box, &point);
        int64_t from = image_offset(&problem->input, point.item, point.channel, 0, 0, index);
        scalar_store(task->operands->output, problem->dtype,
                     pooling_written_offset(problem, &point),
                     index < 0 ? 0 : scalar_load(task->operands->input, problem->dtype, from));
    } while (box_next(&box, &point, BY_VALUE));
}

/* A run of outputs that is contiguous in memory: some rows, or one position's channels. */
typedef struct {
    const int64_t *indices;
    int64_t from, count;
    int64_t to; /* The sum of the part's first index. */
} output_run;

static inline __attribute__((always_inline)) void
scatter_as(const follow_job *task, output_run run, dtype type, dtype sum_type, bool channels_last) {
    const void *gradients = task->operands->output;
    void *sums = task->sums;
    int64_t first = task->indices.begin, index_step = task->sum_strides.axis[AXIS_W];
    uint64_t held = (uint64_t)range_size(task->indices);
#pragma GCC unroll 4
    for (int64_t i = 0; i < run.count; i++) {
        int64_t index = run.indices[i] - first;
        if ((uint64_t)index >= held)
            continue;
        int64_t to = run.to + (channels_last ? i + index * index_step : index);
        if (sum_type == DTYPE_F32)
            ((float *)sums)[to] += ((const float *)gradients)[run.from + i];
        else
            ((double *)sums)[to] += scalar_load(gradients, type, run.from + i);
    }
}

static inline __attribute__((always_inline)) void scatter_run(const follow_job *task,
                                                              output_run run, bool channels_last) {
    if (task->sum_dtype == DTYPE_F32)
        scatter_as(task, run, DTYPE_F32, DTYPE_F32, channels_last);
    else if (task->problem->dtype == DTYPE_F64)
        scatter_as(task, run, DTYPE_F64, DTYPE_F64, channels_last);
    else
        scatter_as(task, run, DTYPE_F32, DTYPE_F64, channels_last);
}

static output_run run_at(const follow_job *task, const index_view *view, const image_box *box,
                         const image_point *point, int64_t count) {
    return (output_run){.indices = index_at(view, box, point),
                        .from = image_point_offset(&task->problem->output, point),
                        .count = count,
                        .to =
                            image_offset(&task->sum_strides, point->item, point->channel, 0, 0, 0)};
}

static void scatter_positions(const follow_job *task, const index_view *view,
                              const image_box *box) {
    image_box positions = box_of_first_channel(box);
    image_point point = box_first(&positions);
    do
        scatter_run(task, run_at(task, view, box, &point, range_size(box->channels)), true);
    while (box_next(&positions, &point, BY_VALUE));
}

/* A tile's share of a plane is one run. Each plane is cleared just before it is added to, while the
 * one after it is on its way from memory. */
static void scatter_planes(const follow_job *task, const index_view *view, const image_box *box,
                           bool clears) {
    const int64_t size = (int64_t)dtype_size(task->sum_dtype), count = box_pixels(box);
    const int64_t bytes = range_size(task->indices) * size;
    const int64_t share = clears && bytes <= MAX_PREFETCHED_BYTES
                              ? ceil_div(bytes * OUTPUTS_IN_TURN, count * CACHE_LINE)
                              : 0;
    image_point point = box_first(box);
    do {
        output_run run = run_at(task, view, box, &point, 0);
        char *plane = (char *)task->sums + run.to * size;
        uintptr_t ahead = (uintptr_t)plane + (uintptr_t)max_i64(bytes, MIN_AHEAD_BYTES);
        const uintptr_t end = ahead + (uintptr_t)bytes;
        if (clears)
            memset(plane, 0, (size_t)bytes);
        for (int64_t left = count; left > 0; left -= run.count) {
            for (int64_t line = 0; line < share && ahead < end; line++, ahead += CACHE_LINE)
                __builtin_prefetch((const void *)ahead, 1, 2); // NOLINT(performance-no-int-to-ptr)
            run.count = min_i64(left, OUTPUTS_IN_TURN);
            scatter_run(task, run, false);
            run.indices += run.count;
            run.from += run.count;
        }
    } while (box_next(box, &point, BY_PLANE));
}

/* Boxes of `inputs` count indices from the part's first, along their last axis. */
static void clear_box(const follow_job *task, const image_box *box) {
    const image_strides *strides = &task->sum_strides;
    size_t size = dtype_size(task->sum_dtype);
    int64_t channels = range_size(box->channels), run = range_size(box->axis[AXIS_W]);
    bool channels_last = pooling_channels_last(task->problem);
    bool in_pieces = channels_last && channels != strides->axis[AXIS_W];
    if (channels_last)
        run = in_pieces ? channels : run * channels;
    image_box starts = channels_last ? box_of_first_channel(box) : *box;
    image_point point = box_first(&starts);
    do
        memset((char *)task->sums + (size_t)image_point_offset(strides, &point) * size, 0,
               (size_t)run * size);
    while (box_next(&starts, &point, in_pieces ? BY_VALUE : BY_PLANE));
}

static void clear_tile(const void *context, int64_t tile, int seat) {
    (void)seat;
    const follow_job *task = context;
    image_box box = tiling_box(&task->inputs, tile);
    clear_box(task, &box);
}

static void scatter_tile(const void *context, int64_t tile, int seat) {
    const follow_job *task = context;
    int64_t boxes = tiling_count_in_space(&task->outputs);
    for (int64_t i = task->round.begin; i < task->round.end; i++) {
        image_box box = tiling_box(&task->outputs, tile * boxes + i);
        index_view view = indices_of(task, &box, seat);
        bool clears = i == 0 && task->clears_in_tile;
        if (!pooling_channels_last(task->problem)) {
            scatter_planes(task, &view, &box, clears);
            continue;
        }
        if (clears) {
            image_box planes = task->inputs.whole;
            planes.items = box.items;
            planes.channels = box.channels;
            clear_box(task, &planes);
        }
        scatter_positions(task, &view, &box);
    }
}

static void round_sums_tile(const void *context, int64_t tile, int seat) {
    (void)seat;
    const follow_job *task = context;
    image_box box = tiling_box(&task->inputs, tile);
    image_point point = box_first(&box);
    do
        scalar_store(task->operands->input, task->problem->dtype,
                     image_point_offset(&task->problem->input, &point),
                     ((const double *)task->sums)[image_point_offset(&task->sum_strides, &point)]);
    while (box_next(&box, &point, BY_VALUE));
}

static void prepare_sums(follow_job *task) {
    const pooling_problem *problem = task->problem;
    bool apart = sums_apart(problem), channels_last = pooling_channels_last(problem);
    image_box flat = pooling_written_box(problem);
    int64_t size[AXES] = {1, 1, box_pixels(&flat)};
    task->indices.begin = pooling_index(problem, flat.axis[AXIS_D].begin, flat.axis[AXIS_H].begin,
                                        flat.axis[AXIS_W].begin);
    task->indices.end = task->indices.begin + size[AXIS_W];
    for (int axis = 0; axis < AXES; axis++)
        flat.axis[axis] = (range){0, size[axis]};
    task->inputs = tiling_of(&flat, channels_last, INT64_MAX, VALUES_PER_CLEARING_TILE);
    task->clears_in_tile = count_mul(task->outputs.items * task->outputs.channels, size[AXIS_W]) <=
                           MAX_CLEARED_IN_TILE;
    task->sum_dtype = apart ? DTYPE_F64 : problem->dtype;
    task->sums = apart ? task->space->shared : task->operands->input;
    task->sum_strides =
        apart ? image_strides_dense(problem->channels, size, channels_last) : problem->input;
}

/* Given indices may point anywhere in their channel, so one tile at a time owns a channel, and
 * takes its outputs in order. */
static void scatter(follow_job *task) {
    team *crew = task->space->team;
    prepare_sums(task);
    if (!task->clears_in_tile)
        team_run(crew, tiling_count(&task->inputs), clear_tile, task);
    int64_t boxes = tiling_count_in_space(&task->outputs);
    int64_t work = count_mul(tile_values(&task->outputs), pooling_terms(&task->search) / 8 + 1);
    int64_t per_round = ceil_div(VALUES_PER_ROUND, work);
    for (int64_t i = 0; i * per_round < boxes && !team_stopped(crew); i++) {
        task->round = range_piece(i, per_round, boxes);
        team_run(crew, tiling_count(&task->outputs) / boxes, scatter_tile, task);
    }
    if (sums_apart(task->problem))
        team_run(crew, tiling_count(&task->inputs), round_sums_tile, task);
}

scratch_size pooling_follow_scratch(const pooling_problem *problem) {
    follow_job task = job_of(problem);
    scratch_size size = {.per_seat = found_indices_bytes(&task)};
    if (task.searcher->scratch)
        size.per_seat += task.searcher->scratch(&task.search, &task.outputs);
    if (sums_apart(problem)) {
        image_box written = pooling_written_box(problem);
        size_t values =
            size_mul((size_t)(problem->batch * problem->channels), (size_t)box_pixels(&written));
        size.shared = size_mul(values, sizeof(double));
    }
    return size;
}

void pooling_follow(const pooling_problem *whole, const pooling_problem *problem,
                    const pooling_operands *operands, const workspace *space) {
    follow_job task = job_of(problem), planned = job_of(whole);
    planned.outputs.whole = task.outputs.whole;
    task.outputs = planned.outputs;
    task.searcher = planned.searcher;
    task.operands = operands;
    task.space = space;
    if (problem->pass == POOLING_MAX_GRAD)
        scatter(&task);
    else
        team_run(space->team, tiling_count(&task.outputs), gather_tile, &task);
}
