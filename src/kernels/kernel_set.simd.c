#include "kernels/kernel_set.h"

#include "kernels/conv/guard/padding.h"
#include "kernels/conv/igemm/igemm.h"

extern conv_family SIMD_NAME(depthwise_family), SIMD_NAME(fft_family), SIMD_NAME(gemm_family);

extern const pooling_kernel SIMD_NAME(pooling_global), SIMD_NAME(pooling_nchw),
    SIMD_NAME(pooling_nhwc), SIMD_NAME(pooling_separable);

extern const conv_kernel SIMD_NAME(winograd_kernel);
static conv_family igemm_family = {&SIMD_NAME(igemm_nhwc), &SIMD_NAME(igemm_nchw),
                                   &SIMD_NAME(igemm_weight_grad), NULL};
static conv_family winograd_family = {&SIMD_NAME(winograd_kernel), NULL};

extern elementwise_kernel *const SIMD_NAME(elementwise_kernels)[];

const kernel_set SIMD_NAME(kernel_set) = {
    .elementwise = SIMD_NAME(elementwise_kernels),
    .conv_families = {&igemm_family, &SIMD_NAME(depthwise_family), &winograd_family,
                      &SIMD_NAME(fft_family), &SIMD_NAME(gemm_family)},
    .weight_is_finite = guard_weight_is_finite,
    .settle_padding = guard_padding,
    .pooling = {&SIMD_NAME(pooling_global), &SIMD_NAME(pooling_nchw), &SIMD_NAME(pooling_nhwc),
                &SIMD_NAME(pooling_separable)},
};
