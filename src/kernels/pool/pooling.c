/* The choice of a pooling kernel, and its tiles. */
#include "kernels/pool/pooling.h"

#include "kernels/kernel_set.h"
#include "kernels/pool/follow.h"

/* Values read or written by one tile. Pooling is bound by memory, so this is about 0.1 ms. */
enum { WORK_PER_TILE = 1 << 18, MAX_VALUES_PER_TILE = 1 << 15 };
/* Bounds the tables that kernels keep for each position on an axis. */
enum { DEFAULT_TILE_PIXELS = 1 << 12 };
/* Channels last, a tile of fewer channels would leave vector lanes idle. */
enum { MIN_ADJACENT_CHANNELS = 64 };

const pooling_kernel *pooling_choose(const pooling_problem *problem) {
    const kernel_set *set = kernels_for(problem->dtype);
    for (int i = 0; i < POOLING_KERNELS && !problem->reference; i++)
        if (set->pooling[i]->supports(problem))
            return set->pooling[i];
    return &pooling_plain;
}

image_tiling pooling_tiling(const pooling_problem *problem, const pooling_kernel *kernel) {
    const range *part = problem->part;
    image_box whole = {{0, problem->batch}, {0, problem->channels}, {part[0], part[1], part[2]}};
    int64_t terms =
        pooling_writes_input(problem) ? pooling_overlap(problem) : pooling_window_size(problem);
    int64_t values = clamp_i64(WORK_PER_TILE / terms, 1, MAX_VALUES_PER_TILE);
    bool channels_last = pooling_channels_last(problem);
    if (channels_last && kernel != &pooling_plain)
        values = max_i64(values, min_i64(problem->channels, MIN_ADJACENT_CHANNELS));
    int64_t pixels = kernel->tile_pixels ? kernel->tile_pixels(problem) : DEFAULT_TILE_PIXELS;
    return tiling_of(&whole, channels_last, pixels, values);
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

scratch_size pooling_scratch(const pooling_problem *problem) {
    pooling_problem simple = simplified(problem);
    if (follows_indices(problem))
        return pooling_follow_scratch(&simple);
    const pooling_kernel *kernel = pooling_choose(&simple);
    image_tiling tiling = pooling_tiling(&simple, kernel);
    return (scratch_size){.per_seat = kernel->scratch ? kernel->scratch(&simple, &tiling) : 0};
}

void pooling_run(const pooling_problem *problem, const pooling_operands *operands,
                 const workspace *space) {
    pooling_job task = {.problem = simplified(problem), .operands = operands, .space = space};
    if (follows_indices(problem)) {
        pooling_follow(&task.problem, operands, space);
        return;
    }
    task.kernel = pooling_choose(&task.problem);
    task.tiling = pooling_tiling(&task.problem, task.kernel);
    team_run(space->team, tiling_count(&task.tiling), compute_tile, &task);
}
