/* The choice of a pooling kernel, by shapes alone, and what surrounds its run. */
#include "kernels/pool/pooling.h"

#include <stdatomic.h>
#include <string.h>

#include "kernels/kernel_set.h"

/* Adaptive windows that divide the input evenly are fixed ones, which recur. */
static void fix_even_windows(pooling_problem *problem) {
    for (int axis = 0; axis < AXES; axis++)
        if (!problem->adaptive || problem->axis[axis].in % problem->axis[axis].out != 0)
            return;
    problem->adaptive = false;
    for (window_axis *along = problem->axis; along < problem->axis + AXES; along++)
        along->kernel = along->stride = along->in / along->out;
}

/* The vector kernels keep an index in a lane, and don't look for windows that have no maximum. */
static bool suits_vectors(const pooling_problem *problem) {
    if (problem->pass != POOLING_MAX)
        return problem->pass >= POOLING_AVERAGE;
    for (const window_axis *along = problem->axis; along < problem->axis + AXES; along++)
        if (!problem->adaptive &&
            (along->dilation > along->in || window_position(along, 0, along->kernel - 1) < 0 ||
             window_position(along, along->out - 1, 0) >= along->in))
            return false;
    return pooling_index_strides(problem).channel < INT32_MAX / 2;
}

/* The separable kernel's tiles would then be mostly what they share with their neighbours. */
static bool has_long_overlap(const pooling_problem *problem) {
    enum { LONG_OVERLAP = 256 };
    for (int axis = 0; axis < AXES; axis++)
        if (problem->axis[axis].out > LONG_OVERLAP && problem->axis[axis].kernel > LONG_OVERLAP &&
            pooling_shared_length(problem, axis) > LONG_OVERLAP)
            return true;
    return false;
}

static bool plan_with(pooling_stage *stage, const pooling_kernel *kernel) {
    stage->kernel = kernel;
    stage->scratch = (scratch_size){0};
    return kernel->plan(stage);
}

static void plan_stage(pooling_stage *stage, bool reference) {
    const pooling_problem *problem = &stage->problem;
    const kernel_set *set = kernels_for(problem->dtype);
    const bool is_plain = pooling_is_plain(problem);
    if (!reference && (!is_plain || has_long_overlap(problem)) && plan_with(stage, &pooling_filter))
        return;
    for (int i = 0; i < POOLING_KERNELS && !reference && is_plain && suits_vectors(problem); i++)
        if (plan_with(stage, set->pooling[i]))
            return;
    if (problem->pass == POOLING_MAX_GRAD)
        plan_with(stage, reference ? &pooling_scatter_reference : &pooling_scatter);
    else if (pooling_runs_whole(problem))
        plan_with(stage, &pooling_adjoint);
    else if (!is_plain && problem->pass != POOLING_MAX_GATHER)
        plan_with(stage, reference ? &pooling_by_taps : &pooling_by_table);
    else
        plan_with(stage, &pooling_reference);
}

static size_t found_indices_bytes(const pooling_plan *plan) {
    const int64_t indices = count_mul(plan->groups.items, plan->argmax.problem.indices.batch);
    return size_round_up(size_mul((size_t)indices, sizeof(int64_t)), CACHE_LINE);
}

/* Indices are found for as many whole planes as leave them in L3, in the selector's layout. */
static void plan_argmax(pooling_plan *plan, bool reference) {
    pooling_problem *forward = &plan->argmax.problem;
    *forward = plan->result.problem;
    forward->pass = POOLING_MAX;
    forward->with_indices = true;
    forward->input = forward->selector;
    const image_box outputs = pooling_written_box(forward);
    const bool channels_last = forward->input.axis[AXIS_W] != 1;
    const int64_t least = box_pixels(&outputs) * (channels_last ? forward->channels : 1);
    plan->groups = tiling_of(&outputs, channels_last, INT64_MAX,
                             max_i64(L3_BYTES / 2 / sizeof(int64_t), least));
    forward->output = forward->indices = plan->result.problem.indices =
        image_strides_dense(plan->groups.channels, plan->groups.size, channels_last);
    plan_stage(&plan->argmax, reference);
}

bool pooling_takes_samples(const pooling_problem *problem) {
    const filter_problem filtered = pooling_as_filter(problem);
    return !problem->adaptive && !pooling_uses_indices(problem) && !pooling_is_backward(problem) &&
           filter_suits(&filtered);
}

void pooling_plan_make(pooling_plan *plan, const pooling_problem *problem, bool reference) {
    *plan = (pooling_plan){.result.problem = *problem};
    if (!reference)
        fix_even_windows(&plan->result.problem);
    if (pooling_uses_indices(problem) && !problem->with_indices)
        plan_argmax(plan, reference);
    /* An index that comes through the padding may lie far from its window, as a request's may. */
    plan->result.problem.with_indices |= plan->argmax.kernel && problem->has_mode;
    plan_stage(&plan->result, reference);
    plan->scratch = scratch_max(plan->argmax.scratch, plan->result.scratch);
    plan->scratch.shared = size_add(plan->scratch.shared, found_indices_bytes(plan));
}

typedef struct {
    const pooling_job *job;
    bool (*compute)(const pooling_tile *tile);
} tile_call;

static void run_tile(const void *context, int64_t index, int worker_slot) {
    const tile_call *call = context;
    const pooling_job *job = call->job;
    const image_box box = tiling_box(&job->tiles, index);
    pooling_tile tile = {job, box, pooling_read_box(job->problem, box), REDUCE_SUM,
                         workspace_slot(job->space, worker_slot)};
    if (job->problem->pass == POOLING_AVERAGE_GRAD)
        tile.how = REDUCE_SHARES;
    if (job->problem->pass == POOLING_MAX)
        tile.how = job->indices.data ? REDUCE_ARGMAX : REDUCE_MAX;
    if (call->compute(&tile))
        return;
    tile.how = REDUCE_EXACT;
    call->compute(&tile);
}

bool pooling_run_tiles(const pooling_job *job, bool (*compute)(const pooling_tile *tile)) {
    for (int worker_slot = 0; worker_slot < team_slots(job->space->team); worker_slot++)
        memset(workspace_slot(job->space, worker_slot), 0, sizeof(range[AXES]));
    team_run(job->space->team, tiling_count(&job->tiles), run_tile, &(tile_call){job, compute});
    return true;
}

static pooling_view view_from(void *data, const image_strides *strides, const image_point *first) {
    return (pooling_view){data, *strides, first ? image_point_offset(strides, first) : 0};
}

static pooling_job job_of(const pooling_stage *stage, const image_box *part,
                          const pooling_operands *operands, const workspace *space) {
    const pooling_problem *problem = &stage->problem;
    const bool backward = pooling_is_backward(problem);
    const image_point first = box_first(part);
    const pooling_view input =
                           view_from(operands->input, &problem->input, backward ? &first : NULL),
                       output =
                           view_from(operands->output, &problem->output, backward ? NULL : &first);
    pooling_job job = {.stage = stage,
                       .problem = problem,
                       .tiles = stage->tiles,
                       .read = backward ? output : input,
                       .written = backward ? input : output,
                       .indices = view_from(operands->indices, &problem->indices,
                                            problem->pass == POOLING_MAX ? &first : NULL),
                       .footprint = operands->footprint,
                       .clipped = operands->clipped,
                       .space = space};
    job.tiles.whole = *part;
    return job;
}

/* Finds the indices that a group of planes needs, in shared scratch, and then writes those planes.
 */
static void run_group(const pooling_plan *plan, pooling_job job, const image_box *planes,
                      const void *selector) {
    const workspace rest = workspace_after(job.space, found_indices_bytes(plan));
    const image_point first = {planes->items.begin, planes->channels.begin, {0}};
    image_box outputs =
        pooling_is_backward(job.problem) ? pooling_read_box(job.problem, *planes) : *planes;
    for (int axis = 0; axis < AXES && job.problem->has_mode && pooling_is_backward(job.problem);
         axis++)
        outputs.axis[axis] = (range){0, job.problem->axis[axis].out};
    job.tiles.whole = *planes;
    pooling_job argmax =
        job_of(&plan->argmax, &outputs,
               &(pooling_operands){.input = (void *)selector, .footprint = job.footprint}, &rest);
    job.indices = argmax.indices = view_from(job.space->shared, &job.problem->indices, &first);
    job.space = &rest;
    if (box_pixels(&outputs) > 0)
        plan->argmax.kernel->run(&argmax);
    plan->result.kernel->run(&job);
}

bool pooling_run(const pooling_plan *plan, const image_box *part, const pooling_operands *operands,
                 const workspace *space) {
    const image_box whole = part ? *part : pooling_written_box(&plan->result.problem);
    const pooling_job job = job_of(&plan->result, &whole, operands, space);
    if (!plan->argmax.kernel)
        return plan->result.kernel->run(&job);
    image_tiling groups = plan->groups;
    groups.whole = whole;
    box_sizes(&whole, groups.size);
    for (int64_t i = 0; i < tiling_count(&groups) && !team_stopped(space->team); i++) {
        const image_box planes = tiling_box(&groups, i);
        run_group(plan, job, &planes, operands->selector);
    }
    return true;
}

typedef struct {
    const int64_t *indices;
    int64_t count, pixels;
    atomic_bool *found;
} index_check;

static void check_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const index_check *check = context;
    const range part = range_piece(tile, POOLING_TILE_VALUES, check->count);
    int64_t signs = 0;
#pragma GCC unroll 4
    for (int64_t i = part.begin; i < part.end; i++)
        signs |= pooling_stray_sign(check->indices[i], check->pixels);
    if (signs < 0)
        *check->found = true;
}

int64_t pooling_stray_index(team *crew, const int64_t *indices, int64_t count, int64_t pixels) {
    atomic_bool found = false;
    team_run(crew, ceil_div(count, POOLING_TILE_VALUES), check_tile,
             &(index_check){indices, count, pixels, &found});
    for (int64_t i = 0; found && i < count; i++)
        if (pooling_stray_sign(indices[i], pixels) < 0)
            return i;
    return -1;
}
