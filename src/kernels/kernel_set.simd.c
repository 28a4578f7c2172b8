#include "kernels/kernel_set.h"

#include "kernels/simd/vec.h"

extern conv_family SIMD_NAME(direct_family), SIMD_NAME(depthwise_family),
    SIMD_NAME(winograd_family), SIMD_NAME(fft_family);

const kernel_set SIMD_NAME(kernel_set) = {
    .conv_families = {&SIMD_NAME(direct_family), &SIMD_NAME(depthwise_family),
                      &SIMD_NAME(winograd_family), &SIMD_NAME(fft_family)},
    .lanes = LANES,
};
