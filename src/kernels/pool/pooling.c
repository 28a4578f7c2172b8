/* The choice of a pooling kernel, and its tiles. */
#include "kernels/pool/pooling.h"

#include <string.h>

#include "kernels/kernel_set.h"
#include "kernels/pool/follow.h"

enum { MAX_VALUES_PER_TILE = 1 << 15 };

const pooling_kernel *pooling_choose(const pooling_problem *problem) {
    const kernel_set *set = kernels_for(problem->dtype);
    for (int i = 0; i < POOLING_KERNELS && !problem->reference; i++)
        if (set->pooling[i]->supports(problem))
            return set->pooling[i];
    return &pooling_plain;
}

image_tiling pooling_tiling(const pooling_problem *problem, int64_t pixels) {
    image_box whole = pooling_written_box(problem);
    int64_t values = clamp_i64(POOLING_TILE_WORK / pooling_terms(problem), 1, MAX_VALUES_PER_TILE);
    return tiling_of(&whole, pooling_channels_last(problem), pixels, values);
}

/* Adaptive windows that divide the input evenly are fixed ones, which have faster kernels. */
static pooling_problem simplified(const pooling_problem *problem) {
    pooling_problem fixed = *problem;
    if (!problem->adaptive || problem->reference)
        return *problem;
    fixed.adaptive = false;
    for (int axis = 0; axis < AXES; axis++) {
        int64_t in = problem->axis[axis].in, out = problem->axis[axis].out;
        if (in % out != 0)
            return *problem;
        fixed.axis[axis] = (window_axis){
            .in = in, .out = out, .kernel = in / out, .stride = in / out, .dilation = 1};
    }
    return fixed;
}

static bool follows_indices(const pooling_problem *problem) {
    return problem->pass == POOLING_MAX_GRAD || problem->pass == POOLING_MAX_GATHER;
}

typedef struct {
    pooling_problem problem;
    const pooling_operands *operands;
    const workspace *space;
    const pooling_kernel *kernel;
    image_tiling tiling;
} pooling_job;

static void compute_tile(const void *context, int64_t tile, int seat) {
    const pooling_job *task = context;
    image_box box = tiling_box(&task->tiling, tile);
    task->kernel->compute(&task->problem, task->operands, &box, workspace_seat(task->space, seat));
}

void pooling_plan_make(pooling_plan *plan, const pooling_problem *problem, bool reference) {
    pooling_problem *whole = &plan->problem;
    *plan = (pooling_plan){.problem = *problem};
    whole->reference = reference;
    *whole = simplified(whole);
    for (int axis = 0; axis < AXES; axis++)
        whole->part[axis] =
            (range){0, pooling_writes_input(whole) ? whole->axis[axis].in : whole->axis[axis].out};
    if (follows_indices(whole)) {
        const size_t bands = kernels_for(whole->dtype)->pooling_bands->scratch(whole);
        plan->scratch =
            scratch_max(pooling_follow_scratch(whole), (scratch_size){.per_seat = bands});
        return;
    }
    plan->kernel = pooling_choose(whole);
    plan->tiles = plan->kernel->tiling(whole);
    if (plan->kernel->scratch)
        plan->scratch.per_seat = plan->kernel->scratch(whole, &plan->tiles);
}

static void *at_part(const void *values, size_t size, const image_strides *strides,
                     const image_box *part) {
    const int64_t offset = image_offset(strides, part->items.begin, part->channels.begin, 0, 0, 0);
    return values ? (char *)values + (size_t)offset * size : NULL;
}

static void narrow(pooling_problem *problem, pooling_operands *operands, const image_box *part) {
    const size_t size = dtype_size(problem->dtype);
    problem->batch = range_size(part->items);
    problem->channels = range_size(part->channels);
    memcpy(problem->part, part->axis, sizeof problem->part);
    operands->selector = at_part(operands->selector, size, &problem->input, part);
    if (problem->pass != POOLING_MAX)
        operands->indices = at_part(operands->indices, sizeof(int64_t), &problem->output, part);
    if (pooling_writes_input(problem))
        operands->output = at_part(operands->output, size, &problem->output, part);
    else
        operands->input = at_part(operands->input, size, &problem->input, part);
}

bool pooling_run(const pooling_plan *plan, const image_box *part, const pooling_operands *operands,
                 const workspace *space) {
    pooling_operands in_part = *operands;
    pooling_job task = {plan->problem, &in_part, space, plan->kernel, plan->tiles};
    const pooling_problem *problem = &task.problem;
    if (part)
        narrow(&task.problem, &in_part, part);
    if (!follows_indices(problem)) {
        task.tiling.whole = pooling_written_box(problem);
        team_run(space->team, tiling_count(&task.tiling), compute_tile, &task);
        return true;
    }
    const pooling_band_kernel *bands = kernels_for(problem->dtype)->pooling_bands;
    if (in_part.indices && bands->supports(problem) && bands->run(problem, &in_part, space))
        return true;
    pooling_follow(&plan->problem, problem, &in_part, space);
    const window_axis *axis = problem->axis;
    const int64_t outputs = axis[AXIS_D].out * axis[AXIS_H].out * axis[AXIS_W].out;
    return problem->pass != POOLING_MAX_GRAD || !in_part.indices ||
           pooling_stray_index(space->team, in_part.indices,
                               problem->batch * problem->channels * outputs,
                               pooling_index(problem, axis[AXIS_D].in, 0, 0)) < 0;
}
