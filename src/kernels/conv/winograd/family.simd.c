#include <math.h>

#include "kernels/conv/guard/guard.h"
#include "kernels/conv/memo.h"
#include "kernels/conv/winograd/passes.h"
#include "kernels/kernel_set.h"

extern const conv_kernel SIMD_NAME(winograd_kernel);

static winograd_plan plan_of(const conv_problem *problem) {
    _Static_assert(sizeof(winograd_plan) <= MAX_MEMO_BYTES, "a plan must fit the memo");
    memo_question question = {.topic = &SIMD_NAME(winograd_kernel), .problem = *problem};
    winograd_plan plan;
    if (!memo_recall(&question, &plan, sizeof plan)) {
        winograd_plan_for(problem, &plan);
        memo_keep(&question, &plan, sizeof plan);
    }
    return plan;
}

static bool supports(const conv_problem *problem) {
    return !isinf(plan_of(problem).cycles);
}

static double cost(const conv_problem *problem) {
    return plan_of(problem).cycles;
}

static double flops(const conv_problem *problem) {
    const winograd_plan plan = plan_of(problem);
    const double channels = (double)(plan.source.layers * plan.source.layer_channels) *
                            (double)(plan.result.layers * plan.result.layer_channels);
    return 2 * (double)plan.groups * (double)plan.tiles * (double)plan.points * channels;
}

static scratch_size scratch(const conv_problem *problem) {
    winograd_plan plan = plan_of(problem);
    if (problem->pass == PASS_WEIGHT_GRAD)
        return guard_weight_grad_scratch(problem, winograd_weight_grad_scratch(&plan));
    const scratch_size guard = {max_size(filter_summary_bytes(problem), guard_image_bytes(problem)),
                                0};
    return conv_repair_scratch(problem, scratch_max(guard, winograd_correlate_scratch(&plan)));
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
    const filter_summary filter = packed ? *(const filter_summary *)packed
                                         : filter_summary_of(problem, operands->weight, &rest);
    const transform_noise noise = noise_of(plan);
    guard_image(problem, problem->pass == PASS_FORWARD ? operands->input : operands->output,
                &filter, &noise, &damage, &rest);
    conv_operands given = *operands;
    given.packed = packed ? packed + SUMMARY_BYTES : NULL;
    if (!damage.everywhere &&
        !conv_damage_covers(&damage, (range){0, problem->batch}, (range){0, INT64_MAX}))
        winograd_correlate(plan, &given, &damage, &rest);
    conv_repair(problem, operands, &damage, &rest);
}

static void run_weight_grad(const void *plan, const conv_operands *operands,
                            const workspace *space) {
    winograd_weight_grad(plan, operands, space);
}

static void run(const conv_problem *problem, const conv_operands *operands,
                const workspace *space) {
    const winograd_plan plan = plan_of(problem);
    if (problem->pass == PASS_WEIGHT_GRAD)
        guard_weight_grad(
            problem, operands,
            &(gradient_transform){run_weight_grad, &plan, plan.cycles, noise_of(&plan)}, space);
    else
        run_image_pass(&plan, problem, operands, space);
}

static conv_packing packing(const conv_problem *problem) {
    if (problem->pass == PASS_WEIGHT_GRAD)
        return (conv_packing){0};
    winograd_plan plan = plan_of(problem);
    uint64_t variant = (uint64_t)plan.chunk_channels << 1 | plan.keeps_filter;
    for (int axis = 0; axis < AXES; axis++) {
        int points = plan.keeps_filter ? plan.axis[axis].points : 0;
        variant = variant << 16 | (uint64_t)plan.axis[axis].phases << 8 | (uint64_t)points;
    }
    const size_t bytes = size_mul((size_t)winograd_packed_vectors(&plan), sizeof(vec));
    return (conv_packing){size_add(SUMMARY_BYTES, bytes), variant};
}

static void pack(const conv_problem *problem, const void *weight, void *packed,
                 const workspace *space) {
    winograd_plan plan = plan_of(problem);
    const float_mode before = flush_subnormals(problem->dtype);
    *(filter_summary *)packed = filter_summary_of(problem, weight, space);
    winograd_pack(&plan, weight, (vec *)((char *)packed + SUMMARY_BYTES), space);
    float_mode_restore(before);
}

const conv_kernel SIMD_NAME(winograd_kernel) = {.name = "winograd",
                                                .algorithm = ALGORITHM_WINOGRAD,
                                                .supports = supports,
                                                .cost = cost,
                                                .scratch = scratch,
                                                .run = run,
                                                .flops = flops,
                                                .packing = packing,
                                                .pack = pack};

conv_family SIMD_NAME(winograd_family) = {&SIMD_NAME(winograd_kernel), NULL};
