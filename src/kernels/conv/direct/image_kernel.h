/* What the kernels that write an image have in common. Each includes this, and defines the two
 * functions that it declares. */
#ifndef CONVD_KERNELS_CONV_DIRECT_IMAGE_KERNEL_H
#define CONVD_KERNELS_CONV_DIRECT_IMAGE_KERNEL_H

#include "kernels/conv/direct/direct.h"
#include "kernels/conv/direct/image_pass.h"

static image_plan plan_for(const conv_problem *problem);
static void multiply(const tile_state *tile);

static inline scratch_size scratch(const conv_problem *problem) {
    image_plan plan = plan_for(problem);
    return image_pass_scratch(&plan);
}

static inline void run(const conv_problem *problem, const conv_operands *operands,
                       const workspace *space) {
    image_plan plan = plan_for(problem);
    image_pass_run(&plan, multiply, operands, space);
}

#endif
