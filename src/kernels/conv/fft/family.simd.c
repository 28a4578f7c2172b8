#include "kernels/conv/fft/overlap_save.h"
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

static double flops(const conv_problem *problem) {
    const fft_plan plan = plan_of(problem);
    const double size = (double)plan.size, reads = (double)plan.reads, writes = (double)plan.writes;
    const double transform = 5 * size * __builtin_ctzll((uint64_t)plan.size);
    const double pair = (reads + writes) * transform + reads * writes * 8 * size;
    return (double)plan.groups * ((double)plan.pairs * pair + reads * writes * transform);
}

static scratch_size scratch(const conv_problem *problem) {
    fft_plan plan = plan_of(problem);
    return problem->pass == PASS_WEIGHT_GRAD ? fft_weight_grad_scratch(&plan)
                                             : fft_image_scratch(&plan);
}

static void run(const conv_problem *problem, const conv_operands *operands,
                const workspace *space) {
    fft_plan plan = plan_of(problem);
    if (problem->pass == PASS_WEIGHT_GRAD)
        fft_weight_grad_run(&plan, operands, space);
    else
        fft_image_run(&plan, operands, space);
}

static const conv_kernel overlap_save = {.name = "fft_overlap_save",
                                         .algorithm = ALGORITHM_FFT,
                                         .supports = supports,
                                         .cost = cost,
                                         .scratch = scratch,
                                         .run = run,
                                         .flops = flops};

conv_family SIMD_NAME(fft_family) = {&overlap_save, NULL};
