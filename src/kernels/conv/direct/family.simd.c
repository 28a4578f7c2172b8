#include "kernels/conv/direct/direct.h"
#include "kernels/conv/flattened.h"
#include "kernels/conv/regions.h"
#include "kernels/kernel_set.h"

conv_family SIMD_NAME(direct_family) = {
    &SIMD_NAME(direct_by_channels), &SIMD_NAME(direct_by_pixels),
    &SIMD_NAME(direct_by_rows),     &SIMD_NAME(direct_by_taps),
    &SIMD_NAME(direct_by_terms),    &SIMD_NAME(direct_by_weights),
    &SIMD_NAME(direct_pointwise),   &SIMD_NAME(direct_pointwise_last),
    &SIMD_NAME(direct_weight_grad), &conv_regions_kernel,
    &conv_flattened_kernel,         NULL};
