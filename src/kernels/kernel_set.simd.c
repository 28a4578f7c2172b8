#include "kernels/kernel_set.h"

#include "kernels/conv/depthwise/driver.h"
#include "kernels/conv/guard/padding.h"
#include "kernels/conv/igemm/igemm.h"

extern const conv_kernel SIMD_NAME(gemv_kernel), SIMD_NAME(winograd_kernel), SIMD_NAME(fft_kernel),
    SIMD_NAME(openblas_kernel);

extern const pooling_kernel SIMD_NAME(pooling_global), SIMD_NAME(pooling_nchw),
    SIMD_NAME(pooling_nhwc), SIMD_NAME(pooling_separable);

static const conv_kernel *const conv_kernels[] = {
    &SIMD_NAME(igemm_nhwc),         &SIMD_NAME(igemm_nchw),         &SIMD_NAME(igemm_weight_grad),
    &SIMD_NAME(depthwise_nhwc),     &SIMD_NAME(depthwise_nhwc_3x3), &SIMD_NAME(depthwise_nchw),
    &SIMD_NAME(depthwise_nchw_3x3), &SIMD_NAME(gemv_kernel),        &SIMD_NAME(winograd_kernel),
    &SIMD_NAME(fft_kernel),         &SIMD_NAME(openblas_kernel),    NULL};

extern const struct reduction_kernels SIMD_NAME(reductions);
extern elementwise_kernel *const SIMD_NAME(elementwise_kernels)[];
extern const struct norm_kernel SIMD_NAME(norm_vectors);
extern const struct resample_kernel SIMD_NAME(resample_vectors);
extern const struct row_kernels SIMD_NAME(row_kernels);

const kernel_set SIMD_NAME(kernel_set) = {
    .reductions = &SIMD_NAME(reductions),
    .elementwise = SIMD_NAME(elementwise_kernels),
    .conv = conv_kernels,
    .norm = &SIMD_NAME(norm_vectors),
    .resample = &SIMD_NAME(resample_vectors),
    .rows = &SIMD_NAME(row_kernels),
    .weight_is_finite = guard_weight_is_finite,
    .settle_padding = guard_padding,
    .pooling = {&SIMD_NAME(pooling_global), &SIMD_NAME(pooling_nchw), &SIMD_NAME(pooling_nhwc),
                &SIMD_NAME(pooling_separable)},
};
