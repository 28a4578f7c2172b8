#include "kernels/conv/fft/overlap_save.h"

static double flops_of(const fft_plan *plan) {
    const double size = (double)plan->size, reads = (double)plan->reads,
                 writes = (double)plan->writes;
    const double transform = 5 * size * __builtin_ctzll((uint64_t)plan->size);
    const double pair = (reads + writes) * transform + reads * writes * 8 * size;
    return (double)plan->groups * ((double)plan->pairs * pair + reads * writes * transform);
}

static bool make_plan(conv_plan *plan) {
    fft_plan *own = PLAN_STATE(fft_plan, plan);
    if (!fft_plan_make(own, &plan->problem))
        return false;
    plan->work = fft_work(own);
    plan->flops = flops_of(own);
    plan->scratch = plan->problem.pass == PASS_WEIGHT_GRAD ? fft_weight_grad_scratch(own)
                                                           : fft_image_scratch(own);
    return true;
}

static void run(const conv_plan *plan, const conv_operands *operands, const workspace *space) {
    if (plan->problem.pass == PASS_WEIGHT_GRAD)
        fft_weight_grad_run(plan, operands, space);
    else
        fft_image_run(PLAN_STATE(const fft_plan, plan), operands, space);
}

const conv_kernel SIMD_NAME(fft_kernel) = {"fft", ALGORITHM_FFT, VEC_BYTES, make_plan, .run = run};
