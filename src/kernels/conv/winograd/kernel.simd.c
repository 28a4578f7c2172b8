/* Winograd's algorithm as a kernel: its guard, its packing, and the sharing of its blocks. */
#include "kernels/conv/guard/guard.h"
#include "kernels/conv/winograd/passes.h"

enum { NO_BLOCK = -1 };

/* Help with less work than this doesn't pay for preparing the block again. */
#define TASK_CYCLES 3e5

/* A task is some pieces of a block. A worker slot's tasks are mostly consecutive, and so share
 * blocks. */
typedef struct {
    const block_work *work;
    const workspace *space;
    int64_t task_pieces, block_tasks;
} block_job;

static void run_task(const void *context, int64_t task, int worker_slot) {
    const block_job *job = context;
    const block_work *work = job->work;
    int64_t *held = workspace_slot(job->space, worker_slot), block = task / job->block_tasks;
    void *scratch = (char *)held + BLOCK_WORK_BYTES;
    if (*held != block)
        work->prepare(work->context, block, scratch);
    *held = block;
    range pieces = range_piece(task % job->block_tasks, job->task_pieces, work->pieces);
    for (int64_t piece = pieces.begin; piece < pieces.end; piece++)
        work->run_piece(work->context, block, piece, scratch);
}

void block_work_run(const block_work *work, const workspace *space) {
    int worker_slots = team_slots(space->team);
    int64_t tasks =
        work->blocks < worker_slots ? work->pieces : (int64_t)(work->block_cycles / TASK_CYCLES);
    int64_t task_pieces = ceil_div(work->pieces, max_i64(tasks, 1));
    block_job job = {work, space, task_pieces, ceil_div(work->pieces, task_pieces)};
    for (int worker_slot = 0; worker_slot < worker_slots; worker_slot++)
        *(int64_t *)workspace_slot(space, worker_slot) = NO_BLOCK;
    parallel_for(space->team, work->blocks * job.block_tasks, run_task, &job);
}

static double flops_of(const winograd_plan *plan) {
    const double channels = (double)(plan->source.layers * plan->source.layer_channels) *
                            (double)(plan->result.layers * plan->result.layer_channels);
    return 2 * (double)plan->groups * (double)plan->tiles * (double)plan->points * channels;
}

static scratch_size scratch_of(const winograd_plan *plan, const conv_problem *problem) {
    if (problem->pass == PASS_WEIGHT_GRAD)
        return guard_weight_grad_scratch(problem, winograd_weight_grad_scratch(plan));
    scratch_size size = winograd_correlate_scratch(plan);
    size.shared = max_size(size.shared, guard_image_bytes(problem));
    size.shared = size_add(size.shared, conv_damage_bytes(problem));
    return size;
}

static transform_noise noise_of(const winograd_plan *plan) {
    transform_noise noise = {.share = winograd_noise(plan), .of_2_norm = true, .spread = 0x1p24};
    for (int axis = 0; axis < AXES; axis++)
        noise.reach[axis] =
            plan->axis[axis].outputs * plan->axis[axis].dilation * plan->result.phases[axis];
    return noise;
}

/* Packed weights start with the filter's summary. */
#define SUMMARY_BYTES size_round_up(sizeof(filter_summary), CACHE_LINE)

static void run_image_pass(const winograd_plan *plan, const conv_problem *problem,
                           const conv_operands *operands, const workspace *space) {
    workspace rest = *space;
    conv_damage damage = conv_damage_take(problem, &rest);
    const char *packed = operands->packed;
    const transform_noise noise = noise_of(plan);
    guard_image(problem, operands, operands->packed, &noise, &damage, &rest);
    conv_operands given = *operands;
    given.packed = packed ? packed + SUMMARY_BYTES : NULL;
    if (!damage.everywhere &&
        !conv_damage_covers(&damage, (range){0, problem->batch}, (range){0, INT64_MAX})) {
        winograd_correlate(plan, &given, &damage, &rest);
        guard_clear_unread(problem, operands, space->team);
    }
    conv_repair(problem, operands, &damage, &rest);
}

static void run_weight_grad(const conv_plan *plan, const conv_operands *operands,
                            const workspace *space) {
    winograd_weight_grad(PLAN_STATE(const winograd_plan, plan), operands, space);
}

static void run(const conv_plan *plan, const conv_operands *operands, const workspace *space) {
    const winograd_plan *own = PLAN_STATE(const winograd_plan, plan);
    if (plan->problem.pass == PASS_WEIGHT_GRAD)
        guard_weight_grad(&plan->problem, operands,
                          &(gradient_transform){run_weight_grad, plan, noise_of(own)}, space);
    else
        run_image_pass(own, &plan->problem, operands, space);
}

static conv_packing packing_of(const winograd_plan *plan) {
    uint64_t variant = (uint64_t)plan->chunk_channels << 1 | plan->keeps_filter;
    for (int axis = 0; axis < AXES; axis++) {
        int points = plan->keeps_filter ? plan->axis[axis].points : 0;
        variant = variant << 16 | (uint64_t)plan->axis[axis].phases << 8 | (uint64_t)points;
    }
    const size_t bytes = size_mul((size_t)winograd_packed_vectors(plan), sizeof(vec));
    return (conv_packing){size_add(SUMMARY_BYTES, bytes), variant};
}

static void pack(const conv_plan *plan, const void *weight, void *packed, const workspace *space) {
    *(filter_summary *)packed = filter_summary_of(&plan->problem, weight, (tile_loop){0}, space);
    winograd_pack(PLAN_STATE(const winograd_plan, plan), weight,
                  (vec *)((char *)packed + SUMMARY_BYTES), space);
}

/* It reads both operands, each in a stage or two of its own. */
static void count_guard(work_count *work, const conv_problem *problem) {
    work->amount[WORK_STAGE] += 3;
    for (conv_problem other = *problem; (other.pass = (other.pass + 1) % 3) != problem->pass;) {
        const conv_extent read = conv_result_extent(&other);
        if (other.pass != PASS_WEIGHT_GRAD || !(problem->hints & HINT_PACKED))
            work->amount[WORK_GUARD_VECTOR] += (double)conv_extent_values(&read) / LANES;
    }
}

static bool make_plan(conv_plan *plan) {
    winograd_plan *own = PLAN_STATE(winograd_plan, plan);
    if (!winograd_plan_for(&plan->problem, own))
        return false;
    plan->work = winograd_work(own);
    count_guard(&plan->work, &plan->problem);
    plan->runs_chain = !own->result.folded;
    plan->flops = flops_of(own);
    plan->scratch = scratch_of(own, &plan->problem);
    if (plan->problem.pass != PASS_WEIGHT_GRAD)
        plan->packing = packing_of(own);
    return true;
}

const conv_kernel SIMD_NAME(winograd_kernel) = {
    "winograd", ALGORITHM_WINOGRAD, VEC_BYTES, make_plan, run, .pack = pack};
