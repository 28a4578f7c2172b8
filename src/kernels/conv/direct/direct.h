/* The kernels that only sum products. */
#ifndef CONVD_KERNELS_CONV_DIRECT_DIRECT_H
#define CONVD_KERNELS_CONV_DIRECT_DIRECT_H

#include "kernels/conv/conv.h"
#include "kernels/simd/vec.h"

extern const conv_kernel SIMD_NAME(direct_by_channels);
extern const conv_kernel SIMD_NAME(direct_by_pixels);
extern const conv_kernel SIMD_NAME(direct_by_rows);
extern const conv_kernel SIMD_NAME(direct_by_taps);
extern const conv_kernel SIMD_NAME(direct_by_terms);
extern const conv_kernel SIMD_NAME(direct_by_weights);
extern const conv_kernel SIMD_NAME(direct_pointwise);
extern const conv_kernel SIMD_NAME(direct_pointwise_last);
extern const conv_kernel SIMD_NAME(direct_weight_grad);

static inline bool supports_all(const conv_problem *problem) {
    return problem != NULL;
}

#endif
