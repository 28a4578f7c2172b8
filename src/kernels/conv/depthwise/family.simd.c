/* The stencils, with a staged one for each use of the lanes; their costs decide between them. */
#include "kernels/conv/depthwise/abreast.h"
#include "kernels/conv/depthwise/indirect/plan.h"
#include "kernels/conv/depthwise/ribbon/kernel.h"
#include "kernels/conv/depthwise/staged/plan.h"
#include "kernels/conv/depthwise/sweep/plan.h"
#include "kernels/kernel_set.h"

static bool supports(const conv_problem *problem, lane_use lanes) {
    staged_plan plan;
    return staged_plan_make(&plan, problem, lanes);
}

static staged_plan plan_of(const conv_problem *problem, lane_use lanes) {
    staged_plan plan;
    staged_plan_make(&plan, problem, lanes);
    return plan;
}

static scratch_size scratch(const conv_problem *problem, lane_use lanes) {
    staged_plan plan = plan_of(problem, lanes);
    return plan.weight_grad ? staged_weight_grad_scratch(&plan, problem)
                            : staged_image_scratch(&plan);
}

static void run(const conv_problem *problem, const conv_operands *operands, const workspace *space,
                lane_use lanes) {
    staged_plan plan = plan_of(problem, lanes);
    if (plan.weight_grad)
        staged_weight_grad_run(&plan, problem, operands, space);
    else
        staged_image_run(&plan, operands, space);
}

static bool pixels_supports(const conv_problem *problem) {
    return supports(problem, LANES_ARE_PIXELS);
}

static double pixels_cost(const conv_problem *problem) {
    return plan_of(problem, LANES_ARE_PIXELS).cycles;
}

static scratch_size pixels_scratch(const conv_problem *problem) {
    return scratch(problem, LANES_ARE_PIXELS);
}

static void pixels_run(const conv_problem *problem, const conv_operands *operands,
                       const workspace *space) {
    run(problem, operands, space, LANES_ARE_PIXELS);
}

static const conv_kernel pixels = {.name = "depthwise_pixels",
                                   .algorithm = ALGORITHM_DIRECT,
                                   .supports = pixels_supports,
                                   .cost = pixels_cost,
                                   .scratch = pixels_scratch,
                                   .run_problem = pixels_run};

static bool interleaved_supports(const conv_problem *problem) {
    return supports(problem, LANES_ARE_INTERLEAVED);
}

static double interleaved_cost(const conv_problem *problem) {
    return plan_of(problem, LANES_ARE_INTERLEAVED).cycles;
}

static scratch_size interleaved_scratch(const conv_problem *problem) {
    return scratch(problem, LANES_ARE_INTERLEAVED);
}

static void interleaved_run(const conv_problem *problem, const conv_operands *operands,
                            const workspace *space) {
    run(problem, operands, space, LANES_ARE_INTERLEAVED);
}

static const conv_kernel interleaved = {.name = "depthwise_interleaved",
                                        .algorithm = ALGORITHM_DIRECT,
                                        .supports = interleaved_supports,
                                        .cost = interleaved_cost,
                                        .scratch = interleaved_scratch,
                                        .run_problem = interleaved_run};

static bool channels_supports(const conv_problem *problem) {
    return supports(problem, LANES_ARE_CHANNELS);
}

static double channels_cost(const conv_problem *problem) {
    return plan_of(problem, LANES_ARE_CHANNELS).cycles;
}

static scratch_size channels_scratch(const conv_problem *problem) {
    return scratch(problem, LANES_ARE_CHANNELS);
}

static void channels_run(const conv_problem *problem, const conv_operands *operands,
                         const workspace *space) {
    run(problem, operands, space, LANES_ARE_CHANNELS);
}

static const conv_kernel channels = {.name = "depthwise_channels",
                                     .algorithm = ALGORITHM_DIRECT,
                                     .supports = channels_supports,
                                     .cost = channels_cost,
                                     .scratch = channels_scratch,
                                     .run_problem = channels_run};

conv_family SIMD_NAME(depthwise_family) = {
    &ribbon_kernel, &abreast_kernel, &sweep_kernel, &indirect_kernel,
    &pixels,        &interleaved,    &channels,     NULL};
