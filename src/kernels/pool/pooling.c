/* The choice of a pooling kernel, and its tiles. */
#include "kernels/pool/pooling.h"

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

static size_t band_scratch(const pooling_problem *problem) {
    const pooling_band_kernel *bands = kernels_for(problem->dtype)->pooling_bands;
    return bands->supports(problem) ? bands->scratch(problem) : 0;
}

bool pooling_try_unchecked(const pooling_problem *problem, const pooling_operands *operands,
                           const workspace *space) {
    pooling_problem simple = simplified(problem);
    const pooling_band_kernel *bands = kernels_for(problem->dtype)->pooling_bands;
    return operands->indices && bands->supports(&simple) && bands->run(&simple, operands, space);
}

scratch_size pooling_scratch(const pooling_problem *problem) {
    pooling_problem simple = simplified(problem);
    if (follows_indices(problem))
        return scratch_max(pooling_follow_scratch(&simple),
                           (scratch_size){.per_seat = band_scratch(&simple)});
    const pooling_kernel *kernel = pooling_choose(&simple);
    image_tiling tiling = kernel->tiling(&simple);
    return (scratch_size){.per_seat = kernel->scratch ? kernel->scratch(&simple, &tiling) : 0};
}

void pooling_run(const pooling_problem *problem, const pooling_operands *operands,
                 const workspace *space) {
    pooling_job task = {.problem = simplified(problem), .operands = operands, .space = space};
    if (follows_indices(problem)) {
        if (operands->was_tried || !pooling_try_unchecked(problem, operands, space))
            pooling_follow(&task.problem, operands, space);
        return;
    }
    task.kernel = pooling_choose(&task.problem);
    task.tiling = task.kernel->tiling(&task.problem);
    team_run(space->team, tiling_count(&task.tiling), compute_tile, &task);
}
