#include <math.h>

#include "kernels/conv/guard/guard.h"
#include "kernels/conv/winograd/cost.h"
#include "kernels/conv/winograd/passes.h"
#include "kernels/kernel_set.h"

static double flops_of(const winograd_plan *plan) {
    const double channels = (double)(plan->source.layers * plan->source.layer_channels) *
                            (double)(plan->result.layers * plan->result.layer_channels);
    return 2 * (double)plan->groups * (double)plan->tiles * (double)plan->points * channels;
}

static scratch_size scratch_of(const winograd_plan *plan, const conv_problem *problem) {
    if (problem->pass == PASS_WEIGHT_GRAD)
        return guard_weight_grad_scratch(problem, winograd_weight_grad_scratch(plan));
    scratch_size size = winograd_correlate_scratch(plan);
    size.shared =
        max_size(size.shared, max_size(filter_summary_bytes(problem), guard_image_bytes(problem)));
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
    *(filter_summary *)packed = filter_summary_of(&plan->problem, weight, space);
    winograd_pack(PLAN_STATE(const winograd_plan, plan), weight,
                  (vec *)((char *)packed + SUMMARY_BYTES), space);
}

static bool make_plan(conv_plan *plan) {
    winograd_plan *own = PLAN_STATE(winograd_plan, plan);
    if (!winograd_plan_for(&plan->problem, own))
        return false;
    plan->work = winograd_work(own);
    plan->flops = flops_of(own);
    plan->scratch = scratch_of(own, &plan->problem);
    if (plan->problem.pass != PASS_WEIGHT_GRAD)
        plan->packing = packing_of(own);
    return true;
}

const conv_kernel SIMD_NAME(winograd_kernel) = {
    "winograd", ALGORITHM_WINOGRAD, VEC_BYTES, make_plan, run, .pack = pack};

conv_family SIMD_NAME(winograd_family) = {&SIMD_NAME(winograd_kernel), NULL};
