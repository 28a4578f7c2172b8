/* The kernels that were compiled for one instruction set and float type. */
#ifndef CONVD_KERNELS_KERNEL_SET_H
#define CONVD_KERNELS_KERNEL_SET_H

#include "kernels/conv/conv.h"
#include "kernels/elementwise/kernel.h"
#include "kernels/pool/kernel.h"

enum { POOLING_KERNELS = 4 };

typedef struct {
    const conv_kernel *const *conv; /* Ends with NULL. The cheapest plan runs. */
    bool (*weight_is_finite)(const conv_problem *problem, const void *weight, team *crew);
    void (*settle_padding)(const conv_problem *problem, const conv_operands *operands, team *crew);
    const pooling_kernel *pooling[POOLING_KERNELS]; /* The first that plans a problem runs. */
    elementwise_kernel *const *elementwise;         /* For each elementwise_function. */
    const struct norm_kernel *norm;
    const struct resample_kernel *resample;
    const struct reduction_kernels *reductions;
    const struct row_kernels *rows;
} kernel_set;

/* The set that kernels_init chose. */
const kernel_set *kernels_for(dtype type);

#endif
