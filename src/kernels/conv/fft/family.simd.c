#include "kernels/conv/fft/overlap_save.h"
#include "kernels/conv/repair.h"
#include "kernels/kernel_set.h"

static bool supports(const conv_problem *problem) {
    fft_plan plan;
    return fft_plan_make(&plan, problem);
}

static fft_plan plan_of(const conv_problem *problem) {
    fft_plan plan = {0};
    fft_plan_make(&plan, problem);
    return plan;
}

static double cost(const conv_problem *problem) {
    return plan_of(problem).cycles;
}

static scratch_size scratch(const conv_problem *problem) {
    fft_plan plan = plan_of(problem);
    scratch_size own = problem->pass == PASS_WEIGHT_GRAD ? fft_weight_grad_scratch(&plan, problem)
                                                         : fft_image_scratch(&plan);
    return scratch_max(own, conv_repair_scratch(problem));
}

static void run(const conv_problem *problem, const conv_operands *operands,
                const workspace *space) {
    fft_plan plan = plan_of(problem);
    if (problem->pass == PASS_WEIGHT_GRAD)
        fft_weight_grad_run(&plan, problem, operands, space);
    else
        fft_image_run(&plan, problem, operands, space);
}

static const conv_kernel overlap_save = {.name = "fft_overlap_save",
                                         .algorithm = ALGORITHM_FFT,
                                         .supports = supports,
                                         .cost = cost,
                                         .scratch = scratch,
                                         .run = run};

conv_family SIMD_NAME(fft_family) = {&overlap_save, NULL};
