#include <math.h>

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

static scratch_size scratch(const conv_problem *problem) {
    winograd_plan plan = plan_of(problem);
    scratch_size own = problem->pass == PASS_WEIGHT_GRAD ? winograd_weight_grad_scratch(&plan)
                                                         : winograd_correlate_scratch(&plan);
    return scratch_max(own, conv_repair_scratch(problem));
}

static void run(const conv_problem *problem, const conv_operands *operands,
                const workspace *space) {
    winograd_plan plan = plan_of(problem);
    conv_damage damage = {0};
    if (problem->pass == PASS_WEIGHT_GRAD)
        winograd_weight_grad(&plan, operands, &damage, space);
    else
        winograd_correlate(&plan, problem, operands, &damage, space);
    conv_repair(problem, operands, &damage, space);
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
    return (conv_packing){size_mul((size_t)winograd_packed_vectors(&plan), sizeof(vec)), variant};
}

static void pack(const conv_problem *problem, const void *weight, void *packed,
                 const workspace *space) {
    winograd_plan plan = plan_of(problem);
    winograd_pack(&plan, weight, packed, space);
}

const conv_kernel SIMD_NAME(winograd_kernel) = {.name = "winograd",
                                                .algorithm = ALGORITHM_WINOGRAD,
                                                .supports = supports,
                                                .cost = cost,
                                                .scratch = scratch,
                                                .run = run,
                                                .packing = packing,
                                                .pack = pack};

conv_family SIMD_NAME(winograd_family) = {&SIMD_NAME(winograd_kernel), NULL};
